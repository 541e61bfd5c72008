//! Matches the tables of the log with the plans.
//!
//! Columns are found by name and read by what the catalog says of them. That is sound because any
//! statement that alters one of them stops the stream before a row of the new shape comes.

use std::borrow::Cow;
use std::rc::Rc;

use foldhash::HashMap;
use penstock_crds::{Problem, Reason};

use super::charset::Charset;
use super::event::RowsEvent;
use super::images::Shaper;
use super::malformed;
use super::stored::{self, Stored};
use super::value::Format;
use crate::engine::StreamRequest;
use crate::model::{Change, Column, Mirror, Name, Plan, Result};
use crate::mysql::session::{Server, Session};
use crate::mysql::source::gtid::{Gtid, Gtids};
use crate::mysql::source::position::Position;
use crate::mysql::types::Type;
use crate::mysql::values::Cells;

/// A server gives a table a new id whenever it opens it again, so old maps are dropped in time.
const MAX_MAPS: usize = 20_000;

/// The tables that the stream is for.
pub struct Tables {
    pub mirrors: Rc<[Mirror]>,
    pub server: Server,
    /// For each mirror, the format of each cell.
    formats: Vec<Vec<Format>>,
    since: Vec<Gtids>,
    planned_at: Gtids,
    feeds: HashMap<Name, Rc<[usize]>>,
}

impl Tables {
    pub async fn load(
        session: &mut Session,
        request: &StreamRequest<'_, Position>,
    ) -> Result<Self> {
        let (mut formats, mut charsets) = (Vec::new(), HashMap::<&str, Rc<Charset>>::default());
        let mut feeds = HashMap::<Name, Vec<usize>>::default();
        for (table, Mirror { plan, .. }) in request.mirrors.iter().enumerate() {
            feeds.entry(session.server.stored(&plan.source.name)).or_default().push(table);
            let mut cells = Vec::new();
            for (at, column) in plan.carried.iter().enumerate() {
                let charset = column.collation.as_ref().map(|collation| &*collation.schema);
                if let Some(name) = charset.filter(|name| !charsets.contains_key(name)) {
                    charsets.insert(name, Charset::load(session, name).await?.into());
                }
                cells.push(Format {
                    declared: Type::parse(&column.value_type.declaration)
                        .ok_or_else(|| malformed("a column's type"))?,
                    charset: charset.map(|name| charsets[name].clone()),
                    judged: plan.judged().contains(&at),
                });
            }
            formats.push(cells);
        }
        Ok(Self {
            mirrors: request.mirrors.clone(),
            server: session.server.clone(),
            formats,
            since: request.since.iter().map(|since| since.seen.clone()).collect(),
            planned_at: request.planned_at.seen.clone(),
            feeds: feeds.into_iter().map(|(name, tables)| (name, tables.into())).collect(),
        })
    }

    /// Whether a transaction, which follows those `read`, is not left to the table's copy.
    pub fn streams(&self, table: usize, gtid: &Gtid, read: &Gtids) -> bool {
        !self.since[table].contains(gtid) || read.covers(&self.since[table])
    }
}

/// The table maps that the log has sent. One for a table that is not ours is `None`, and unread.
#[derive(Default)]
pub struct Maps {
    by_id: HashMap<u64, Option<Map>>,
    cells: Cells,
}

struct Map {
    body: Vec<u8>,
    feeds: Rc<[usize]>,
    /// Worked out on first use, so that a shape from before a table's copy is never objected to.
    layout: Vec<Stored>,
    /// For each mirror that it feeds, where each cell is in a logged row.
    bindings: Vec<Option<Vec<usize>>>,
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
            let name =
                stored::table_name(&mut &body[..]).ok_or_else(|| malformed("a table map"))?;
            let map = tables.feeds.get(&tables.server.stored(&name)).map(|feeds| Map {
                body: body.into(),
                feeds: feeds.clone(),
                layout: Vec::new(),
                bindings: vec![None; feeds.len()],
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
        mut push: impl FnMut(Change),
    ) -> Result<()> {
        // An event that only ends a statement may name no table at all.
        let Some(map) = self.by_id.get_mut(&event.table) else {
            return if event.images().is_some_and(|images| images.is_empty()) {
                Ok(())
            } else {
                Err(malformed("the order of events"))
            };
        };
        let Some(map) = map else { return Ok(()) };
        let mut images: Option<Cow<[u8]>> = None;
        for (&table, binding) in map.feeds.iter().zip(&mut map.bindings) {
            if !tables.streams(table, gtid, read) {
                continue;
            }
            let (plan, formats) = (&tables.mirrors[table].plan, &tables.formats[table][..]);
            if binding.is_none() {
                let (layout, positions) =
                    bind(plan, formats, &map.body, tables.planned_at.contains(gtid))?;
                (map.layout, *binding) = (layout, Some(positions));
            }
            images = images.or_else(|| event.images());
            let positions = binding.as_deref().unwrap_or_default();
            let mut shaper =
                Shaper { plan, formats, positions, layout: &map.layout, cells: &mut self.cells };
            (images.as_deref().filter(|_| event.width == map.layout.len()))
                .and_then(|images| {
                    shaper.rows(event, images, |action| push(Change { table, action }))
                })
                .ok_or_else(|| malformed(format!("a row of {}", plan.source.name)))?;
        }
        Ok(())
    }
}

/// Finds the plan's columns in a table map. A shape that is newer than the plan needs a new survey.
fn bind(
    plan: &Plan,
    formats: &[Format],
    mut body: &[u8],
    backlog: bool,
) -> Result<(Vec<Stored>, Vec<usize>)> {
    let table = &plan.source.name;
    let refuse = |reason: Reason, detail: &str, fix: &str| -> Problem {
        reason.at(table, detail).fix(format!("{fix}{}", plan.recopy()))
    };
    let Some((layout, names)) = stored::table_name(&mut body).and_then(|_| stored::columns(body))
    else {
        let detail = "the log has one of its columns in an old or unknown format";
        return Err(refuse(Reason::Unsupported, detail, "Rebuild it with ALTER TABLE ... FORCE. "));
    };
    if names.len() != layout.len() {
        let detail = "a change was logged without the columns' names";
        return Err(refuse(Reason::ChangeNotLogged, detail, "Keep binlog_row_metadata at FULL. "));
    }
    let find = |(column, format): (&Column, &Format)| {
        names
            .iter()
            .position(|name| *name == column.name)
            .filter(|&at| layout[at].suits(&format.declared))
    };
    match plan.carried.iter().zip(formats).map(find).collect() {
        Some(positions) => Ok((layout, positions)),
        None if backlog => Err(refuse(
            Reason::SchemaChanged,
            "a change was logged with other columns than it has",
            "",
        )),
        None => Err(Reason::CatalogChanged.at(table, "its columns changed")),
    }
}
