//! Reports the status of each table and each view.

use std::rc::Rc;

use penstock_crds::state::{Sweep, TableCursor};
use penstock_crds::{TablePhase, TableStatus};

use crate::connector::{Source, Target};
use crate::context::Context;
use crate::model::{Table, TableId};
use crate::registry::{Build, Registry, TableState};
use crate::status::is_under_way;

/// A report has to fit in a ConfigMap.
const MAX_MESSAGES: usize = 50;

pub fn report_tables<S: Source, T: Target>(context: &Context<'_, S, T>) {
    let Context { registry, checkpointer, status, .. } = context;
    let tables = registry.tables();
    let no_cursor = TableCursor::default();
    let mut messages = 0;
    let mut statuses = Vec::new();
    for (id, state) in registry.states().iter() {
        let cursor = checkpointer.find_cursor(id);
        let table = tables.find(id).map(Rc::as_ref);
        let mut status = table_status(id, table, cursor.as_deref().unwrap_or(&no_cursor));
        if let Some(problem) = &state.problem {
            let is_waiting = problem.reason.is_transient();
            status.phase = if is_waiting { TablePhase::Waiting } else { TablePhase::Suspended };
            status.reason = Some(problem.reason.to_string());
            messages += 1;
            status.message = (messages <= MAX_MESSAGES).then(|| problem.message());
        } else if status.phase == TablePhase::Synced && state.build != Build::Done {
            status.phase = TablePhase::Building;
        } else if status.phase == TablePhase::Synced && !state.is_settled() {
            status.phase = TablePhase::CatchingUp;
        }
        statuses.push(status);
    }
    explain_held_up_tables(registry, &mut statuses, MAX_MESSAGES.saturating_sub(messages));
    // The state store must never be ahead of what the target has on disk.
    if checkpointer.is_flushed() {
        status.report_cursors(&checkpointer.cursors().select(is_under_way));
    }
    status.update(|snapshot| snapshot.report.tables = statuses);
    report_views(context);
}

/// Has up to `limit` tables say which stopped table they wait for. `statuses` are in the registry's order.
fn explain_held_up_tables<P: Clone>(
    registry: &Registry<'_, P>,
    statuses: &mut [TableStatus],
    limit: usize,
) {
    let (tables, states) = (registry.tables(), registry.states());
    let stopped = states.iter().filter(|(_, state)| state.problem.is_some());
    let held_up = stopped.flat_map(|(id, _)| {
        tables.descendants_of(id).into_iter().map(move |descendant| (descendant, id))
    });
    for (descendant, ancestor) in held_up.take(limit) {
        if let Some((index, _, TableState { problem: None, .. })) = states.get_full(descendant) {
            statuses[index].message = Some(format!(
                "It follows {}, and waits until that table runs again.",
                ancestor.source()
            ));
        }
    }
}

pub fn report_views<S: Source, T: Target>(context: &Context<'_, S, T>) {
    let statuses = context.views.statuses(&context.spec());
    if context.status.snapshot().report.views != statuses {
        context.status.update(|snapshot| snapshot.report.views = statuses);
    }
}

/// `table` is `None` while the stream does not follow the table.
fn table_status(id: &TableId, table: Option<&Table>, cursor: &TableCursor) -> TableStatus {
    let percent_of = |estimate: i64| (cursor.rows_read * 100 / estimate.max(1)).min(99);
    let percent = match (&cursor.sweep, table) {
        (Sweep::Filling { .. }, Some(table)) => percent_of(table.plan.source.estimated_rows),
        (Sweep::Pruning { .. }, Some(table)) => percent_of(table.target.estimated_rows),
        (Sweep::CatchingUp { .. } | Sweep::Synced, _) => 100,
        _ => 0,
    };
    TableStatus {
        name: id.source().to_string(),
        target: id.target().to_string(),
        phase: cursor.sweep.phase(),
        rows_copied: cursor.rows_copied,
        rows_pruned: cursor.rows_pruned,
        values_nulled: cursor.values_nulled,
        percent: percent as i32,
        reason: None,
        message: None,
    }
}
