//! Runs one session after another, for as long as each ends with something that a resync can recover from.
//!
//! Any other problem goes to the caller, which reports it and backs off.

use std::time::Duration;

use penstock_crds::{Problem, Reason};
use tokio::time::{Instant, sleep};

use super::cutover;
use super::session::ReplicationSession;
use crate::config::{PipelineConfig, Reversal};
use crate::connector::{Claim, Engine};
use crate::model::Result;
use crate::status::StatusReporter;

/// The statements of one migration come in quick succession. After this pause, one resync covers
/// them all.
const SETTLE_TIME: Duration = Duration::from_millis(200);

/// So many sessions in a row, each this short and each ended by the same fault, are getting nowhere.
const MAX_REPEATS: u32 = 5;
const SHORT_SESSION: Duration = Duration::from_secs(5);

/// Replicates until something fails, or a cutover is complete. Then it returns the reverse replication, if
/// there is one to run.
pub async fn replicate<S: Engine, T: Engine>(
    config: PipelineConfig<'_>,
    claim: &Claim,
    status: &StatusReporter,
) -> Result<Option<Reversal>> {
    // This is not stored anywhere, because after a crash the stream meets the same fault again.
    let mut last_fault: Option<Problem> = None;
    let mut repeats = 0;
    let mut needs_text = false;
    while !status.snapshot().is_cutover_completed() {
        let began = Instant::now();
        let stopped_by = last_fault.take();
        let spec = config.latest_spec();
        let config = PipelineConfig { spec: &spec, ..config };
        let was_edited = report_latest_edit(config, status);
        let mut session = ReplicationSession::new(
            config,
            claim,
            status,
            stopped_by.as_ref().filter(|_| !was_edited),
        );
        session.needs_text = needs_text;
        // Each of these futures holds a whole planner, which is too large for the stack.
        let ended = tokio::select! {
            biased;
            never = Box::pin(cutover::watch_reverse_readiness::<S, T>(config, status)) => match never {},
            ended = Box::pin(session.run::<S::Source, T::Target>(&spec)) => ended,
        };
        let Err(fault) = ended else {
            return Box::pin(cutover::finish::<S, T>(config, claim, status)).await;
        };
        // The fault may be the old spec's or the new one's. The next session finds out.
        if report_latest_edit(config, status) {
            continue;
        }
        if fault.reason == Reason::BinaryRefused && !needs_text {
            tracing::info!("the stream starts again in text, because {}", fault.detail);
            needs_text = true;
            continue;
        }
        if !config.recovers_automatically(fault.reason) {
            return Err(fault);
        }

        let is_repeat = stopped_by.as_ref() == Some(&fault);
        if is_repeat && !session.has_streamed {
            // The session that was to recover from the fault could not even start.
            return Err(fault);
        }
        repeats = if is_repeat && began.elapsed() < SHORT_SESSION { repeats + 1 } else { 1 };
        if repeats == MAX_REPEATS {
            return Err(Reason::RepeatedFailure.at(fault.object, fault.detail));
        }
        last_fault = Some(fault);
        sleep(SETTLE_TIME).await;
    }

    Ok(None)
}

/// Starts a new report if the spec has an edit that the pipeline has not taken in, and returns whether it has.
fn report_latest_edit(config: PipelineConfig, status: &StatusReporter) -> bool {
    let Some(edit) =
        config.edits.latest().filter(|edit| edit.generation != status.snapshot().report.generation)
    else {
        return false;
    };
    status.reset_report(edit.generation, config.resync.token.clone());
    true
}
