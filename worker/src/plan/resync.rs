//! The resync decision: whether a table that the pipeline already replicates goes on from its cursor, is read
//! again, or stalls the pipeline. It is pure, and asks no database.

use penstock_crds::state::{Fingerprints, Sweep, TableCursor, TableEdit};
use penstock_crds::{Problem, Reason};

use super::fingerprint::{self, DefinitionChange};
use super::sweep_cause::SweepCause;
use crate::checkpoint::cursor::is_untouched;
use crate::model::{Plan, Result, TargetTable};

/// Says which problems cause a resync instead of a stall.
#[derive(Clone, Copy, Default)]
pub struct Policy {
    /// Whether the user has asked for a resync of every table. The other two are then true as well.
    pub is_requested: bool,
    pub on_schema_change: bool,
    pub on_position_lost: bool,
}

impl Policy {
    fn allows(self, reason: Reason) -> bool {
        match reason {
            Reason::SchemaChanged => self.on_schema_change,
            _ => self.on_position_lost,
        }
    }
}

pub struct Facts<'a> {
    pub plan: &'a Plan,
    pub cursor: &'a TableCursor,
    /// The fingerprints of the table as it is now.
    pub current: &'a Fingerprints,
    /// Why the stream has to start from a new position, if it has to.
    pub lost_position: Option<&'a Problem>,
    /// Whether the table's changes are proved to leave its rows right, once the target table is altered.
    pub is_reshapable: bool,
    pub policy: Policy,
}

/// Decides for a mirror. Returns why it has to be resynced, or `None` if it goes on from its cursor. It
/// is an error if the table needs a resync that the policy does not allow.
pub fn decide(facts: &Facts, target: &TargetTable) -> Result<Option<SweepCause>> {
    let Facts { plan, cursor, current, lost_position, is_reshapable, policy } = *facts;
    // An earlier session has decided already, and may have altered the target table since.
    if cursor.sweep == Sweep::Due {
        return Ok(Some(SweepCause::Interrupted));
    }

    let change = fingerprint::compare(plan, &cursor.stamps, current);
    let is_retired = cursor.sweep == Sweep::Retired;
    if let Some(change) = &change
        && let Some(reason) = change.stall_reason()
        && !policy.allows(reason)
    {
        // The capture is expected to differ if the table was removed from the spec, or the position was lost.
        let is_expected =
            reason == Reason::PublicationChanged && (is_retired || lost_position.is_some());
        if !is_expected {
            return Err(reason.at(&plan.source.name, change));
        }
    }

    let logged_change = logged_change(cursor);
    let is_asked_for = change == Some(DefinitionChange::ResyncRequested);
    if let Some(detail) = &logged_change
        && !policy.on_schema_change
        && !is_asked_for
    {
        return Err(Reason::SchemaChanged.at(&plan.source.name, detail));
    }
    // A sweep that has read nothing has nothing to keep. Nor has it seen that the definition still held
    // when the stream took the table up.
    let is_reshaped = is_reshapable && !is_untouched(cursor);
    let cause = if is_retired {
        SweepCause::Reselected
    } else if let Some(problem) = lost_position {
        SweepCause::PositionLost(problem.clone())
    } else if let Some(change) = change.filter(|_| !is_reshaped) {
        SweepCause::DefinitionChanged(change)
    } else if let Some(detail) = logged_change.filter(|_| !is_reshaped) {
        SweepCause::NotFollowed(detail)
    } else if policy.is_requested {
        SweepCause::Requested
    } else if has_lost_its_file(plan, cursor) {
        SweepCause::NotFollowed("the source table was rewritten while it was being copied".into())
    } else if is_reshaped {
        return Ok(None);
    } else if target.alterations.iter().any(|alteration| !alteration.keeps_rows()) {
        SweepCause::TargetColumnsDiffer
    } else if !target.alterations.is_empty() && !policy.on_schema_change {
        // These alterations can only be new enum labels, which need no resync.
        let detail = "an enum that the source table uses has a new label";
        return Err(Reason::SchemaChanged.at(&plan.source.name, detail));
    } else {
        return Ok(None);
    };
    Ok(Some(cause))
}

/// VACUUM FULL changes no value, but moves the rows that a copy in the file's order has yet to reach.
fn has_lost_its_file(plan: &Plan, cursor: &TableCursor) -> bool {
    let mut files = cursor.sweep.ranges().iter().filter_map(|range| range.file);
    files.any(|file| plan.source.parts.iter().any(|part| part.file != file))
}

/// Describes the DDL that the stream has met in the table, if it has met any.
fn logged_change(cursor: &TableCursor) -> Option<String> {
    let edits = &cursor.deferred.edits;
    let unknown = edits.iter().find_map(|edit| match edit {
        TableEdit::Unknown(detail) => Some(detail.as_str()),
        _ => None,
    });
    let detail = match edits.first()? {
        TableEdit::RemoveRows { .. } => {
            "some of the source table's partitions were truncated or dropped"
        }
        _ => "a statement on the source altered columns in use",
    };
    Some(unknown.unwrap_or(detail).into())
}

/// What becomes of a history. It is never resynced, so changes that it missed leave a gap row.
#[derive(Debug, PartialEq)]
pub struct HistoryDecision {
    /// Whether it records from now on, and drops its backlog.
    pub starts_anew: bool,
    pub has_gap: bool,
}

/// Decides for a history that has a cursor.
pub fn decide_history(facts: &Facts, has_target_table: bool) -> Result<HistoryDecision> {
    let Facts { plan, cursor, current, lost_position, policy, .. } = *facts;
    let stored = &cursor.stamps;
    if lost_position.is_some() || cursor.sweep != Sweep::Synced {
        // A cursor that is due has recorded nothing yet, or has its gap on record already.
        return Ok(HistoryDecision { starts_anew: true, has_gap: cursor.sweep != Sweep::Due });
    }
    if let Some(change) = fingerprint::compare(plan, stored, current)
        && let Some(reason) = change.stall_reason()
        && !policy.allows(reason)
    {
        return Err(reason.at(&plan.source.name, change));
    }
    if stored.source_table != current.source_table || stored.capture != current.capture {
        return Ok(HistoryDecision { starts_anew: true, has_gap: true });
    }
    let has_lost_a_part = stored.parts.iter().any(|part| !current.parts.contains(part));
    Ok(HistoryDecision { starts_anew: false, has_gap: has_lost_a_part || !has_target_table })
}

#[cfg(test)]
mod tests;
