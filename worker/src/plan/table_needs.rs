//! Works out what one table needs: an initial copy, a resync, a reshape, a gap row, or nothing.
//!
//! This file asks the target what it contains, and refuses to overwrite rows that the pipeline did not
//! write. The decision for a table that is already the pipeline's is in `resync.rs`.

use penstock_crds::state::TableCursor;
use penstock_crds::{ExistingRows, Problem, Reason, Side};

use super::inputs::PlanInputs;
use super::link::Link;
use super::pipeline_plan::{ObjectPlan, PlannedSweep, PlannedTable};
use super::reshape::Reshape;
use super::resync::{self, Facts, HistoryDecision};
use super::selection::is_newcomer;
use super::sweep_cause::SweepCause;
use super::truncation::{self, Truncation};
use super::{fingerprint, scopes};
use crate::connector::{SourceCatalog, SourceLog, TargetCatalog};
use crate::model::{Alteration, Checked, Entry, Plan, Result, TableId, TableMode, TargetTable};

/// Fails if anything on either side stands in the table's way.
/// `reshape` is the proof that the table's changes need no resync, if there is one.
pub async fn assess<S: SourceCatalog + SourceLog, T: TargetCatalog>(
    inputs: &PlanInputs<'_, S, T>,
    entry: &Entry<'_>,
    (plan, reshape): (Plan, Option<Reshape>),
    target: Checked<Option<TargetTable>>,
    link: Link,
    lost_position: Option<&Problem>,
) -> Checked<PlannedTable> {
    let mut problems = plan.source.obstacles.clone();
    // Until the reverse replication has its checkpoint, the other direction may still be running.
    let is_preview = plan.is_reverse && inputs.stored.is_none();
    if !inputs.is_verifying() && !is_preview {
        problems.note(link.check_for_loop(&plan));
    }
    let target = problems.note(target).flatten();
    problems.or(())?;
    if plan.is_reverse {
        require_unaltered(&plan, target.as_ref())?;
    }

    require_suitable_target(&plan, target.as_ref())?;

    let mut table = PlannedTable {
        fingerprints: fingerprint::take(&plan, entry, target.as_ref()),
        replaces_rows: entry.spec.existing_rows == Some(ExistingRows::Replace),
        plan,
        target,
        link,
        sweep: None,
        reshape: None,
        has_gap: false,
        target_rows: 0,
        objects: ObjectPlan::default(),
    };
    let assessor = Assessor { inputs, entry, lost_position };
    match table.plan.mode {
        TableMode::Keyed | TableMode::Keyless => {
            assessor.assess_mirror(&mut table, reshape).await?;
            assessor.choose_order(&mut table).await?;
        }
        TableMode::History(_) => assessor.assess_history(&mut table).await?,
    }
    Ok(table)
}

/// Checks what a scope and a window ask of the target table.
fn require_suitable_target(plan: &Plan, target: Option<&TargetTable>) -> Result<()> {
    let Some(target) = target else {
        if plan.is_complete && plan.scope().is_some() {
            return Err(Reason::Unsupported
                .at(plan.target_table(), "createTables: Complete cannot create a table with a scope, because one source's constraints need not hold for the rows of all")
                .fix("Create the table yourself, or set createTables: Minimal."));
        }
        return Ok(());
    };
    if let Some(scope) = plan.target_scope() {
        let object = format!("column {} of {}", scope.column, plan.target_table());
        let Some(column) = &target.scope_column else {
            return Err(Reason::TargetIncompatible
                .at(object, "the scope needs this column, and the target table does not have it")
                .fix("Correct scope.column, or add the column to the target table and to its primary key."));
        };
        if !scope.fits(column.kind) {
            return Err(plan.unfit_scope(object, &column.value_type.declaration));
        }
    }
    plan.window.map_or(Ok(()), |window| {
        plan.check_window_type(window.column, target.columns[window.column].kind)
    })
}

