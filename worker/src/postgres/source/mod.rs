//! PostgreSQL as a source: a publication, a slot, and pgoutput.

mod decoder;
mod filter;
mod given;
mod inventory;
mod pgoutput;
mod position;
mod publication;
mod reader;
mod retention;
mod settings;
mod slot;
mod stream;
mod tables;
mod tokens;
mod visibility;

use std::cell::RefCell;
use std::rc::Rc;

use penstock_crds::{Problem, Reason};

use super::connect::{Server, Session, Settings};
use super::{catalog, links, sequences};
use crate::engine::{self, Findings, Retention, StreamRequest};
use crate::model::condition::Vetted;
use crate::model::{
    Encoding, Endpoint, Filter, Generator, Inventory, Links, Name, Plan, Renames, Result, Row,
    Sequence, Side, SourceTable, ValueType,
};
use position::{History, Position};

/// No session writes unless it says so, waits long for a lock, or keeps a snapshot for long.
const SETTINGS: Settings = &[
    ("default_transaction_read_only", "on"),
    ("lock_timeout", "5s"),
    ("statement_timeout", "60s"),
    ("idle_in_transaction_session_timeout", "60s"),
];

/// The first version that publishes stored generated columns.
const PUBLISHES_GENERATED: i32 = 18_00_00;

pub struct Source {
    server: Server,
    session: Rc<Session>,
    history: History,
    database_id: String,
    /// The `application_name` of new connections.
    tag: RefCell<String>,
    filters: Vetted,
    /// A publication that somebody else made, to read instead of the pipeline's own.
    given: Option<String>,
}

impl engine::Source for Source {
    type Position = Position;
    type Stream = stream::Stream;
    type Reader = reader::Reader;

    const DIALECT: &str = super::DIALECT;
    const FOOTPRINT: Option<&str> = Some("a publication and a slot");

    fn text_type(chars: u32) -> ValueType {
        super::types::varchar(chars)
    }

    fn saw(cut: &str, transaction: &str) -> Result<bool> {
        let seen = visibility::Snapshot::parse(cut)
            .zip(transaction.parse().ok())
            .map(|(snapshot, id)| snapshot.sees(id));
        seen.ok_or_else(|| {
            Reason::StateUnreadable.at(format!("snapshot {cut:?}"), "it is not one of PostgreSQL's")
        })
    }

    async fn connect(endpoint: &Endpoint, publication: Option<&str>) -> Result<Self> {
        let (server, session) = Server::find(endpoint, SETTINGS).await?;
        let (history, database_id) =
            tokio::try_join!(History::current(&session), catalog::database_id(&session))?;
        let tag = RefCell::new("penstock".into());
        Ok(Self {
            server,
            session: Rc::new(session),
            history,
            database_id,
            tag,
            filters: Vetted::default(),
            given: publication.map(Into::into),
        })
    }

    fn identity(&self) -> &str {
        &self.server.identity
    }

    fn database_id(&self) -> &str {
        &self.database_id
    }

    fn folds_names(&self) -> bool {
        false
    }

    fn default_schema(&self) -> &str {
        "public"
    }

    async fn inspect(&self, slot: Option<&str>) -> Result<Findings> {
        settings::inspect(self, slot).await
    }

    async fn rehearse(
        &self,
        slot: Option<&str>,
        tables: &[&SourceTable],
        ends: bool,
    ) -> Result<Vec<Problem>> {
        let mut problems = Vec::from_iter(slot::try_sender(self, slot).await?);
        if let Some(slot) = slot {
            let is_dropped = ends || self.given.is_some();
            if is_dropped || !publication::has_exactly(&self.session, slot, tables).await? {
                problems
                    .extend(publication::foreign_owner(&self.server, &self.session, slot).await?);
            }
        }
        Ok(problems)
    }

    async fn is_streaming(&self, slot: &str) -> Result<bool> {
        slot::is_active(&self.session, slot).await
    }

    async fn inventory(&self, _: &[&str]) -> Result<Inventory> {
        inventory::list(&self.session).await
    }

    async fn links(&self, tables: &[&Name]) -> Result<Vec<Links>> {
        links::read(&self.session, tables).await
    }

    async fn tables(&self, schema: Option<&str>) -> Result<Vec<Name>> {
        tables::list(&self.session, schema).await
    }

    async fn renames(&self, tables: &[(&Name, Position)], _: &Position) -> Result<Vec<Renames>> {
        Ok(vec![Renames::default(); tables.len()])
    }

    async fn describe(
        &self,
        names: &[&Name],
        slot: Option<&str>,
    ) -> Result<Vec<Result<SourceTable>>> {
        tables::describe(self, names, slot).await
    }

    async fn vet_filter(&self, table: &SourceTable, text: &str) -> Result<Filter> {
        self.filters.get_or(table, text, filter::vet(&self.session, table, text)).await
    }

    async fn retention(&self, slot: &str, position: Option<&Position>) -> Result<Retention> {
        retention::measure(&self.session, slot, position.is_some()).await
    }

    async fn check_continuity(
        &self,
        slot: &str,
        position: &Position,
        horizon: &Position,
    ) -> Result<()> {
        slot::check_continuity(self, slot, position, horizon).await
    }

    async fn take_over(&self, slot: &str) -> Result<()> {
        self.tag.replace(slot.into());
        self.session.succeed(slot).await
    }

    async fn capture(&self, slot: &str, tables: &[&SourceTable]) -> Result<()> {
        match self.given {
            Some(_) => publication::remove(&self.session, slot).await,
            None => publication::set_tables(&self.server, &self.session, slot, tables).await,
        }
    }

    async fn withdraw_harmed(&self, slot: &str) -> Result<Vec<Name>> {
        publication::withdraw_harmed(&self.session, slot).await
    }

    async fn create_slot(&self, slot: &str) -> Result<Position> {
        slot::create(self, slot).await.map(|lsn| self.history.at(lsn))
    }

    async fn release(&self, slot: &str) -> Result<bool> {
        let existed = slot::remove(&self.session, slot).await?;
        publication::remove(&self.session, slot).await.map(|()| existed)
    }

    async fn barrier(&self) -> Result<Position> {
        let position = self.mark().await?;
        visibility::await_flush(&self.session, position.lsn).await.map(|()| position)
    }

    async fn outwait_writers(&self, tables: &[&SourceTable]) -> Result<()> {
        visibility::outwait_writers(&self.session, tables).await
    }

    async fn mark(&self) -> Result<Position> {
        visibility::nudge(&self.session).await.map(|lsn| self.history.at(lsn))
    }

    async fn head(&self) -> Result<Position> {
        Ok(self.history.at(self
            .session
            .row("SELECT pg_current_wal_flush_lsn()", &[])
            .await?
            .get(0)))
    }

    async fn generators(&self, plans: &[&Plan]) -> Result<Vec<Vec<Generator>>> {
        inventory::generators(&self.session, plans).await
    }

    async fn next_value(&self, sequence: &Sequence) -> Result<i128> {
        sequences::next_value(&self.session, (Side::Source, self.server.user()), sequence).await
    }

    async fn judge(&self, plan: &Plan, encoding: Encoding, inputs: &[Row]) -> Result<Vec<bool>> {
        filter::judge(&self.session, plan, encoding, inputs).await
    }

    async fn stream(&self, request: StreamRequest<'_, Position>) -> Result<Self::Stream> {
        stream::Stream::start(self, request).await
    }

    async fn reader(&self, encoding: Encoding) -> Result<Self::Reader> {
        let tag = self.tag.borrow().clone();
        reader::Reader::open(&self.server, &tag, self.history, encoding).await
    }
}
