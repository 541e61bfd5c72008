//! Makes a table follow the rows that have entered or left one of its parent tables.

use super::compare::LOOKUP_KEYS;
use super::keyed;
use super::refetch::SnapshotWrites;
use super::writer::TableWriter;
use crate::batch::KeyedWrites;
use crate::connector::{Expect, Snapshot, SourceReader, Transaction, next_piece};
use crate::model::{Moves, Reference, Result, Row, TableId};

/// One query reads at most this many children, so that it stays short. With more, a resync takes over.
const MAX_CHILDREN: usize = 500_000;

pub async fn follow_moves(
    writer: &mut TableWriter<'_, impl Transaction>,
    parent: &TableId,
    moves: &Moves,
    source: &mut impl SourceReader,
) -> Result<()> {
    let table = writer.table;
    for reference in table.plan.references_to(parent) {
        let Some(keys) = moves.keys().filter(|_| writer.tables.parent(reference).is_some()) else {
            writer.counts.needs_resync = true;
            break;
        };
        follow_cascades(writer, reference, keys, source).await?;
        for keys in keys.chunks(LOOKUP_KEYS) {
            if !writer.counts.needs_resync {
                write_children(writer, reference, keys, source).await?;
            }
        }
    }
    Ok(())
}

/// Looks the children up on the source. A child that has another parent by now is not found, and has a change
/// of its own further on in the log.
async fn write_children(
    writer: &mut TableWriter<'_, impl Transaction>,
    reference: &Reference,
    parents: &[Row],
    source: &mut impl SourceReader,
) -> Result<()> {
    let table = writer.table;
    let mut snapshot = source.snapshot(&table.plan).await?;
    let mut rows = snapshot.rows_referring_to(reference, parents, MAX_CHILDREN).await?;
    let mut writes = SnapshotWrites::default();
    let mut count = 0;
    while let Some(piece) = next_piece(&mut rows).await? {
        count += piece.len();
        let selected = writer.select(piece).await?;
        let mut entering = writer.missing(selected).await?;
        writer.prepare(&mut entering)?;
        writes.write(writer, &entering, Expect::New).await?;
    }
    drop(rows);
    writer.counts.needs_resync |= count == MAX_CHILDREN;
    writes.finish(writer, &mut snapshot).await?;
    snapshot.close().await
}

/// If a MySQL cascade can delete the parents, it deletes their children too, and the log has neither. Only the
/// target still has those children.
async fn follow_cascades(
    writer: &mut TableWriter<'_, impl Transaction>,
    reference: &Reference,
    parents: &[Row],
    source: &mut impl SourceReader,
) -> Result<()> {
    let plan = &writer.table.plan;
    let mut through_it =
        plan.source.cascades.iter().filter(|way| Some(&way.name) == reference.foreign_key.as_ref());
    let Some(step) = through_it.find_map(|way| plan.followed_step(way)) else { return Ok(()) };
    let writes =
        KeyedWrites { cascades: [(step, parents.to_vec())].into(), ..KeyedWrites::default() };
    keyed::apply(writer, writes, source).await.map(drop)
}
