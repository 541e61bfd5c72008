//! Makes both databases ready for a plan, in steps that a crash may cut anywhere.
//!
//! A table's cursor says `Due` before the table is altered, and its sweep begins in one commit with the
//! fingerprints of its new definition. So no row is written under a definition that is not on record.

use std::collections::HashSet;

use penstock_crds::Reason;
use penstock_crds::state::{Cursors, Fingerprints, Sweep, TableCursor};

use super::coverage::audit_coverage;
use super::inputs::PlanInputs;
use super::loops;
use super::pipeline_plan::{PipelinePlan, PlannedTable};
use super::planner::plan_pipeline;
use crate::checkpoint::{amend, checkpoint_removed, cursor};
use crate::config::PipelineConfig;
use crate::connector::{SchemaWriter, Source, Target};
use crate::model::{Links, Result, Tables};
use crate::status::StatusReporter;

pub struct Provisioned<P> {
    pub cursors: Cursors,
    pub tables: Tables,
    /// The tables were planned from a catalog at least this new.
    pub planned_at: P,
    /// The links that the target has.
    pub links: Links,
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

    // Step 1: record which tables are due.
    amend(&mut writer, &mut cursors, |cursors| mark_due(cursors, &plan, config)).await?;
    config.resync.now.set(false);

    // Step 2: alter and create the target tables, and set up the capture.
    for table in &plan.tables {
        alter_target(target, fence, table).await?;
    }
    target.create_tables(fence, &plan.plans(), &plan.missing_targets()).await?;
    let position = set_up_capture(source, &plan, &cursors).await?;
    amend(&mut writer, &mut cursors, |cursors| {
        cursors.position = Some(position);
        for table in &plan.tables {
            cursor_mut(cursors, table).fed = table.plan.owned_columns();
        }
    })
    .await?;

    // Step 3: take a position in the log and plan again, so that the definitions are at least that new.
    // The stream skips a swept table's changes before that position, which only a barrier makes safe.
    let has_sweeps = plan.tables.iter().any(|table| table.sweep.is_some());
    let planned_at = if has_sweeps { source.barrier().await? } else { source.watermark().await? };
    let (replanned, coverage) = tokio::try_join!(
        biased;
        plan_pipeline(PlanInputs::while_running(config, source, target, &cursors)),
        // Only the first plan knows that the tables which were just created are the pipeline's.
        audit_coverage(config, source, target, &plan),
    )?;
    let replanned = replanned.require_no_problems()?;
    let tables = ready_tables(&plan, &replanned)?;

    // Step 4: begin the sweeps.
    let since = planned_at.to_string();
    amend(&mut writer, &mut cursors, |cursors| begin_sweeps(cursors, &replanned, &since)).await?;
    for table in plan.tables.iter().filter(|table| !table.plan.is_history()) {
        if let Some(sweep) = &table.sweep {
            status.announce_sweep(sweep.cause.announcement(table.id()), &since);
        }
    }
    status.report_coverage(&coverage);
    Ok(Provisioned { cursors, tables, planned_at, links: loops::confirmed_links(config.id, &plan) })
}

fn cursor_mut<'a>(cursors: &'a mut Cursors, table: &PlannedTable) -> &'a mut TableCursor {
    cursors.tables.entry(table.id().cursor_key().to_owned()).or_default()
}

fn mark_due(cursors: &mut Cursors, plan: &PipelinePlan, config: PipelineConfig) {
    if config.resync.token.is_some() {
        cursors.resync = config.resync.token.clone();
    }
    if plan.lost_position.is_some() {
        cursors.position = None;
        cursors.horizon = None;
    }
    let selected: HashSet<&str> = plan.tables.iter().map(|table| table.id().cursor_key()).collect();
    for (key, cursor) in &mut cursors.tables {
        if !selected.contains(key.as_str()) {
            cursor.sweep = Sweep::Retired;
        }
    }

    for table in &plan.tables {
        if table.sweep.is_some() {
            mark_table_due(cursor_mut(cursors, table), table, &plan.taken_at);
        }
        if table.plan.is_history() {
            let cursor = cursor_mut(cursors, table);
            cursor.owes_gap |= table.has_gap;
            if plan.is_resync_requested {
                cursor.excused_until = Some(plan.taken_at.clone());
            }
        }
    }
}

