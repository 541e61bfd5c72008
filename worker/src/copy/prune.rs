//! Deletes the rows that the source does not select from one range of the target's keys.

use futures::TryStreamExt;
use penstock_crds::state::KeyRange;

use crate::apply::{SnapshotWrites, Strays, TableWriter, find_strays};
use crate::connector::{Snapshot, SourceReader, TargetReader, Transaction};
use crate::model::{Result, Row};

/// Returns how many keys the target had in `range`.
pub async fn prune(
    writer: &mut TableWriter<'_, impl Transaction>,
    range: &KeyRange,
    source: &mut impl SourceReader,
) -> Result<usize> {
    let table = writer.table;
    let target = writer.transaction.reader().await?;
    let keys: Vec<Row> = target.keys_in(table, range).await?.try_collect().await?;
    let count = keys.len();

    let mut snapshot = source.snapshot(&table.plan).await?;
    delete_strays(writer, &mut snapshot, keys).await?;
    snapshot.close().await?;
    Ok(count)
}

/// Deletes those of the target's `keys` that the source does not select.
pub async fn delete_strays(
    writer: &mut TableWriter<'_, impl Transaction>,
    snapshot: &mut impl Snapshot,
    keys: Vec<Row>,
) -> Result<()> {
    let table = writer.table;
    let Strays { unselected, rewritten } = find_strays(table, snapshot, keys).await?;
    writer.counts.pruned += writer.delete(unselected).await?;
    SnapshotWrites::refetching(rewritten).finish(writer, snapshot).await
}
