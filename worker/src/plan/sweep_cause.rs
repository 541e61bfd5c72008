//! Why a table is read from its first row, and how that is put to the user.

use std::fmt;

use penstock_crds::Problem;

use super::fingerprint::DefinitionChange;
use crate::model::TableId;

#[derive(Clone, Debug, PartialEq)]
pub enum SweepCause {
    NewTable,
    EmptyTable,
    /// The entry has `existingRows: Replace`.
    ReplacesRows,
    /// A worker marked the table as due, and stopped before the sweep began.
    Interrupted,
    /// The table was taken out of the spec, and is now back.
    Reselected,
    PositionLost(Problem),
    DefinitionChanged(DefinitionChange),
    /// The stream met a change of the table that it cannot apply. This is the detail of its problem.
    StreamStopped(String),
    Requested,
    TargetColumnsDiffer,
    TargetEmptied,
    TargetTruncated,
    TargetLostRows,
    /// A history reads no rows. It only starts to record changes from now.
    HistoryBegins,
}

impl SweepCause {
    /// The sentence for the log and the Event.
    pub fn announcement(&self, table: &TableId) -> String {
        let source = table.source();
        let target = table.target();
        match self {
            Self::NewTable => format!("Copying {source} to the new table {target}."),
            Self::EmptyTable => format!("Copying {source} to the empty table {target}."),
            cause => format!("Resyncing {source}, because {cause}."),
        }
    }
}

/// Completes "because".
impl fmt::Display for SweepCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NewTable => "the target table does not exist yet",
            Self::EmptyTable => "the target table is empty",
            Self::ReplacesRows => "existingRows says to replace the target table's rows",
            Self::Interrupted => "the worker stopped before the table's last copy could begin",
            Self::Reselected => "the table is back in the spec",
            Self::PositionLost(Problem { object, detail, .. }) => {
                return write!(f, "the position was lost ({object}: {detail})");
            }
            Self::DefinitionChanged(change) => return change.fmt(f),
            Self::StreamStopped(detail) => detail,
            Self::Requested => "a resync was asked for",
            Self::TargetColumnsDiffer => "the target table's columns differ from the source's",
            Self::TargetEmptied => "the target table was emptied",
            Self::TargetTruncated => {
                "the target table, or a partition of it, was truncated or rewritten"
            }
            Self::TargetLostRows => "the target table has lost most of its rows",
            Self::HistoryBegins => "the table's history begins",
        })
    }
}
