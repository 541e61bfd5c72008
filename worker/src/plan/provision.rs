//! Makes both databases ready for a session, in steps that a crash may cut anywhere.
//!
//! A table that has to wait for a lock, or for the stream to report its DDL, does not hold the others up.
//! It starts out held, and the reconciler prepares it while the stream runs.

use foldhash::{HashMap, HashSet};
use penstock_crds::state::{Cursors, Sweep, TableCursor};
use penstock_crds::{Problem, Reason};

use super::coverage::audit_coverage;
use super::inputs::PlanInputs;
use super::pipeline_plan::{PipelinePlan, PlannedTable};
use super::planner::plan_pipeline;
use super::sweep_cause::SweepCause;
use super::{cursor_edits, loops, target_ddl};
use crate::checkpoint::{amend, checkpoint_removed};
use crate::config::PipelineConfig;
use crate::connector::{Source, Target};
use crate::model::{Links, Plan, Result, TableId, TargetTable};
use crate::status::StatusReporter;

pub struct Provisioned<P> {
    pub cursors: Cursors,
    /// The tables that the stream follows.
    pub tables: Vec<(Plan, TargetTable)>,
    /// The tables that cannot be written yet, each with what stands in its way. Some are among `tables`.
    pub held: Vec<(TableId, Option<Problem>)>,
    /// The tables were planned from a catalog at least this new.
    pub planned_at: P,
    /// The links that the target has.
    pub links: Links,
}

type Held = Vec<(TableId, Option<Problem>)>;

/// What was planned for a table before the capture was set up.
struct FirstPlan {
    id: TableId,
    is_history: bool,
    sweep: Option<SweepCause>,
}

impl FirstPlan {
    fn of(table: &PlannedTable) -> Self {
        let sweep = table.sweep.as_ref().map(|sweep| sweep.cause.clone());
        Self { id: table.id().clone(), is_history: table.plan.is_history(), sweep }
    }
}

