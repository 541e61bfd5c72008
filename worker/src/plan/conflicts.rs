//! Finds the selected tables that cannot be replicated together with the others.

use std::collections::{HashMap, HashSet};

use penstock_crds::state::Cursors;
use penstock_crds::{Problem, Reason};

use super::selection::is_newcomer;
use crate::connector::Database;
use crate::model::{Entry, Name, TableId, can_share};

/// Says for each entry whether its target table is taken. Entries that match the pipeline's own copies are removed.
pub fn find(
    entries: &mut Vec<Entry>,
    source: &impl Database,
    target: &impl Database,
    stored: Option<&Cursors>,
) -> Vec<Option<Problem>> {
    let fold = |name: &Name| name.stored(source.folds_names());
    let mut source_tables = HashSet::new();
    if source.instance_id() == target.instance_id() {
        drop_matched_copies(entries, fold);
        source_tables.extend(entries.iter().map(|entry| fold(entry.id.source())));
    }

    // Newcomers choose last, so that they take no target table from an entry that has one.
    let mut order = Vec::from_iter(0..entries.len());
    order.sort_by_cached_key(|&index| is_newcomer(&entries[index], stored));

    let mut conflicts = vec![None; entries.len()];
    let mut writers = HashMap::<&Name, Vec<&TableId>>::new();
    for index in order {
        let id = &entries[index].id;
        let others = writers.entry(id.target()).or_default();
        let detail = if source_tables.contains(&fold(id.target())) {
            "the table is also a source table of this pipeline"
        } else if others.iter().any(|other| !can_share_table(id, other)) {
            "two entries of spec.tables write to the table"
        } else {
            others.push(id);
            continue;
        };
        conflicts[index] = Some(Reason::TargetConflict.at(id.target_table(), detail));
    }
    conflicts
}

/// Histories can share a table if they have different source tables, and mirrors if they have different scopes.
fn can_share_table(one: &TableId, other: &TableId) -> bool {
    let are_histories = one.is_history() && other.is_history();
    (are_histories && one.source() != other.source())
        || can_share(one.target_scope(), other.target_scope())
}

/// When source and target are one database, a wildcard also matches the pipeline's own target tables.
fn drop_matched_copies(entries: &mut Vec<Entry>, fold: impl Fn(&Name) -> Name) {
    let mut copies = HashSet::new();
    for entry in entries.iter() {
        let target = fold(entry.id.target());
        if target != fold(entry.id.source()) {
            copies.insert(target);
        }
    }
    entries.retain(|entry| !(entry.is_wildcard_match && copies.contains(&fold(entry.id.source()))));
}