/// The reverse replication writes to the old database's schema as it is.
fn require_unaltered(plan: &Plan, target: Option<&TargetTable>) -> Result<()> {
    let Some(target) = target else {
        return Err(Reason::TargetIncompatible
            .at(plan.target_table(), "the old database no longer has the table")
            .fix("Create the table again, or set reverse to false."));
    };
    if target.alterations.is_empty() {
        return Ok(());
    }
    let detail = "the table was altered on the new database, and the reverse replication never alters the old one";
    Err(Reason::TargetIncompatible
        .at(plan.target_table(), detail)
        .fix("Make the same change on the old database, with any default and NOT NULL that the application needs there.")
        .or_sql(Side::Target, Alteration::script(&target.alterations)))
}

struct Assessor<'a, S, T> {
    inputs: &'a PlanInputs<'a, S, T>,
    entry: &'a Entry<'a>,
    lost_position: Option<&'a Problem>,
}

impl<S: SourceCatalog + SourceLog, T: TargetCatalog> Assessor<'_, S, T> {
    async fn assess_mirror(
        &self,
        table: &mut PlannedTable,
        reshape: Option<Reshape>,
    ) -> Result<()> {
        let Self { inputs, entry, .. } = *self;
        let Some(target) = &table.target else {
            table.sweep = Some(PlannedSweep::new(SweepCause::NewTable, false));
            return Ok(());
        };
        // `verify` compares whatever is there, but leaves out the tables that a worker would skip.
        if inputs.is_verifying() && (inputs.stored.is_none() || !is_newcomer(entry, inputs.stored))
        {
            return Ok(());
        }
        let cursor = match inputs.cursor(entry) {
            Some(cursor) if fingerprint::is_same_target(cursor, target) => cursor,
            other => {
                table.sweep = Some(self.take_over_target(table, other.is_some()).await?);
                return Ok(());
            }
        };

        require_included_key(entry, &table.plan, cursor)?;
        if !table.replaces_rows {
            self.require_empty_columns(&table.plan, &target.adopted).await?;
        }
        let reshape = reshape.filter(|reshape| {
            Reshape::explains(&cursor.stamps, &table.fingerprints)
                && reshape.suits(&table.plan, target, !table.replaces_rows)
        });
        let facts = Facts { is_reshapable: reshape.is_some(), ..self.facts(table, cursor) };
        if let Some(cause) = resync::decide(&facts, target)? {
            let target_has_rows = inputs.target.has_rows(&table.plan, None).await?;
            let mut sweep = PlannedSweep::new(cause, target_has_rows);
            // An edit of the spec may hide behind the source's change, or come after it.
            sweep.follows_source |= sweep.cause == SweepCause::Interrupted && cursor.follows_source;
            let (stored, current) = (&cursor.stamps, &table.fingerprints);
            sweep.follows_source &=
                (&stored.entry, &stored.lineage) == (&current.entry, &current.lineage);
            table.sweep = Some(sweep);
            return Ok(());
        }
        if inputs.is_verifying() {
            return Ok(());
        }
        let (stored, current) = (&cursor.stamps, &table.fingerprints);
        let has_changed = fingerprint::compare(&table.plan, stored, current).is_some()
            || !cursor.deferred.edits.is_empty();
        // Where the log has the DDL, no difference may be stored before the stream has reported it.
        let awaits_log = S::LOGS_COLUMN_EDITS
            && stored.definition.is_some()
            && (stored.columns != current.columns || stored.definition != current.definition);
        match truncation::detect(inputs.target, &table.plan, target, cursor, current).await? {
            Truncation::Found(sweep) => table.sweep = Some(sweep),
            Truncation::NotFound { rows } => {
                table.target_rows = rows;
                if has_changed || awaits_log || !target.alterations.is_empty() {
                    table.reshape = Some(reshape.unwrap_or_default());
                }
            }
        }
        Ok(())
    }

    /// Reading in the order of a random key would fetch a page of the source for each row.
    async fn choose_order(&self, table: &mut PlannedTable) -> Result<()> {
        let may_lack_key = table.target.as_ref().is_none_or(TargetTable::lacks_key);
        if let Some(sweep) = &mut table.sweep
            && !sweep.target_has_rows
            && may_lack_key
            && table.plan.is_loaded_before_its_key()
        {
            sweep.scattered_file = self.inputs.source.scattered_file(&table.plan.source).await?;
        }
        Ok(())
    }

    /// Plans the first copy into a target table that the pipeline did not fill.
    async fn take_over_target(
        &self,
        table: &PlannedTable,
        was_replaced: bool,
    ) -> Result<PlannedSweep> {
        let target_has_rows = self.inputs.target.has_rows(&table.plan, None).await?;
        if !target_has_rows {
            return Ok(PlannedSweep::new(SweepCause::EmptyTable, target_has_rows));
        }
        scopes::require_scope_of_child(&table.plan)?;
        if table.replaces_rows {
            return Ok(PlannedSweep::new(SweepCause::ReplacesRows, target_has_rows));
        }
        let detail = if table.plan.scope().is_some() {
            "the table already has rows in the entry's scope"
        } else if was_replaced {
            "the table has rows, and it is not the table of this name that the pipeline filled"
        } else {
            "the table already has rows"
        };
        Err(Reason::TargetNotEmpty.at(table.plan.target_table(), detail))
    }

    /// `columns` exist on the target, and are about to be written for the first time.
    async fn require_empty_columns(&self, plan: &Plan, columns: &[String]) -> Result<()> {
        for column in columns {
            if self.inputs.target.has_rows(plan, Some(column)).await? {
                let object = format!("column {column} of target table {}", plan.target);
                return Err(Reason::TargetNotEmpty
                    .at(object, "the column has values that this pipeline did not write")
                    .fix("Rename the target's column, leave the source's column out with excludeColumns, or set existingRows: Replace to overwrite the values."));
            }
        }
        Ok(())
    }

    async fn assess_history(&self, table: &mut PlannedTable) -> Result<()> {
        if let Some(target) = &table.target
            && !self.inputs.is_verifying()
            && !table.replaces_rows
            && !self.has_written_history(table.id(), target)
            && self.inputs.target.has_rows(&table.plan, None).await?
        {
            return Err(Reason::TargetNotEmpty
                .at(table.plan.target_table(), "the table already has rows")
                .fix("Set existingRows: Replace to add to the table, and to let retention delete from it. Or choose another target."));
        }

        let decision = match self.inputs.cursor(self.entry) {
            None => HistoryDecision { starts_anew: true, has_gap: self.lost_position.is_some() },
            Some(cursor) => {
                require_included_key(self.entry, &table.plan, cursor)?;
                resync::decide_history(&self.facts(table, cursor), table.target.is_some())?
            }
        };
        table.has_gap = decision.has_gap;
        if decision.starts_anew {
            table.sweep = Some(PlannedSweep::new(SweepCause::HistoryBegins, false));
        }
        Ok(())
    }

    /// Whether the pipeline has used this history table, for this source table or any other.
    fn has_written_history(&self, id: &TableId, target: &TargetTable) -> bool {
        let mut cursors = self.inputs.stored.iter().flat_map(|stored| &stored.tables);
        cursors.any(|(key, cursor)| {
            id.shares_history_table_with(key) && fingerprint::is_same_target(cursor, target)
        })
    }

    fn facts<'f>(&'f self, table: &'f PlannedTable, cursor: &'f TableCursor) -> Facts<'f> {
        Facts {
            plan: &table.plan,
            cursor,
            current: &table.fingerprints,
            lost_position: self.lost_position,
            is_reshapable: false,
            policy: self.inputs.policy(),
        }
    }
}

/// A key is replicated whatever `includeColumns` says, so a new key could leak a column that was left
/// out.
fn require_included_key(entry: &Entry, plan: &Plan, cursor: &TableCursor) -> Result<()> {
    let Some(included) = &entry.spec.include_columns else { return Ok(()) };
    if plan.column_mapping.is_none() {
        return Ok(());
    }
    for (position, column) in plan.key().iter().enumerate() {
        let succeeds_namesake =
            cursor.stamps.columns.iter().any(|old| old.replicated && old.name == column.name);
        if plan.former_name(position).is_none()
            && !succeeds_namesake
            && !included.contains(&column.name)
        {
            let detail = format!(
                "column {} is left out by includeColumns, and has become a part of its key",
                column.name
            );
            return Err(Reason::NoUsableKey
                .at(&plan.source.name, detail)
                .fix("Add the column to includeColumns, or give the table its old key back."));
        }
    }
    Ok(())
}
