//! What the stream carries.

use std::rc::Rc;
use std::time::Instant;

use jiff::Timestamp;

use super::Row;

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    /// The index of the table's plan, which also lays out the rows.
    pub table: usize,
    pub action: Action,
    /// Present where a plan needs old rows.
    pub origin: Option<Rc<Origin>>,
}

/// The transaction that a change is from.
#[derive(Debug, PartialEq)]
pub struct Origin {
    pub committed_at: Timestamp,
    /// Both in the source's own notation.
    pub position: String,
    pub id: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Insert {
        new: Row,
    },
    /// `old` holds at least the key. It may be missing when the key did not change, and is whole for a
    /// plan that needs old rows.
    Update {
        old: Option<Row>,
        new: Row,
    },
    Delete {
        old: Row,
    },
    /// The row under this key changed, and the log does not say how in a way that can be trusted.
    Reread {
        key: Row,
    },
    /// The rows that referred to these values changed too, by one of the table's cascades.
    Cascade {
        cascade: usize,
        values: Row,
    },
    /// Rows changed, and the log does not say which or how. The text completes "a change was".
    Doubt(&'static str),
    /// DDL replaced some of a history's rows.
    Gap,
    Truncate,
}

impl Change {
    /// The memory that it accounts for in a queue.
    pub fn weight(&self) -> usize {
        let rows = match &self.action {
            Action::Insert { new: row }
            | Action::Delete { old: row }
            | Action::Reread { key: row }
            | Action::Cascade { values: row, .. } => row.weight(),
            Action::Update { old, new } => old.as_ref().map_or(0, Row::weight) + new.weight(),
            Action::Doubt(_) | Action::Gap | Action::Truncate => 0,
        };
        size_of::<Self>() + rows
    }
}

/// A stretch of the stream: whole transactions, or a part of one that is too large to hold.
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
