//! Reads the change log, once for all of the replica's streams, and hands it to the hub.

use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures::TryStreamExt;
use penstock_crds::FeedSpec;
use tokio::sync::watch;
use tokio::task::yield_now;
use tokio::time::{Instant, sleep};

use super::hub::Hub;
use crate::model::changelog::{LogEntry, LogPosition};
use crate::model::{Forever, Result};
use crate::postgres::changelog::{EntryFilter, LogReader};

/// A notification wakes the tail. It also looks this often, which tells it how current the log is.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A new replica reads this many old rows, for the clients of the replica that it replaces.
const PRELOADED_ROWS: i64 = 20_000;
/// In a backlog, the hub publishes about this much at a time.
const BATCH_BYTES: usize = 256 << 10;

/// `on_current` is called with the time up to which the hub has the source's changes.
pub async fn follow(
    reader: &LogReader,
    hub: &Hub,
    specs: &mut watch::Receiver<Rc<FeedSpec>>,
    mut on_current: impl FnMut(Instant),
) -> Forever {
    reader.listen().await?;
    hub.set_spec(specs.borrow_and_update().clone());
    let mut can_go_on =
        hub.epoch() > 0 && !hub.is_mid_commit() && reader.has(hub.position()).await?;
    loop {
        if !can_go_on {
            restart(reader, hub).await?;
        }
        let asked = Instant::now();
        let (head, age) = reader.head().await?;
        can_go_on = head == hub.position()
            || (head.seq > hub.position().seq
                && read(reader, hub, hub.position().seq, head).await?);
        if !can_go_on {
            tracing::warn!(
                "the change log no longer has this replica's position, so every client gets a new snapshot"
            );
            continue;
        }
        on_current(asked.checked_sub(age).unwrap_or(asked));
        tokio::select! {
            () = reader.notified() => {}
            () = sleep(POLL_INTERVAL) => {}
            Ok(()) = specs.changed() => {}
        }
        hub.set_spec(specs.borrow_and_update().clone());
    }
}

async fn restart(reader: &LogReader, hub: &Hub) -> Result<()> {
    let mut preloaded_rows = PRELOADED_ROWS;
    loop {
        let overview = reader.overview().await?;
        let head = overview.head;
        let after = reader.start_of_last(preloaded_rows, head.seq).await?;
        hub.restart(overview, after);
        if after == head.seq {
            hub.publish(head);
            return Ok(());
        }
        if read(reader, hub, after, head).await? {
            return Ok(());
        }
        // The oldest of those rows have just expired.
        preloaded_rows = 0;
    }
}

/// Gives the hub the rows up to `head`. Returns false if some have expired.
///
/// Rows are gathered first, and a batch of whole commits is then taken in and published in one step. So only a
/// large commit keeps streams from joining the hub.
async fn read(reader: &LogReader, hub: &Hub, after: i64, head: LogPosition) -> Result<bool> {
    let names = hub.shapes().table_names.clone();
    let Some(entries) = reader.entries(after, head.seq, EntryFilter::Named(&names)).await? else {
        return Ok(false);
    };
    let mut entries = pin!(entries);
    let mut batch: Vec<LogEntry> = Vec::new();
    let (mut bytes, mut last) = (0, None::<LogPosition>);
    while let Some(entry) = entries.try_next().await? {
        let ended =
            last.filter(|last| last.stamp != entry.position.stamp && last.seq > hub.position().seq);
        if bytes >= 4 * BATCH_BYTES
            || (ended.is_some() && (bytes >= BATCH_BYTES || hub.is_mid_commit()))
        {
            batch.drain(..).try_for_each(|entry| hub.take_in(entry))?;
            bytes = 0;
            if let Some(end) = ended {
                hub.publish(end);
            }
            yield_now().await;
        }
        bytes += size_of::<LogEntry>()
            + entry.record.len()
            + entry.changes.as_ref().map_or(0, String::len);
        last = Some(entry.position);
        batch.push(entry);
    }
    batch.into_iter().try_for_each(|entry| hub.take_in(entry))?;
    hub.publish(head);
    Ok(true)
}
