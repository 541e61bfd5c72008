//! One session: connect, plan, fence the target, provision both databases, and replicate.

use std::rc::Rc;

use penstock_crds::state::Cursors;
use penstock_crds::{PipelineSpec, Problem, Reason};

use super::tasks::run_tasks;
use crate::checkpoint::{Checkpointer, keep_heartbeat, wait_for_other_owner};
use crate::config::PipelineConfig;
use crate::connector::{Capture, Claim, Source, Target};
use crate::context::{Context, Lane, Turns};
use crate::model::{Encoding, Result, Tables, random_token};
use crate::plan::{
    PipelinePlan, PlanInputs, Provisioned, Purpose, estimate_prunes, plan_log, plan_pipeline,
    provision,
};
use crate::registry::{Registry, ViewStates};
use crate::status::{StatusReporter, withdraw_harmed_tables};

pub struct ReplicationSession<'a> {
    config: PipelineConfig<'a>,
    claim: &'a Claim,
    status: &'a StatusReporter,
    /// The fault that ended the last session, if this one is to answer it with a resync.
    stopped_by: Option<&'a Problem>,
    /// The state store's copy of the checkpoint, as it was when the session began.
    remembered: Option<Cursors>,
    /// Whether the session got as far as starting the stream.
    pub has_streamed: bool,
    /// Whether values have to travel as text, because the source has refused to send some in binary.
    pub needs_text: bool,
}

impl<'a> ReplicationSession<'a> {
    pub fn new(
        config: PipelineConfig<'a>,
        claim: &'a Claim,
        status: &'a StatusReporter,
        stopped_by: Option<&'a Problem>,
    ) -> Self {
        let remembered = status.snapshot().cursors.clone();
        Self {
            config,
            claim,
            status,
            stopped_by,
            remembered,
            has_streamed: false,
            needs_text: false,
        }
    }

    /// Runs until a fault. It returns `Ok` only for a cutover, which the caller finishes. `spec`
    /// is the one in the config.
    pub async fn run<S: Source, T: Target>(&mut self, spec: &Rc<PipelineSpec>) -> Result<()> {
        let Self { config, claim, status, .. } = *self;
        status.update(|snapshot| snapshot.report.caught_up = false);

        let (source, target) = tokio::join!(biased; S::connect(config), T::connect(config));
        let target = match target {
            Ok(target) => target,
            Err(problem) => return Err(source.err().unwrap_or(problem)),
        };
        let checkpoint = target.load_checkpoint().await?;
        let stored = checkpoint.as_ref().map(|checkpoint| &checkpoint.cursors);
        if stored.is_some_and(|cursors| cursors.cutover.is_some()) {
            return Ok(());
        }
        if config.is_reverse && stored.is_none() {
            // The application may be back on the old database, which a first copy would overwrite.
            return Err(Reason::StateUnreadable
                .at(format!("pipeline {}", config.id), "the old database no longer has the checkpoint of the reverse replication")
                .fix("Check the source's URL. If the checkpoint is gone for good, set reverse to false, or clean the pipeline up."));
        }
        // The source's failure counts only now, because after a cutover the source may be gone.
        let source = source?;

        wait_for_other_owner(config.id, &target, claim, checkpoint.as_ref(), status).await?;
        match (stored, &self.remembered) {
            // The checkpoint is gone, maybe because a successor has cleaned up. Only the holder of the lease
            // may create another.
            (None, Some(_)) => status.confirm_lease().await,
            // Even if the planning fails, there is now something to clean up.
            (Some(stored), None) => status.report_cursors(stored),
            _ => {}
        }

        let plan = self.plan(&source, &target, stored).await?;
        let log = plan_log(config.spec, &target, &plan).await?;
        let capture = self.record_capture_name(&source, stored).await?;
        let fence =
            target.fence(claim, checkpoint.as_ref(), &capture, &plan.control_schema).await?;
        drop(checkpoint);
        target.open_log(&fence, log.map(|log| log.request)).await?;
        tokio::select! {
            biased;
            Err(problem) = keep_heartbeat(&target, &fence) => Err(problem),
            ended = self.replicate(&source, &target, &fence, plan, spec) => ended,
        }
    }

