//! The reconciler keeps each table in line with the two catalogs, while the stream runs.
//!
//! It works in rounds (`round.rs`), on connections of its own. A round plans some tables again: those
//! that are held, those that are about to be called synced, and every few seconds all of them. A table
//! that needs work is first held, and in a later round gets a job (`job.rs`). The jobs run side by side,
//! so one that waits for a lock delays no other. A complete table that is synced gets a
//! job of another kind, which builds its indexes and constraints (`build.rs`).

mod build;
mod job;
mod poll;
mod reconciler;
mod round;
mod running;

use std::rc::Rc;
use std::time::Duration;

use futures::StreamExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::stream::TryStreamExt;
use penstock_crds::Reason;
pub use reconciler::Reconciler;
use round::Work;
use tokio::time::{Instant, sleep, sleep_until};

use crate::config::POLL_INTERVAL;
use crate::connector::{Source, Target};
use crate::context::Context;
use crate::isolation::is_about_ddl;
use crate::model::{Forever, Result, TableId};
use crate::registry::{Activity, TableState};
use crate::stream::report_tables;

/// The statements of one migration come in quick succession. After this pause, one round covers them all.
const SETTLE_TIME: Duration = Duration::from_millis(50);
/// With many tables, polls are spaced so that they take at most about a tenth of the time.
const POLL_PAUSE_RATIO: u32 = 9;
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(30);

impl<S: Source, T: Target> Reconciler<'_, S, T> {
    /// `skipped` are the tables whose sweeps began before the stream did.
    pub async fn run(&self, skipped: Vec<TableId>) -> Forever {
        let (sender, jobs) = unbounded();
        let jobs = jobs.map(Ok).try_for_each_concurrent(None, async |work| match work {
            Work::Prepare(job) => self.run_job(job).await,
            Work::Build(job) => self.run_build(&job).await,
        });
        tokio::select! {
            biased;
            Err(problem) = self.allow_copy(skipped) => Err(problem),
            Err(problem) = jobs => Err(problem),
            Err(problem) = self.run_rounds(&sender) => Err(problem),
        }
    }

    async fn run_rounds(&self, jobs: &UnboundedSender<Work<S::Position>>) -> Forever {
        loop {
            let edit = self.take_in_edit()?;
            let began = Instant::now();
            let is_poll = began >= self.next_poll.get();
            match self.run_round(is_poll).await {
                Ok(new_jobs) => {
                    for job in new_jobs {
                        jobs.unbounded_send(job)
                            .expect("the jobs run for as long as the rounds do");
                    }
                    if let Some(generation) = edit {
                        report_tables(self.context);
                        self.context
                            .status
                            .update(|snapshot| snapshot.report.generation = generation);
                    }
                    if is_poll {
                        let pause = (began.elapsed() * POLL_PAUSE_RATIO)
                            .clamp(POLL_INTERVAL, MAX_POLL_INTERVAL);
                        self.next_poll.set(Instant::now() + pause);
                    }
                }
                // A table was altered or locked just while it was being read.
                Err(round::Failure::Planning(problem)) if is_about_ddl(&problem) => {
                    tracing::debug!("planning again: {problem}");
                    sleep(began.elapsed().max(SETTLE_TIME)).await;
                    // A lock may last, and the other tables' rounds must not wait for the poll.
                    if is_poll && problem.reason == Reason::Blocked {
                        self.next_poll.set(Instant::now() + POLL_INTERVAL);
                    }
                    continue;
                }
                Err(round::Failure::Planning(problem) | round::Failure::Other(problem)) => {
                    return Err(problem);
                }
            }
            let spec = self.context.spec();
            tokio::select! {
                biased;
                () = sleep_until(self.next_round()) => {}
                () = self.context.registry.reconciler_wanted() => {}
                () = self.context.config.edits.newer_than(&spec) => {}
            }
            sleep(SETTLE_TIME).await;
        }
    }

    /// Makes the next round a poll under the latest spec, if that has been edited. Returns its generation.
    fn take_in_edit(&self) -> Result<Option<i64>> {
        let Context { config, spec, registry, status, .. } = self.context;
        let Some(edit) = config.edits.latest() else { return Ok(None) };
        if Rc::ptr_eq(&edit.spec, &spec.borrow())
            && edit.generation == status.snapshot().report.generation
        {
            return Ok(None);
        }
        // A job would finish under the old spec, and might add a column that the new one excludes.
        let is_preparing = |state: &TableState| state.activity == Activity::Preparing;
        if edit.spec.tables != spec.borrow().tables && registry.states().values().any(is_preparing)
        {
            return Err(Reason::CatalogChanged
                .at("spec.tables", "it was edited while a table was being prepared"));
        }
        spec.replace(edit.spec);
        self.audit_soon();
        Ok(Some(edit.generation))
    }

    fn next_round(&self) -> Instant {
        let states = self.context.registry.states();
        let retries = states.values().filter_map(|state| match state.activity {
            Activity::Held { until } => until,
            Activity::Running { .. } | Activity::Preparing => None,
        });
        retries.fold(self.next_poll.get(), Instant::min)
    }
}
