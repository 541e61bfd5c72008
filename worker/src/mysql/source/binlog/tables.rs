//! What the decoder knows about the replicated tables. A table is identified by its index in `mirrors`.

use std::rc::Rc;

use foldhash::HashMap;

use super::charset::Charset;
use super::error::malformed;
use super::value::Format;
use crate::engine::StreamRequest;
use crate::model::{Mirror, Name, Plan, Result};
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

pub struct Tables {
    pub mirrors: Rc<[Mirror]>,
    pub server: Server,
    /// The format of each planned column, for each table.
    pub formats: Vec<Vec<Format>>,
    /// For each table, the transactions that its copy covers.
    since: Vec<Gtids>,
    /// The end of the binlog when the tables were planned.
    pub planned_at: Gtids,
    /// Whether any table needs to know which transaction made each change.
    pub needs_origins: bool,
    pub interests: HashMap<Name, Rc<Interest>>,
}

impl Tables {
    pub async fn load(
        session: &mut Session,
        request: &StreamRequest<'_, Position>,
    ) -> Result<Self> {
        let mut formats = Vec::new();
        let mut charsets = HashMap::default();
        let mut interests = HashMap::<Name, Interest>::default();
        for (table, Mirror { plan, .. }) in request.mirrors.iter().enumerate() {
            let source = session.server.stored(&plan.source.name);
            interests.entry(source).or_default().targets.push(table);
            for (index, cascade) in plan.source.cascades.iter().enumerate() {
                let parent = session.server.stored(&cascade.parent);
                interests.entry(parent).or_default().cascades.push((table, index));
            }
            formats.push(load_formats(session, plan, &mut charsets).await?);
        }
        Ok(Self {
            mirrors: request.mirrors.clone(),
            server: session.server.clone(),
            formats,
            needs_origins: request.mirrors.iter().any(|mirror| mirror.plan.needs_old_rows()),
            since: request.since.iter().map(|since| since.seen.clone()).collect(),
            planned_at: request.planned_at.seen.clone(),
            interests: interests
                .into_iter()
                .map(|(name, interest)| (name, interest.into()))
                .collect(),
        })
    }

    /// Whether the stream applies transaction `gtid` to the table, because the table's copy does not
    /// cover that transaction. `read` has the transactions before `gtid`.
    pub fn streams(&self, table: usize, gtid: &Gtid, read: &Gtids) -> bool {
        !self.since[table].contains(gtid) || read.covers(&self.since[table])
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
            is_filter_input: plan.judged().contains(&index),
        });
    }
    Ok(formats)
}
