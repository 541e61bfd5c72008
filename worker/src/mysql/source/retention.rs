//! How near a position is to being purged. Nothing holds the log back: it expires by age.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::gtid::Gtids;
use super::position::Position;
use super::{Link, binlog, log};
use crate::engine::Retention;
use crate::model::Result;

/// Finding a position makes the server read through a file of its log. So that is done once, and
/// only for a position that has stood still for longer than a running stream's ever does.
const STILL: Duration = Duration::from_secs(7);

#[derive(Default)]
pub struct Backlog(RefCell<Option<Start>>);

struct Start {
    position: Gtids,
    seen_at: Instant,
    /// When the transaction after it committed.
    committed_at: Option<Instant>,
}

impl Backlog {
    pub async fn measure(&self, link: &Link, position: &Position) -> Result<Retention> {
        if !log::is_kept(&mut *link.session().await, position).await? {
            return Ok(Retention::Lost);
        }
        let (limit, position) = (expiry(link).await?, position.start());
        if position.covers(&log::head(&mut *link.session().await).await?) {
            return Ok(Retention::ByAge { limit, age: Some(Duration::ZERO) });
        }
        let fresh =
            || Start { position: position.clone(), seen_at: Instant::now(), committed_at: None };
        let mut start =
            self.0.take().filter(|start| start.position == *position).unwrap_or_else(fresh);
        if start.committed_at.is_none() && start.seen_at.elapsed() > STILL {
            start.committed_at =
                Some(binlog::next_commit(link.new_session().await?, position).await?);
        }
        let age = start.committed_at.map(|at| at.elapsed());
        self.0.replace(Some(start));
        Ok(Retention::ByAge { limit, age })
    }
}

/// Not every version has each of these variables.
async fn expiry(link: &Link) -> Result<Option<Duration>> {
    let sql = "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('binlog_expire_logs_seconds', 'expire_logs_days', 'binlog_expire_logs_auto_purge')";
    let found: HashMap<String, String> =
        link.session().await.rows(sql, ()).await?.into_iter().collect();
    let whole = |name: &str| found.get(name)?.parse::<u64>().ok().filter(|number| *number > 0);
    let seconds =
        whole("binlog_expire_logs_seconds").or(whole("expire_logs_days").map(|days| days * 86_400));
    let purges = found.get("binlog_expire_logs_auto_purge").is_none_or(|value| value == "ON");
    Ok(seconds.filter(|_| purges).map(Duration::from_secs))
}
