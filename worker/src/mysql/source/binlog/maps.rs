//! Matches the binlog's table maps with the planned tables, and decodes rows events with them.
//!
//! A column is found by its name, and decoded as the type that the catalog gave. That is safe because a
//! statement that alters such a column comes before any row of the new shape. From that statement until the
//! table has a newer plan, only the keys of its rows are decoded.

use std::rc::Rc;

use foldhash::HashMap;
use penstock_crds::Reason;

use super::cascades;
use super::column_names::ColumnNames;
use super::error::malformed;
use super::event::{RowKind, RowsEvent};
use super::images::RowBuilder;
use super::statement::Statement;
use super::table_map::{self, Columns};
use super::tables::{Interest, PlannedTables};
use super::value::Format;
use crate::model::{Action, Column, Plan, Result, Table, TableId};
use crate::mysql::cells::Cells;
use crate::mysql::source::transactions::{TransactionId, TransactionSet};

/// A server gives a table a new id each time that it reopens the table, so old maps must be dropped.
const MAX_MAPS: usize = 20_000;
/// Completes "a change was".
const OTHER_COLUMNS: &str =
    "logged with columns that differ from the source table's current columns";
const NO_NAMES: &str =
    "logged without column names, before DDL that hides which columns the table had";

/// The table maps that the binlog has sent. The map of a table that the pipeline does not need is `None`.
#[derive(Default)]
pub struct Maps {
    by_id: HashMap<u64, Option<Map>>,
    /// For each mirror that has been altered, the transaction that did so last.
    altered_by: HashMap<TableId, TransactionId>,
    pub names: ColumnNames,
    cells: Cells,
}

struct Map {
    body: Vec<u8>,
    interest: Rc<Interest>,
    /// This is empty if any column has an unknown format.
    columns: Columns,
    /// For each of `interest.targets`, where its columns are in a logged row. That is worked out on first
    /// use, so that a shape from before the table's copy never causes an error.
    bindings: Vec<Option<Binding>>,
}

/// The position of each planned column in a logged row.
#[derive(Clone)]
enum Binding {
    Whole(Vec<Option<usize>>),
    /// The row has another shape, in which only the key's columns are as planned.
    Key(Vec<Option<usize>>),
    Unreadable,
}

impl Maps {
    /// Drops all maps if there are too many. Call this only between transactions.
    pub fn drop_if_full(&mut self) {
        if self.by_id.len() > MAX_MAPS {
            self.by_id.clear();
        }
    }

    /// Drops all maps, because the tables have changed. Call this only between transactions.
    pub fn reset(&mut self, tables: &PlannedTables) {
        self.by_id.clear();
        self.names.retain(tables);
        self.altered_by.retain(|table, _| tables.plan_of(table).is_some());
    }

    pub fn note_altered(&mut self, table: &TableId, transaction: &TransactionId) {
        self.altered_by.insert(table.clone(), transaction.clone());
    }

    /// Without names, two maps can be equal although a statement between them has moved a column.
    pub fn note_statement(&mut self, transaction: &TransactionId, statement: &Statement) {
        if self.names.pass(transaction, statement) {
            self.by_id.clear();
        }
    }

    /// Returns `false`, and has stored nothing, if the table's column names have to be looked up first.
    pub fn insert(
        &mut self,
        tables: &PlannedTables,
        transaction: &TransactionId,
        id: u64,
        body: &[u8],
    ) -> Result<bool> {
        if matches!(self.by_id.get(&id), Some(Some(map)) if map.body == body) {
            return Ok(true);
        }
        let mut rest = body;
        let name = table_map::table_name(&mut rest).ok_or_else(|| malformed("a table map"))?;
        let name = tables.server.stored(&name);
        let Some(interest) = tables.interests.get(&name) else {
            self.by_id.insert(id, None);
            return Ok(true);
        };
        let mut columns = table_map::columns(rest).unwrap_or_default();
        let lacks_names = columns.names.is_empty() && !columns.layout.is_empty();
        if lacks_names && !self.names.supply(&name, transaction, &mut columns) {
            return Ok(false);
        }
        let bindings = vec![None; interest.targets.len()];
        self.by_id.insert(
            id,
            Some(Map { body: body.into(), interest: interest.clone(), columns, bindings }),
        );
        Ok(true)
    }

