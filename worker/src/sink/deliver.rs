//! Runs a Sink: moves pages from the log to the receiver, and measures how far behind that is.

use std::convert::Infallible;
use std::time::Duration;

use jiff::Timestamp;
use penstock_crds::SinkSpec;
use penstock_crds::state::SinkCursor;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::backoff::Backoff;
use super::log::Log;
use super::page::{Page, Pages};
use super::progress::Progress;
use super::receiver::Receiver;
use super::selection::Selection;
use crate::config::SinkConfig;
use crate::model::{Forever, Result};

const MEASURE_INTERVAL: Duration = Duration::from_secs(2);
/// An attempt that has lasted this long resets the backoff.
const STABLE_PERIOD: Duration = Duration::from_secs(30);

/// It reports every problem to `progress`, and tries again. Someone has to save the state whenever `progress` asks.
pub async fn deliver(config: &SinkConfig, progress: &Progress) -> Infallible {
    let attempts = async {
        let mut backoff = Backoff::new();
        loop {
            let began = Instant::now();
            let Err(problem) = attempt(config, progress).await;
            progress.halt(problem);
            if began.elapsed() > STABLE_PERIOD {
                backoff = Backoff::new();
            }
            sleep(backoff.next()).await;
        }
    };
    let measuring = async {
        loop {
            let Err(_) = measure(config, progress).await;
            progress.measure(None, None);
            sleep(MEASURE_INTERVAL).await;
        }
    };
    tokio::select! {
        never = attempts => never,
        never = measuring => never,
    }
}

async fn attempt(config: &SinkConfig, progress: &Progress) -> Forever {
    let (selection, receiver) = (Selection::new(&config.spec)?, Receiver::new(&config.receiver)?);
    let mut log = Log::open(config).await?;
    let cursor = resume(&mut log, &config.spec, progress).await?;
    let (sender, mut pages) = mpsc::channel(1);
    // If reading fails, the pages before the failure are still delivered.
    let mut failure = None;
    let reading = async {
        failure = log.read(cursor, &selection, &Pages(sender)).await.err();
        Ok(())
    };
    let sending = async {
        while let Some(Page { changes, cursor, is_last }) = pages.recv().await {
            if is_last || !changes.is_empty() {
                progress.run();
            }
            receiver.send(&changes, progress).await?;
            progress.advance(cursor, changes.len(), is_last);
        }
        Ok(())
    };
    tokio::try_join!(reading, sending)?;
    Err(failure.expect("reading ends only by failing"))
}

/// Returns the cursor to go on from, once its start is stored. A crash could otherwise give the same changes other ids.
async fn resume(log: &mut Log, spec: &SinkSpec, progress: &Progress) -> Result<SinkCursor> {
    let stored = progress.cursor();
    let is_current = stored.as_ref().is_some_and(|cursor| goes_on(cursor, spec));
    let mut cursor = stored.unwrap_or_default();
    if !is_current {
        let cause = if cursor.began_at == 0 {
            "the Sink has no stored place"
        } else {
            "spec.resync has a new value"
        };
        tracing::info!("beginning anew in {}, because {cause}", log.describe());
        cursor.began_at = Timestamp::now().as_second().max(cursor.began_at + 1);
        cursor.resync.clone_from(&spec.resync);
        log.begin(spec.start_from, &mut cursor).await?;
        progress.begin(cursor.clone());
    }
    progress.save().await;
    Ok(cursor)
}

/// Whether the Sink goes on from this cursor. Removing `resync` asks for nothing.
pub fn goes_on(cursor: &SinkCursor, spec: &SinkSpec) -> bool {
    spec.resync.is_none() || cursor.resync == spec.resync
}

/// It has a connection of its own, because the other may be waiting for the receiver.
async fn measure(config: &SinkConfig, progress: &Progress) -> Forever {
    let (selection, mut log) = (Selection::new(&config.spec)?, Log::open(config).await?);
    let mut listed_at = None::<Instant>;
    // The last measurement: after which `seq`, when, and the lag.
    let mut last = None::<(i64, Instant, Duration)>;
    loop {
        if listed_at.is_none_or(|time| time.elapsed() > STABLE_PERIOD) {
            progress.warn(selection.warnings(&log.tables().await?));
            listed_at = Some(Instant::now());
        }
        if let Some(seq) = progress.seq() {
            let (age, retention) = log.backlog(seq, &selection).await?;
            // The oldest undelivered row may have expired since, which must not look like progress.
            let earlier =
                last.filter(|(own, ..)| *own == seq).map(|(_, time, lag)| lag + time.elapsed());
            let lag = age.max(earlier);
            last = lag.map(|lag| (seq, Instant::now(), lag));
            progress.measure(Some(lag.unwrap_or_default()), retention);
        }
        sleep(MEASURE_INTERVAL).await;
    }
}
