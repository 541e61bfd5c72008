//! Orders the sweeps of tables that have references.
//!
//! A chunk selects a row by whether the target has its parents. So a table is swept only after its parents,
//! and once more if a later sweep of a parent adds or removes rows.

use foldhash::HashSet;
use penstock_crds::state::{Sweep, TableCursor};

use crate::checkpoint::cursor::{self, WriteCounts};
use crate::connector::{Source, Target};
use crate::context::Context;
use crate::model::{Reference, TableId, Tables};

/// Returns the tables that may not begin a chunk yet.
pub fn waiting_for_parents<'t, S: Source, T: Target>(
    context: &Context<'_, S, T>,
    tables: &'t Tables,
) -> HashSet<&'t TableId> {
    let has_its_rows = |id: &TableId| {
        context.registry.is_running(id)
            && matches!(
                context.checkpointer.cursor(id).sweep,
                Sweep::CatchingUp { .. } | Sweep::Synced
            )
    };
    let mut children = Vec::from_iter(tables.iter().filter(|table| table.plan.depth > 0));
    children.sort_by_key(|table| table.plan.depth);
    let mut waiting = HashSet::default();
    for child in children {
        let is_ready = |reference: &Reference| {
            tables
                .parent(reference)
                .is_some_and(|parent| has_its_rows(parent.id()) && !waiting.contains(parent.id()))
        };
        if !child.plan.references.iter().all(is_ready) {
            waiting.insert(child.id());
        }
    }
    waiting
}

/// Edits a child's cursor, in the commit of a chunk that has added or removed some of its parents.
pub fn note_moved_parents(child: &mut TableCursor, of_parent: &WriteCounts) {
    // A sweep that has yet to begin will meet every row that enters.
    if !cursor::is_untouched(child) || of_parent.deleted > 0 {
        cursor::resync(child);
    }
}
