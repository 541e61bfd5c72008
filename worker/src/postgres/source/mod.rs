//! PostgreSQL as a source: logical replication through a publication, a replication slot and pgoutput.
//!
//! A change arrives in `stream`, is parsed by `pgoutput`, and is matched to its table by `decoder`.
//! The initial copy and resyncs read rows through `reader`.

mod binding;
mod connection;
mod continuity;
mod decoder;
#[cfg(test)]
mod decoder_tests;
mod external_publication;
mod filter;
mod filter_scan;
mod inventory;
mod pgoutput;
mod position;
mod privileges;
mod publication;
mod reader;
mod replica_identity;
mod retention;
mod row_change;
mod settings;
mod slot;
mod stream;
mod tables;
mod visibility;

use std::cell::RefCell;
use std::rc::Rc;

use penstock_crds::{Problem, Reason};

use super::connect::Server;
use super::{catalog, links, sequences};
use crate::engine::{self, Findings, Retention, StreamRequest};
use crate::model::condition::Vetted;
use crate::model::{
    Encoding, Endpoint, Filter, Generator, Inventory, Links, Name, Plan, Renames, Result, Row,
    Sequence, Side, SourceTable, ValueType,
};
use connection::{Connection, SESSION_SETTINGS};
use position::{History, Position};

pub struct Source {
    connection: Connection,
    database_id: String,
    /// The `application_name` of new connections, by which a later worker finds and ends them.
    application_name: RefCell<String>,
    filters: Vetted,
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
        match (visibility::Snapshot::parse(cut), transaction.parse()) {
            (Some(snapshot), Ok(transaction)) => Ok(snapshot.sees(transaction)),
            _ => Err(Reason::StateUnreadable.at(
                format!("snapshot {cut:?}"),
                "the saved snapshot is not in PostgreSQL's format",
            )),
        }
    }

    async fn connect(endpoint: &Endpoint, publication: Option<&str>) -> Result<Self> {
        let (server, session) = Server::find(endpoint, SESSION_SETTINGS).await?;
        let (history, database_id) =
            tokio::try_join!(History::current(&session), catalog::database_id(&session))?;
        let connection = Connection {
            server,
            session: Rc::new(session),
            history,
            external_publication: publication.map(Into::into),
        };
        Ok(Self {
            connection,
            database_id,
            application_name: RefCell::new("penstock".into()),
            filters: Vetted::default(),
        })
    }

    fn identity(&self) -> &str {
        &self.connection.server.identity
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
        settings::inspect(&self.connection, slot).await
    }

    async fn rehearse(
        &self,
        slot: Option<&str>,
        tables: &[&SourceTable],
        ends: bool,
    ) -> Result<Vec<Problem>> {
        let Connection { server, session, external_publication, .. } = &self.connection;
        let mut problems = Vec::from_iter(settings::try_wal_sender(&self.connection, slot).await?);
        if let Some(slot) = slot {
            // Only its owner may drop or alter the pipeline's publication.
            let will_be_dropped = ends || external_publication.is_some();
            if will_be_dropped || !publication::has_exactly(session, slot, tables).await? {
                problems.extend(publication::ownership_problem(server, session, slot).await?);
            }
        }
        Ok(problems)
    }

    async fn is_streaming(&self, slot: &str) -> Result<bool> {
        slot::is_active(&self.connection.session, slot).await
    }

    async fn inventory(&self, _: &[&str]) -> Result<Inventory> {
        inventory::list(&self.connection.session).await
    }

    async fn links(&self, tables: &[&Name]) -> Result<Vec<Links>> {
        links::read(&self.connection.session, tables).await
    }

    async fn tables(&self, schema: Option<&str>) -> Result<Vec<Name>> {
        tables::list(&self.connection.session, schema).await
    }

    async fn renames(&self, tables: &[(&Name, Position)], _: &Position) -> Result<Vec<Renames>> {
        Ok(vec![Renames::default(); tables.len()])
    }

    async fn describe(
        &self,
        names: &[&Name],
        slot: Option<&str>,
    ) -> Result<Vec<Result<SourceTable>>> {
        tables::describe(&self.connection, names, slot).await
    }

    async fn vet_filter(&self, table: &SourceTable, text: &str) -> Result<Filter> {
        self.filters
            .get_or(table, text, filter::validate(&self.connection.session, table, text))
            .await
    }

    async fn retention(&self, slot: &str, position: Option<&Position>) -> Result<Retention> {
        retention::measure(&self.connection.session, slot, position.is_some()).await
    }

    async fn check_continuity(
        &self,
        slot: &str,
        position: &Position,
        horizon: &Position,
    ) -> Result<()> {
        continuity::check(&self.connection, slot, position, horizon).await
    }

    async fn take_over(&self, slot: &str) -> Result<()> {
        self.application_name.replace(slot.into());
        self.connection.session.succeed(slot).await
    }

    async fn capture(&self, slot: &str, tables: &[&SourceTable]) -> Result<()> {
        let Connection { server, session, external_publication, .. } = &self.connection;
        match external_publication {
            Some(_) => publication::remove(session, slot).await,
            None => publication::set_tables(server, session, slot, tables).await,
        }
    }

    async fn withdraw_harmed(&self, slot: &str) -> Result<Vec<Name>> {
        publication::withdraw_unwritable(&self.connection.session, slot).await
    }

    async fn create_slot(&self, slot: &str) -> Result<Position> {
        let lsn = slot::create(&self.connection.server, slot).await?;
        Ok(self.connection.history.at(lsn))
    }

    async fn release(&self, slot: &str) -> Result<bool> {
        let existed = slot::remove(&self.connection.session, slot).await?;
        publication::remove(&self.connection.session, slot).await?;
        Ok(existed)
    }

    async fn barrier(&self) -> Result<Position> {
        let position = self.mark().await?;
        visibility::await_flush(&self.connection.session, position.lsn).await?;
        Ok(position)
    }

    async fn outwait_writers(&self, tables: &[&SourceTable]) -> Result<()> {
        visibility::wait_for_open_transactions(&self.connection.session, tables).await
    }

    async fn mark(&self) -> Result<Position> {
        let lsn = visibility::request_flush(&self.connection.session).await?;
        Ok(self.connection.history.at(lsn))
    }

    async fn head(&self) -> Result<Position> {
        let row = self.connection.session.row("SELECT pg_current_wal_flush_lsn()", &[]).await?;
        Ok(self.connection.history.at(row.get(0)))
    }

    async fn generators(&self, plans: &[&Plan]) -> Result<Vec<Vec<Generator>>> {
        inventory::generators(&self.connection.session, plans).await
    }

    async fn next_value(&self, sequence: &Sequence) -> Result<i128> {
        sequences::next_value(
            &self.connection.session,
            Side::Source,
            self.connection.server.user(),
            sequence,
        )
        .await
    }

    async fn judge(&self, plan: &Plan, encoding: Encoding, inputs: &[Row]) -> Result<Vec<bool>> {
        filter::evaluate(&self.connection.session, plan, encoding, inputs).await
    }

    async fn stream(&self, request: StreamRequest<'_, Position>) -> Result<Self::Stream> {
        stream::Stream::start(&self.connection, request).await
    }

    async fn reader(&self, encoding: Encoding) -> Result<Self::Reader> {
        let application_name = self.application_name.borrow().clone();
        reader::Reader::open(
            &self.connection.server,
            &application_name,
            self.connection.history,
            encoding,
        )
        .await
    }
}
