//! The multi-row statements that write one table.

use crate::model::{Cell, Mirror, Plan, Row, put_line};
use crate::mysql::sql::{list, qualified};
use crate::mysql::values::Codec;

pub struct Statements<'a> {
    plan: &'a Plan,
    pub codec: Codec<'a>,
    pub key: Vec<usize>,
    /// The columns that the target does not compute itself.
    pub given: Vec<usize>,
    has_unique_keys: bool,
    is_mariadb: bool,
}

impl<'a> Statements<'a> {
    pub fn new(Mirror { plan, target }: &'a Mirror, is_mariadb: bool) -> Self {
        Self {
            plan,
            codec: Codec::own(&target.columns),
            key: (0..plan.key_width).collect(),
            given: (0..plan.width).filter(|&at| target.is_assignable(at)).collect(),
            has_unique_keys: !target.unique_keys.is_empty(),
            is_mariadb,
        }
    }

    /// TRUNCATE would commit, and part the rows from their checkpoint.
    pub fn truncate(&self) -> String {
        format!("DELETE FROM {}", qualified(&self.plan.target))
    }

    pub fn delete(&self, rows: usize) -> String {
        format!("{} WHERE {}", self.truncate(), self.codec.among(&self.key, rows))
    }

    /// For a table without a key: takes a whole row, and how many copies of it to delete.
    pub fn delete_copies(&self) -> String {
        let same =
            Vec::from_iter(self.given.iter().map(|&at| self.codec.is_exactly(at))).join(" AND ");
        format!("{} WHERE {same} LIMIT ?", self.truncate())
    }

    /// Selects the keys of the rows whose `columns` hold one of the given tuples.
    pub fn find(&self, columns: &[usize], rows: usize) -> String {
        let (key, table) = (self.codec.names(&self.key), qualified(&self.plan.target));
        format!("SELECT {key} FROM {table} WHERE {}", self.codec.among(columns, rows))
    }

    /// Like `find`, but leaves out the rows that match on the key too. It takes those tuples next.
    pub fn find_others(&self, columns: &[usize], with_key: &[usize], rows: usize) -> String {
        format!("{} AND NOT {}", self.find(columns, rows), self.codec.among(with_key, rows))
    }

    /// `columns` start with the key, which is assigned too: its collation may have found the row
    /// under another spelling.
    pub fn upsert(&self, columns: &[usize], rows: usize) -> String {
        let new = |at: usize| match self.is_mariadb {
            true => format!("VALUES({})", self.codec.name(at)),
            false => format!("`penstock new`.{}", self.codec.name(at)),
        };
        let old = |at: usize| format!("{}.{}", qualified(&self.plan.target), self.codec.name(at));
        let assign = |&at: &usize| match at {
            // The server takes a row that collides on any unique key for this one. That has to fail.
            0 if self.has_unique_keys => {
                let same = self.key.iter().map(|&at| format!("{} = {}", old(at), new(at)));
                let same = same.collect::<Vec<_>>().join(" AND ");
                format!(
                    "{} = IF({same}, {}, (SELECT 1 UNION SELECT 2))",
                    self.codec.name(at),
                    new(at)
                )
            }
            _ => format!("{} = {}", self.codec.name(at), new(at)),
        };
        let insert = format!(
            "INSERT INTO {} ({}) VALUES {}",
            qualified(&self.plan.target),
            self.codec.names(columns),
            self.codec.tuples(columns, rows)
        );
        let alias = if self.is_mariadb { "" } else { "AS `penstock new`" };
        match self.plan.is_keyless() {
            true => insert,
            false => format!(
                "{insert} {alias} ON DUPLICATE KEY UPDATE {}",
                list(columns.iter().map(assign))
            ),
        }
    }

    pub fn load(&self) -> String {
        let assign =
            |at| format!("{} = {}", self.codec.name(at), self.codec.typed(at, &format!("@v{at}")));
        format!(
            "LOAD DATA LOCAL INFILE 'rows' INTO TABLE {} CHARACTER SET utf8mb4 ({}) SET {}",
            qualified(&self.plan.target),
            list((0..self.plan.width).map(|at| format!("@v{at}"))),
            list(self.given.iter().copied().map(assign)),
        )
    }

    /// The input of `load`.
    pub fn lines(&self, rows: &[Row]) -> Vec<u8> {
        let (mut lines, mut cells) = (Vec::new(), Vec::new());
        for row in rows {
            cells.clear();
            cells.extend(row.cells().enumerate().map(|(at, cell)| match cell {
                Cell::Value(value) => Some(self.codec.encode(at, value)),
                Cell::Null | Cell::Absent => None,
            }));
            put_line(
                cells.iter().map(|c| c.as_deref().map_or(Cell::Null, Cell::Value)),
                &mut lines,
            );
        }
        lines
    }
}
