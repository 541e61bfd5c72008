//! Matches the binlog's table maps with the planned tables, and decodes rows events with them.
//!
//! A column is found by its name, and decoded as the type that the catalog gave. That is safe because a
//! statement that alters such a column stops the stream before any row of the new shape arrives.

use std::rc::Rc;

use foldhash::HashMap;
use penstock_crds::Reason;

use super::cascades;
use super::error::malformed;
use super::event::{RowKind, RowsEvent};
use super::images::RowBuilder;
use super::table_map::{self, Columns};
use super::tables::{Interest, PlannedTables};
use super::value::Format;
use crate::model::{Action, Column, Fault, Plan, Result, TableId};
use crate::mysql::cells::Cells;
use crate::mysql::source::gtid::{Gtid, Gtids};

/// A server gives a table a new id each time that it reopens the table, so old maps must be dropped.
const MAX_MAPS: usize = 20_000;

/// The table maps that the binlog has sent. The map of a table that the pipeline does not need is `None`.
#[derive(Default)]
pub struct Maps {
    by_id: HashMap<u64, Option<Map>>,
    cells: Cells,
}

struct Map {
    body: Vec<u8>,
    interest: Rc<Interest>,
    /// This is empty if any column has an unknown format.
    columns: Columns,
    /// For each of `interest.targets`, this has the position of each planned column in a logged row. It
    /// is computed on first use, so that a shape from before the table's copy never causes an error.
    bindings: Vec<Option<Vec<Option<usize>>>>,
}

impl Maps {
    /// Drops all maps if there are too many. Call this only between transactions.
    pub fn drop_if_full(&mut self) {
        if self.by_id.len() > MAX_MAPS {
            self.by_id.clear();
        }
    }

    pub fn insert(&mut self, tables: &PlannedTables, id: u64, body: &[u8]) -> Result<()> {
        if matches!(self.by_id.get(&id), Some(Some(map)) if map.body == body) {
            return Ok(());
        }
        let mut rest = body;
        let name = table_map::table_name(&mut rest).ok_or_else(|| malformed("a table map"))?;
        let map = tables.interests.get(&tables.server.stored(&name)).map(|interest| Map {
            body: body.into(),
            interest: interest.clone(),
            columns: table_map::columns(rest).unwrap_or_default(),
            bindings: vec![None; interest.targets.len()],
        });
        self.by_id.insert(id, map);
        Ok(())
    }

    /// Calls `push` with each change that the event makes, and the table that it is for.
    /// The event is part of transaction `gtid`, which follows the transactions in `read`.
    pub fn decode(
        &mut self,
        tables: &PlannedTables,
        event: &RowsEvent,
        gtid: &Gtid,
        read: &Gtids,
        mut push: impl FnMut(&TableId, Action),
    ) -> Result<(), Fault> {
        let Some(map) = self.by_id.get_mut(&event.table) else {
            // An event that only marks the end of a statement may name no table.
            if event.images().is_some_and(|images| images.is_empty()) {
                return Ok(());
            }
            return Err(malformed("the order of events").into());
        };
        let Some(Map { interest, columns, bindings, .. }) = map else { return Ok(()) };
        let layout = &columns.layout;
        let images = if event.width == layout.len() { event.images() } else { None };
        let images = images.as_deref();

        for (&table, binding) in interest.targets.iter().zip(bindings) {
            if !tables.streams(table, gtid, read) {
                continue;
            }
            let plan = tables.plan(table);
            let formats = &tables.formats[table];
            let positions = match binding {
                Some(positions) => positions,
                unbound => match bind(plan, formats, columns, tables.planned_at.contains(gtid)) {
                    Ok(positions) => unbound.insert(positions),
                    Err(fault) if !plan.is_history() || fault.problem.reason.is_transient() => {
                        return Err(fault);
                    }
                    Err(_) => {
                        push(
                            &plan.id,
                            Action::Unlogged(
                                "logged with columns that differ from the source table's current columns",
                            ),
                        );
                        continue;
                    }
                },
            };
            let mut builder =
                RowBuilder { plan, formats, positions, layout, cells: &mut self.cells };
            images
                .and_then(|images| builder.rows(event, images, |action| push(&plan.id, action)))
                .ok_or_else(|| malformed(format!("a row of {}", plan.source.name)))?;
        }
        for &(table, cascade) in &interest.cascades {
            if event.kind == RowKind::Insert || !tables.streams(table, gtid, read) {
                continue;
            }
            let plan = tables.plan(table);
            let child = cascades::Child { plan, formats: &tables.formats[table], cascade };
            let actions =
                images.and_then(|images| child.changes(columns, event, images, &mut self.cells));
            let Some(actions) = actions else {
                push(
                    &plan.id,
                    Action::Unlogged(
                        "made by a cascading foreign key, which the binlog does not record",
                    ),
                );
                continue;
            };
            for action in actions {
                push(&plan.id, action);
            }
        }
        Ok(())
    }
}

/// Finds the position of each planned column in a table map.
fn bind(
    plan: &Plan,
    formats: &[Format],
    columns: &Columns,
    is_older_than_plan: bool,
) -> Result<Vec<Option<usize>>, Fault> {
    let table = &plan.source.name;
    let Columns { layout, names, .. } = columns;
    if layout.is_empty() {
        let problem = Reason::Unsupported.at(
            table,
            "the source's binlog has a column of this table in an old or unknown format",
        );
        return Err(problem
            .fix("Rebuild the source table with ALTER TABLE ... FORCE, and ask for a resync.")
            .into());
    }
    if names.len() != layout.len() {
        let problem =
            Reason::ChangeNotLogged.at(table, "the source logged a change without column names");
        return Err(problem.fix("Keep binlog_row_metadata at FULL, and ask for a resync.").into());
    }
    let find = |(column, format): (&Column, &Format)| {
        let position = names.iter().position(|name| *name == column.name)?;
        layout[position].matches(&format.declared).then_some(Some(position))
    };
    let positions = if is_older_than_plan && plan.is_history() {
        bind_older_shape(plan, formats, columns)
    } else {
        plan.carried.iter().zip(formats).map(find).collect()
    };
    positions.ok_or_else(|| {
        if is_older_than_plan {
            Fault::schema_changed(&plan.id, "the source logged a change with columns that differ from the table's current columns")
        } else {
            // Planning again picks up the new columns.
            Reason::CatalogChanged.at(table, "the source table's columns changed").into()
        }
    })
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
