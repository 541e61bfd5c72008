//! Whether a table has to be swept, and why.

use penstock_crds::state::{Sweep, TableCursor};
use penstock_crds::{ExistingRows, Problem, Reason};

use super::{Due, Purpose, Surveyed, Surveyor};
use crate::engine::selection::is_newcomer;
use crate::engine::{Source, Target};
use crate::model::{Entry, Result};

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
        let has_rows = async || self.target.is_empty(&plan.target).await.map(|empty| !empty);

        // A restore from a dump gives every table a new identity, the record's included.
        let is_ours = |cursor: &&TableCursor| {
            let then = &cursor.stamps;
            then.target_table == now.target_table
                || !then.target_table.is_empty() && then.target_record != now.target_record
        };
        let Some(cursor) = self.cursor(entry).filter(is_ours) else {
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

        let objection = (plan.staleness(&cursor.stamps, now))
            .or_else(|| self.stopped_at(plan).map(|stop| (Some(stop.reason), stop.detail.clone())));
        let cause = match (&cursor.sweep, lost, objection) {
            (Sweep::Retired, ..) => "its entry is back".into(),
            (Sweep::Due, ..) => "its last sweep had not begun".into(),
            (_, _, Some((Some(reason), detail)))
                if !self.may_mend(reason)
                    && (reason == Reason::SchemaChanged || lost.is_none()) =>
            {
                return Err(reason.at(&plan.source.name, detail));
            }
            (_, Some(lost), _) => {
                format!("the position was lost ({}: {})", lost.object, lost.detail)
            }
            (.., Some((_, detail))) => detail,
            _ if self.is_resync() => "a resync was asked for".into(),
            _ if target.alterations.iter().any(|change| !change.keeps_rows) => {
                "its target table's columns differ".into()
            }
            _ if !target.alterations.is_empty() && !self.may_mend(Reason::SchemaChanged) => {
                return Err(Reason::SchemaChanged.at(&plan.source.name, "an enum has a new label"));
            }
            _ if cursor.stamps.target_storage != now.target_storage && !has_rows().await? => {
                "its target table was emptied".into()
            }
            _ => return Ok(None),
        };
        due(&cause, has_rows().await?)
    }
}