    /// Fails if the plan has a problem that stops the pipeline, such as deleting more rows than the spec allows.
    async fn plan<S: Source, T: Target>(
        &self,
        source: &S,
        target: &T,
        stored: Option<&Cursors>,
    ) -> Result<PipelinePlan> {
        let inputs = PlanInputs {
            config: self.config,
            source,
            target,
            stored,
            remembered: self.remembered.as_ref(),
            purpose: Purpose::Replicate { stopped_by: self.stopped_by },
            only: None,
        };
        let planned = plan_pipeline(inputs).await.and_then(|plan| self.require_no_stall(plan));
        if planned.is_err()
            && let Some(stored) = stored
        {
            // The plan may have failed on a table whose capture blocks the application's writes. The health
            // watch would withdraw that table too, but a command that stalls exits before then.
            withdraw_harmed_tables(source, &stored.slot, self.status).await?;
        }
        let mut plan = planned?;
        for estimate in estimate_prunes(source, target, &plan.tables).await? {
            if let Err(problem) = estimate.check(self.config.spec) {
                plan.fail(&estimate.table, problem);
            }
        }
        self.require_no_stall(plan)
    }

    fn require_no_stall(&self, mut plan: PipelinePlan) -> Result<PipelinePlan> {
        plan.excuse(|_, problem| self.config.suspends_table(problem.reason));
        plan.require_no_problems()
    }

    /// Chooses the capture's name and saves it in the state store, as the fence then does in the target.
    /// Both know the name before the capture exists, so it can always be found and dropped.
    async fn record_capture_name(
        &self,
        source: &impl Capture,
        stored: Option<&Cursors>,
    ) -> Result<String> {
        let remembered_name = self.remembered.as_ref().map(|cursors| &cursors.slot);
        let name = match stored.map(|cursors| &cursors.slot).or(remembered_name) {
            Some(name) => name.clone(),
            None => new_capture_name(self.config.id),
        };
        if remembered_name != Some(&name) {
            if let Some(abandoned) = remembered_name {
                source.release(abandoned).await?;
            }
            let new = Cursors { slot: name.clone(), ..Cursors::default() };
            self.status.report_cursors(stored.unwrap_or(&new));
        }
        self.status.save_capture_name().await;
        Ok(name)
    }

    async fn replicate<S: Source, T: Target>(
        &mut self,
        source: &S,
        target: &T,
        fence: &T::Fence,
        plan: PipelinePlan,
        spec: &Rc<PipelineSpec>,
    ) -> Result<()> {
        let Self { config, status, .. } = *self;
        let Provisioned { cursors, tables, held, planned_at, links } =
            provision(config, source, target, fence, plan, status).await?;
        let tables = if self.needs_text {
            Tables::encoded(tables, Encoding::Text)
        } else {
            Tables::new(tables)
        };
        let checkpointer = Checkpointer::new(cursors)?;
        let turns = Turns::new(Lane::open(source, target, Some(fence), tables.encoding()).await?);
        let registry = Registry::new(tables, status);
        let context = Context {
            config,
            spec: spec.clone().into(),
            source,
            target,
            fence,
            status,
            registry,
            checkpointer,
            planned_at,
            turns,
            views: ViewStates::default(),
        };

        self.has_streamed = true;
        let ended = run_tasks(&context, links, held).await;
        if let Err(problem) = &ended
            && !matches!(problem.reason, Reason::CatalogChanged | Reason::BinaryRefused)
            && !config.recovers_automatically(problem.reason)
        {
            status.report_stream_failure(problem, context.checkpointer.cursors().commits());
        }
        ended
    }
}

/// The name is never the same twice. It is in lower case and within 63 bytes, as PostgreSQL requires.
fn new_capture_name(pipeline: &str) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' };
    let stem: String = pipeline.chars().take(44).map(plain).collect();
    format!("penstock_{stem}_{}", &random_token()[..8])
}
