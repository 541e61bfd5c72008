//! What the stream carries.

use std::rc::Rc;
use std::time::Instant;

use jiff::Timestamp;
use penstock_crds::state::TableEdit;

use super::table::Table;
use super::table_id::TableId;
use super::value::Row;

/// One change of one table. Its rows are laid out as the table's plan says.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub table: TableId,
    /// The [`Table::version`] whose plan that is.
    pub version: u32,
    pub action: Action,
    /// Present if the pipeline has a history or a table without a key.
    pub origin: Option<Rc<Origin>>,
}

/// The source transaction that a change is from.
#[derive(Debug, PartialEq)]
pub struct Origin {
    pub committed_at: Timestamp,
    /// The commit's position and the transaction's id, both in the source's own notation.
    pub position: String,
    pub id: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Insert {
        new: Row,
    },
    /// `old` has at least the key, and may be missing if the key did not change. For a plan that needs
    /// old rows, it is the whole row.
    Update {
        old: Option<Row>,
        new: Row,
    },
    Delete {
        old: Row,
    },
    Truncate,
    /// The row with this key changed, and has to be read from the table, because the log does not say
    /// how in a way that can be trusted.
    Refetch {
        key: Row,
    },
    /// A foreign key changed the rows that referred to these values. `cascade` is an index into the source
    /// table's cascades.
    Cascade {
        cascade: usize,
        values: Row,
    },
    /// Rows changed, and the log does not say which or how. The text completes "a change was".
    Unlogged(&'static str),
    /// DDL replaced some rows of a table that has a history, which gets a gap row for them.
    Gap,
    /// The table may no longer be as it was planned. The edits are what the log says of that, if anything.
    Redefined(Vec<TableEdit>),
}

impl Action {
    /// The keys of the rows that the change touches.
    pub fn keys(&self, key_width: usize) -> impl Iterator<Item = Row> + use<> {
        let rows = match self {
            Self::Insert { new: row } | Self::Delete { old: row } | Self::Refetch { key: row } => {
                [Some(row), None]
            }
            Self::Update { old, new } => [old.as_ref(), Some(new)],
            _ => [None, None],
        };
        rows.map(|row| Some(row?.prefix(key_width))).into_iter().flatten()
    }

    /// Whether [`Action::keys`] names every row that the change touches.
    pub fn has_keys(&self) -> bool {
        matches!(
            self,
            Self::Insert { .. } | Self::Update { .. } | Self::Delete { .. } | Self::Refetch { .. }
        )
    }

    /// Rows changed in a way that only a resync can follow. `cause` completes "because".
    pub fn needs_resync(cause: impl Into<String>) -> Self {
        Self::Redefined(vec![TableEdit::Unknown(cause.into())])
    }
}

impl Change {
    pub fn new(table: &Table, action: Action, origin: Option<Rc<Origin>>) -> Self {
        Self { table: table.id().clone(), version: table.version, action, origin }
    }

    /// How many bytes of memory it accounts for in a queue.
    pub fn weight(&self) -> usize {
        let rows = match &self.action {
            Action::Insert { new: row }
            | Action::Delete { old: row }
            | Action::Refetch { key: row }
            | Action::Cascade { values: row, .. } => row.weight(),
            Action::Update { old, new } => old.as_ref().map_or(0, Row::weight) + new.weight(),
            Action::Truncate | Action::Unlogged(_) | Action::Gap | Action::Redefined(_) => 0,
        };
        size_of::<Self>() + rows
    }
}

/// A stretch of the stream: whole transactions, or a part of one that is too large to keep in memory.
#[derive(Debug)]
pub struct Segment<P> {
    pub changes: Vec<Change>,
    /// The position after it, or `None` if it ends inside a transaction.
    pub end: Option<P>,
    /// When its last transaction committed, on this process's clock.
    pub committed_at: Option<Instant>,
}

impl<P> Default for Segment<P> {
    fn default() -> Self {
        Self { changes: Vec::new(), end: None, committed_at: None }
    }
}

impl<P> Segment<P> {
    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.changes.iter().map(Change::weight).sum::<usize>()
    }
}
