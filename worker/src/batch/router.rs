//! Evaluates the filter for each change, and then passes the change to the batch of its table.

use foldhash::{HashMap, HashSet};
use penstock_crds::state::Sweep;

use super::history::{HistoryBatch, HistoryWrites};
use super::keyed::{KeyedBatch, KeyedWrites, Layout};
use super::keyless::{KeylessBatch, KeylessWrites};
use super::selected::Selected;
use crate::checkpoint::Checkpointer;
use crate::connector::{FilterEvaluator, Position, SourceLog};
use crate::model::{Action, Change, Fault, Result, Row, Table, TableId, TableMode, Tables};
use crate::transform::{FilterResult, RowFilter};

/// What one table has to write for a part of a batch.
pub enum Writes {
    Keyed(KeyedWrites),
    Keyless(KeylessWrites),
    History(HistoryWrites),
}

impl Writes {
    pub fn truncates(&self) -> bool {
        match self {
            Self::Keyed(writes) => writes.truncate,
            Self::Keyless(writes) => writes.truncate,
            Self::History(_) => false,
        }
    }
}

pub struct ChangeRouter<'a> {
    tables: &'a Tables,
    filter: RowFilter,
    /// All histories share one batch, because several may write to one table, in source order.
    history: HistoryBatch<'a>,
}

impl<'a> ChangeRouter<'a> {
    pub fn new(tables: &'a Tables) -> Self {
        Self { tables, filter: RowFilter::default(), history: HistoryBatch::new(tables) }
    }

    /// To be called before the first part of each target transaction.
    pub fn begin_batch(&mut self) {
        self.history.begin_batch();
    }

    /// Turns one part of a batch into writes. Tables with nothing to write are left out, and a parent
    /// comes before its children.
    pub async fn route<S: FilterEvaluator + SourceLog>(
        &mut self,
        source: &S,
        checkpointer: &Checkpointer<S::Position>,
        changes: &[Change],
    ) -> Result<Vec<(&'a Table, Writes)>, Fault> {
        let tables = self.tables;
        let rows = changes.iter().flat_map(|change| {
            let table = tables.get(&change.table);
            let (old, new) = rows_to_evaluate(table, &change.action);
            old.into_iter().chain(new).map(move |row| (table, row))
        });
        let mut results = self.filter.evaluate(source, rows).await?.into_iter();
        let mut result_for = |row: Option<&Row>| match row {
            Some(_) => results.next().expect("the filter gives one result for each row"),
            None => FilterResult::FilteredOut,
        };

        let mut keyed: HashMap<&TableId, KeyedBatch> = HashMap::default();
        let mut keyless: HashMap<&TableId, KeylessBatch> = HashMap::default();
        let mut warned = HashSet::default();
        for change in changes {
            let table = tables.get(&change.table);
            let (old, new) = rows_to_evaluate(table, &change.action);
            let selected = Selected { old: result_for(old), new: result_for(new) };
            warn_of_resync(table, &change.action, checkpointer, &mut warned);

            match table.plan.mode {
                TableMode::Keyed => {
                    let new_batch = || KeyedBatch::new(Layout::of(table));
                    let batch = keyed.entry(table.id()).or_insert_with(new_batch);
                    batch.push(&change.action, selected.new);
                }
                TableMode::Keyless => {
                    let new_batch =
                        || KeylessBatch::new(&table.plan, &checkpointer.cursor(table.id()));
                    let batch = keyless.entry(table.id()).or_insert_with(new_batch);
                    batch.push::<S>(change, selected)?;
                }
                TableMode::History(_) => {
                    self.record(change, selected, checkpointer).map_err(Fault::of(table.id()))?
                }
            }
        }

        let mut writes = Vec::new();
        for (id, batch) in keyed {
            writes.extend(batch.finish().map(|keyed| (tables.get(id), Writes::Keyed(keyed))));
        }
        for (id, batch) in keyless {
            writes.extend(batch.finish().map(|rows| (tables.get(id), Writes::Keyless(rows))));
        }
        for (table, rows) in self.history.finish() {
            writes.push((table, Writes::History(rows)));
        }
        writes.sort_by_key(|(table, _)| (table.plan.depth, tables.order_of(table.id())));
        Ok(writes)
    }

    /// Returns one gap row for each of these histories.
    pub fn gap_rows(&mut self, histories: &[TableId]) -> Vec<(&'a Table, HistoryWrites)> {
        for history in histories {
            self.history.push_gap(history, None);
        }
        self.history.finish()
    }

    /// A change that a history cannot record is an error, unless the user has asked for a resync since
    /// it was logged. Then it becomes a gap row.
    fn record<P: Position>(
        &mut self,
        change: &Change,
        selected: Selected,
        checkpointer: &Checkpointer<P>,
    ) -> Result<()> {
        let Err(problem) = self.history.push(change, selected) else { return Ok(()) };
        let cursor = checkpointer.cursor(&change.table);
        match &cursor.excused_until {
            Some(until) if !checkpointer.position().covers(&until.parse()?) => {
                self.history.push_gap(&change.table, change.origin.as_deref());
                Ok(())
            }
            _ => Err(problem),
        }
    }
}

/// The old and the new row that the filter has to see. A keyed table needs no result for the old
/// row, because a row that is not selected is deleted by its key whether or not the target has it.
fn rows_to_evaluate<'c>(table: &Table, action: &'c Action) -> (Option<&'c Row>, Option<&'c Row>) {
    let (old, new) = match action {
        Action::Insert { new } => (None, Some(new)),
        Action::Update { old, new } => (old.as_ref(), Some(new)),
        Action::Delete { old } => (Some(old), None),
        _ => (None, None),
    };
    if table.plan.needs_old_rows() { (old, new) } else { (None, new) }
}

/// Logs, once for each table, why a table that has been copied is about to be resynced.
fn warn_of_resync<'a, P: Position>(
    table: &'a Table,
    action: &Action,
    checkpointer: &Checkpointer<P>,
    warned: &mut HashSet<&'a TableId>,
) {
    let Action::Unlogged(how) = action else { return };
    let sweep = &checkpointer.cursor(table.id()).sweep;
    if table.plan.is_history() || !matches!(sweep, Sweep::Synced | Sweep::CatchingUp { .. }) {
        return;
    }
    if warned.insert(table.id()) {
        tracing::warn!("{} will be resynced, because a change was {how}", table.plan.source.name);
    }
}
