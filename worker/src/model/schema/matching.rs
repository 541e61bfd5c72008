//! Pairs each replicated column with the target column that stores it now.
//!
//! The pairing depends only on the column mapping and on which columns exist. It is therefore right
//! at any point of a series of alterations, and a series that a crash cut short goes on.

use super::keys::{find_key_order, is_source_key};
use super::observed::{ObservedIndex, ObservedTable};
use crate::model::Plan;

pub struct MatchedColumns<'a> {
    pub(super) table: ObservedTable<'a>,
    /// For each replicated column, the present name of its target column, if it has one.
    target_names: Vec<Option<&'a str>>,
    /// The target's columns that the pipeline used to write and no longer does, sorted by name.
    pub(super) obsolete: Vec<&'a str>,
    /// The target's column for the plan's scope, if it has one.
    pub scope_column: Option<&'a str>,
}

impl<'a> MatchedColumns<'a> {
    pub fn new(plan: &Plan, table: ObservedTable<'a>) -> Self {
        let target_names = match_names(plan, &table);
        let obsolete = obsolete_columns(plan, &table, &target_names);
        let scope_column =
            plan.target_scope().and_then(|scope| Some(table.column(&scope.column)?.name));
        Self { table, target_names, obsolete, scope_column }
    }

    /// The present name of the target column for the replicated column at this position.
    pub fn target_name(&self, column: usize) -> Option<&'a str> {
        self.target_names[column]
    }

    /// The position of the replicated column that a target column stores.
    pub fn position(&self, target_name: &str) -> Option<usize> {
        self.target_names.iter().position(|name| *name == Some(target_name))
    }

    /// The positions for several target columns, or `None` unless all of them are replicated. A column that
    /// the scope adds has the same value in all of the pipeline's rows, and is left out.
    pub fn positions<'n>(&self, names: impl IntoIterator<Item = &'n str>) -> Option<Vec<usize>> {
        let is_constant =
            |name: &str| self.scope_column == Some(name) && self.position(name).is_none();
        names
            .into_iter()
            .filter(|name| !is_constant(name))
            .map(|name| self.position(name))
            .collect()
    }

    /// Whether the table has a unique index of the source's key and the scope's column, which is not part of
    /// that key. Rows of different scopes then never have the same key.
    pub fn scope_extends_key(&self, plan: &Plan) -> bool {
        let Some(scope) = self.scope_column else { return false };
        let extends_key = |index: &ObservedIndex| {
            let positions = self.positions(index.columns.iter().copied());
            index.columns.len() == plan.key_width + 1
                && index.columns.contains(&scope)
                && positions.is_some_and(|positions| is_source_key(plan, &positions))
        };
        self.table.unique_indexes.iter().any(extends_key)
    }

    /// The primary key that is going to be dropped, because the source has another key now.
    pub fn obsolete_key(&self, plan: &Plan) -> Option<&ObservedIndex<'a>> {
        let former = plan.replaced_key()?;
        let primary = self.table.unique_indexes.iter().find(|index| index.is_primary)?;
        // A new key column may take the place of an old one that had the same name.
        let positions = self.positions(primary.columns.iter().copied());
        let still_fits = !plan.is_keyless() && find_key_order(plan, positions).is_some();
        (primary.columns == former && !still_fits).then_some(primary)
    }

    /// Whether the pipeline is going to add a primary key for the source's new key.
    pub fn needs_key(&self, plan: &Plan) -> bool {
        let indexes = self.table.unique_indexes.iter();
        let indexes = indexes.filter_map(|index| self.positions(index.columns.iter().copied()));
        plan.replaced_key().is_some() && find_key_order(plan, indexes).is_none()
    }

    /// Whether a target column is going to be dropped.
    pub fn is_obsolete(&self, target_name: &str) -> bool {
        self.obsolete.contains(&target_name)
    }

    /// The target's own columns that the pipeline is about to write for the first time, in a table
    /// that it has written before. They may have values that must not be overwritten.
    pub fn adopted(&self, plan: &Plan) -> Vec<String> {
        let Some(mapping) = &plan.column_mapping else { return Vec::new() };
        let matched = self.target_names.iter().flatten();
        matched.filter(|name| !mapping.owns(name)).map(|name| name.to_string()).collect()
    }
}

fn match_names<'a>(plan: &Plan, table: &ObservedTable<'a>) -> Vec<Option<&'a str>> {
    let find = |name: &str| table.column(name).map(|column| column.name);
    let same_name: Vec<_> = plan.written().iter().map(|column| find(&column.name)).collect();

    // A column is looked for under its former name only if the target lacks its present name. Other
    // writers of a shared table still use the former name.
    let mut to_rename = vec![None; plan.width];
    for column in 0..plan.width {
        if same_name[column].is_none() && plan.scope().is_none() {
            to_rename[column] = plan.former_name(column).and_then(find);
        }
    }

    // A target column that is about to be renamed cannot also serve the column that took its name.
    let mut matched = to_rename.clone();
    for column in 0..plan.width {
        if same_name[column].is_some() && !to_rename.contains(&same_name[column]) {
            matched[column] = same_name[column];
        }
    }
    matched
}

fn obsolete_columns<'a>(
    plan: &Plan,
    table: &ObservedTable<'a>,
    matched: &[Option<&str>],
) -> Vec<&'a str> {
    let Some(mapping) = &plan.column_mapping else { return Vec::new() };
    let mut obsolete: Vec<&str> = mapping
        .owned
        .keys()
        .filter_map(|name| table.column(name))
        .map(|column| column.name)
        .filter(|name| !matched.contains(&Some(name)))
        .collect();
    obsolete.sort_unstable();
    obsolete.dedup();
    obsolete
}
