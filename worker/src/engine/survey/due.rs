//! Whether a table has to be swept, and why.

use penstock_crds::state::{Sweep, TableCursor};
use penstock_crds::{ExistingRows, Problem, Reason};

use super::{Due, Purpose, Surveyed, Surveyor};
use crate::engine::selection::is_newcomer;
use crate::engine::{Source, Target};
use crate::model::{Column, Entry, Result, TargetTable, digest};

impl<S: Source, T: Target> Surveyor<'_, S, T> {
    /// It is an error if a table has to be swept and may not.
    pub(super) async fn due(
        &self,
        entry: &Entry<'_>,
        table: &Surveyed,
        lost: Option<&Problem>,
    ) -> Result<Option<Due>> {
        let Surveyed { plan, stamps: now, .. } = table;
        let due = |cause: &str, has_rows| Ok(Some(Due { cause: cause.into(), has_rows }));
        let Some(target) = &table.target else { return due("its target table is new", false) };
        if self.purpose == Purpose::Verify
            && (self.recorded.is_none() || !is_newcomer(entry, self.recorded))
        {
            return Ok(None);
        }
        let has_rows = async || self.target.holds_any(&plan.target, None).await;

        let Some(cursor) = self.cursor(entry).filter(|cursor| is_ours(cursor, target)) else {
            let refuse = |detail| Err(Reason::TargetNotEmpty.at(&plan.target, detail));
            return match (has_rows().await?, entry.spec.existing_rows, self.cursor(entry)) {
                (false, ..) => due("its target table is empty", false),
                (_, Some(ExistingRows::Replace), _) => {
                    due("it replaces its target table's rows", true)
                }
                (.., Some(_)) => refuse("it is another table than the one that was filled"),
                (.., None) => refuse("it already holds rows"),
            };
        };

        for column in target
            .adopted
            .iter()
            .filter(|_| entry.spec.existing_rows != Some(ExistingRows::Replace))
        {
            if self.target.holds_any(&plan.target, Some(column)).await? {
                let object = format!("column {column} of target table {}", plan.target);
                let fix = "Rename the target's column, leave the source's out, or set existingRows: Replace to overwrite it.";
                return Err(Reason::TargetNotEmpty
                    .at(object, "it holds values that this pipeline did not write")
                    .fix(fix));
            }
        }

        let objection = (plan.staleness(&cursor.stamps, now))
            .or_else(|| self.stopped_at(plan).map(|stop| (Some(stop.reason), stop.detail.clone())));
        let cause = match (&cursor.sweep, lost, objection) {
            (Sweep::Due, ..) => "its last sweep had not begun".into(),
            (_, _, Some((Some(reason), detail)))
                if !self.may_mend(reason)
                    && (reason == Reason::SchemaChanged
                        || lost.is_none() && cursor.sweep != Sweep::Retired) =>
            {
                return Err(reason.at(&plan.source.name, detail));
            }
            (Sweep::Retired, ..) => "its entry is back".into(),
            (_, Some(lost), _) => {
                format!("the position was lost ({}: {})", lost.object, lost.detail)
            }
            (.., Some((_, detail))) => detail,
            _ if self.is_resync() => "a resync was asked for".into(),
            _ if target.alterations.iter().any(|change| !change.keeps_rows()) => {
                "its target table's columns differ".into()
            }
            _ if !target.alterations.is_empty() && !self.may_mend(Reason::SchemaChanged) => {
                return Err(Reason::SchemaChanged.at(&plan.source.name, "an enum has a new label"));
            }
            _ => return Ok(None),
        };
        due(&cause, has_rows().await?)
    }

    /// A history is due when it has to start from now, and the second answer is whether it has a gap.
    pub(super) async fn history_due(
        &self,
        entry: &Entry<'_>,
        table: &Surveyed,
        is_lost: bool,
    ) -> Result<(Option<Due>, bool)> {
        let Surveyed { plan, stamps: now, target, .. } = table;
        let start =
            |gap| Ok((Some(Due { cause: "its history begins".into(), has_rows: false }), gap));
        if let (Some(target), Purpose::Replicate { .. }) = (target, self.purpose) {
            let is_fellow = |(name, cursor): (&String, &TableCursor)| {
                name.starts_with(&format!("{} < ", plan.target)) && is_ours(cursor, target)
            };
            let is_known = entry.spec.existing_rows == Some(ExistingRows::Replace)
                || self.recorded.is_some_and(|all| all.tables.iter().any(is_fellow));
            if !is_known && self.target.holds_any(&plan.target, None).await? {
                let fix = "Set existingRows: Replace to add to it, and to let retention delete from it. Or choose another target.";
                return Err(Reason::TargetNotEmpty
                    .at(&plan.target, "it already holds rows")
                    .fix(fix));
            }
        }
        let Some(cursor @ TableCursor { stamps: then, .. }) = self.cursor(entry) else {
            return start(is_lost);
        };
        // A key is replicated whatever the lists say, and here no key of the target would object to a new one.
        let is_left_out = |(at, column): &(usize, &Column)| {
            plan.former(*at).is_none()
                && entry
                    .spec
                    .include_columns
                    .as_ref()
                    .is_some_and(|names| !names.contains(&column.name))
        };
        if let Some((_, column)) = plan
            .key()
            .iter()
            .enumerate()
            .find(is_left_out)
            .filter(|_| plan.column_mapping.is_some())
        {
            let detail = format!(
                "column {} is left out of its history, and has become a part of its key",
                column.name
            );
            let fix = "Add the column to includeColumns, or give the table its old key back.";
            return Err(Reason::NoUsableKey.at(&plan.source.name, detail).fix(fix));
        }
        if is_lost || cursor.sweep != Sweep::Synced {
            return start(cursor.sweep != Sweep::Due);
        }
        if let Some((Some(reason), detail)) = plan
            .staleness(then, now)
            .filter(|(reason, _)| reason.is_some_and(|reason| !self.may_mend(reason)))
        {
            return Err(reason.at(&plan.source.name, detail));
        }
        match (&then.source_table, &then.capture) == (&now.source_table, &now.capture) {
            true => {
                let has_lost_a_part = then.parts.iter().any(|part| !now.parts.contains(part));
                Ok((None, has_lost_a_part || target.is_none()))
            }
            false => start(true),
        }
    }
}

/// Whether it is the table that the cursor was kept for.
pub fn is_ours(cursor: &TableCursor, table: &TargetTable) -> bool {
    let then = &cursor.stamps;
    // A restore from a dump gives every table a new identity, the record's included.
    let is_restored =
        !then.target_table.is_empty() && then.target_record != digest(&Some(table.record_id));
    // A table without an id is known by its files, once nobody is watching it.
    let is_unknown = table.id == 0
        && cursor.sweep == Sweep::Retired
        && then.target_storage != digest(&Some(&table.storage));
    (then.target_table == digest(&table.id) || is_restored) && !is_unknown
}
