//! Warnings about data that a user would expect on the target, and that will not be there.

use std::collections::BTreeMap;

use penstock_crds::{Problem, Reason, TableSpec};

use super::audit::{Audit, Outcome};
use crate::model::{Name, RelationKind, Side};

/// A message names this many tables of a list.
const NAMES_SHOWN: usize = 5;

/// A query of a parent table includes the rows of its children, but they are replicated only if they are
/// selected themselves.
pub fn child_tables(audit: &Audit) -> Vec<Problem> {
    let mut children_by_parent = BTreeMap::<&Name, Vec<&Name>>::new();
    for relation in &audit.inventory.relations {
        if relation.kind != RelationKind::Partition
            && audit.outcome(&relation.name) == Outcome::NotSelected
            && let Some(parent) = audit.selected_ancestor(&relation.name)
        {
            children_by_parent.entry(parent).or_default().push(&relation.name);
        }
    }
    let warnings = children_by_parent.into_iter().map(|(parent, children)| {
        let detail = format!("the rows in its child tables are not replicated: {}", list(children));
        Reason::ChildTablesLeftOut.at(parent, detail)
    });
    warnings.collect()
}

/// Children that are replicated, but do not inherit from their parent on the target.
pub fn lost_inheritance(audit: &Audit) -> Vec<Problem> {
    let mut children_by_parent = BTreeMap::<&Name, Vec<&Name>>::new();
    for table in &audit.plan.tables {
        let name = &table.plan.source.name;
        let inherits_on_target = table.target.as_ref().is_some_and(|target| target.has_parent);
        if !table.plan.is_history()
            && !inherits_on_target
            && let Some(parent) = audit.selected_ancestor(name)
        {
            children_by_parent.entry(parent).or_default().push(name);
        }
    }
    let warnings = children_by_parent.into_iter().map(|(parent, children)| {
        let detail = format!(
            "on the target, a query of this table does not include the rows of {}",
            list(children)
        );
        Reason::InheritanceLeftOut.at(parent, detail)
    });
    warnings.collect()
}

pub fn large_objects(audit: &Audit, is_migration: bool) -> Option<Problem> {
    let store = audit.inventory.large_objects.as_ref()?;
    let mut columns = audit.plan.tables.iter().flat_map(|table| table.plan.replicated());
    let may_be_expected = is_migration
        || columns.any(|column| column.value_type.contains("oid"))
        || audit.selector.wildcards.iter().any(|(_, spec)| means_everything(spec));
    if !may_be_expected || audit.selector.excludes(store) {
        return None;
    }
    Some(Reason::LargeObjectsLeftOut.at(store, "the source's large objects are not replicated"))
}

/// A bare `*` matches only in the default schema, which surprises those who mean the whole database.
pub fn other_schemas(audit: &Audit, default_schema: &str) -> Vec<Problem> {
    let is_bare_star = |spec: &TableSpec| spec.name.trim() == "*" && spec.history.is_none();
    let has_bare_star = audit.selector.wildcards.iter().any(|(_, spec)| is_bare_star(spec));
    if !audit.inventory.is_one_database || !has_bare_star {
        return Vec::new();
    }
    let mut tables_by_schema = BTreeMap::<&str, Vec<&Name>>::new();
    for table in audit.all(RelationKind::Table) {
        if table.schema != default_schema
            && audit.outcome(table) == Outcome::NotSelected
            && audit.selected_ancestor(table).is_none()
        {
            tables_by_schema.entry(&table.schema).or_default().push(table);
        }
    }
    let warnings = tables_by_schema.into_iter().map(|(schema, tables)| {
        let detail = format!(
            "the wildcard * matches only in {default_schema}, so it leaves out {}",
            list(tables)
        );
        Reason::SchemaLeftOut.at(format!("schema {schema}"), detail)
    });
    warnings.collect()
}

/// Databases in which the source's user may see only some of the tables.
pub fn hidden_tables(audit: &Audit) -> Vec<Problem> {
    let mut warnings = Vec::new();
    for (schema, grant) in &audit.inventory.partly_hidden {
        let has_wildcard =
            audit.selector.wildcards.iter().any(|(pattern, _)| pattern.matches_schema(schema));
        let overwrites_a_table = audit.plan.tables.iter().any(|table| {
            table.plan.source.name.schema == *schema && table.link.is_new && table.replaces_rows
        });
        let object = format!("source database {schema}");
        let warning = if has_wildcard {
            Reason::TablesHidden
                .at(object, "the user may not see all of its tables, so a wildcard may miss some")
                .fix("List the tables by name.")
        } else if overwrites_a_table {
            Reason::LoopNotRuledOut
                .at(object, "the user cannot see whether another pipeline writes to it")
                .fix("Make sure that no pipeline runs the other way.")
        } else {
            continue;
        };
        warnings.push(warning.or_sql(Side::Source, grant));
    }
    warnings
}

/// Pairs each sequence that no column uses with its name on the target. It goes where its schema's tables go.
pub fn free_sequence_names(audit: &Audit) -> Vec<(Name, Name)> {
    let on_target = |sequence: &Name| {
        let mut plans = audit.plan.tables.iter().map(|table| &table.plan);
        let neighbour =
            plans.find(|plan| plan.source.name.schema == sequence.schema && !plan.is_history())?;
        Some((sequence.clone(), Name::new(&neighbour.target.schema, &sequence.name)))
    };
    audit.free_sequences().filter_map(on_target).collect()
}

pub fn free_sequences(audit: &Audit) -> Vec<Problem> {
    let detail = "no column's default uses the sequence, so a cutover does not move it";
    let fix = "After the cutover, set the target's sequence past the source's. List the sequence in excludeTables to end this warning.";
    let warning =
        |sequence| Reason::GeneratorLeftOut.at(format!("sequence {sequence}"), detail).fix(fix);
    audit.free_sequences().map(warning).collect()
}

/// The tables that the application has created on the new database since the cutover.
pub fn new_tables(audit: &Audit) -> Vec<Problem> {
    let schemas = audit.schemas();
    let is_new = |table: &&Name| {
        schemas.contains(&&*table.schema) && audit.outcome(table) == Outcome::NotSelected
    };
    let warning =
        |table| Reason::NotReplicatedBack.at(table, "the table exists only on the new database");
    audit.all(RelationKind::Table).filter(is_new).map(warning).collect()
}

/// Materialized views and foreign tables.
pub fn derived_tables(audit: &Audit) -> Vec<Problem> {
    let mut warnings = Vec::new();
    for view in audit.all(RelationKind::Derived) {
        if audit.selector.wildcard_for(view).is_some()
            && audit.outcome(view) == Outcome::NotSelected
        {
            let detail = "the rows of a materialized view or a foreign table are not replicated";
            warnings.push(Reason::ViewLeftOut.at(view, detail));
        }
    }
    warnings
}

fn means_everything(spec: &TableSpec) -> bool {
    matches!(spec.name.trim(), "*" | "*.*")
}

fn list(mut tables: Vec<&Name>) -> String {
    tables.sort();
    let shown = Vec::from_iter(tables.iter().take(NAMES_SHOWN).map(|name| name.to_string()));
    match tables.len().saturating_sub(NAMES_SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
