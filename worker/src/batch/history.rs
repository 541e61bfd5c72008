//! Turns changes into the rows of history tables, in source order.
//!
//! A history is never merged, refetched or resynced. So a change that the log does not give in full is
//! an error here, and becomes a gap row only when the user allows that by asking for a resync.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use penstock_crds::{HistoryAction, Problem, Reason};

use super::history_row::{HistoryRowBuilder, RowImages};
use super::selected::Selected;
use crate::model::{Action, Change, Name, Origin, Result, Row, Table, TableId, TableMode, Tables};
use crate::transform::{FilterResult, RowValidator};

#[derive(Default)]
pub struct HistoryWrites {
    /// The rows to append, in order.
    pub rows: Vec<Row>,
    /// How many of the source table's values were set to NULL.
    pub nulled: i64,
}

pub struct HistoryBatch<'a> {
    tables: &'a Tables,
    histories: HashMap<&'a TableId, History<'a>>,
    writes: IndexMap<&'a TableId, HistoryWrites, RandomState>,
    /// For each target table, the first history that has a row in `writes`. It takes the rows of all, to keep
    /// their order, and is the one at fault if the target refuses them.
    appenders: HashMap<&'a Name, &'a TableId>,
    /// The history whose gap was the last row. One gap row stands for a run of them in a batch.
    last_gap: Option<TableId>,
    builder: HistoryRowBuilder,
}

/// The history of one source table.
struct History<'a> {
    table: &'a Table,
    source_name: String,
    validator: RowValidator<'a>,
}

impl<'a> HistoryBatch<'a> {
    pub fn new(tables: &'a Tables) -> Self {
        let mut histories = HashMap::default();
        for table in tables.iter().filter(|table| table.plan.is_history()) {
            let history = History {
                table,
                source_name: table.plan.source.name.to_string(),
                validator: RowValidator::new(table),
            };
            histories.insert(table.id(), history);
        }
        Self {
            tables,
            histories,
            writes: IndexMap::default(),
            appenders: HashMap::default(),
            last_gap: None,
            builder: HistoryRowBuilder::new(),
        }
    }

    /// Also forgets what a batch that failed has left behind.
    pub fn begin_batch(&mut self) {
        self.last_gap = None;
        self.writes.clear();
        self.appenders.clear();
    }

    pub fn push(&mut self, change: &Change, selected: Selected) -> Result<()> {
        let id = &change.table;
        let origin = change.origin.as_deref();
        let (action, row, old) = match &change.action {
            Action::Insert { new } => (HistoryAction::Insert, Some(new), None),
            Action::Update { old: Some(old), new } => (HistoryAction::Update, Some(new), Some(old)),
            Action::Delete { old } => (HistoryAction::Delete, Some(old), None),
            Action::Truncate => (HistoryAction::Truncate, None, None),
            Action::Gap | Action::Redefined(_) => {
                self.push_gap(id, origin);
                return Ok(());
            }
            Action::Unlogged(how) => return Err(unrecordable(id, how)),
            Action::Update { old: None, .. } | Action::Refetch { .. } | Action::Cascade { .. } => {
                return Err(unrecordable(id, "not logged with all of its values"));
            }
        };
        let mode = &self.histories[id].table.plan.mode;
        if !matches!(mode, TableMode::History(spec) if spec.records(action)) {
            return Ok(());
        }

        let Some(row) = row else {
            self.append(id, action_name(action), None, origin);
            return Ok(());
        };
        if selected.either_is(FilterResult::Selected) {
            let images = self.images(id, row, old)?;
            self.append(id, action_name(action), Some(&images), origin);
        } else if selected.either_is(FilterResult::Unknown) {
            return Err(unrecordable(id, "logged without a column that the filter reads"));
        }
        Ok(())
    }

    pub fn push_gap(&mut self, id: &TableId, origin: Option<&Origin>) {
        if self.last_gap.as_ref() != Some(id) {
            self.append(id, "gap", None, origin);
            self.last_gap = Some(id.clone());
        }
    }

    /// Takes the rows that have been recorded so far.
    pub fn finish(&mut self) -> Vec<(&'a Table, HistoryWrites)> {
        let tables = self.tables;
        self.appenders.clear();
        self.writes.drain(..).map(|(id, writes)| (tables.get(id), writes)).collect()
    }

    fn images(&mut self, id: &TableId, row: &Row, old: Option<&Row>) -> Result<RowImages> {
        let record = self.prepared(id, row)?;
        let Some(old) = old else { return Ok(RowImages { record, before: None }) };
        // The values are compared before they are masked, since two masked values may look alike.
        let is_changed = old.cells().zip(row.cells()).map(|(old, new)| old != new).collect();
        Ok(RowImages { record, before: Some((self.prepared(id, old)?, is_changed)) })
    }

    /// Returns the row's replicated columns, masked and validated.
    fn prepared(&mut self, id: &TableId, row: &Row) -> Result<Row> {
        let history = self.histories.get_mut(id).expect("only histories are routed here");
        let mut row = row.prefix(history.table.plan.width);
        let nulled = history.validator.prepare(&mut row).map_err(|problem| {
            problem.fix("Give the column onInvalid: SetNull in tables[].columns, or leave it out with excludeColumns. Or ask for a resync, and the history gets a gap row in place of the change.")
        })?;
        if nulled > 0 {
            self.writes.entry(history.table.id()).or_default().nulled += nulled;
        }
        Ok(row)
    }

    fn append(
        &mut self,
        id: &TableId,
        action: &str,
        images: Option<&RowImages>,
        origin: Option<&Origin>,
    ) {
        let history = &self.histories[id];
        let row =
            self.builder.build(&history.table.plan, &history.source_name, action, images, origin);
        let appender =
            self.appenders.entry(&history.table.plan.target).or_insert(history.table.id());
        self.writes.entry(*appender).or_default().rows.push(row);
        self.last_gap = None;
    }
}

fn action_name(action: HistoryAction) -> &'static str {
    match action {
        HistoryAction::Insert => "insert",
        HistoryAction::Update => "update",
        HistoryAction::Delete => "delete",
        HistoryAction::Truncate => "truncate",
    }
}

/// `how` completes "a change was".
fn unrecordable(table: &TableId, how: &str) -> Problem {
    Reason::ChangeNotLogged
        .at(table.source(), format!("a change was {how}, so the table's history cannot record it"))
        .fix("Make the source log every change of this table as a whole row, and then ask for a resync. The history gets a gap row in place of the change.")
}
