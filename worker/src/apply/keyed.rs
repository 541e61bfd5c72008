//! Applies the merged changes of a table with a key.
//!
//! Whenever the stream's own version of a row cannot be written, its key is noted, and the row is
//! refetched from the source table at the end.

use std::mem::take;

use foldhash::HashSet;
use futures::TryStreamExt;

use super::compare::LOOKUP_KEYS;
use super::refetch::{REFETCH_KEYS, SnapshotWrites};
use super::writer::TableWriter;
use crate::batch::KeyedWrites;
use crate::connector::{Expect, Snapshot, SourceReader, TargetReader, Transaction};
use crate::model::{Cell, Result, Row};

/// If one batch's cascades hit this many rows, a resync takes over.
const MAX_CASCADE_ROWS: usize = 50_000;

/// What the next table of a cascade has to know of this one's writes.
#[derive(Default)]
pub struct Cascaded {
    /// The keys of all the rows that the writes' cascades may have hit.
    pub hit: Vec<Row>,
    /// Whether rows were read from the source that no cascade has deleted. A cascade that is further on in
    /// the log may have removed those already.
    pub has_read_ahead: bool,
}

pub async fn apply(
    writer: &mut TableWriter<'_, impl Transaction>,
    mut writes: KeyedWrites,
    source: &mut impl SourceReader,
) -> Result<Cascaded> {
    let table = writer.table;
    let cascades = &table.plan.source.cascades;
    writes.cascades.retain(|&index, _| table.plan.followed_step(&cascades[index]).is_none());
    let mut hit = Vec::new();
    if !writes.cascades.is_empty() {
        // A cascade may have hit an earlier row under any key that the batch writes or deletes.
        let written = [&writes.inserts, &writes.updates, &writes.patches, &writes.deletes]
            .into_iter()
            .flatten();
        hit.extend(written.map(|row| table.key_of(row)));
    }
    writer.counts.needs_resync |= writes.needs_resync;
    if writes.truncate {
        writer.counts.deleted += writer.truncate().await?;
    }
    writer.delete(take(&mut writes.deletes)).await?;

    let mut to_refetch = HashSet::from_iter(take(&mut writes.refetches));
    if writer.may_be_stale {
        // A patch would keep the old cells of a row that the resync has already passed.
        to_refetch.extend(writes.patches.drain(..).map(|row| table.key_of(&row)));
    }
    for rows in [&mut writes.inserts, &mut writes.updates, &mut writes.patches] {
        *rows = writer.select(take(rows)).await?;
    }
    validate(writer, &mut writes, &mut to_refetch);
    if writer.has_unique_keys() {
        evict_conflicts(writer, &mut writes, &mut to_refetch).await?;
    }

    for index in writer.patch(&writes.patches).await? {
        to_refetch.insert(table.key_of(&writes.patches[index]));
    }
    writer.upsert(&writes.updates, Expect::Existing).await?;
    writer.upsert(&writes.inserts, Expect::New).await?;
    let mut has_read_ahead = !to_refetch.is_empty();
    for (&cascade, values) in &writes.cascades {
        find_cascaded_rows(writer, cascade, values, &mut to_refetch).await?;
        has_read_ahead |= cascades[cascade].sets_null && !to_refetch.is_empty();
    }
    if !writes.cascades.is_empty() {
        hit.extend(to_refetch.iter().cloned());
    }

    if !cascades.is_empty() {
        // A cascade may have deleted an earlier row under such a key, and that row's children with it.
        writer.note_moves(hit.iter().chain(&to_refetch));
    }

    for keys in Vec::from_iter(to_refetch).chunks(REFETCH_KEYS) {
        let mut snapshot = source.snapshot(&table.plan).await?;
        SnapshotWrites::refetching(keys.iter().cloned()).finish(writer, &mut snapshot).await?;
        snapshot.close().await?;
    }
    Ok(Cascaded { hit, has_read_ahead })
}

/// A row with a value that does not fit is refetched. So only the source table's current row can stall
/// the pipeline, and correcting that row is a way out.
fn validate(
    writer: &mut TableWriter<'_, impl Transaction>,
    writes: &mut KeyedWrites,
    to_refetch: &mut HashSet<Row>,
) {
    for rows in [&mut writes.inserts, &mut writes.updates, &mut writes.patches] {
        rows.retain_mut(|row| match writer.validator.prepare(row) {
            Ok(nulled) => {
                writer.counts.nulled += nulled;
                true
            }
            Err(_) => {
                to_refetch.insert(writer.table.key_of(row));
                false
            }
        });
    }
}

/// Source order does not satisfy the target's other unique keys: merging drops the middle step of a
/// swap, and a chunk that ran ahead would block the replay for ever. So every row that stands in the
/// way is deleted first, and refetched afterwards.
async fn evict_conflicts(
    writer: &mut TableWriter<'_, impl Transaction>,
    writes: &mut KeyedWrites,
    to_refetch: &mut HashSet<Row>,
) -> Result<()> {
    let table = writer.table;
    let incoming = [&writes.inserts[..], &writes.updates, &writes.patches].concat();
    let evicted = writer.evict(&incoming).await?;

    let colliding = HashSet::from_iter(evicted.colliding);
    for rows in [&mut writes.inserts, &mut writes.updates, &mut writes.patches] {
        rows.retain(|row| !colliding.contains(&table.key_of(row)));
    }
    // An evicted row that this batch writes in full needs no refetch.
    let mut removed = HashSet::from_iter(evicted.removed);
    for row in writes.inserts.iter().chain(&writes.updates) {
        removed.remove(&table.key_of(row));
    }
    to_refetch.extend(removed);
    to_refetch.extend(colliding);
    Ok(())
}

/// A cascade leaves nothing in the log. The rows that it hit are those that still refer, on the target,
/// to the deleted `values`.
async fn find_cascaded_rows(
    writer: &mut TableWriter<'_, impl Transaction>,
    cascade: usize,
    values: &[Row],
    to_refetch: &mut HashSet<Row>,
) -> Result<()> {
    let table = writer.table;
    let cascade = &table.plan.source.cascades[cascade];
    let is_ascii = |row: &Row| {
        row.cells().all(|cell| !matches!(cell, Cell::Value(text) if text.iter().any(|byte| !(b' '..=b'~').contains(byte))))
    };
    let is_findable = |columns: &Vec<usize>| {
        cascade.referring_text.is_none()
            || table.collates_alike(columns[0])
            || (table.target.folds_text && values.iter().all(is_ascii))
    };
    let Some(columns) = table.plan.referring_columns(cascade).filter(is_findable) else {
        if !writer.may_be_stale {
            let name = &table.plan.source.name;
            tracing::warn!(
                "{name} will be resynced, because the rows that a delete from {} has cascaded to cannot be found on the target",
                cascade.parent
            );
        }
        writer.counts.needs_resync = true;
        return Ok(());
    };
    for values in values.chunks(LOOKUP_KEYS) {
        if writer.counts.needs_resync {
            break;
        }
        let target = writer.transaction.reader().await?;
        let found = target.keys_referring_to(table, &columns, values, MAX_CASCADE_ROWS).await?;
        let found: Vec<Row> = found.try_collect().await?;
        if to_refetch.len() + found.len() < MAX_CASCADE_ROWS {
            to_refetch.extend(found);
        } else {
            writer.counts.needs_resync = true;
        }
    }
    Ok(())
}
