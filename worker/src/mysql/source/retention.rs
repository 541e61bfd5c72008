//! Measures how close a position is to being purged. The binlog expires by age, and a reader cannot
//! make the server keep it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::connection::Connection;
use super::position::Position;
use super::transactions::TransactionSet;
use super::{binlog, binlog_status, rds};
use crate::connector::Retention;
use crate::model::Result;

/// To find a position, the server reads through a binlog file. So a position is looked up once, and only
/// after it has not moved for this long, which never happens while a stream runs.
const STUCK_AFTER: Duration = Duration::from_secs(7);

/// Remembers the position that was measured last.
#[derive(Default)]
pub struct Backlog(RefCell<Option<Start>>);

struct Start {
    position: TransactionSet,
    first_seen_at: Instant,
    /// When the first transaction after the position committed.
    committed_at: Option<Instant>,
}

impl Backlog {
    pub async fn measure(&self, connection: &Connection, position: &Position) -> Result<Retention> {
        if !binlog_status::is_retained(&mut *connection.session().await, position).await? {
            return Ok(Retention::Lost);
        }
        let on_rds =
            rds::retention(&mut *connection.session().await, &connection.url.label).await?;
        let limit = match on_rds {
            Some(rds::Retention::For(limit)) => Some(limit),
            Some(rds::Retention::Uncertain(problem)) => {
                return Ok(Retention::Uncertain(problem.detail));
            }
            None => expiry(connection).await?,
        };
        let position = position.start();
        let head = binlog_status::head(&mut *connection.session().await).await?;
        if position.covers(&head) {
            return Ok(Retention::ByAge { limit, age: Some(Duration::ZERO) });
        }
        let mut start = match self.0.take() {
            Some(start) if start.position == *position => start,
            _ => Start {
                position: position.clone(),
                first_seen_at: Instant::now(),
                committed_at: None,
            },
        };
        if start.committed_at.is_none() && start.first_seen_at.elapsed() > STUCK_AFTER {
            let session = connection.new_session().await?;
            start.committed_at = Some(binlog::next_commit(session, position, &head).await?);
        }
        let age = start.committed_at.map(|committed_at| committed_at.elapsed());
        self.0.replace(Some(start));
        Ok(Retention::ByAge { limit, age })
    }
}

/// Returns how long the server keeps its binlog, or `None` if the server never purges by age.
async fn expiry(connection: &Connection) -> Result<Option<Duration>> {
    // SHOW skips the variables that this version lacks, where SELECT would fail.
    let sql = "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('binlog_expire_logs_seconds', 'expire_logs_days', 'binlog_expire_logs_auto_purge')";
    let variables: HashMap<String, String> =
        connection.session().await.rows(sql, ()).await?.into_iter().collect();
    if variables.get("binlog_expire_logs_auto_purge").is_some_and(|value| value != "ON") {
        return Ok(None);
    }
    let positive =
        |name: &str| variables.get(name)?.parse::<u64>().ok().filter(|number| *number > 0);
    let seconds = positive("binlog_expire_logs_seconds")
        .or(positive("expire_logs_days").map(|days| days * 86_400));
    Ok(seconds.map(Duration::from_secs))
}
