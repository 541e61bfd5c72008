//! Deletes the rows of histories that are past their retention, a few at a time between batches.
//!
//! Rows age roughly in the order of `seq`, so it moves along that and needs no other index.

use std::time::Duration;

use tokio::time::Instant;

use super::ledger::Ledger;
use super::{POLL, Position, Transaction, Writer};
use crate::model::{Mirror, Result};

const STEP_ROWS: usize = 5000;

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

    /// Takes the steps that are due: at least one, and more for as long as `allowance` lasts.
    pub async fn take_turn<P: Position>(
        &mut self,
        writer: &mut impl Writer,
        ledger: &Ledger<P>,
        allowance: Duration,
    ) -> Result<()> {
        let began = Instant::now();
        while let Some(front) = self.0.iter_mut().min_by_key(|front| front.due)
            && front.due <= Instant::now()
        {
            front.step(writer, ledger).await?;
            if began.elapsed() >= allowance {
                break;
            }
        }
        Ok(())
    }
}

impl Front {
    async fn step<P: Position>(
        &mut self,
        writer: &mut impl Writer,
        ledger: &Ledger<P>,
    ) -> Result<()> {
        let mut transaction = writer.begin().await?;
        let reached = transaction.expire(self.table, self.after, STEP_ROWS, self.age).await?;
        let has_more =
            reached.is_some_and(|seq| seq.saturating_sub(self.after) >= STEP_ROWS as i64 / 2);
        self.due = Instant::now() + if has_more { Duration::ZERO } else { POLL };
        self.after = reached.unwrap_or(self.after);
        ledger.commit(transaction, None, Vec::new(), |_, _| {}).await
    }
}
