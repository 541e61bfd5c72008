//! Gathers what the source's log says of each table's DDL, where the catalog cannot tell. That keeps an
//! excluded column from coming in under a new name, and shows which changes leave the rows as they are.
//!
//! The stream stores the edits that it has passed. The rest of the log is searched, but only for the
//! tables where that could matter.

use indexmap::IndexMap;
use penstock_crds::Reason;
use penstock_crds::state::{Sweep, TableCursor, TableEdit};

use super::fingerprint;
use super::inputs::PlanInputs;
use crate::connector::SourceLog;
use crate::model::{Entry, Plan, Result};

/// Returns the edits for each of the `tables`.
pub async fn find<S: SourceLog, T>(
    inputs: &PlanInputs<'_, S, T>,
    tables: &[(Entry<'_>, Box<Plan>)],
    is_log_intact: bool,
) -> Result<Vec<Vec<TableEdit>>> {
    let stored_edits =
        |(entry, _): &(Entry<'_>, Box<Plan>)| Some(inputs.cursor(entry)?.deferred.edits.clone());
    let mut edits =
        Vec::from_iter(tables.iter().map(|table| stored_edits(table).unwrap_or_default()));
    let Some(stored) = inputs.stored.filter(|_| S::LOGS_COLUMN_EDITS && is_log_intact) else {
        return Ok(edits);
    };
    let mut searches = IndexMap::<&String, Vec<_>>::new();
    for (index, (entry, plan)) in tables.iter().enumerate() {
        let Some(cursor) = inputs.cursor(entry) else { continue };
        let is_streamed = !plan.is_history()
            && inputs.running_tables().is_some_and(|running| running.find(&plan.id).is_some());
        if (!is_streamed || cursor.unwatched_since.is_some())
            && could_matter(inputs, entry, plan, cursor)
            && let Some(from) = cursor.unwatched_since.as_ref().or(stored.position.as_ref())
        {
            searches.entry(from).or_default().push((index, (&**plan, cursor.stamped_at.parse()?)));
        }
    }
    for (from, searched) in searches {
        let from = from.parse()?;
        match inputs.source.check_continuity(&stored.slot, &from, &from).await {
            Err(problem) if problem.reason == Reason::PositionLost => continue,
            checked => checked?,
        }
        let (indexes, plans): (Vec<usize>, Vec<_>) = searched.into_iter().unzip();
        for (index, found) in
            indexes.into_iter().zip(inputs.source.search_edits(&plans, &from).await?)
        {
            edits[index].extend(found);
        }
    }
    Ok(edits)
}

fn could_matter<S, T>(
    inputs: &PlanInputs<'_, S, T>,
    entry: &Entry,
    plan: &Plan,
    cursor: &TableCursor,
) -> bool {
    let stored = &cursor.stamps;
    let current = fingerprint::take(plan, entry, None);
    if stored.source != current.source {
        return false;
    }
    if stored.columns != current.columns || stored.schema != current.schema {
        return true;
    }
    // Two columns that swap their names leave the list as it was. The stream would meet that statement,
    // but a resync skips the table's backlog.
    let hides_columns = stored.columns.iter().any(|column| !column.replicated || column.masked);
    hides_columns
        && (cursor.sweep == Sweep::Due
            || inputs.policy().is_requested
            || !cursor.deferred.edits.is_empty()
            || fingerprint::compare(plan, stored, &current).is_some())
}
