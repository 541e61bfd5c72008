//! Notices that somebody has truncated a target table.
//!
//! The stream refills a busy table at once, so being empty is not the sign to look for. Where the server
//! shows a table's files, the sign is a new file. Elsewhere it is that half of the rows have gone.

use penstock_crds::state::{Fingerprints, TableCursor};

use super::pipeline_plan::PlannedSweep;
use super::sweep_cause::SweepCause;
use crate::connector::TargetCatalog;
use crate::model::{Plan, Result, TargetTable};

/// A table of up to this many rows is counted, and a larger one is taken at its estimate.
const COUNTED_ROWS: i64 = 10_000;

pub enum Truncation {
    Found(PlannedSweep),
    /// `rows` is the number that the next look compares with.
    NotFound {
        rows: i64,
    },
}

pub async fn detect(
    catalog: &impl TargetCatalog,
    plan: &Plan,
    table: &TargetTable,
    cursor: &TableCursor,
    current: &Fingerprints,
) -> Result<Truncation> {
    let found =
        |cause, target_has_rows| Truncation::Found(PlannedSweep::new(cause, target_has_rows));
    if cursor.stamps.target_storage != current.target_storage {
        if !catalog.has_rows(plan, None).await? {
            return Ok(found(SweepCause::TargetEmptied, false));
        }
        if has_new_file(table, &cursor.stamps, current) {
            return Ok(found(SweepCause::TargetTruncated, true));
        }
    }

    // The cursor allows for the rows that the pipeline deleted. Nothing is counted while the server's
    // estimate agrees with it.
    let expected = cursor.target_rows;
    let estimate = table.estimated_rows;
    // The estimate for a shared table says nothing about one scope.
    if table.has_id() || plan.scope().is_some() || (estimate - expected).abs() <= expected / 4 {
        return Ok(Truncation::NotFound { rows: expected });
    }
    let limit = if estimate < expected { COUNTED_ROWS.max(expected / 2) } else { COUNTED_ROWS };
    let rows = catalog.count_rows(&plan.target, limit).await?;
    Ok(if rows == limit {
        Truncation::NotFound { rows: estimate.max(limit) }
    } else if rows * 2 < expected {
        found(SweepCause::TargetLostRows, rows > 0)
    } else {
        Truncation::NotFound { rows }
    })
}

/// To be asked only when the table's storage has changed.
fn has_new_file(table: &TargetTable, stored: &Fingerprints, current: &Fingerprints) -> bool {
    // After a restore from a dump, the table has another id and the same rows.
    if !table.has_id() || stored.target_table != current.target_table {
        return false;
    }
    if !table.partitioned {
        return true;
    }
    // A partition that is gone was dropped on purpose, and its rows would have no place to go.
    stored.target_parts.iter().any(|(stored_id, stored_file)| {
        current.target_parts.iter().any(|(id, file)| id == stored_id && file != stored_file)
    })
}
