//! MySQL and MariaDB as a source: the binary log, by GTID. Nothing is kept on the server.

mod binlog;
mod filter;
mod foreign_keys;
mod gtid;
mod inventory;
mod log;
mod position;
mod reader;
mod retention;
mod settings;
mod stream;
mod tables;
mod tokens;

use std::cell::RefCell;
use std::rc::Rc;

use penstock_crds::{Problem, Reason};
use tokio::sync::{Mutex, MutexGuard};

use super::links;
use super::session::{Server, Session};
use super::url::Url;
use crate::engine::{self, Findings, Retention, StreamRequest};
use crate::model::condition::Vetted;
use crate::model::{
    Encoding, Endpoint, Filter, Generator, Inventory, Links, Name, Plan, Renames, Result, Row,
    Sequence, SourceTable, ValueType, digest,
};
use position::Position;

pub struct Source {
    link: Rc<Link>,
    filters: Vetted,
    backlog: retention::Backlog,
}

/// The way to the server, which the stream shares.
pub struct Link {
    url: Url,
    server: Server,
    session: Mutex<Session>,
    /// Names the locks by which a successor finds this pipeline's sessions.
    tag: RefCell<Option<String>>,
}

impl Link {
    async fn session(&self) -> MutexGuard<'_, Session> {
        self.session.lock().await
    }

    async fn new_session(&self) -> Result<Session> {
        let tag = self.tag.borrow().clone();
        Session::join(&self.url, &self.server, tag.as_deref()).await
    }
}

fn tag(slot: &str) -> String {
    format!("penstock source {}", digest(&slot))
}

/// Values always travel as text, so the encoding is not looked at.
impl engine::Source for Source {
    type Position = Position;
    type Stream = stream::Stream;
    type Reader = reader::Reader;

    const DIALECT: &str = super::DIALECT;
    const FOOTPRINT: Option<&str> = None;

    fn text_type(chars: u32) -> ValueType {
        super::types::value_type(&format!("varchar({chars})"))
    }

    fn saw(cut: &str, transaction: &str) -> Result<bool> {
        let seen = cut.parse::<Position>()?.seen;
        Ok(gtid::Gtids::parse(transaction, matches!(seen, gtid::Gtids::Mariadb(_)))
            .is_some_and(|own| seen.covers(&own)))
    }

    async fn connect(endpoint: &Endpoint, publication: Option<&str>) -> Result<Self> {
        if publication.is_some() {
            return Err(Reason::InvalidSpec
                .at("source.publication", "only PostgreSQL has publications")
                .fix("Remove it."));
        }
        let url = Url::parse(endpoint)?;
        let session = Session::open(&url).await?;
        let server = session.server.clone();
        let link = Link { url, server, session: session.into(), tag: RefCell::default() };
        Ok(Self { link: link.into(), filters: Default::default(), backlog: Default::default() })
    }

    fn identity(&self) -> &str {
        &self.link.server.identity
    }

    fn database_id(&self) -> &str {
        self.identity()
    }

    fn folds_names(&self) -> bool {
        self.link.server.folds_table_names
    }

    fn default_schema(&self) -> &str {
        &self.link.url.database
    }

    async fn inspect(&self, _: Option<&str>) -> Result<Findings> {
        settings::inspect(&mut *self.link.session().await, &self.link.url).await
    }

    /// Nothing is made on the server, and `inspect` has seen to the privileges.
    async fn rehearse(&self, _: Option<&str>, _: &[&SourceTable], _: bool) -> Result<Vec<Problem>> {
        Ok(Vec::new())
    }

    async fn is_streaming(&self, slot: &str) -> Result<bool> {
        self.link.session().await.is_anyone_seated(&tag(slot)).await
    }

    async fn inventory(&self, schemas: &[&str]) -> Result<Inventory> {
        inventory::list(&mut *self.link.session().await, &self.link.url.label, schemas).await
    }

    async fn links(&self, _: &[&Name]) -> Result<Vec<Links>> {
        links::read(&mut *self.link.session().await).await
    }

    async fn tables(&self, schema: Option<&str>) -> Result<Vec<Name>> {
        tables::list(&mut *self.link.session().await, schema).await
    }

    async fn renames(&self, tables: &[(&Name, Position)], from: &Position) -> Result<Vec<Renames>> {
        binlog::renames(self.link.new_session().await?, tables, from).await
    }

    async fn describe(&self, names: &[&Name], _: Option<&str>) -> Result<Vec<Result<SourceTable>>> {
        tables::describe(&mut *self.link.session().await, names).await
    }

    async fn vet_filter(&self, table: &SourceTable, text: &str) -> Result<Filter> {
        self.filters.get_or(table, text, filter::vet(&self.link, table, text)).await
    }

    async fn retention(&self, _: &str, position: Option<&Position>) -> Result<Retention> {
        match position {
            Some(position) => self.backlog.measure(&self.link, position).await,
            None => Ok(Retention::Pending(None)),
        }
    }

    async fn check_continuity(
        &self,
        _: &str,
        position: &Position,
        horizon: &Position,
    ) -> Result<()> {
        log::check_continuity(&mut *self.link.session().await, position, horizon).await
    }

    async fn take_over(&self, slot: &str) -> Result<()> {
        let tag = tag(slot);
        self.link.tag.replace(Some(tag.clone()));
        self.link.session().await.succeed(&tag).await
    }

    async fn capture(&self, _: &str, _: &[&SourceTable]) -> Result<()> {
        Ok(())
    }

    async fn withdraw_harmed(&self, _: &str) -> Result<Vec<Name>> {
        Ok(Vec::new())
    }

    async fn create_slot(&self, _: &str) -> Result<Position> {
        self.barrier().await
    }

    async fn release(&self, _: &str) -> Result<bool> {
        Ok(false)
    }

    async fn barrier(&self) -> Result<Position> {
        log::visible(&self.link).await.map(Position::from)
    }

    async fn outwait_writers(&self, _: &[&SourceTable]) -> Result<()> {
        log::outwait_prepared(&self.link).await
    }

    async fn mark(&self) -> Result<Position> {
        self.head().await
    }

    async fn head(&self) -> Result<Position> {
        log::head(&mut *self.link.session().await).await.map(Position::from)
    }

    async fn generators(&self, plans: &[&Plan]) -> Result<Vec<Vec<Generator>>> {
        inventory::generators(&mut *self.link.session().await, plans).await
    }

    async fn next_value(&self, sequence: &Sequence) -> Result<i128> {
        inventory::next_value(&mut *self.link.session().await, sequence).await
    }

    async fn judge(&self, plan: &Plan, _: Encoding, inputs: &[Row]) -> Result<Vec<bool>> {
        filter::judge(&mut *self.link.session().await, plan, inputs).await
    }

    async fn stream(&self, request: StreamRequest<'_, Position>) -> Result<Self::Stream> {
        stream::Stream::start(self.link.clone(), request).await
    }

    async fn reader(&self, _: Encoding) -> Result<Self::Reader> {
        reader::Reader::open(self.link.clone()).await
    }
}
