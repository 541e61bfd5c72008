//! The tables that the stream is for, and what a logged statement means for them.

use std::rc::Rc;

use foldhash::HashMap;
use penstock_crds::Reason;

use super::charset::Charset;
use super::event::Query;
use super::statement::{Effect, Statement};
use super::value::Format;
use super::{clauses, malformed};
use crate::engine::StreamRequest;
use crate::model::{Action, Mirror, Name, Result};
use crate::mysql::session::{Server, Session};
use crate::mysql::source::gtid::{Gtid, Gtids};
use crate::mysql::source::position::Position;
use crate::mysql::types::Type;

const UNSEEN: &str = "perhaps made by a trigger, a view or a function, in a session that logs statements and not rows";

/// What the rows of one logged table are needed for.
#[derive(Default)]
pub struct Interest {
    /// The mirrors that it feeds.
    pub feeds: Vec<usize>,
    /// Mirrors, each with one of its cascades that this table sets off.
    pub cascades: Vec<(usize, usize)>,
}

pub struct Tables {
    pub mirrors: Rc<[Mirror]>,
    pub server: Server,
    /// For each mirror, the format of each cell.
    pub formats: Vec<Vec<Format>>,
    since: Vec<Gtids>,
    pub planned_at: Gtids,
    pub needs_origins: bool,
    pub interests: HashMap<Name, Rc<Interest>>,
}

impl Tables {
    pub async fn load(
        session: &mut Session,
        request: &StreamRequest<'_, Position>,
    ) -> Result<Self> {
        let (mut formats, mut charsets) = (Vec::new(), HashMap::<&str, Rc<Charset>>::default());
        let mut interests = HashMap::<Name, Interest>::default();
        for (table, Mirror { plan, .. }) in request.mirrors.iter().enumerate() {
            interests
                .entry(session.server.stored(&plan.source.name))
                .or_default()
                .feeds
                .push(table);
            for (at, cascade) in plan.source.cascades.iter().enumerate() {
                interests
                    .entry(session.server.stored(&cascade.parent))
                    .or_default()
                    .cascades
                    .push((table, at));
            }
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
            needs_origins: request.mirrors.iter().any(|mirror| mirror.plan.needs_old_rows()),
            since: request.since.iter().map(|since| since.seen.clone()).collect(),
            planned_at: request.planned_at.seen.clone(),
            interests: interests
                .into_iter()
                .map(|(name, interest)| (name, interest.into()))
                .collect(),
        })
    }

    /// Whether a transaction, which follows those `read`, is not left to the table's copy.
    pub fn streams(&self, table: usize, gtid: &Gtid, read: &Gtids) -> bool {
        !self.since[table].contains(gtid) || read.covers(&self.since[table])
    }

    /// What a statement does to the mirrors. It is an error if only a sweep or a new plan can follow that.
    pub fn changed_by(
        &self,
        query: Query,
        gtid: &Gtid,
        read: &Gtids,
    ) -> Result<Vec<(usize, Action)>> {
        let (statement, mut changes) = (Statement::new(query, &self.server), Vec::new());
        for (table, Mirror { plan, .. }) in self.mirrors.iter().enumerate() {
            let name = &plan.source.name;
            let own = (name, statement.effect(name, &|altered| clauses::are_idle(altered, plan)));
            let parents = plan.source.cascades.iter().map(|cascade| {
                (
                    &cascade.parent,
                    statement.effect(&cascade.parent, &|altered| !clauses::add_cascade(altered)),
                )
            });
            for (subject, effect) in [own].into_iter().chain(parents) {
                match effect {
                    Effect::Nothing => {}
                    _ if !self.streams(table, gtid, read) => {}
                    Effect::Truncated if subject == name => changes.push((table, Action::Truncate)),
                    Effect::Truncated => {}
                    // A history cannot be swept, and most such statements leave it alone.
                    Effect::MaybeWritten if plan.history.is_some() => {
                        changes.push((table, Action::Gap))
                    }
                    Effect::MaybeWritten => changes.push((table, Action::Doubt(UNSEEN))),
                    Effect::Written if plan.history.is_some() => {
                        changes.push((table, Action::Doubt("written in statement format")))
                    }
                    Effect::Altered if plan.history.is_some() => {
                        if !self.planned_at.contains(gtid) {
                            return Err(Reason::CatalogChanged.at(subject, "it was altered"));
                        }
                        let keeps_rows = |altered: &_| {
                            clauses::keep_rows(altered)
                                && !(clauses::add_cascade(altered)
                                    && plan.source.cascades.is_empty())
                        };
                        changes.extend(
                            (statement.effect(name, &keeps_rows) == Effect::Altered)
                                .then_some((table, Action::Gap)),
                        );
                    }
                    Effect::Written => {
                        return Err(Reason::ChangeNotLogged
                            .at(subject, "a session wrote it in statement format"));
                    }
                    Effect::Altered => {
                        let detail = format!(
                            "a statement replaced {subject}, or may have changed its rows or the columns in use"
                        );
                        return Err(Reason::SchemaChanged.at(name, detail));
                    }
                }
            }
        }
        Ok(changes)
    }
}
