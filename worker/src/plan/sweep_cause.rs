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
    /// The table was marked as due earlier, and its sweep has not begun.
    Interrupted,
    /// The table was taken out of the spec, and is now back.
    Reselected,
    PositionLost(Problem),
    DefinitionChanged(DefinitionChange),
    /// The stream met a change of the table that it cannot apply. The text completes "because".
    NotFollowed(String),
    Requested,
    TargetColumnsDiffer,
    PartitionMoved,
    TargetEmptied,
    TargetTruncated,
    TargetLostRows,
    /// A history reads no rows. It only starts to record changes from now.
    HistoryBegins,
}

impl SweepCause {
    /// Whether the source's own DDL is the cause, and no mistake in the spec or a URL can be.
    pub fn follows_source(&self) -> bool {
        use DefinitionChange::{ColumnsAltered, EnumLabelRenamed, Rewritten, StructureAltered};
        matches!(
            self,
            Self::NotFollowed(_)
                | Self::DefinitionChanged(
                    ColumnsAltered(_) | StructureAltered | Rewritten | EnumLabelRenamed
                )
        )
    }

    /// The sentence for the log and the Event.
    pub fn announcement(&self, table: &TableId) -> String {
        let source = table.source();
        let target = table.target();
        match self {
            Self::NewTable => format!("Copying {source} to the new table {target}."),
            Self::EmptyTable if table.scope().is_some() => {
                format!("Copying {source} to the shared table {target}.")
            }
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
            Self::Interrupted => {
                "the table was suspended, or its last resync was interrupted before it began"
            }
            Self::Reselected => "the table is back in the spec",
            Self::PositionLost(Problem { object, detail, .. }) => {
                return write!(f, "the position was lost ({object}: {detail})");
            }
            Self::DefinitionChanged(change) => return change.fmt(f),
            Self::NotFollowed(detail) => detail,
            Self::Requested => "a resync was asked for",
            Self::TargetColumnsDiffer => "the target table's columns differ from the source's",
            Self::PartitionMoved => "a partition was renamed or moved on the source",
            Self::TargetEmptied => "the target table was emptied",
            Self::TargetTruncated => {
                "the target table, or a partition of it, was truncated or rewritten"
            }
            Self::TargetLostRows => "the target table has lost most of its rows",
            Self::HistoryBegins => "the table's history begins",
        })
    }
}
