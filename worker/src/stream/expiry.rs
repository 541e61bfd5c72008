//! Deletes the history rows that are past their retention, a few at a time between batches.
//!
//! Rows age roughly in the order of `seq`, so this moves along that column and needs no other index.

use std::rc::Rc;
use std::time::Duration;

use penstock_crds::state::TableCursor;
use tokio::time::Instant;

use crate::checkpoint::Checkpointer;
use crate::config::POLL_INTERVAL;
use crate::connector::{Durability, Expired, Position, TargetWriter, Transaction};
use crate::model::{Result, Table, TableMode, Tables};

const STEP_ROWS: usize = 5000;

#[derive(Default)]
pub struct HistoryExpiry {
    histories: Vec<History>,
}

struct History {
    table: Rc<Table>,
    retention: Duration,
    /// The `seq` up to which old rows have been deleted.
    done_until: i64,
    next_step: Instant,
}

impl HistoryExpiry {
    /// Takes up the histories among `tables`. One that it has already goes on from where it is.
    pub fn follow(&mut self, tables: &Tables) {
        self.histories.retain(|history| {
            tables.find(history.table.id()).is_some_and(|now| Rc::ptr_eq(now, &history.table))
        });
        for table in tables.iter() {
            if let TableMode::History(spec) = &table.plan.mode
                && let Some(retention) = spec.keeps_for()
                && self.histories.iter().all(|history| history.table.id() != table.id())
            {
                let (table, next_step) = (table.clone(), Instant::now());
                self.histories.push(History { table, retention, done_until: i64::MIN, next_step });
            }
        }
    }

    /// When it next wants a turn, if any history has a retention.
    pub fn next_turn(&self) -> Option<Instant> {
        self.histories.iter().map(|history| history.next_step).min()
    }

    /// Takes the steps that are due: at least one, and more for as long as `allowance` lasts.
    pub async fn take_turn<P: Position>(
        &mut self,
        writer: &mut impl TargetWriter,
        checkpointer: &Checkpointer<P>,
        allowance: Duration,
    ) -> Result<()> {
        let began = Instant::now();
        while let Some(history) = self.histories.iter_mut().min_by_key(|history| history.next_step)
            && history.next_step <= Instant::now()
        {
            history.step(writer, checkpointer).await?;
            if began.elapsed() >= allowance {
                break;
            }
        }
        Ok(())
    }
}

impl History {
    async fn step<P: Position>(
        &mut self,
        writer: &mut impl TargetWriter,
        checkpointer: &Checkpointer<P>,
    ) -> Result<()> {
        let mut transaction = writer.begin().await?;
        let expiring =
            transaction.expire_history(&self.table, self.done_until, STEP_ROWS, self.retention);
        let Expired { reached, last_deleted } = expiring.await?;
        let reached = reached.unwrap_or(self.done_until);
        let has_more = reached.saturating_sub(self.done_until) >= STEP_ROWS as i64 / 2;
        self.next_step = Instant::now() + if has_more { Duration::ZERO } else { POLL_INTERVAL };
        self.done_until = reached;
        let note = |_: &_, cursor: &mut TableCursor| {
            let expiry = cursor.expiry.get_or_insert_default();
            expiry.retention_seconds = Some(self.retention.as_secs() as i64);
            expiry.last_seq = expiry.last_seq.max(last_deleted.unwrap_or_default());
        };
        checkpointer
            .commit(transaction, Durability::Flushed, None, &[self.table.id().clone()], note)
            .await
    }
}
