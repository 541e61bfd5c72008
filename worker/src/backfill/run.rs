//! Takes a Backfill over, and runs its chunks.

use std::time::Duration;

use penstock_crds::state::{BackfillActivity, BackfillCursor, KeyRange};
use penstock_crds::{Document, Reason};
use tokio::time::{Instant, sleep, sleep_until};

use super::check::{definition, describe_key, inspect, resumable};
use super::lag::LagGauge;
use super::pace::Pace;
use super::progress::Progress;
use crate::config::BackfillConfig;
use crate::connector::Backfiller;
use crate::model::Result;
use crate::model::backfill::ChunkOutcome;

const LAG_INTERVAL: Duration = Duration::from_millis(500);
/// A lock shows in the status once it has been in the way for this long.
const LOCK_GRACE: Duration = Duration::from_secs(3);

pub async fn run<B: Backfiller>(
    config: &BackfillConfig,
    restart: &mut bool,
    progress: &Progress,
) -> Result<()> {
    let mut database = B::open(&config.database, &config.id, &config.spec).await?;
    let mut cursor = take_over(&mut database, config, restart, progress).await?;
    let (mut pace, mut lag) = (Pace::new(&config.spec), LagGauge::new(config.spec.lag_limit()));
    let (mut lag_checked, mut advanced) = (None::<Instant>, Instant::now());
    while let Some(remaining) = cursor.remaining.clone() {
        sleep_until(pace.next_start()).await;
        if lag_checked.is_none_or(|time| time.elapsed() >= LAG_INTERVAL) {
            while let Some(follower) = lag.slowest(database.followers().await?, Instant::now()) {
                progress.set_activity(BackfillActivity::ReplicationLag(follower));
                sleep(LAG_INTERVAL).await;
            }
            lag_checked = Some(Instant::now());
        }
        let rows = pace.rows();
        match run_chunk(&mut database, &cursor, remaining, &mut pace).await? {
            Some((next, rows_changed)) => {
                (cursor, advanced) = (next, Instant::now());
                progress.advance(&cursor, rows_changed, rows);
            }
            None if advanced.elapsed() > LOCK_GRACE => {
                progress.set_activity(BackfillActivity::Locked)
            }
            None => {}
        }
    }
    Ok(())
}

/// Returns the cursor to go on from. A Backfill that is complete, or that cannot run, changes nothing here.
async fn take_over(
    database: &mut impl Backfiller,
    BackfillConfig { id, spec, .. }: &BackfillConfig,
    restart: &mut bool,
    progress: &Progress,
) -> Result<BackfillCursor> {
    // The table may have been altered since the Backfill was completed, so this comes before the checks.
    if let (false, Ok(Some(stored))) = (*restart, database.load().await)
        && let Some(cursor) = resumable(id, spec, database.table(), &stored)?
    {
        progress.resume(&cursor, stored.rows_changed);
        if cursor.is_completed() {
            return Ok(cursor);
        }
    }
    let findings = inspect(database, spec).await?;
    if let Some(problem) = findings.problems.into_iter().next() {
        return Err(problem);
    }
    progress.warn(findings.warnings);

    let until = database.last_key().await?;
    let table = database.table();
    let first = BackfillCursor {
        definition: definition(spec, table),
        key: describe_key(table),
        remaining: until.is_some().then(|| KeyRange { until, ..KeyRange::default() }),
        rows_passed: 0,
        estimated_rows: table.estimated_rows,
    };
    let stored = database.take_over(&first.encode()).await?;
    let resumed = if *restart { None } else { resumable(id, spec, database.table(), &stored)? };
    let (cursor, rows_changed) = match resumed {
        Some(cursor) => {
            (BackfillCursor { estimated_rows: first.estimated_rows, ..cursor }, stored.rows_changed)
        }
        None => {
            database.restart(&first.encode()).await?;
            (first, 0)
        }
    };
    *restart = false;
    progress.resume(&cursor, rows_changed);
    Ok(cursor)
}

/// Returns the new cursor and the count of changed rows, or `None` if the chunk has to be tried again with fewer rows.
async fn run_chunk(
    database: &mut impl Backfiller,
    cursor: &BackfillCursor,
    remaining: KeyRange,
    pace: &mut Pace,
) -> Result<Option<(BackfillCursor, i64)>> {
    let end = match database.boundary(&remaining, pace.rows()).await {
        Err(problem) if problem.reason == Reason::Blocked => {
            pace.give_way();
            return Ok(None);
        }
        end => end?,
    };
    let chunk = KeyRange { until: end.clone().or(remaining.until.clone()), ..remaining.clone() };
    let next = BackfillCursor {
        remaining: end.is_some().then_some(KeyRange { after: end, ..remaining }),
        rows_passed: cursor.rows_passed + pace.rows() as i64,
        ..cursor.clone()
    };
    let began = Instant::now();
    let outcome = match database.update(&chunk, &next.encode()).await {
        // Smaller and smaller chunks take the cursor right up to the row that fails.
        Err(problem) if problem.reason == Reason::RowFailed && pace.rows() > 1 => {
            ChunkOutcome::GaveWay
        }
        outcome => outcome?,
    };
    Ok(match outcome {
        ChunkOutcome::Committed(rows_changed) => {
            pace.committed(began);
            Some((next, rows_changed))
        }
        ChunkOutcome::GaveWay => {
            pace.give_way();
            None
        }
    })
}
