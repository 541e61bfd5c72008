//! Asks the source how columns were renamed, so that an excluded column cannot come in under a new name.
//!
//! A source without column ids has to search its log for that, so it is asked only about the tables
//! for which a rename could matter.

use penstock_crds::state::{Sweep, TableCursor};

use super::fingerprint;
use super::inputs::PlanInputs;
use crate::connector::SourceLog;
use crate::model::{Entry, Plan, Renames, Result};

/// Returns the renames for each of the `tables`.
pub async fn find<S: SourceLog, T>(
    inputs: &PlanInputs<'_, S, T>,
    tables: &[(Entry<'_>, Plan)],
    is_log_intact: bool,
) -> Result<Vec<Renames>> {
    let mut indexes = Vec::new();
    let mut to_search = Vec::new();
    for (index, (entry, plan)) in tables.iter().enumerate() {
        if let Some(cursor) = inputs.cursor(entry)
            && could_matter(inputs, entry, plan, cursor)
        {
            indexes.push(index);
            to_search.push((entry.id.source(), cursor.stamped_at.parse()?));
        }
    }

    let mut renames = vec![Renames::default(); tables.len()];
    if is_log_intact
        && !to_search.is_empty()
        && let Some(position) = inputs.stored.and_then(|cursors| cursors.position.as_ref())
    {
        let found = inputs.source.column_renames(&to_search, &position.parse()?).await?;
        for (index, found) in indexes.into_iter().zip(found) {
            renames[index] = found;
        }
    }
    Ok(renames)
}

fn could_matter<S, T>(
    inputs: &PlanInputs<'_, S, T>,
    entry: &Entry,
    plan: &Plan,
    cursor: &TableCursor,
) -> bool {
    let stored = &cursor.stamps;
    if stored.source != entry.id.source().to_string() {
        return false;
    }
    if stored.columns != fingerprint::of_columns(plan) {
        return true;
    }
    // Two columns that swap their names leave the list as it was. The stream would meet that statement,
    // but a resync skips the table's backlog.
    let hides_columns = stored.columns.iter().any(|column| !column.replicated || column.masked);
    hides_columns
        && (cursor.sweep == Sweep::Due
            || inputs.policy().is_requested
            || inputs.stream_problem(entry.id.source()).is_some()
            || fingerprint::compare(plan, stored, &fingerprint::take(plan, entry, None)).is_some())
}
