//! What the decoder knows about the replicated tables. Within this module, a table is its index in the
//! stream request.

use std::rc::Rc;

use foldhash::HashMap;

use super::charset::Charset;
use super::error::malformed;
use super::value::Format;
use crate::connector::{StreamRequest, StreamedTable};
use crate::model::{Name, Plan, Result, Table, TableId};
use crate::mysql::session::{Server, Session};
use crate::mysql::source::gtid::{Gtid, Gtids};
use crate::mysql::source::position::Position;
use crate::mysql::types::Type;

/// Why the pipeline needs the rows of one source table.
#[derive(Default)]
pub struct Interest {
    /// The replicated tables that have this table as their source.
    pub targets: Vec<usize>,
    /// The replicated tables that this table cascades into, each with the index of that cascade.
    pub cascades: Vec<(usize, usize)>,
}

pub struct PlannedTables {
    by_index: Vec<StreamedTable<Position>>,
    by_id: HashMap<TableId, Rc<Table>>,
    pub server: Server,
    /// The format of each planned column, for each table.
    pub formats: Vec<Vec<Format>>,
    /// The end of the binlog when the tables were planned.
    pub planned_at: Gtids,
    /// Whether any table needs to know which transaction made each change.
    pub needs_origins: bool,
    pub interests: HashMap<Name, Rc<Interest>>,
}

impl PlannedTables {
    pub async fn load(
        session: &mut Session,
        request: &StreamRequest<'_, Position>,
    ) -> Result<Self> {
        let mut formats = Vec::new();
        let mut charsets = HashMap::default();
        let mut interests = HashMap::<Name, Interest>::default();
        let mut by_id = HashMap::default();
        for (table, streamed) in request.tables.iter().enumerate() {
            let plan = &streamed.table.plan;
            by_id.insert(plan.id.clone(), streamed.table.clone());
            let source = session.server.stored(&plan.source.name);
            interests.entry(source).or_default().targets.push(table);
            for (index, cascade) in plan.source.cascades.iter().enumerate() {
                let parent = session.server.stored(&cascade.parent);
                interests.entry(parent).or_default().cascades.push((table, index));
            }
            formats.push(load_formats(session, plan, &mut charsets).await?);
        }
        Ok(Self {
            by_index: request.tables.clone(),
            by_id,
            server: session.server.clone(),
            formats,
            needs_origins: request.needs_origins(),
            planned_at: request.planned_at.seen.clone(),
            interests: interests
                .into_iter()
                .map(|(name, interest)| (name, interest.into()))
                .collect(),
        })
    }

    pub fn plans(&self) -> impl Iterator<Item = &Plan> {
        self.by_index.iter().map(|streamed| &streamed.table.plan)
    }

    pub fn plan(&self, table: usize) -> &Plan {
        &self.by_index[table].table.plan
    }

    pub fn plan_of(&self, table: &TableId) -> &Plan {
        &self.by_id[table].plan
    }

    /// Whether the stream applies transaction `gtid` to the table, because the table's copy does not
    /// cover that transaction. `read` has the transactions before `gtid`.
    pub fn streams(&self, table: usize, gtid: &Gtid, read: &Gtids) -> bool {
        let copied = &self.by_index[table].since.seen;
        !copied.contains(gtid) || read.covers(copied)
    }
}

/// `charsets` caches the character sets by name, because loading one can take a query.
async fn load_formats<'p>(
    session: &mut Session,
    plan: &'p Plan,
    charsets: &mut HashMap<&'p str, Rc<Charset>>,
) -> Result<Vec<Format>> {
    let mut formats = Vec::new();
    for (index, column) in plan.carried.iter().enumerate() {
        let charset = column.collation.as_ref().map(|collation| &*collation.schema);
        if let Some(name) = charset
            && !charsets.contains_key(name)
        {
            charsets.insert(name, Charset::load(session, name).await?.into());
        }
        formats.push(Format {
            declared: Type::parse(&column.value_type.declaration)
                .ok_or_else(|| malformed("a column's type"))?,
            charset: charset.map(|name| charsets[name].clone()),
            is_filter_input: plan.filter_inputs().contains(&index),
        });
    }
    Ok(formats)
}
