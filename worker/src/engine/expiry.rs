//! Deletes the rows of histories that are past their retention, a few at a time between batches.
//!
//! Rows age roughly in the order of `seq`, so it moves along that and needs no other index.

use std::time::Duration;

use tokio::time::Instant;

use super::ledger::Ledger;
use super::{POLL, Position, Transaction, Writer};
use crate::model::{Mirror, Result};

const STEP_ROWS: usize = 2000;

pub struct Expiry(Vec<Front>);

struct Front {
    table: usize,
    age: Duration,
    /// The `seq` up to which it is done.
    after: i64,
    due: Instant,
}

impl Expiry {
    pub fn new(mirrors: &[Mirror]) -> Self {
        let front = |(table, mirror): (usize, &Mirror)| {
            Some(Front {
                table,
                age: mirror.plan.history.as_ref()?.keeps_for()?,
                after: i64::MIN,
                due: Instant::now(),
            })
        };
        Self(mirrors.iter().enumerate().filter_map(front).collect())
    }

    pub fn due(&self) -> Option<Instant> {
        self.0.iter().map(|front| front.due).min()
    }

    /// Takes one step, if one is due.
    pub async fn step<P: Position>(
        &mut self,
        writer: &mut impl Writer,
        ledger: &Ledger<P>,
    ) -> Result<()> {
        let Some(front) = self
            .0
            .iter_mut()
            .min_by_key(|front| front.due)
            .filter(|front| front.due <= Instant::now())
        else {
            return Ok(());
        };
        let mut transaction = writer.begin().await?;
        let reached = transaction.expire(front.table, front.after, STEP_ROWS, front.age).await?;
        let has_more =
            reached.is_some_and(|seq| seq.saturating_sub(front.after) >= STEP_ROWS as i64 / 2);
        front.due = Instant::now() + if has_more { Duration::ZERO } else { POLL };
        front.after = reached.unwrap_or(front.after);
        ledger.commit(transaction, None, Vec::new(), |_, _| {}).await
    }
}
