//! Writes rows to one target table, inside an open transaction. Nothing here commits.

mod children;
mod compare;
mod keyed;
mod known;
mod mismatch;
mod parents;
mod refetch;
mod writer;

pub use children::follow_moves;
pub use compare::{LOOKUP_KEYS, Presence, Strays, find_strays, is_possible_key, look_up};
pub use keyed::Cascaded;
pub use known::KnownKeys;
pub use mismatch::Mismatch;
pub use parents::{Sorted, distinct_keys, parent_keys, present_keys, sort_by_parents};
pub use refetch::SnapshotWrites;
pub use writer::{TableWriter, Written};

use crate::batch::{HistoryWrites, KeylessWrites, Writes};
use crate::connector::{Expect, SourceReader, Transaction};
use crate::model::Result;

/// Applies one table's share of a batch. Rows that have to be refetched are read through `source`.
pub async fn apply_writes(
    writer: &mut TableWriter<'_, impl Transaction>,
    writes: Writes,
    source: &mut impl SourceReader,
) -> Result<Cascaded> {
    match writes {
        Writes::Keyed(writes) => return keyed::apply(writer, writes, source).await,
        Writes::Keyless(writes) => apply_keyless(writer, writes).await?,
        Writes::History(HistoryWrites { rows, nulled }) => {
            writer.counts.nulled += nulled;
            writer.transaction.append_history(writer.table, &rows).await?;
        }
    }
    Ok(Cascaded::default())
}

/// Sends the writes that are still queued, as a transaction does before it is read from.
pub async fn flush(transaction: &mut impl Transaction) -> Result<()> {
    transaction.reader().await?;
    Ok(())
}

async fn apply_keyless(
    writer: &mut TableWriter<'_, impl Transaction>,
    mut writes: KeylessWrites,
) -> Result<()> {
    writer.counts.needs_resync |= writes.needs_resync;
    if writes.truncate {
        writer.counts.deleted += writer.truncate().await?;
    }
    // A row that does not fit the target is not there to be deleted.
    writes.deletes.retain_mut(|row| writer.validator.prepare(row).is_ok());
    writer.prepare(&mut writes.inserts)?;
    writer.delete_copies(&writes.deletes).await?;
    writer.upsert(&writes.inserts, Expect::New).await
}
