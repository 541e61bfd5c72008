//! The result of a comparison, which `verify` also prints as JSON.

use indexmap::IndexMap;
use serde::Serialize;

use super::views::ViewComparison;
use crate::model::{Cell, Row, Table, TableId, Tables};
use crate::status::Coverage;

/// The report lists this many keys of each kind of difference, for each table.
pub const MAX_LISTED_KEYS: usize = 1000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    pub equal: bool,
    /// Whether differences were found with no worker running, so that the target may only be behind.
    pub worker_stopped: bool,
    /// Whether the target has been handed to the application, whose own writes are differences.
    pub cut_over: bool,
    pub tables: Vec<TableComparison>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub views: Vec<ViewComparison>,
    /// The views that were not compared, because they have yet to be built or have a problem.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub views_not_ready: Vec<String>,
    /// The target tables that were not compared, because the pipeline has yet to create or alter them.
    pub not_ready: Vec<String>,
    /// The target tables that differ, and that the pipeline does not call synced either.
    pub not_synced: Vec<String>,
    /// The tables that a wildcard matches and that are not replicated.
    pub skipped: Vec<String>,
    #[serde(skip)]
    pub coverage: Coverage,
}

#[derive(Serialize, Default)]
#[serde(rename_all = "camelCase")]
pub struct TableComparison {
    pub name: String,
    pub target: String,
    pub key_columns: Vec<String>,
    /// How many rows the source selects.
    pub rows: u64,
    pub missing: Keys,
    pub extra: Keys,
    pub different: Keys,
    /// The rows that changed too often to be compared.
    pub unsettled: Keys,
}

#[derive(Serialize, Default)]
pub struct Keys {
    pub count: u64,
    /// The first of those keys, as text.
    pub keys: Vec<Vec<String>>,
}

impl TableComparison {
    pub fn is_equal(&self) -> bool {
        self.missing.count + self.extra.count + self.different.count == 0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Difference {
    Missing,
    Extra,
    Different,
    Unsettled,
}

/// Collects the results while the comparison runs.
pub struct Tally(IndexMap<TableId, TableComparison>);

impl Tally {
    pub fn new(tables: &Tables) -> Self {
        let mut comparisons = IndexMap::new();
        for table in tables.iter() {
            let comparison = TableComparison {
                name: table.plan.source.name.to_string(),
                target: table.plan.target.to_string(),
                key_columns: table.plan.key().iter().map(|column| column.name.clone()).collect(),
                ..TableComparison::default()
            };
            comparisons.insert(table.id().clone(), comparison);
        }
        Self(comparisons)
    }

    pub fn add_source_rows(&mut self, table: &Table, rows: u64) {
        self.0[table.id()].rows += rows;
    }

    /// `examples` are some of the `count` keys, in the text encoding.
    pub fn add(&mut self, table: &Table, difference: Difference, count: u64, examples: &[Row]) {
        let comparison = &mut self.0[table.id()];
        let found = match difference {
            Difference::Missing => &mut comparison.missing,
            Difference::Extra => &mut comparison.extra,
            Difference::Different => &mut comparison.different,
            Difference::Unsettled => &mut comparison.unsettled,
        };
        found.count += count;
        found.keys.extend(examples.iter().map(|key| key.cells().map(cell_text).collect()));
        found.keys.truncate(MAX_LISTED_KEYS);
    }

    pub fn finish(self) -> Vec<TableComparison> {
        self.0.into_values().collect()
    }
}

fn cell_text(cell: Cell) -> String {
    match cell {
        Cell::Value(value) => String::from_utf8_lossy(value).into_owned(),
        Cell::Null | Cell::Absent => "NULL".into(),
    }
}
