//! What a view is compiled to: a list of stages, each a table that holds the result of one simple query.

use super::syntax::{FromItem, from_clause, table_sql};
use crate::model::Name;
use crate::postgres::sql::{identifier, join};

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    /// The type beneath any domain, with its modifier.
    pub type_name: String,
    pub collation: Option<String>,
    pub is_hashable: bool,
    /// The kind of index that has room for any of its values, if there is one.
    pub index_method: Option<String>,
}

impl Column {
    /// Whether two of its values can be equal and still print differently, as 1.0 and 1.00 do.
    pub fn has_equal_spellings(&self) -> bool {
        let is_exact = ["smallint", "integer", "bigint", "boolean", "date", "uuid", "text"]
            .contains(&self.type_name.as_str())
            || ["character varying", "numeric(", "timestamp"]
                .iter()
                .any(|name| self.type_name.starts_with(name));
        !is_exact || self.collation.as_ref().is_some_and(|name| !name.starts_with("pg_catalog."))
    }

    /// What follows the column's name in a CREATE TABLE, or the `::` of a cast.
    pub fn declaration(&self) -> String {
        match &self.collation {
            Some(collation) => format!("{} COLLATE {collation}", self.type_name),
            None => self.type_name.clone(),
        }
    }
}

/// A table that a stage reads or writes.
#[derive(Clone, Debug)]
pub struct Relation {
    pub name: Name,
    pub columns: Vec<Column>,
    /// The positions of the columns by which its changed rows are found. They need not be unique.
    pub key: Vec<usize>,
    /// Whether rows are found by a hash of those columns, which has room for NULL and for long values.
    pub is_hashed: bool,
}

impl Relation {
    pub fn sql(&self) -> String {
        table_sql(&self.name)
    }

    pub fn column_names(&self) -> Vec<String> {
        self.columns.iter().map(|column| identifier(&column.name)).collect()
    }

    pub fn key_columns(&self) -> Vec<Column> {
        self.key.iter().map(|&position| self.columns[position].clone()).collect()
    }

    /// The expressions that find a row, given an expression for each column.
    pub fn locator(&self, values: &[String]) -> Vec<String> {
        if self.is_hashed {
            vec![self.hash(values)]
        } else {
            self.key.iter().map(|&position| values[position].clone()).collect()
        }
    }

    /// Values that are equal have the same hash, however they print.
    pub fn hash(&self, values: &[String]) -> String {
        let hashed = self.key.iter().filter(|&&position| self.columns[position].is_hashable);
        let hash = |(&position, seed): (&usize, usize)| {
            format!("hash_array_extended(ARRAY[{}], {seed})", values[position])
        };
        let hashes = Vec::from_iter(hashed.zip(1..).map(hash));
        if hashes.is_empty() { "0::bigint".into() } else { format!("({})", hashes.join(" # ")) }
    }

