//! Copies a table without a key. It cannot be split or compared by key, so it is replaced whole, from
//! one snapshot and in one target transaction.

use penstock_crds::PipelineSpec;

use crate::apply::TableWriter;
use crate::connector::{Expect, Snapshot, SourceReader, Transaction, next_piece};
use crate::model::Result;
use crate::plan::PruneEstimate;

/// Returns the text that says which source transactions the new rows include. `prune_limit` is the spec
/// whose `maxPrunePercent` applies, if any does.
pub async fn replace_all_rows(
    writer: &mut TableWriter<'_, impl Transaction>,
    source: &mut impl SourceReader,
    prune_limit: Option<&PipelineSpec>,
) -> Result<String> {
    let table = writer.table;
    let old_rows = writer.truncate().await?;

    let (mut snapshot, included) = source.exact_snapshot(&table.plan).await?;
    let mut rows = snapshot.all_rows().await?;
    while let Some(mut piece) = next_piece(&mut rows).await? {
        writer.prepare(&mut piece)?;
        writer.upsert(&piece, Expect::New).await?;
        writer.counts.copied += piece.len() as i64;
    }
    drop(rows);
    snapshot.close().await?;

    let counts = &mut *writer.counts;
    counts.pruned = (old_rows - counts.copied).max(0);
    counts.deleted += counts.pruned;
    // The planner cannot sample such a table, so the prune limit is checked here, before the commit.
    let loss = PruneEstimate {
        table: table.id().clone(),
        rows: (counts.copied + counts.pruned) as u64,
        pruned: counts.pruned as u64,
    };
    if let Some(spec) = prune_limit {
        loss.check(spec)?;
    }
    Ok(included)
}