fn mark_table_due(cursor: &mut TableCursor, table: &PlannedTable, taken_at: &str) {
    // Old fingerprints stay for as long as the columns are mapped from them.
    if table.plan.column_mapping.is_none() {
        cursor.stamps = table.fingerprints.clone();
        cursor.stamped_at = taken_at.into();
    }

    // The stored id is empty if the table was about to be created when the last worker stopped.
    let stored_id = &cursor.stamps.target_table;
    let is_same_target = stored_id.is_empty() || *stored_id == table.fingerprints.target_table;
    cursor.created = table.target.is_none() || (cursor.created && is_same_target);
    cursor.stamps.target_table = table.fingerprints.target_table.clone();

    cursor.sweep = Sweep::Due;
    cursor.fed = table.plan.owned_columns_while_altering();
}

async fn alter_target<T: SchemaWriter>(
    target: &T,
    fence: &T::Fence,
    table: &PlannedTable,
) -> Result<()> {
    let name = &table.plan.target;
    for alteration in table.target.iter().flat_map(|target| &target.alterations) {
        tracing::info!("{}", alteration.statement());
        let Err(problem) = target.alter_table(fence, name, alteration).await else { continue };
        if !alteration.is_optional() || problem.reason.is_transient() {
            return Err(problem);
        }
        tracing::warn!(
            "a column of target table {name} keeps its type, which can store every value: {}",
            problem.detail
        );
    }
    Ok(())
}

/// Returns the position that the stream starts from.
async fn set_up_capture(
    source: &impl Source,
    plan: &PipelinePlan,
    cursors: &Cursors,
) -> Result<String> {
    let capture = &cursors.slot;
    if cursors.position.is_none() {
        // Whatever exists is from a lost position, or from a worker that stopped before it stored one.
        source.release(capture).await?;
    }
    source.capture_tables(capture, &plan.source_tables()).await?;
    match &cursors.position {
        Some(position) => Ok(position.clone()),
        None => Ok(source.start_retaining(capture).await?.to_string()),
    }
}

/// Returns the tables, provided that nothing but the provisioning has changed since the first plan.
fn ready_tables(first: &PipelinePlan, second: &PipelinePlan) -> Result<Tables> {
    let changed = || {
        Reason::CatalogChanged.at("a table", "its definition changed while it was being prepared")
    };
    if second.lost_position.is_some() || first.tables.len() != second.tables.len() {
        return Err(changed());
    }
    let mut tables = Vec::new();
    for (before, now) in first.tables.iter().zip(&second.tables) {
        let is_unchanged = before.id().cursor_key() == now.id().cursor_key()
            && before.sweep.is_some() == now.sweep.is_some()
            && before.plan.owned_columns() == now.plan.owned_columns()
            && (before.has_gap || !now.has_gap);
        let is_captured = now.plan.source.capture.is_some();
        match now.ready() {
            Some(table) if is_unchanged && is_captured => tables.push(table),
            _ => return Err(changed()),
        }
    }
    Ok(Tables::new(tables))
}

fn begin_sweeps(cursors: &mut Cursors, plan: &PipelinePlan, since: &str) {
    for table in &plan.tables {
        let cursor = cursor_mut(cursors, table);
        cursor.target_rows = table.target_rows;
        store_fingerprints(cursor, table, &plan.taken_at);

        let Some(sweep) = &table.sweep else { continue };
        cursor.since = since.into();
        if table.plan.is_history() {
            cursor.sweep = Sweep::Synced;
        } else {
            cursor::begin_sweep(cursor, sweep.target_has_rows);
        }
        cursors.horizon = Some(since.into());
    }
    // If every table is swept, none needs the backlog. So a resync also gets past a log that cannot be read.
    if !plan.tables.is_empty() && plan.tables.iter().all(|table| table.sweep.is_some()) {
        cursors.position = Some(since.into());
    }
}

fn store_fingerprints(cursor: &mut TableCursor, table: &PlannedTable, taken_at: &str) {
    if table.plan.is_history() && table.sweep.is_none() {
        // The history's backlog may have the old columns, so their names stay on record.
        let columns = std::mem::take(&mut cursor.stamps.columns);
        cursor.stamps = Fingerprints { columns, ..table.fingerprints.clone() };
    } else if table.sweep.is_some() || cursor.stamps != table.fingerprints {
        cursor.stamps = table.fingerprints.clone();
        cursor.stamped_at = taken_at.into();
    }
}
