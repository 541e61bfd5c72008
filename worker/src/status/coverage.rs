//! What a pipeline replicates and what it leaves out.

use penstock_crds::state::TableCounts;
use penstock_crds::{Problem, Reason};

use crate::model::{Name, Problems, Side};

#[derive(Clone, Default)]
pub struct Coverage {
    pub counts: TableCounts,
    pub skipped: Vec<Skipped>,
    /// The warnings that hold back a cutover come first.
    pub warnings: Vec<Problem>,
    /// The sequences that no column uses and that a cutover moves, each with its name on the target.
    pub free_sequences: Vec<(Name, Name)>,
}

impl Coverage {
    /// A note only lists work that is left to the user.
    pub fn has_warnings(&self) -> bool {
        self.warnings.iter().any(|warning| !warning.reason.is_note())
    }

    pub fn holds_cutover(&self) -> bool {
        !self.skipped.is_empty()
            || self.warnings.iter().any(|warning| warning.reason.holds_cutover())
    }
}

/// A table that a wildcard matches, and that cannot be replicated.
#[derive(Clone)]
pub struct Skipped {
    pub table: Name,
    pub problems: Problems,
}

impl Skipped {
    /// Whether the target cannot take the table. Any other cause lies in the source table.
    pub fn is_refused_by_target(&self) -> bool {
        use Reason::{ReplicationLoop, TargetConflict, TargetIncompatible, TargetNotEmpty};
        self.problems.iter().any(|problem| {
            matches!(
                problem.reason,
                ReplicationLoop | TargetConflict | TargetIncompatible | TargetNotEmpty
            ) || problem.sql.as_ref().is_some_and(|sql| sql.side == Side::Target)
        })
    }
}
