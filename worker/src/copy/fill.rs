//! Copies one range of the source's keys.

use penstock_crds::state::KeyRange;

use super::prune::delete_strays;
use crate::apply::{Mismatch, Presence, SnapshotWrites, Sorted, TableWriter, look_up};
use crate::chunk::{Admission, Permit};
use crate::connector::{Expect, Snapshot, SourceReader, Transaction, next_piece};
use crate::model::{Result, Row};

pub struct Filled {
    /// How many rows the source has in the range.
    pub rows: usize,
    /// Whether the target's other rows in the range are gone too.
    pub is_pruned: bool,
}

/// Makes the target have the source's rows in `range`. With `checksum_rows`, the size of the chunk, it first
/// compares checksums. It gives up, and returns `None`, if it meets a very large row and memory has no room for that.
pub async fn fill(
    writer: &mut TableWriter<'_, impl Transaction>,
    range: &KeyRange,
    checksum_rows: Option<usize>,
    source: &mut impl SourceReader,
    permit: &mut Permit<'_>,
) -> Result<Option<Filled>> {
    let table = writer.table;
    let mut snapshot = source.snapshot(&table.plan).await?;
    let mut mismatch = None;
    if let Some(max_rows) = checksum_rows {
        let target = writer.transaction.reader().await?;
        mismatch = Mismatch::find(table, range, max_rows, &mut snapshot, target).await?;
    }
    let mut rows = match &mismatch {
        Some(mismatch) => {
            let keys = mismatch.target_keys(writer.transaction.reader().await?).await?;
            delete_strays(writer, &mut snapshot, keys).await?;
            mismatch.source_rows(&mut snapshot).await?
        }
        None => snapshot.rows_in(range).await?,
    };
    let mut writes = SnapshotWrites::default();
    let mut count = 0;

    // The next piece is read while the target is busy with this one.
    let mut next = next_piece(&mut rows).await?;
    if next.is_none() {
        // The other lanes need not wait for a chunk that has no rows.
        permit.admit(&[]);
    }
    while let Some(piece) = next {
        count += piece.len();
        match permit.admit(&piece) {
            Admission::Ordinary => {
                ((), next) = tokio::try_join!(
                    biased;
                    write_differing(writer, &mut writes, piece),
                    next_piece(&mut rows),
                )?;
            }
            Admission::Wide => {
                write_differing(writer, &mut writes, piece).await?;
                next = next_piece(&mut rows).await?;
            }
            Admission::Refused => return Ok(None),
        }
    }
    drop(rows);

    writes.finish(writer, &mut snapshot).await?;
    snapshot.close().await?;
    let is_pruned = mismatch.is_some();
    Ok(Some(Filled { rows: mismatch.map_or(count, |mismatch| mismatch.rows), is_pruned }))
}

/// If the target table began empty, every row is new and nothing is looked up.
async fn write_differing(
    writer: &mut TableWriter<'_, impl Transaction>,
    writes: &mut SnapshotWrites,
    rows: Vec<Row>,
) -> Result<()> {
    let Sorted { selected: mut rows, orphans } = writer.sort(rows).await?;
    writer.prepare(&mut rows)?;
    let mut different = Vec::new();
    let mut missing = Vec::new();
    if writer.may_be_stale {
        writer.counts.pruned += writer.delete(orphans).await?;
        let presences = look_up(writer.table, writer.transaction.reader().await?, &rows).await?;
        for (row, presence) in rows.into_iter().zip(presences) {
            match presence {
                Presence::Same => {}
                Presence::Different => different.push(row),
                Presence::Missing => missing.push(row),
            }
        }
    } else {
        missing = rows;
    }
    writer.counts.copied += (different.len() + missing.len()) as i64;
    writes.write(writer, &different, Expect::Existing).await?;
    writes.write(writer, &missing, Expect::New).await
}
