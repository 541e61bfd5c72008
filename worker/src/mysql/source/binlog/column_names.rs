//! Supplies the column names that a table map lacks unless `binlog_row_metadata` is FULL.
//!
//! The catalog has today's names, and a row in a backlog may have had others. So the binlog ahead of the
//! stream is searched once for DDL, and that DDL is undone. From there on, the names follow each statement
//! that the stream passes. Where neither works the names are unknown, and the row is not read at all.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::column_changes::ColumnChanges;
use super::statement::Statement;
use super::stored::Stored;
use super::table_map::Columns;
use super::tables::PlannedTables;
use crate::model::Name;
use crate::mysql::source::transactions::{TransactionId, TransactionSet};

/// Asks for some tables' names as they are in transaction `open`, which follows those in `read`.
pub struct NamesRequest {
    pub tables: Vec<Name>,
    pub read: TransactionSet,
    pub open: TransactionId,
}

#[derive(Default)]
pub struct ColumnNames(HashMap<Name, TableNames>);

pub struct TableNames {
    /// The names at the stream's position, if they are known.
    names: Option<Vec<String>>,
    /// The layout of the first table map since the last DDL. Another layout reveals DDL that was not logged.
    layout: Option<Vec<Stored>>,
    /// The DDL between the stream's position and `searched`, oldest first.
    ahead: VecDeque<Upcoming>,
    searched: TransactionSet,
}

struct Upcoming {
    transaction: TransactionId,
    names_after: Option<Vec<String>>,
    may_change_labels: bool,
}

impl TableNames {
    /// The catalog had `in_catalog` after the transactions in `searched`, whose DDL is `statements`.
    pub fn new(
        in_catalog: Vec<String>,
        searched: TransactionSet,
        statements: Vec<(TransactionId, ColumnChanges)>,
    ) -> Self {
        let mut names = Some(in_catalog).filter(|names| !names.is_empty());
        let mut ahead = VecDeque::new();
        for (transaction, changes) in statements.into_iter().rev() {
            let before = names.as_deref().and_then(|names| changes.undo(names));
            let names_after = std::mem::replace(&mut names, before);
            let may_change_labels = changes.may_change_labels();
            ahead.push_front(Upcoming { transaction, names_after, may_change_labels });
        }
        Self { names, layout: None, ahead, searched }
    }

    fn pass(&mut self, transaction: &TransactionId, changes: &ColumnChanges) {
        let expected = self.ahead.pop_front_if(|next| next.transaction == *transaction);
        let followed = || changes.apply(self.names.as_deref()?);
        self.names = expected.and_then(|expected| expected.names_after).or_else(followed);
        self.layout = None;
    }

    /// A row may end in columns that the catalog hides, such as those of a functional index.
    fn names_for(&mut self, layout: &[Stored]) -> Option<&[String]> {
        let names = self.names.as_deref().filter(|names| names.len() <= layout.len())?;
        (self.layout.get_or_insert_with(|| layout.into()) == layout).then_some(names)
    }
}

impl ColumnNames {
    pub fn has(&self, table: &Name) -> bool {
        self.0.contains_key(table)
    }

    pub fn extend(&mut self, found: Vec<(Name, TableNames)>) {
        self.0.extend(found);
    }

    pub fn retain(&mut self, tables: &PlannedTables) {
        self.0.retain(|table, _| tables.interests.contains_key(table));
    }

    /// Follows a statement, and returns whether it altered any table.
    pub fn pass(&mut self, transaction: &TransactionId, statement: &Statement) -> bool {
        let mut has_altered = false;
        for (table, names) in &mut self.0 {
            if let Some(changes) = ColumnChanges::of(statement, table) {
                names.pass(transaction, &changes);
                has_altered = true;
            }
        }
        has_altered
    }

    /// Gives a table map of `transaction` its names, if they can be known. Returns `false` if the catalog
    /// has to be asked first.
    pub fn supply(
        &mut self,
        table: &Name,
        transaction: &TransactionId,
        columns: &mut Columns,
    ) -> bool {
        let Some(known) = self.0.get_mut(table) else { return false };
        columns.may_have_other_labels = known.ahead.iter().any(|next| next.may_change_labels);
        if let Some(names) = known.names_for(&columns.layout) {
            columns.names = names.into();
        } else if !known.searched.contains(transaction) {
            self.0.remove(table);
            return false;
        }
        true
    }
}
