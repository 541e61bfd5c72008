//! Says how current the change log is, and deletes its rows as they expire.

use std::cell::Cell;
use std::time::Duration;

use crate::connector::LogRequest;
use crate::model::Result;
use crate::postgres::changelog::records::Records;
use crate::postgres::connect::Session;
use crate::postgres::sql::{literal, qualified};

const STEP_ROWS: i64 = 5000;

pub struct Upkeep {
    session: Session,
    report: String,
    expire: String,
    retention: Duration,
    /// The `seq` up to which rows have been deleted. Starting there saves scanning them again.
    done_until: Cell<i64>,
}

impl Upkeep {
    /// Rows go only from the front of the log. So a reader that finds the next row has missed none.
    pub fn new(session: Session, request: &LogRequest, records: &Records) -> Self {
        let log = qualified(&request.table);
        let report = format!(
            "UPDATE {} SET current_at = now() - make_interval(secs => $1), retention = {} WHERE log = {}
             RETURNING set_config('synchronous_commit', 'off', true)",
            records.logs,
            request.retention.as_secs(),
            literal(&request.table.to_string())
        );
        let expire = format!(
            "WITH next AS (SELECT seq, committed_at FROM {log} WHERE seq > $1 ORDER BY seq LIMIT {STEP_ROWS}),
                  front AS (SELECT coalesce(min(seq) FILTER (WHERE committed_at >= now() - make_interval(secs => $2)) - 1, max(seq), $1) AS last FROM next),
                  gone AS (DELETE FROM {log} WHERE seq > $1 AND seq <= (TABLE front) RETURNING true)
             SELECT last, (SELECT count(*) FROM gone) FROM front"
        );
        Self { session, report, expire, retention: request.retention, done_until: Cell::new(0) }
    }

    /// Returns whether more rows may have expired.
    pub async fn tend(&self, lag: Duration) -> Result<bool> {
        self.session.rows(&self.report, &[&lag.as_secs_f64()]).await?;
        let row = self
            .session
            .row(&self.expire, &[&self.done_until.get(), &self.retention.as_secs_f64()])
            .await?;
        self.done_until.set(row.get(0));
        Ok(row.get::<_, i64>(1) == STEP_ROWS)
    }
}
