//! Guards for a tenant's table that lacks the tenant's column. Without them, such a table would get the other
//! tenants' rows from the source, or lose theirs on the target.

use penstock_crds::Reason;

use super::inputs::PlanInputs;
use crate::model::{Checked, Entry, Name, Plan, Result, Scope, SourceTable};

/// The source tables in which a scope is a filter, each with the scope's column.
pub struct FilteredByScope(Vec<(Name, String)>);

impl FilteredByScope {
    /// Each of `tables` belongs to the entry with the same index.
    pub fn find<S, T>(
        inputs: &PlanInputs<'_, S, T>,
        entries: &[Entry],
        tables: &[Checked<SourceTable>],
    ) -> Self {
        let described = entries
            .iter()
            .zip(tables)
            .filter_map(|(entry, table)| Some((entry.id.scope()?, table.as_ref().ok()?)));
        let running = inputs.running_tables();
        let running = running.iter().flat_map(|tables| tables.iter());
        let running = running.filter_map(|table| Some((table.plan.scope()?, &*table.plan.source)));
        let filtered =
            described.chain(running).filter(|(scope, table)| table.column(&scope.column).is_some());
        let filtered = filtered.map(|(scope, table)| (table.name.clone(), scope.column.clone()));
        // A table that cannot be described now still counts as what it was.
        let failing = entries.iter().zip(tables).filter(|(_, table)| table.is_err());
        let remembered = failing.filter_map(|(entry, _)| {
            let (scope, cursor) = (entry.id.scope()?, inputs.cursor(entry)?);
            let had_column = cursor.stamps.columns.iter().any(|column| column.name == scope.column);
            had_column.then(|| (entry.id.source().clone(), scope.column.clone()))
        });
        Self(filtered.chain(remembered).collect())
    }

    /// Fails if the scope selects one tenant's rows in another table, but would mark every tenant's rows in this one.
    pub fn require_restriction(&self, entry: &Entry, plan: &Plan) -> Result<()> {
        let Some(scope) = plan.added_scope() else { return Ok(()) };
        // A window, or a reference to some other filtered table, selects the rows of every tenant.
        if entry.spec.filter.is_some() || follows_scope(plan, scope) {
            return Ok(());
        }
        let Some((other, column)) = self.0.iter().find(|(_, column)| *column == scope.column)
        else {
            return Ok(());
        };
        let detail = format!(
            "the source table has no column {column}, as {other} does, so the rows of every tenant would be copied and marked with {scope}"
        );
        Err(Reason::InvalidSpec.at(&plan.source.name, detail).fix(
            "Set followForeignKeys: true, so that the table's references select its rows. Or leave it out with excludeTables. To copy all of its rows, give it an entry with where: \"true\".",
        ))
    }
}

/// Whether a chain of references leads to a table in which the scope is a filter.
fn follows_scope(plan: &Plan, scope: &Scope) -> bool {
    plan.references.iter().map(|reference| &reference.parent).any(|parent| {
        (parent.scope() == Some(scope) && parent.added_scope().is_none())
            || follows_scope(parent, scope)
    })
}

/// Fails if a table without a scope follows one that shares its target. Call this before the table's existing
/// rows are taken over.
pub fn require_scope_of_child(plan: &Plan) -> Result<()> {
    let Some(parent) = scoped_ancestor(plan).filter(|_| plan.scope().is_none()) else {
        return Ok(());
    };
    let detail = format!(
        "the table already has rows. It follows {}, which has a scope, but has no scope itself, so the rows of other tenants would be deleted",
        parent.source.name
    );
    Err(Reason::TargetNotEmpty.at(plan.target_table(), detail).fix(
        "Give the entry the same scope. The target table needs the scope's column, filled in, and in its primary key unless the source table has that column too. Or choose an empty table with tables[].target.",
    ))
}

fn scoped_ancestor(plan: &Plan) -> Option<&Plan> {
    let mut parents = plan.references.iter().map(|reference| &*reference.parent);
    parents.find_map(
        |parent| if parent.scope().is_some() { Some(parent) } else { scoped_ancestor(parent) },
    )
}
