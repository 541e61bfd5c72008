//! How near a position is to being purged. Nothing holds the log back: it expires by age.

use std::cell::RefCell;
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
        let seconds: u64 =
            link.session().await.one("SELECT @@GLOBAL.binlog_expire_logs_seconds").await?;
        let (limit, position) =
            ((seconds > 0).then(|| Duration::from_secs(seconds)), position.start());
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
