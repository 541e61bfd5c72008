//! Decides when a table that was created without its key has to get it.
//!
//! Rows load twice as fast without an index, but nothing can be found among them. So the stream only keeps the
//! keys of the rows that change meanwhile. The table is held once it is loaded, or sooner if many rows change, and
//! the reconciler builds the key of any table that is held.

use crate::checkpoint::cursor;
use crate::connector::{Source, Target};
use crate::context::Context;
use crate::model::TableId;

/// Returns the running tables that cannot go on without their keys.
pub fn tables_due_for_key<S: Source, T: Target>(context: &Context<'_, S, T>) -> Vec<TableId> {
    let Context { registry, checkpointer, .. } = context;
    let (tables, states) = (registry.tables(), registry.states());
    let due = tables.iter().filter(|table| table.target.lacks_key()).filter(|table| {
        let state = &states[table.id()];
        let can_go_on = cursor::is_loading(&checkpointer.cursor(table.id()))
            && table.target.unique_keys.is_empty()
            && !state.has_many_keys();
        state.is_running() && !can_go_on
    });
    due.map(|table| table.id().clone()).collect()
}
