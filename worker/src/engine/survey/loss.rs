//! Whether somebody has truncated a target table. The stream refills a busy table at once, so being
//! empty is not the sign to look for.

use penstock_crds::state::TableCursor;

use super::{Due, Surveyed, Surveyor};
use crate::engine::{Source, Target};
use crate::model::{Result, TargetTable};

/// A table of up to this many rows is counted, and a larger one is taken at its estimate.
const COUNTED_ROWS: i64 = 10_000;

impl<S: Source, T: Target> Surveyor<'_, S, T> {
    /// The sweep that the table needs if it may have lost rows, and the cursor's next `target_rows`.
    pub(super) async fn loss(
        &self,
        cursor: &TableCursor,
        Surveyed { plan, target, stamps: now, .. }: &Surveyed,
    ) -> Result<(Option<Due>, i64)> {
        let Some(target) = target else { return Ok((None, 0)) };
        let then = &cursor.stamps;
        let due = |cause: &str, has_rows| Ok((Some(Due { cause: cause.into(), has_rows }), 0));
        if then.target_storage != now.target_storage {
            if !self.target.holds_any(&plan.target, None).await? {
                return due("its target table was emptied", false);
            }
            // A partition that is gone was dropped on purpose, and its rows would have no place.
            let is_replaced = |(id, file): &(u32, u32)| {
                now.target_parts.iter().any(|part| part.0 == *id && part.1 != *file)
            };
            let has_lost_a_file = !target.partitioned || then.target_parts.iter().any(is_replaced);
            // After a restore from a dump, the table has another identity and the same rows.
            if has_files(target) && then.target_table == now.target_table && has_lost_a_file {
                return due(
                    "its target table, or a partition of it, was truncated or rewritten",
                    true,
                );
            }
        }

        // Without files, the sign is that half of the rows have gone. The cursor allows for those that
        // the pipeline deleted, and nothing is counted while the server's estimate agrees with it.
        let (expected, estimate) = (cursor.target_rows, target.estimated_rows);
        if has_files(target) || (estimate - expected).abs() <= expected / 4 {
            return Ok((None, expected));
        }
        let limit = if estimate < expected { COUNTED_ROWS.max(expected / 2) } else { COUNTED_ROWS };
        match self.target.count_rows(&plan.target, limit).await? {
            rows if rows == limit => Ok((None, estimate.max(limit))),
            rows if rows * 2 < expected => {
                due("its target table has lost most of its rows", rows > 0)
            }
            rows => Ok((None, rows)),
        }
    }
}

/// Whether its server shows which files hold it.
fn has_files(table: &TargetTable) -> bool {
    table.id != 0
}