    /// Calls `push` with each change that the event makes, and the table that it is for.
    /// The event is part of `transaction`, which follows the transactions in `read`.
    pub fn decode(
        &mut self,
        tables: &PlannedTables,
        event: &RowsEvent,
        transaction: &TransactionId,
        read: &TransactionSet,
        mut push: impl FnMut(&Table, Action),
    ) -> Result<()> {
        let Some(map) = self.by_id.get_mut(&event.table) else {
            // An event that only marks the end of a statement may name no table.
            if event.images().is_some_and(|images| images.is_empty()) {
                return Ok(());
            }
            return Err(malformed("the order of events"));
        };
        let Some(Map { interest, columns, bindings, .. }) = map else { return Ok(()) };
        let layout = &columns.layout;
        let images = if event.width == layout.len() { event.images() } else { None };
        let images = images.as_deref();

        for (&index, slot) in interest.targets.iter().zip(bindings) {
            if !tables.streams(index, transaction, read) {
                continue;
            }
            let table = tables.table(index);
            let plan = &table.plan;
            let formats = &tables.formats[index];
            let binding = match slot {
                Some(binding) => binding,
                None => {
                    let is_older_than_plan = tables.is_older_than_plan(index, transaction);
                    let binding = bind(plan, formats, columns, is_older_than_plan)?;
                    // DDL that was kept out of the binlog shows only in the table map.
                    if !is_older_than_plan
                        && !matches!(binding, Binding::Whole(_))
                        && !plan.is_history()
                    {
                        push(table, Action::Redefined(Vec::new()));
                    }
                    slot.insert(binding)
                }
            };
            let is_outdated = self
                .altered_by
                .get(table.id())
                .is_some_and(|altering| !tables.is_older_than_plan(index, altering));
            let (positions, is_trusted) = match binding {
                Binding::Whole(positions)
                    if !is_outdated && !tables.must_refetch(index, transaction) =>
                {
                    (&positions[..], true)
                }
                Binding::Whole(positions) | Binding::Key(positions) if !plan.needs_old_rows() => {
                    (&positions[..plan.key_width], false)
                }
                _ => {
                    let how = if columns.names.is_empty() { NO_NAMES } else { OTHER_COLUMNS };
                    push(table, Action::Unlogged(how));
                    continue;
                }
            };
            let emit = |action: Action| {
                if is_trusted {
                    return push(table, action);
                }
                for key in action.keys(plan.key_width) {
                    push(table, Action::Refetch { key });
                }
            };
            let mut builder =
                RowBuilder { plan, formats, positions, layout, cells: &mut self.cells };
            if images.and_then(|images| builder.rows(event, images, emit)).is_some() {
                continue;
            } else if is_trusted {
                return Err(malformed(format!("a row of {}", plan.source.name)));
            }
            self.cells = Cells::default();
            push(table, Action::Unlogged(OTHER_COLUMNS));
        }
        for &(table, cascade) in &interest.cascades {
            if event.kind == RowKind::Insert || !tables.streams(table, transaction, read) {
                continue;
            }
            let formats = &tables.formats[table];
            let table = tables.table(table);
            let child = cascades::Child { plan: &table.plan, formats, cascade };
            let actions =
                images.and_then(|images| child.changes(columns, event, images, &mut self.cells));
            let Some(actions) = actions else {
                push(
                    table,
                    Action::Unlogged(
                        "made by a cascading foreign key, which the binlog does not record",
                    ),
                );
                continue;
            };
            for action in actions {
                push(table, action);
            }
        }
        Ok(())
    }
}

fn bind(
    plan: &Plan,
    formats: &[Format],
    columns: &Columns,
    is_older_than_plan: bool,
) -> Result<Binding> {
    if columns.layout.is_empty() && !plan.is_history() {
        return Err(Reason::Unsupported
            .at(
                &plan.source.name,
                "the source's binlog has a column of this table in an old or unknown format",
            )
            .fix("Rebuild the source table with ALTER TABLE ... FORCE, and ask for a resync."));
    }
    if columns.names.is_empty() || columns.names.len() > columns.layout.len() {
        return Ok(Binding::Unreadable);
    }
    if is_older_than_plan && plan.is_history() {
        return Ok(
            bind_older_shape(plan, formats, columns).map_or(Binding::Unreadable, Binding::Whole)
        );
    }
    let Columns { layout, names, .. } = columns;
    let find = |(column, format): (&Column, &Format)| {
        let position = names.iter().position(|name| *name == column.name);
        position.filter(|&position| {
            column.expression.is_none() && layout[position].matches(&format.declared)
        })
    };
    let mut positions = Vec::from_iter(plan.carried.iter().zip(formats).map(find));
    let is_found = |(column, position): (&Column, &Option<usize>)| {
        position.is_some() || column.expression.is_some()
    };
    if plan.carried.iter().zip(&positions).all(is_found) {
        return Ok(Binding::Whole(positions));
    }
    if plan.is_history() {
        let detail = "the source table's columns changed";
        return Err(Reason::CatalogChanged.at(&plan.source.name, detail));
    }
    positions.truncate(plan.key_width);
    Ok(if positions.contains(&None) { Binding::Unreadable } else { Binding::Key(positions) })
}

/// A history cannot be resynced, so it also reads rows from before a column was added or widened.
fn bind_older_shape(
    plan: &Plan,
    formats: &[Format],
    columns: &Columns,
) -> Option<Vec<Option<usize>>> {
    let planned = Vec::from_iter(plan.source.columns.iter().map(|column| column.name.clone()));
    let positions = plan.older_positions(&columns.names, &planned)?;
    for (position, Format { declared, .. }) in positions.iter().zip(formats) {
        let Some(position) = *position else { continue };
        let stored = columns.layout[position];
        let is_readable = stored.matches(declared) || stored.widens_to(declared);
        if !is_readable || !columns.has_labels_of(position, declared) {
            return None;
        }
    }
    Some(positions)
}
