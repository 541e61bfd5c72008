//! Deletes the rows that have grown too old for their table's window, a few at a time between batches.
//!
//! The target finds them by an index. The source has the last word on each, by its key, so a wrong clock on
//! the target deletes no row.

use std::time::Duration;

use foldhash::HashMap;
use futures::TryStreamExt;
use tokio::time::Instant;

use super::writes::TransactionWrites;
use crate::connector::{Durability, Source, Target, TargetReader, TargetWriter};
use crate::context::{Context, Lane};
use crate::isolation;
use crate::model::{Fault, Result, Row, Table, TableId, Tables, Window};

const STEP_ROWS: usize = 2000;
pub const WINDOW_INTERVAL: Duration = Duration::from_secs(1);
/// Without an index, a search may scan the target table. It then takes only this share of the time.
const PAUSE_RATIO: u32 = 20;

/// When each table with a window is next looked at.
#[derive(Default)]
pub struct WindowExpiry(HashMap<TableId, Instant>);

impl WindowExpiry {
    /// Takes up the windows among `tables`.
    pub fn follow(&mut self, tables: &Tables) {
        let windowed = tables.iter().filter(|table| table.plan.window.is_some());
        self.0 = windowed.map(|table| (table.id().clone(), Instant::now())).collect();
    }

    pub fn next_turn(&self) -> Option<Instant> {
        self.0.values().min().copied()
    }

    /// Takes the steps that are due: at least one, and more for as long as `allowance` lasts. The stream is at
    /// `position`.
    pub async fn take_turn<S: Source, T: Target>(
        &mut self,
        context: &Context<'_, S, T>,
        lane: &mut Lane<S, T>,
        position: &S::Position,
        allowance: Duration,
    ) -> Result<()> {
        let began = Instant::now();
        while let Some((id, next_step)) = self.0.iter_mut().min_by_key(|(_, next_step)| **next_step)
            && *next_step <= Instant::now()
        {
            let tables = context.registry.tables();
            let mut pause = WINDOW_INTERVAL;
            if let Some(table) = tables.find(id).filter(|_| context.registry.is_running(id))
                && let Some(window) = table.plan.window
            {
                match expire(context, lane, position, &tables, table, window).await {
                    Ok(wanted) => pause = wanted,
                    Err(fault) => isolation::recover(context, lane, fault).await?,
                }
            }
            *next_step = Instant::now() + pause;
            if began.elapsed() >= allowance {
                break;
            }
        }
        Ok(())
    }
}

/// Returns how long to pause before the table's next step.
async fn expire<S: Source, T: Target>(
    context: &Context<'_, S, T>,
    Lane { reader, writer }: &mut Lane<S, T>,
    position: &S::Position,
    tables: &Tables,
    table: &Table,
    window: Window,
) -> Result<Duration, Fault> {
    let began = Instant::now();
    let search =
        async { writer.reader().expired_keys(table, window, STEP_ROWS).await?.try_collect().await };
    let keys: Vec<Row> = search.await.map_err(Fault::of(table.id()))?;
    let pause = WINDOW_INTERVAL.max(began.elapsed() * PAUSE_RATIO);
    if keys.is_empty() {
        return Ok(pause);
    }

    let mut open = TransactionWrites::new(context, tables, writer.begin().await?);
    open.refetch(table, keys, reader).await?;
    let has_more = open.written[table.id()].counts.deleted > STEP_ROWS as i64 / 2;
    open.propagate(reader).await?;
    open.commit(Durability::Unflushed, position, reader, None).await?;
    Ok(if has_more { Duration::ZERO } else { pause })
}
