//! Reads from the source the rows that changed while their table was held, or had a chunk open.

use std::time::Duration;

use penstock_crds::state::TableCursor;
use tokio::time::Instant;

use super::progress::StreamProgress;
use super::writes::TransactionWrites;
use crate::checkpoint::cursor;
use crate::connector::{Durability, Source, Target, TargetWriter};
use crate::context::{Context, Lane};
use crate::isolation;
use crate::model::{Fault, Result, Row, Table};

const STEP_ROWS: usize = 2000;
/// The stream waits for about this long.
const TURN: Duration = Duration::from_millis(100);

/// Returns whether any rows are left.
pub async fn refetch_deferred_rows<S: Source, T: Target>(
    context: &Context<'_, S, T>,
    lane: &mut Lane<S, T>,
    progress: &StreamProgress<S::Position>,
) -> Result<bool> {
    let began = Instant::now();
    while let Some((table, keys)) = context.registry.next_keys(STEP_ROWS) {
        if began.elapsed() >= TURN {
            return Ok(true);
        }
        if let Err(fault) = refetch(context, lane, progress, &table, keys).await {
            isolation::recover(context, lane, fault).await?;
        }
    }
    Ok(false)
}

#[tracing::instrument(level = "debug", skip_all, err(level = "debug"))]
async fn refetch<S: Source, T: Target>(
    context: &Context<'_, S, T>,
    Lane { reader, writer }: &mut Lane<S, T>,
    progress: &StreamProgress<S::Position>,
    table: &Table,
    keys: Vec<Row>,
) -> Result<(), Fault> {
    let id = table.id();
    let count = keys.len();
    let tables = context.registry.tables();
    let mut open = TransactionWrites::new(context, &tables, writer.begin().await?);
    open.refetch(table, keys, reader).await?;
    for (parent, moves) in context.registry.deferred_moves(id) {
        open.follow(table, &parent, &moves, reader).await?;
    }
    open.propagate(reader).await?;
    open.note_effect(progress);
    let watermark = context.source.watermark().await?.to_string();
    context.registry.finish_keys(id, count);
    let catch_up = |cursor: &mut TableCursor| cursor::catch_up_until(cursor, &watermark);
    open.commit(Durability::Unflushed, &progress.position(), reader, Some((id, &catch_up))).await?;
    Ok(())
}
