//! Evaluates `where` filters for the rows in the stream, by asking the source, and caches the answers.
//!
//! The worker has no evaluator of its own, on purpose. A copy puts the filter in its query, and a second
//! evaluator would disagree with that query on collations, padding, NaN or time zones. Each
//! disagreement would leak or lose rows.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use crate::connector::FilterEvaluator;
use crate::model::{Cell, Fault, Result, Row, RowBuffer, Table, TableId};

/// The cache is emptied when its inputs outgrow this.
const CACHE_BYTES: usize = 2 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FilterResult {
    Selected,
    FilteredOut,
    /// The log left out a value that the filter reads, or the source cannot be asked.
    Unknown,
}

impl From<bool> for FilterResult {
    fn from(passes: bool) -> Self {
        if passes { Self::Selected } else { Self::FilteredOut }
    }
}

/// An input is a row of only those values that a table's filter reads.
#[derive(Default)]
pub struct RowFilter {
    cache: HashMap<TableId, HashMap<Row, bool>>,
    cached_bytes: usize,
}

/// The one query that a table needs, for the inputs that are not in the cache.
struct Query<'a> {
    table: &'a Table,
    inputs: IndexSet<Row, RandomState>,
    /// Pairs of an index in the results and the index of the input that decides it.
    waiting: Vec<(usize, usize)>,
}

impl RowFilter {
    /// Returns the result for each row, in order. A table without a filter selects every row.
    pub async fn evaluate<'a>(
        &mut self,
        source: &impl FilterEvaluator,
        rows: impl Iterator<Item = (&'a Table, &'a Row)>,
    ) -> Result<Vec<FilterResult>, Fault> {
        let mut results = Vec::new();
        let mut queries: HashMap<&TableId, Query> = HashMap::default();
        let mut buffer = RowBuffer::default();
        let mut cells = Vec::new();

        for (table, row) in rows {
            let Some(filter) = &table.plan.filter else {
                results.push(FilterResult::Selected);
                continue;
            };
            cells.clear();
            cells.extend(row.cells());
            let values = table.plan.filter_inputs().iter().map(|&column| cells[column]);
            if filter.obstacle.is_some() || values.clone().any(|cell| cell == Cell::Absent) {
                results.push(FilterResult::Unknown);
                continue;
            }
            let input = buffer.row(values);
            if let Some(passes) = self.cached(table.id(), &input) {
                results.push(passes.into());
                continue;
            }
            let query = queries.entry(table.id()).or_insert_with(|| Query {
                table,
                inputs: IndexSet::default(),
                waiting: Vec::new(),
            });
            let (input_index, _) = query.inputs.insert_full(input);
            query.waiting.push((results.len(), input_index));
            results.push(FilterResult::Unknown);
        }

        for Query { table, inputs, waiting } in queries.into_values() {
            let inputs = Vec::from_iter(inputs);
            let answers = source.evaluate_filter(&table.plan, table.encoding, &inputs).await;
            let answers = answers.map_err(Fault::of(table.id()))?;
            for (result_index, input_index) in waiting {
                results[result_index] = answers[input_index].into();
            }
            // With a window, the answer changes as time passes.
            if table.plan.window.is_none() {
                for (input, passes) in inputs.iter().zip(answers) {
                    self.remember(table.id(), input, passes);
                }
            }
        }
        Ok(results)
    }

    fn cached(&self, table: &TableId, input: &Row) -> Option<bool> {
        self.cache.get(table)?.get(input).copied()
    }

    fn remember(&mut self, table: &TableId, input: &Row, passes: bool) {
        if self.cached_bytes > CACHE_BYTES {
            self.cache.clear();
            self.cached_bytes = 0;
        }
        self.cached_bytes += input.weight();
        self.cache.entry(table.clone()).or_default().insert(input.detached(), passes);
    }
}
