//! Builds the multi-row statements that write to one target table.

use crate::model::{Cell, Column, Kind, Plan, Row, Table, put_line};
use crate::mysql::sql::{identifier, in_scope, list, literal, qualified};
use crate::mysql::values::Codec;

pub struct Statements<'a> {
    plan: &'a Plan,
    columns: &'a [Column],
    pub codec: Codec<'a>,
    pub key: Vec<usize>,
    /// The columns that the target does not compute itself.
    pub assignable: Vec<usize>,
    /// Whether an upsert may collide with another row than its own.
    may_collide: bool,
    /// The key's text columns that have to be compared exactly, because their collation would not.
    pub folded_key: Vec<usize>,
    is_mariadb: bool,
}

impl<'a> Statements<'a> {
    pub fn new(Table { plan, target, .. }: &'a Table, is_mariadb: bool) -> Self {
        Self {
            plan,
            columns: &target.columns,
            codec: Codec::new(&target.columns),
            key: (0..plan.key_width).collect(),
            assignable: (0..plan.width).filter(|&column| target.is_assignable(column)).collect(),
            // A complete table gains unique keys while it is being written.
            may_collide: !target.unique_keys.is_empty()
                || plan.is_complete
                || plan.is_reverse
                || plan.scope().is_some(),
            folded_key: (0..plan.key_width)
                .filter(|&column| target.folds_key && target.columns[column].collation.is_some())
                .collect(),
            is_mariadb,
        }
    }

    /// TRUNCATE would commit implicitly, which would separate the change from its checkpoint.
    pub fn truncate(&self) -> String {
        format!("DELETE FROM {} WHERE {}", qualified(&self.plan.target), self.in_scope())
    }

    /// The condition that the target's row is one that the pipeline owns.
    fn in_scope(&self) -> String {
        let table = qualified(&self.plan.target);
        self.plan
            .target_scope()
            .map_or("TRUE".into(), |scope| format!("{table}.{}", in_scope(scope)))
    }

    pub fn delete(&self, rows: usize) -> String {
        format!("{} AND {}", self.truncate(), self.codec.among(&self.key, rows))
    }

    /// Like `delete`, for one row. The parameters are its key, and then its `folded_key`.
    pub fn delete_exactly(&self) -> String {
        let exact = self.folded_key.iter().map(|&column| self.codec.is_exactly(column));
        format!("{} AND {}", self.delete(1), Vec::from_iter(exact).join(" AND "))
    }

    /// Deletes from a table without a key. The parameters are a whole row, its `searchable_texts` once more,
    /// and how many copies to delete.
    pub fn delete_copies(&self) -> String {
        let exact = self.assignable.iter().map(|&column| self.codec.is_exactly(column));
        let searchable = self
            .searchable_texts()
            .into_iter()
            .map(|column| format!("{} <=> ?", self.codec.name(column)));
        let same = Vec::from_iter(exact.chain(searchable)).join(" AND ");
        format!("{} AND {same} LIMIT ?", self.truncate())
    }

    /// The text columns that an index may find a row by. An exact comparison of text can use no index.
    pub fn searchable_texts(&self) -> Vec<usize> {
        let is_searchable = |column: &&usize| {
            let target = &self.columns[**column];
            target.collation.is_some() && matches!(target.kind, Kind::Text { .. } | Kind::Uuid)
        };
        self.assignable.iter().filter(is_searchable).copied().collect()
    }

    /// Selects the keys of the rows whose `columns` equal one of `rows` tuples of parameters.
    pub fn find(&self, columns: &[usize], rows: usize) -> String {
        let (key, table) = (self.codec.names(&self.key), qualified(&self.plan.target));
        format!(
            "SELECT {key} FROM {table} WHERE {} AND {}",
            self.in_scope(),
            self.codec.among(columns, rows)
        )
    }

    /// Like `find`, but leaves out the rows that also match on the key. The tuples for `with_key` are
    /// bound after the tuples for `columns`.
    pub fn find_others(&self, columns: &[usize], with_key: &[usize], rows: usize) -> String {
        format!("{} AND NOT {}", self.find(columns, rows), self.codec.among(with_key, rows))
    }

    /// `columns` must start with the key. The key is assigned too, because its collation may match a
    /// row whose key differs in case or accents.
    pub fn upsert(&self, columns: &[usize], rows: usize) -> String {
        let scope = self.plan.added_scope();
        let names = columns.iter().map(|&column| self.codec.name(column));
        let values = columns.iter().map(|&column| self.codec.typed(column, "?"));
        let tuple = format!("({})", list(values.chain(scope.map(|scope| literal(&scope.value)))));
        let insert = format!(
            "INSERT INTO {} ({}) VALUES {}",
            qualified(&self.plan.target),
            list(names.chain(scope.map(|scope| identifier(&scope.column)))),
            vec![tuple.as_str(); rows].join(", ")
        );
        if self.plan.is_keyless() {
            return insert;
        }
        let alias = if self.is_mariadb { "" } else { "AS `penstock new`" };
        let assignments = list(columns.iter().map(|&column| self.assignment(column)));
        format!("{insert} {alias} ON DUPLICATE KEY UPDATE {assignments}")
    }

    /// ON DUPLICATE KEY UPDATE also fires for a collision on any other unique key, and would then
    /// overwrite an unrelated row, or one of another scope. The first assignment makes that fail, with a
    /// subquery of two rows.
    fn assignment(&self, column: usize) -> String {
        let name = self.codec.name(column);
        let value = self.inserted_value(column);
        if column != 0 || !self.may_collide {
            return format!("{name} = {value}");
        }
        let table = qualified(&self.plan.target);
        let is_same = |&part: &usize| {
            let (old, new) =
                (format!("{table}.{}", self.codec.name(part)), self.inserted_value(part));
            if self.folded_key.contains(&part) {
                format!("CAST({old} AS BINARY) = CAST({new} AS BINARY)")
            } else {
                format!("{old} = {new}")
            }
        };
        let has_same_key =
            Vec::from_iter(self.key.iter().map(is_same).chain([self.in_scope()])).join(" AND ");
        format!("{name} = IF({has_same_key}, {value}, (SELECT 1 UNION SELECT 2))")
    }

    /// Refers to the value that the upsert tried to insert.
    fn inserted_value(&self, column: usize) -> String {
        let name = self.codec.name(column);
        if self.is_mariadb { format!("VALUES({name})") } else { format!("`penstock new`.{name}") }
    }

    pub fn load(&self) -> String {
        let assign = |column| {
            format!(
                "{} = {}",
                self.codec.name(column),
                self.codec.typed(column, &format!("@v{column}"))
            )
        };
        format!(
            "LOAD DATA LOCAL INFILE 'rows' INTO TABLE {} CHARACTER SET utf8mb4 ({}) SET {}",
            qualified(&self.plan.target),
            list((0..self.plan.width).map(|column| format!("@v{column}"))),
            list(
                self.assignable
                    .iter()
                    .copied()
                    .map(assign)
                    .chain(self.plan.added_scope().map(in_scope))
            ),
        )
    }

    /// Formats rows as the input of [`Statements::load`].
    pub fn lines(&self, rows: &[Row]) -> Vec<u8> {
        let mut lines = Vec::new();
        let mut cells = Vec::new();
        for row in rows {
            cells.clear();
            cells.extend(row.cells().enumerate().map(|(column, cell)| match cell {
                Cell::Value(value) => Some(self.codec.encode(column, value)),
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
