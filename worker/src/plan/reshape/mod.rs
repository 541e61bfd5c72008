//! Proves that a schema change needs no resync. It is pure, and asks no database.
//!
//! A reshape alters the target table, copies the partitions that are new, and prunes those that are
//! gone. The rows that changed meanwhile are refetched, so the proof is only about the others. Whatever
//! cannot be proved is resynced.

mod columns;
mod constants;
mod partitions;
#[cfg(test)]
mod tests;
mod widening;

use std::collections::BTreeMap;

use columns::Fate;
use penstock_crds::state::{Fingerprints, KeyRange, TableCursor, TableEdit};

use super::fingerprint;
use crate::model::schema::SchemaChange;
use crate::model::{Plan, TargetTable};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reshape {
    /// What has become of each replicated column. It is empty if no column in use has changed.
    fates: Vec<Fate>,
    pub fills: Vec<KeyRange>,
    pub prunes: Vec<KeyRange>,
}

/// `edits` are what the source's log says of the DDL since the cursor's definition was stored.
pub fn prove(plan: &Plan, cursor: &TableCursor, edits: &[TableEdit]) -> Option<Reshape> {
    let stored = cursor.stamps.definition.as_ref()?;
    let current = fingerprint::definition(plan);
    let has_unknown_edit = edits.iter().any(|edit| matches!(edit, TableEdit::Unknown(_)));
    if has_unknown_edit
        || stored.cascades != current.cascades
        || stored.key_width != current.key_width
    {
        return None;
    }
    let fates = columns::trace(plan, cursor, stored, &current, edits)?;
    let (fills, prunes) = partitions::work(plan, stored, &current, edits)?;
    // A table without a key can only be copied whole.
    let is_possible = !plan.is_keyless() || (fills.is_empty() && prunes.is_empty());
    is_possible.then_some(Reshape { fates, fills, prunes })
}

impl Reshape {
    /// By position, the value that existing rows have in each new column, unless that is NULL.
    pub fn added_values(&self) -> BTreeMap<usize, String> {
        let value = |(position, fate): (usize, &Fate)| match fate {
            Fate::Added(Some(value)) => Some((position, value.clone())),
            _ => None,
        };
        self.fates.iter().enumerate().filter_map(value).collect()
    }

    /// Whether the proof covers all that differs. It says nothing of the spec or of the capture.
    pub fn explains(stored: &Fingerprints, current: &Fingerprints) -> bool {
        let has_other_money =
            !stored.money.is_empty() && !current.money.is_empty() && stored.money != current.money;
        stored.source == current.source
            && stored.entry == current.entry
            && stored.lineage == current.lineage
            && (current.resync.is_none() || stored.resync == current.resync)
            && stored.source_table == current.source_table
            && stored.capture == current.capture
            && !has_other_money
    }

    /// Whether the target's alterations mirror the source's exactly. If they do not, somebody else has
    /// altered the target table, or an earlier worker stopped halfway. `adopts_empty` says that the columns
    /// which the target has already are known to be empty.
    pub fn suits(&self, plan: &Plan, target: &TargetTable, adopts_empty: bool) -> bool {
        let changes =
            Vec::from_iter(target.alterations.iter().map(|alteration| &alteration.change));
        self.fates.iter().take(plan.width).enumerate().all(|(column, fate)| {
            let is_added = changes.contains(&&SchemaChange::AddColumn { column });
            let is_adopted = target.adopted.contains(&target.columns[column].name);
            match fate {
                // In a shared table, only a sweep can give the value to the scope's rows alone.
                Fate::Added(Some(_)) if plan.scope().is_some() => false,
                // The value would be neither converted to a chosen type nor checked against it.
                Fate::Added(Some(_)) if plan.chosen_type(column).is_some() => false,
                Fate::Added(value) => is_added || (is_adopted && adopts_empty && value.is_none()),
                Fate::Kept { former_name, is_widened } => {
                    let name = plan.former_name(column).unwrap_or(former_name).into();
                    let is_dropped = changes.contains(&&SchemaChange::DropColumn { name });
                    let is_retyped =
                        target.alterations.iter().any(|step| step.changes_type_of(column));
                    !is_added && !is_adopted && !is_dropped && (*is_widened || !is_retyped)
                }
            }
        })
    }

    /// Says what has changed, for a message. It is `None` if nothing has.
    pub fn describe(&self, plan: &Plan) -> Option<String> {
        let mut changes = Vec::from_iter(plan.column_changes());
        if !self.fills.is_empty() {
            changes.push("partitions were added".into());
        }
        if !self.prunes.is_empty() {
            changes.push("partitions were removed or truncated".into());
        }
        (!changes.is_empty()).then(|| changes.join(", "))
    }
}