#[tracing::instrument(name = "prepare", level = "debug", skip_all, err(level = "debug"))]
pub async fn provision<S: Source, T: Target>(
    config: PipelineConfig<'_>,
    source: &S,
    target: &T,
    fence: &T::Fence,
    mut plan: PipelinePlan,
    status: &StatusReporter,
) -> Result<Provisioned<S::Position>> {
    // The checkpoint is loaded again, because the previous worker may have committed before the fence.
    let checkpoint = target.load_checkpoint().await?;
    let mut cursors = checkpoint.ok_or_else(|| checkpoint_removed(config.id))?.cursors;
    let (mut writer, ()) =
        tokio::try_join!(biased; target.open_writer(Some(fence)), source.take_over(&cursors.slot))?;
    loops::establish_links(config.id, source, target, fence, &mut plan).await?;

    // Step 1: record which tables are due, and create the missing ones.
    amend(&mut writer, &mut cursors, |cursors| mark_due(cursors, &plan, config)).await?;
    config.resync.now.set(false);
    target.create_tables(fence, &plan.plans(), &plan.missing_targets()).await?;
    target_ddl::add_indexes(
        target,
        fence,
        plan.tables.iter().filter(|table| table.alterations().is_empty()),
    )
    .await?;
    let mut created = Vec::from_iter(plan.tables.iter_mut().filter(|table| table.target.is_none()));
    target_ddl::settle(target, &mut created, &[], &plan.control_schema).await?;
    amend(&mut writer, &mut cursors, |cursors| {
        for table in created {
            cursor_edits::after_creating(cursor_mut(cursors, table.id()), table);
        }
    })
    .await?;

    // Step 2: set up the capture.
    let (position, mut held) = set_up_capture(source, &plan, &cursors).await?;
    amend(&mut writer, &mut cursors, |cursors| cursors.position = Some(position)).await?;

    // Step 3: take a position in the log and plan again, so that the definitions are at least that new.
    // The stream skips a swept table's changes before that position, which only a barrier makes safe.
    let has_sweeps = plan.tables.iter().any(|table| table.sweep.is_some());
    let planned_at = if has_sweeps { source.barrier().await? } else { source.watermark().await? };
    status.report_coverage(&audit_coverage(config, source, target, &plan).await?);
    let links = loops::confirmed_links(config.id, &plan);
    let mut suspend = |plan: &mut PipelinePlan| {
        let excused = plan.excuse(|_, problem| config.suspends_table(problem.reason));
        held.extend(excused.into_iter().map(|(id, problem)| (id, Some(problem))));
    };
    suspend(&mut plan);
    // Only this much is kept of the first plan, because two whole plans would double the worker's memory.
    let first = Vec::from_iter(plan.tables.iter().map(FirstPlan::of));
    drop(plan);
    let captured = HashSet::from_iter(first.iter().map(|table| table.id.clone()));
    let inputs = PlanInputs::while_running(config, source, target, &cursors);
    let mut second = plan_pipeline(PlanInputs { only: Some(&captured), ..inputs }).await?;
    suspend(&mut second);
    let mut second = second.require_no_problems()?;
    if second.lost_position.is_some() {
        return Err(
            Reason::CatalogChanged.at("the source", "it changed while it was being prepared")
        );
    }
    hold_changed_tables(&first, &mut second, &mut held);

    // Step 4: alter the target tables of the sweeps, and begin those.
    let is_held = |held: &Held, id: &TableId| held.iter().any(|(other, _)| other == id);
    amend(&mut writer, &mut cursors, |cursors| {
        for table in second.tables.iter().filter(|table| !is_held(&held, table.id())) {
            cursor_edits::before_altering(cursor_mut(cursors, table.id()), table, &second.taken_at);
        }
    })
    .await?;
    let mut altered = Vec::new();
    for table in second.tables.iter_mut().filter(|table| !table.alterations().is_empty()) {
        if is_held(&held, table.id()) {
            continue;
        }
        match alter_target(target, fence, table).await {
            Ok(()) => altered.push(table),
            Err(problem)
                if problem.reason == Reason::Blocked || config.suspends_table(problem.reason) =>
            {
                held.push((table.id().clone(), Some(problem)));
            }
            Err(problem) => return Err(problem),
        }
    }
    target_ddl::add_indexes(target, fence, altered.iter().map(|table| &**table)).await?;
    target_ddl::settle(target, &mut altered, &[], &second.control_schema).await?;
    let since = planned_at.to_string();
    amend(&mut writer, &mut cursors, |cursors| begin_sweeps(cursors, &second, &held, &since))
        .await?;
    for table in first.iter().filter(|table| !is_held(&held, &table.id)) {
        if let Some(cause) = table.sweep.as_ref().filter(|_| !table.is_history) {
            status.announce_sweep(cause.announcement(&table.id), &since);
        }
    }
    let tables = second.tables.into_iter().filter_map(|table| Some((table.plan, table.target?)));
    Ok(Provisioned { cursors, tables: tables.collect(), held, planned_at, links })
}

fn cursor_mut<'a>(cursors: &'a mut Cursors, table: &TableId) -> &'a mut TableCursor {
    cursors.tables.entry(table.cursor_key().to_owned()).or_default()
}

fn mark_due(cursors: &mut Cursors, plan: &PipelinePlan, config: PipelineConfig) {
    if config.resync.token.is_some() {
        cursors.resync = config.resync.token.clone();
    }
    if plan.lost_position.is_some() {
        cursors.position = None;
        cursors.horizon = None;
    }
    let planned = HashSet::from_iter(plan.tables.iter().map(|table| table.id().cursor_key()));
    let failing =
        HashMap::from_iter(plan.failing.iter().map(|table| (table.id.cursor_key(), &table.id)));
    for (key, cursor) in
        cursors.tables.iter_mut().filter(|(key, _)| !planned.contains(key.as_str()))
    {
        match failing.get(key.as_str()) {
            Some(table) => cursor_edits::unwatch(cursor, table, cursors.position.as_ref()),
            None => cursor.sweep = Sweep::Retired,
        }
    }
    for table in plan.tables.iter().filter(|table| table.reshape.is_none()) {
        let cursor = cursor_mut(cursors, table.id());
        cursor_edits::before_altering(cursor, table, &plan.taken_at);
        if table.plan.is_history() && plan.is_resync_requested {
            cursor.excused_until = Some(plan.taken_at.clone());
        }
    }
}

