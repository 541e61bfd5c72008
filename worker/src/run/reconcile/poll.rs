//! What the reconciler does only with a plan of every table: it takes in new tables, and keeps the links,
//! the capture and the warnings up to date.

use foldhash::HashMap;
use tokio::time::Instant;

use super::reconciler::{AUDIT_INTERVAL, Reconciler};
use super::round::Before;
use crate::connector::{Source, Target};
use crate::context::Context;
use crate::model::{Result, TableId};
use crate::plan::{PipelinePlan, PlannedTable, cursor_edits, loops};
use crate::registry::{Activity, Retry};

impl<S: Source, T: Target> Reconciler<'_, S, T> {
    pub(super) async fn finish_poll(
        &self,
        plan: &mut PipelinePlan,
        before: &HashMap<TableId, Before>,
    ) -> Result<()> {
        let Context { config, registry, status, .. } = self.context;
        let is_arriving = |table: &PlannedTable| {
            before
                .get(table.id())
                .is_none_or(|table| table.activity == Activity::Held { until: None })
        };
        let has_arrivals = plan.tables.iter().any(is_arriving);
        self.update_links(plan, has_arrivals).await?;
        for table in plan.tables.iter().filter(|table| is_arriving(table)) {
            registry.hold(table.id(), Retry::Now);
        }
        self.update_capture(plan, before).await?;
        status.report_skipped(&plan.skipped);
        if has_arrivals || config.wants_cutover() || Instant::now() >= self.next_audit.get() {
            self.context.audit(&self.source, &self.target, plan).await?;
            self.next_audit.set(Instant::now() + AUDIT_INTERVAL);
        }
        Ok(())
    }

    /// Fails if a new table would close a loop.
    async fn update_links(&self, plan: &mut PipelinePlan, has_arrivals: bool) -> Result<()> {
        let Context { config, fence, .. } = *self.context;
        if has_arrivals && plan.tables.iter().any(loops::may_close_loop) {
            loops::establish_links(config.id, &self.source, &self.target, fence, plan).await?;
        }
        let links = loops::confirmed_links(config.id, plan);
        if links != *self.links.borrow() {
            self.target.write_links(fence, &links).await?;
            self.links.replace(links);
        }
        Ok(())
    }

    /// A table is marked as due first, because the log has lacked its changes until it is captured.
    async fn update_capture(
        &self,
        plan: &PipelinePlan,
        before: &HashMap<TableId, Before>,
    ) -> Result<()> {
        let Context { registry, checkpointer, turns, .. } = self.context;
        let uncaptured = plan.tables.iter().filter(|table| !table.is_captured());
        let uncaptured = HashMap::from_iter(uncaptured.map(|table| (table.id().clone(), table)));
        let is_preparing =
            |id| before.get(id).is_some_and(|table| table.activity == Activity::Preparing);
        if (uncaptured.is_empty() && !self.has_spare_captures.get())
            || uncaptured.keys().any(is_preparing)
        {
            return Ok(());
        }
        let ids = Vec::from_iter(uncaptured.keys().cloned());
        {
            let mut lane = turns.take().await;
            let mark_due = |id: &TableId, cursor: &mut _| {
                cursor_edits::before_altering(cursor, uncaptured[id], &plan.taken_at)
            };
            self.context.save(&mut lane, &self.progress.position(), &ids, mark_due).await?;
            ids.iter().for_each(|id| registry.unwatch(id));
        }
        let capture = checkpointer.cursors().slot().to_owned();
        let left_out = self.source.capture_tables(&capture, &plan.source_tables()).await?;
        self.has_spare_captures.set(false);
        for id in &ids {
            match left_out.iter().find(|(name, _)| name == id.source()) {
                Some((_, problem)) => registry.set_problem(id, Some(problem.clone())),
                None => registry.hold(id, Retry::Now),
            }
        }
        Ok(())
    }
}
