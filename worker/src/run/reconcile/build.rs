//! Adds the indexes, constraints and other objects that a synced, complete table lacks.
//!
//! Each object goes on record in the cursor before its DDL runs. So whatever a crash leaves behind is known
//! to be the pipeline's own, and the next plan finds what is still missing.

use std::slice::from_ref;
use std::time::Duration;

use penstock_crds::state::{BuiltObject, TableCursor};
use penstock_crds::{Problem, Reason};
use tokio::time::sleep;

use super::reconciler::{Reconciler, in_slot};
use crate::checkpoint::cursor;
use crate::connector::{DdlSession, Position, Source, Target};
use crate::context::Context;
use crate::isolation;
use crate::model::objects::{Ddl, Timing};
use crate::model::{Result, TableId};
use crate::plan::ObjectPlan;
use crate::registry::{Build, Retry};

/// An online build can fail on a duplicate that exists only for a moment, in the middle of a batch.
const MAX_ATTEMPTS: u32 = 3;
const RETRY_PAUSE: Duration = Duration::from_millis(500);
const STREAM_CHECK_INTERVAL: Duration = Duration::from_millis(20);

pub struct BuildJob {
    pub id: TableId,
    /// The version of the table that was running when `objects` were planned.
    pub version: u32,
    pub objects: ObjectPlan,
}

impl<S: Source, T: Target> Reconciler<'_, S, T> {
    pub(super) async fn run_build(&self, job: &BuildJob) -> Result<()> {
        let registry = &self.context.registry;
        let has_gone_well = in_slot(&self.builds, async || self.build(job).await).await?;
        if !has_gone_well {
            sleep(RETRY_PAUSE).await;
        }
        if registry.states().contains_key(&job.id) {
            registry.state_mut(&job.id).build = Build::Due;
            registry.wake_reconciler();
        }
        Ok(())
    }

    /// Returns false if something has to be tried again.
    async fn build(&self, job: &BuildJob) -> Result<bool> {
        if !self.wait_for_source_definition(job).await? {
            return Ok(true);
        }
        let Context { fence, registry, turns, .. } = self.context;
        self.edit_cursor(job, |cursor| cursor::record_objects(cursor, &job.objects.forgotten, &[]))
            .await?;
        let mut session = self.target.open_ddl_session(fence).await?;
        let (online, exclusive): (Vec<&Ddl>, Vec<&Ddl>) =
            job.objects.pending.iter().partition(|ddl| ddl.timing == Timing::Online);

        for ddl in online {
            if !self.is_unchanged(job) {
                return Ok(true);
            }
            if !self.add(&mut session, job, ddl).await? {
                return Ok(false);
            }
        }
        let mut has_gone_well = true;
        if !exclusive.is_empty() {
            let turn = turns.take().await;
            if !self.is_unchanged(job) {
                return Ok(true);
            }
            registry.hold(&job.id, Retry::AtNextPoll);
            registry.begin_preparing(&job.id);
            drop(turn);
            for ddl in exclusive {
                has_gone_well = has_gone_well && self.add(&mut session, job, ddl).await?;
            }
            registry.hold(&job.id, Retry::Now);
        }
        if has_gone_well && job.objects.needs_analysis {
            if let Err(problem) = session.analyze(job.id.target()).await {
                tracing::warn!("{} could not be analyzed: {}", job.id.target(), problem.detail);
            }
            self.edit_cursor(job, |cursor| cursor.is_analyzed = true).await?;
        }
        Ok(has_gone_well)
    }

    /// The source had these objects when they were planned, and its older rows may break them. So this waits
    /// until the stream has passed that point. It returns false if the table changes meanwhile.
    async fn wait_for_source_definition(&self, job: &BuildJob) -> Result<bool> {
        let watermark = self.source.watermark().await?;
        while self.is_unchanged(job) {
            {
                let state = &self.context.registry.states()[&job.id];
                if state.is_settled() && self.progress.position().covers(&watermark) {
                    return Ok(true);
                }
                // It waits for a parent, which may need this build's slot.
                if !state.is_settled() && !state.is_writable() {
                    break;
                }
            }
            sleep(STREAM_CHECK_INTERVAL).await;
        }
        Ok(false)
    }

    fn is_unchanged(&self, job: &BuildJob) -> bool {
        let states = self.context.registry.states();
        let is_running = states
            .get(&job.id)
            .is_some_and(|state| state.is_running() && state.version == job.version);
        is_running && self.context.checkpointer.cursor(&job.id).sweep.ranges().is_empty()
    }

    /// Returns false if the object has to be tried again. One that keeps failing is left to the user.
    async fn add(&self, session: &mut T::DdlSession, job: &BuildJob, ddl: &Ddl) -> Result<bool> {
        let table = job.id.target();
        let record = ddl.record();
        self.edit_cursor(job, |cursor| cursor::record_objects(cursor, &[], from_ref(&record)))
            .await?;
        tracing::info!("adding the {} to {table}", ddl.object.label());
        let Err(problem) = session.run(table, &ddl.statements).await else { return Ok(true) };
        if !isolation::may_concern_one_table(&problem) {
            return Err(problem);
        }
        if problem.reason == Reason::TargetRejectedRow {
            session.run(table, ddl.undo.as_slice()).await?;
        }
        if problem.reason == Reason::Blocked || self.count_attempt(job, &record) < MAX_ATTEMPTS {
            tracing::info!(
                "the {} of {table} will be tried again: {}",
                ddl.object.label(),
                problem.detail
            );
            return Ok(false);
        }
        self.give_up(job, record, problem).await?;
        Ok(true)
    }

    fn count_attempt(&self, job: &BuildJob, record: &BuiltObject) -> u32 {
        let mut attempts = self.failed_builds.borrow_mut();
        let count = attempts.entry((job.id.clone(), record.kind, record.name.clone())).or_default();
        *count += 1;
        *count
    }

    /// The next audit reports the failure, among what is left to the user.
    async fn give_up(&self, job: &BuildJob, record: BuiltObject, problem: Problem) -> Result<()> {
        self.failed_builds.borrow_mut().remove(&(job.id.clone(), record.kind, record.name.clone()));
        let failed = BuiltObject { failure: Some(problem.detail), ..record };
        self.edit_cursor(job, |cursor| cursor::record_objects(cursor, &[], from_ref(&failed)))
            .await?;
        self.audit_soon();
        Ok(())
    }

    async fn edit_cursor(&self, job: &BuildJob, edit: impl Fn(&mut TableCursor)) -> Result<()> {
        let mut edited = self.context.checkpointer.cursor(&job.id).clone();
        edit(&mut edited);
        if edited == *self.context.checkpointer.cursor(&job.id) {
            return Ok(());
        }
        let mut lane = self.context.turns.take().await;
        self.context
            .save(&mut lane, &self.progress.position(), from_ref(&job.id), |_, cursor| edit(cursor))
            .await
    }
}
