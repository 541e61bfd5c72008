//! The transaction that the decoder is reading, or that it holds until an XA COMMIT.

use std::rc::Rc;

use super::tables::PlannedTables;
use crate::model::{Action, Change, Origin, TableId};
use crate::mysql::source::transactions::{TransactionId, TransactionSet};

/// The changes of all prepared XA transactions together are held in memory up to this many bytes.
const MAX_PREPARED_BYTES: usize = 4 << 20;

pub struct Transaction {
    pub id: TransactionId,
    pub micros: u64,
    pub origin: Option<Rc<Origin>>,
    /// Whether the transaction lasts until a commit event. If not, it is a single statement.
    pub framed: bool,
    /// An XA transaction has an id, which is empty until its XA END.
    pub xa: Option<String>,
    /// Whether the transaction was passed on before a rewind, or is not the one that a replay wants.
    pub skipped: bool,
    /// Whether some of the logged rows were rolled back.
    pub has_rollback: bool,
    pub changes: Vec<Change>,
    pub weight: usize,
    /// Whether `changes` lacks earlier changes, which were passed on or, in an XA transaction, dropped.
    pub is_partial: bool,
}

impl Transaction {
    pub fn has_changes(&self) -> bool {
        self.is_partial || !self.changes.is_empty()
    }

    /// Drops an XA transaction's changes if they do not fit beside the `held_bytes` of other transactions.
    pub fn drop_changes_if_too_large(&mut self, held_bytes: usize) {
        if self.is_partial || self.weight + held_bytes > MAX_PREPARED_BYTES {
            self.changes = Vec::new();
            self.weight = 0;
            self.is_partial = true;
        }
    }
}

/// An XA transaction that has been prepared, and has not ended yet.
pub struct Prepared {
    pub transaction: Transaction,
    /// A stream that starts here reads the transaction again.
    pub before: TransactionSet,
    /// The tables that the stream had at the time.
    pub tables: Rc<PlannedTables>,
}

impl Prepared {
    /// Whether the stream took the table up before this transaction, and has not begun a sweep of it since.
    pub fn has_changes_of(&self, table: &TableId, current: &PlannedTables) -> bool {
        [&*self.tables, current].iter().all(|tables| {
            let index = tables.index_of(table);
            index.is_some_and(|index| tables.streams(index, &self.transaction.id, &self.before))
        })
    }
}

/// Replaces changes that may not have happened with requests to read their rows from the table.
pub fn as_refetches(tables: &PlannedTables, changes: Vec<Change>) -> impl Iterator<Item = Change> {
    changes.into_iter().flat_map(|change| {
        let how =
            "in a transaction that was partly rolled back, or in an XA transaction of over 4 MiB";
        let actions = match (tables.plan_of(&change.table), &change.action) {
            (None, _) => Vec::new(),
            // A history or a keyless table needs old rows, which the table no longer has.
            (Some(plan), _) if plan.needs_old_rows() => vec![Action::Unlogged(how)],
            (Some(_), Action::Truncate) => Vec::new(),
            (Some(plan), action) if action.has_keys() => {
                action.keys(plan.key_width).map(|key| Action::Refetch { key }).collect()
            }
            (Some(_), action) => vec![action.clone()],
        };
        actions.into_iter().map(move |action| Change { action, ..change.clone() })
    })
}
