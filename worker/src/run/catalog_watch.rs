//! Plans the pipeline again while it runs, to notice the changes that the source's log does not carry.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use penstock_crds::Reason;
use tokio::time::Instant;

use crate::connector::{Source, Target};
use crate::context::Context;
use crate::model::{Links, Result, Table};
use crate::plan::{PipelinePlan, PlanInputs, PlannedTable, audit_coverage, loops, plan_pipeline};

/// Listing all of the source's tables costs more than a poll, so it is done only this often.
const AUDIT_INTERVAL: Duration = Duration::from_secs(30);

pub struct CatalogWatch<'a, S: Source, T: Target> {
    context: &'a Context<'a, S, T>,
    /// The links that the target has.
    links: RefCell<Links>,
    audited_at: Cell<Instant>,
}

impl<'a, S: Source, T: Target> CatalogWatch<'a, S, T> {
    pub fn new(context: &'a Context<'a, S, T>, links: Links) -> Self {
        Self { context, links: RefCell::new(links), audited_at: Cell::new(Instant::now()) }
    }

    /// Fails with `CatalogChanged` unless the session can go on with the tables that it has. The next
    /// session then provisions what has changed.
    pub async fn replan(&self) -> Result<PipelinePlan> {
        let Context { config, source, target, status, tables, checkpointer, .. } = self.context;
        let cursors = checkpointer.cursors().clone();
        let inputs = PlanInputs::while_running(*config, *source, *target, &cursors);
        let plan = plan_pipeline(inputs).await?.require_no_problems()?;
        status.report_skipped(&plan.skipped);

        let mut running = tables.iter();
        for planned in &plan.tables {
            let name = &planned.plan.source.name;
            if let Some(sweep) = &planned.sweep {
                return Err(Reason::CatalogChanged.at(name, &sweep.cause));
            }
            if planned.has_gap || !running.next().is_some_and(|table| can_go_on(table, planned)) {
                let detail = "the source table or its target table was altered";
                return Err(Reason::CatalogChanged.at(name, detail));
            }
        }
        if let Some(gone) = running.next() {
            let detail = "the source table is gone";
            return Err(Reason::CatalogChanged.at(&gone.plan.source.name, detail));
        }

        self.publish(&plan).await?;
        Ok(plan)
    }

    /// Passes on what the new plan has found, to the pipelines downstream and to the status.
    async fn publish(&self, plan: &PipelinePlan) -> Result<()> {
        let Context { config, source, target, fence, status, .. } = *self.context;
        let links = loops::confirmed_links(config.id, plan);
        if links != *self.links.borrow() {
            target.write_links(fence, &links).await?;
            self.links.replace(links);
        }
        if config.wants_cutover() || self.audited_at.get().elapsed() >= AUDIT_INTERVAL {
            status.report_coverage(&audit_coverage(config, source, target, plan).await?);
            self.audited_at.set(Instant::now());
        }
        Ok(())
    }
}

/// Whether a table that needs no resync can still be decoded and written as it is.
fn can_go_on(running: &Table, planned: &PlannedTable) -> bool {
    let Some(target) = &planned.target else { return false };
    if running.id().cursor_key() != planned.id().cursor_key()
        || !target.is_written_like(&running.target)
    {
        return false;
    }
    // A mirror whose source table changed would need a resync. A history never does, so it is compared here.
    let (old, new) = (&running.plan, &planned.plan);
    !new.is_history()
        || (old.carried == new.carried
            && old.source.parts == new.source.parts
            && old.source.cascades == new.source.cascades)
}