/// Returns the position that the stream starts from, and the tables that could not be captured.
async fn set_up_capture(
    source: &impl Source,
    plan: &PipelinePlan,
    cursors: &Cursors,
) -> Result<(String, Held)> {
    let capture = &cursors.slot;
    if cursors.position.is_none() {
        // Whatever exists is from a lost position, or from a worker that stopped before it stored one.
        source.release(capture).await?;
    }
    let mut held = Vec::new();
    for (name, problem) in source.capture_tables(capture, &plan.source_tables()).await? {
        let tables = plan.tables.iter().filter(|table| *table.id().source() == name);
        held.extend(tables.map(|table| (table.id().clone(), Some(problem.clone()))));
    }
    let position = match &cursors.position {
        Some(position) => position.clone(),
        None => source.start_retaining(capture).await?.to_string(),
    };
    Ok((position, held))
}

/// Leaves to the reconciler each reshape, and each table that has changed since the first plan in a way
/// that was not provided for. Only the tables that the stream can follow stay in the second plan.
fn hold_changed_tables(first: &[FirstPlan], second: &mut PipelinePlan, held: &mut Held) {
    let was_swept =
        HashMap::from_iter(first.iter().map(|table| (&table.id, table.sweep.is_some())));
    let is_unforeseen = |table: &PlannedTable| table.sweep.is_some() && !was_swept[table.id()];
    second.tables.retain(|table| {
        table.is_captured()
            && table.target.is_some()
            && !(table.plan.is_history() && is_unforeseen(table))
    });
    let followed = HashMap::from_iter(second.tables.iter().map(|table| (table.id(), table)));
    for id in first.iter().map(|table| &table.id) {
        let is_ready =
            followed.get(id).is_some_and(|table| table.reshape.is_none() && !is_unforeseen(table));
        if !is_ready && held.iter().all(|(other, _)| other != id) {
            held.push((id.clone(), None));
        }
    }
}

async fn alter_target<T: Target>(target: &T, fence: &T::Fence, table: &PlannedTable) -> Result<()> {
    for alteration in table.alterations() {
        target_ddl::alter(target, fence, table, alteration).await?;
    }
    Ok(())
}

fn begin_sweeps(cursors: &mut Cursors, plan: &PipelinePlan, held: &Held, since: &str) {
    let held = HashSet::from_iter(held.iter().map(|(id, _)| id));
    let followed = HashSet::from_iter(plan.tables.iter().map(|table| table.id().cursor_key()));
    for id in held.iter().filter(|id| !followed.contains(id.cursor_key())) {
        if let Some(cursor) = cursors.tables.get_mut(id.cursor_key()) {
            cursor_edits::unwatch(cursor, id, cursors.position.as_ref());
        }
    }
    let mut needs_backlog = plan.tables.is_empty();
    for table in &plan.tables {
        needs_backlog |= held.contains(table.id()) || table.sweep.is_none();
        if held.contains(table.id()) {
            continue;
        }
        let cursor = cursor_mut(cursors, table.id());
        let planned_edits = cursor.deferred.edits.len();
        cursor_edits::after_altering(cursor, table, [&plan.taken_at, since], planned_edits);
        if table.sweep.is_some() {
            cursors.horizon = Some(since.into());
        }
    }
    // If every table is swept, none needs the backlog. So a resync also gets past a log that cannot be read.
    if !needs_backlog {
        cursors.position = Some(since.into());
    }
}