    /// The index that serves [`Self::hash`], if that depends on any column.
    pub fn hash_index(&self) -> Option<Index> {
        let is_useful =
            self.is_hashed && self.key.iter().any(|&position| self.columns[position].is_hashable);
        let definition = format!("({})", self.hash(&self.column_names()));
        is_useful.then(|| Index { table: self.name.clone(), column: None, definition })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Index {
    pub table: Name,
    /// If it is for looking up one column, any other index that starts with that column will do.
    pub column: Option<String>,
    /// What follows the table's name in CREATE INDEX.
    pub definition: String,
}

pub struct Stage {
    pub table: Relation,
    /// The stage's query is the UNION ALL of these. Only [`Method::Rows`] has more than one.
    pub branches: Vec<Branch>,
    pub method: Method,
    /// What it needs on the tables that it reads.
    pub indexes: Vec<Index>,
}

pub enum Method {
    /// Each joined row gives its own result rows. The results of the affected rows are taken out and put in again.
    Rows,
    /// The affected partitions are computed again. They are told apart by the table's key, whose values
    /// these expressions give. With none, the whole table is one partition.
    Partitions(Vec<String>),
    /// The same, for a query of a [`Method::Totals`] table, whose partitions are those of that table's hash.
    Groups,
    /// Each column is a grouping key or a running total, to which the totals of the affected rows are added.
    Totals { keys: Vec<String>, roles: Vec<Role> },
}

/// What a column of a table of totals holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Key,
    /// Splits a group by the scale of a decimal, so that a sum's scale shrinks again when a value leaves. NaN and
    /// the infinities, which cannot be subtracted, have negative scales.
    Scale,
    /// The count of all rows.
    Size,
    /// A count, or a sum with the position of its [`Role::Scale`] if it is of decimals.
    Sum(Option<usize>),
    Min,
    Max,
}

/// One SELECT.
pub struct Branch {
    pub head: String,
    pub source: Source,
    pub tail: String,
}

/// The FROM and WHERE of a SELECT, which give its joined rows.
pub struct Source {
    pub from: Vec<FromItem>,
    pub filter: Vec<String>,
    pub triggers: Vec<Trigger>,
}

/// One way in which a change can affect joined rows.
pub enum Trigger {
    /// A changed row of the table affects the joined rows that it is part of.
    Row { table: Name, alias: String, locator: Vec<String> },
    /// A change in a subquery, or on the optional side of an outer join, affects the rows that it could match.
    Match(Box<Match>),
    /// Any change of the table may affect every row.
    Any(Name),
}

pub struct Match {
    pub inner: Source,
    /// Rows can match only where these expressions are equal, pair by pair.
    pub inner_exprs: Vec<String>,
    pub outer_exprs: Vec<String>,
    /// The types of `inner_exprs`.
    pub columns: Vec<Column>,
    /// Whether a NULL on either side makes the result unknown, as in NOT IN.
    pub minds_nulls: bool,
}

/// Selects some of a source's joined rows.
pub struct Scope {
    pub condition: String,
    /// A table's alias, and a query of some of its rows that is read in its place.
    pub stand_in: Option<(String, String)>,
}

impl Scope {
    pub fn of(condition: impl Into<String>) -> Self {
        Self { condition: condition.into(), stand_in: None }
    }
}

impl Source {
    pub fn sql(&self, scope: &Scope) -> String {
        let mut from = self.from.clone();
        if let Some((alias, query)) = &scope.stand_in {
            from.iter_mut().for_each(|item| item.replace_table(alias, query));
        }
        let conditions = self.filter.iter().chain([&scope.condition]).cloned();
        format!("{} WHERE {}", from_clause(&from), join(conditions, " AND "))
    }

    pub fn tables(&self) -> Vec<&Name> {
        self.triggers.iter().flat_map(Trigger::tables).collect()
    }
}

impl Trigger {
    pub fn tables(&self) -> Vec<&Name> {
        match self {
            Self::Row { table, .. } | Self::Any(table) => vec![table],
            Self::Match(matched) => matched.inner.tables(),
        }
    }
}

impl Branch {
    pub fn sql(&self, scope: &Scope) -> String {
        format!("{} {}{}", self.head, self.source.sql(scope), self.tail)
    }
}

impl Stage {
    pub fn query(&self) -> String {
        union_all(self.branches.iter().map(|branch| branch.sql(&Scope::of("true"))))
    }

    pub fn inputs(&self) -> Vec<&Name> {
        self.branches.iter().flat_map(|branch| branch.source.tables()).collect()
    }
}

pub fn union_all(queries: impl IntoIterator<Item = String>) -> String {
    join(queries.into_iter().map(|query| format!("({query})")), " UNION ALL ")
}

/// The names `c0`, `c1` and so on, which hidden tables and subqueries give their columns.
pub fn numbered(count: usize) -> Vec<String> {
    (0..count).map(|position| format!("c{position}")).collect()
}
