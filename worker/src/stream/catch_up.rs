//! Reads from the source the rows that changed while their table was held, or had a chunk open.

use std::time::Duration;

use tokio::time::Instant;

use crate::apply::{TableWriter, apply_writes, flush};
use crate::batch::{KeyedWrites, Writes};
use crate::checkpoint::cursor::{self, WriteCounts};
use crate::connector::{Durability, Source, SourceReader, Target, TargetWriter};
use crate::context::{Context, Lane};
use crate::isolation;
use crate::model::{Fault, Result, Row, Table, TableId};

const STEP_ROWS: usize = 2000;
/// The stream waits for about this long.
const TURN: Duration = Duration::from_millis(100);

/// Returns whether any rows are left. The stream is at `position`.
pub async fn refetch_deferred_rows<S: Source, T: Target>(
    context: &Context<'_, S, T>,
    lane: &mut Lane<S, T>,
    position: &S::Position,
) -> Result<bool> {
    let began = Instant::now();
    while let Some((table, keys)) = context.registry.next_keys(STEP_ROWS) {
        if began.elapsed() >= TURN {
            return Ok(true);
        }
        match refetch(context, lane, position, &table, keys).await {
            Ok(()) => {}
            Err(Fault { problem, table: Some(id) })
                if isolation::may_concern_one_table(&problem) =>
            {
                *lane = context.open_lane().await?;
                isolation::set_aside(context, lane, &id, problem).await?;
            }
            Err(fault) => return Err(fault.problem),
        }
    }
    Ok(false)
}

#[tracing::instrument(level = "debug", skip_all, err(level = "debug"))]
async fn refetch<S: Source, T: Target>(
    context: &Context<'_, S, T>,
    Lane { reader, writer }: &mut Lane<S, T>,
    position: &S::Position,
    table: &Table,
    keys: Vec<Row>,
) -> Result<(), Fault> {
    let id = table.id();
    let count = keys.len();
    let mut transaction = writer.begin().await?;
    let mut counts = WriteCounts::default();
    let mut writer =
        TableWriter::new(&mut transaction, table, context.may_be_stale(table), &mut counts);
    let writes = Writes::Keyed(KeyedWrites { refetches: keys, ..KeyedWrites::default() });
    apply_writes(&mut writer, writes, reader).await.map_err(Fault::of(id))?;
    flush(&mut transaction).await.map_err(Fault::of(id))?;
    let watermark = context.source.watermark().await?.to_string();
    context.checkpointer.extend_horizon(reader.horizon());
    context.registry.finish_keys(id, count);
    context.registry.count_deletes(id, counts.deleted, counts.deleted);
    let edit = |_: &TableId, cursor: &mut _| {
        cursor::catch_up_until(cursor, &watermark);
        cursor::add_counts(cursor, &counts);
    };
    Ok(context
        .commit(transaction, Durability::Unflushed, position, std::slice::from_ref(id), edit)
        .await?)
}
