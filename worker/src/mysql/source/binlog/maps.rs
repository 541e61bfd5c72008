//! Matches the table maps of the log with the plans.
//!
//! Columns are found by name and read by what the catalog says of them. That is sound because any
//! statement that alters one of them stops the stream before a row of the new shape comes.

use std::rc::Rc;

use foldhash::HashMap;
use penstock_crds::Reason;

use super::event::{RowKind, RowsEvent};
use super::images::Shaper;
use super::stored::{self, Columns};
use super::tables::{Interest, Tables};
use super::value::Format;
use super::{cascades, malformed};
use crate::model::{Action, Column, Plan, Result};
use crate::mysql::cells::Cells;
use crate::mysql::source::gtid::{Gtid, Gtids};

/// A server gives a table a new id whenever it opens it again, so old maps are dropped in time.
const MAX_MAPS: usize = 20_000;

/// The table maps that the log has sent. One for a table that is not ours is `None`, and unread.
#[derive(Default)]
pub struct Maps {
    by_id: HashMap<u64, Option<Map>>,
    cells: Cells,
}

struct Map {
    body: Vec<u8>,
    interest: Rc<Interest>,
    /// Empty if one has an unknown format.
    columns: Columns,
    /// For each mirror that it feeds, where each cell is in a logged row. Worked out on first use,
    /// so that a shape from before a table's sweep is never objected to.
    bindings: Vec<Option<Vec<Option<usize>>>>,
}

impl Maps {
    /// To be called between transactions.
    pub fn tidy(&mut self) {
        if self.by_id.len() > MAX_MAPS {
            self.by_id.clear();
        }
    }

    pub fn learn(&mut self, tables: &Tables, id: u64, body: &[u8]) -> Result<()> {
        if !matches!(self.by_id.get(&id), Some(Some(map)) if map.body == body) {
            let mut rest = body;
            let name = stored::table_name(&mut rest).ok_or_else(|| malformed("a table map"))?;
            let map = tables.interests.get(&tables.server.stored(&name)).map(|interest| Map {
                body: body.into(),
                interest: interest.clone(),
                columns: stored::columns(rest).unwrap_or_default(),
                bindings: vec![None; interest.feeds.len()],
            });
            self.by_id.insert(id, map);
        }
        Ok(())
    }

    pub fn decode(
        &mut self,
        tables: &Tables,
        event: &RowsEvent,
        (gtid, read): (&Gtid, &Gtids),
        mut push: impl FnMut(usize, Action),
    ) -> Result<()> {
        // An event that only ends a statement may name no table at all.
        let Some(map) = self.by_id.get_mut(&event.table) else {
            return if event.images().is_some_and(|images| images.is_empty()) {
                Ok(())
            } else {
                Err(malformed("the order of events"))
            };
        };
        let Some(Map { interest, columns, bindings, .. }) = map else { return Ok(()) };
        let Columns { layout, names, .. } = &*columns;
        let images = event.images().filter(|_| event.width == layout.len());

        for (&table, binding) in interest.feeds.iter().zip(bindings) {
            if !tables.streams(table, gtid, read) {
                continue;
            }
            let (plan, formats) = (&tables.mirrors[table].plan, &tables.formats[table][..]);
            let backlog = tables.planned_at.contains(gtid);
            let positions = match binding {
                Some(positions) => positions,
                unbound => match bind(plan, formats, columns, backlog) {
                    Ok(positions) => unbound.insert(positions),
                    Err(problem) if plan.history.is_none() || problem.reason.is_transient() => {
                        return Err(problem);
                    }
                    Err(_) => {
                        push(table, Action::Doubt("logged with other columns than the table has"));
                        continue;
                    }
                },
            };
            let mut shaper = Shaper { plan, formats, positions, layout, cells: &mut self.cells };
            (images.as_deref())
                .and_then(|images| shaper.rows(event, images, |action| push(table, action)))
                .ok_or_else(|| malformed(format!("a row of {}", plan.source.name)))?;
        }
        for &(table, cascade) in &interest.cascades {
            if event.kind != RowKind::Insert && tables.streams(table, gtid, read) {
                let child = (&tables.mirrors[table].plan, &tables.formats[table][..], cascade);
                let actions = (images.as_deref()).and_then(|images| {
                    cascades::set_off(child, (layout, names), event, images, &mut self.cells)
                });
                actions
                    .unwrap_or(vec![Action::Doubt(
                        "made by a cascading foreign key, which the log leaves out",
                    )])
                    .into_iter()
                    .for_each(|action| push(table, action));
            }
        }
        Ok(())
    }
}

/// Finds the plan's columns in a table map. A shape that is newer than the plan needs a new survey.
fn bind(
    plan: &Plan,
    formats: &[Format],
    columns @ Columns { layout, names, .. }: &Columns,
    backlog: bool,
) -> Result<Vec<Option<usize>>> {
    let table = &plan.source.name;
    if layout.is_empty() {
        let problem = Reason::Unsupported
            .at(table, "the log has one of its columns in an old or unknown format");
        return Err(problem.fix("Rebuild it with ALTER TABLE ... FORCE, and ask for a resync."));
    }
    if names.len() != layout.len() {
        let problem =
            Reason::ChangeNotLogged.at(table, "a change was logged without the columns' names");
        return Err(problem.fix("Keep binlog_row_metadata at FULL, and ask for a resync."));
    }
    let find = |(column, format): (&Column, &Format)| {
        names
            .iter()
            .position(|name| *name == column.name)
            .filter(|&at| layout[at].suits(&format.declared))
    };
    let positions = if backlog && plan.history.is_some() {
        let planned = Vec::from_iter(plan.source.columns.iter().map(|column| column.name.clone()));
        let is_legible = |(at, Format { declared, .. }): (&Option<usize>, &Format)| {
            at.is_none_or(|at| {
                (layout[at].suits(declared) || layout[at].precedes(declared))
                    && columns.has_labels_of(at, declared)
            })
        };
        plan.older_positions(names, &planned)
            .filter(|positions| positions.iter().zip(formats).all(is_legible))
    } else {
        plan.carried.iter().zip(formats).map(|column| find(column).map(Some)).collect()
    };
    positions.ok_or_else(|| match backlog {
        true => {
            Reason::SchemaChanged.at(table, "a change was logged with other columns than it has")
        }
        false => Reason::CatalogChanged.at(table, "its columns changed"),
    })
}
