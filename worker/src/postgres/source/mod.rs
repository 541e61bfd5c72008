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
mod expressions;
mod external_publication;
mod filter;
mod filter_scan;
mod inventory;
mod lineage;
mod objects;
mod pacing;
mod partition_bounds;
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
mod snapshot_lock;
mod stored_order;
mod stream;
mod tables;
mod visibility;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use connection::{Connection, SESSION_SETTINGS};
use penstock_crds::{Problem, Reason};
use position::{Position, Timeline};

use super::connect::Server;
use super::sql;
use super::{catalog, links, sequences};
use crate::config::PipelineConfig;
use crate::connector::{
    self, Capture, Database, FilterEvaluator, Findings, Retention, SourceCatalog, SourceLog,
    SourceSequences, SourceSql, StreamRequest,
};
use crate::model::filter_text::ValidatedFilters;
use crate::model::objects::TableSchema;
use crate::model::{
    CodeObject, Column, Encoding, Filter, Generator, Inventory, Links, Name, Plan, Result, Row,
    Scope, Sequence, Side, SourceTable, ValueType,
};

pub struct Source {
    connection: Connection,
    database_id: String,
    /// The `application_name` of new connections, by which a later worker finds and ends them.
    application_name: RefCell<String>,
    filters: ValidatedFilters,
    objects: objects::Descriptions,
}

impl connector::Source for Source {
    type Stream = stream::Stream;
    type Reader = reader::Reader;

    async fn connect(config: PipelineConfig<'_>) -> Result<Self> {
        let (server, session) = Server::find(&config.endpoints.source, SESSION_SETTINGS).await?;
        let (timeline, database_id) = tokio::try_join!(
            Timeline::current(&server, &session),
            catalog::database_id(&server, &session)
        )?;
        let connection = Connection {
            server,
            session: Rc::new(session),
            timeline,
            external_publication: config.spec.source.publication.clone(),
            has_retention_alarm: config
                .spec
                .health
                .as_ref()
                .is_some_and(|health| health.max_retained_log.is_some()),
        };
        Ok(Self {
            connection,
            database_id,
            application_name: RefCell::new("penstock".into()),
            filters: ValidatedFilters::default(),
            objects: objects::Descriptions::default(),
        })
    }

    async fn open_another(&self) -> Result<Self> {
        let Connection { server, external_publication, .. } = &self.connection;
        let application_name = self.application_name.borrow().clone();
        let connection = Connection {
            server: server.clone(),
            session: Rc::new(server.session(&application_name, SESSION_SETTINGS).await?),
            external_publication: external_publication.clone(),
            ..self.connection
        };
        Ok(Self {
            connection,
            database_id: self.database_id.clone(),
            application_name: RefCell::new(application_name),
            filters: ValidatedFilters::default(),
            objects: objects::Descriptions::default(),
        })
    }

    async fn open_stream(&self, request: StreamRequest<'_, Position>) -> Result<Self::Stream> {
        stream::Stream::start(&self.connection, request).await
    }

    async fn open_reader(&self, encoding: Encoding) -> Result<Self::Reader> {
        let application_name = self.application_name.borrow().clone();
        reader::Reader::open(
            &self.connection.server,
            &application_name,
            self.connection.timeline,
            encoding,
        )
        .await
    }
}

impl Database for Source {
    fn instance_id(&self) -> &str {
        &self.connection.server.identity
    }

    fn database_id(&self) -> &str {
        &self.database_id
    }

    fn folds_names(&self) -> bool {
        false
    }
}

impl SourceCatalog for Source {
    const DIALECT: &str = super::sql::DIALECT;

    fn text_type(chars: u32) -> ValueType {
        super::types::varchar(chars)
    }

    fn default_schema(&self) -> &str {
        "public"
    }

    async fn check_server(&self, slot: Option<&str>) -> Result<Findings> {
        settings::inspect(&self.connection, slot).await
    }

    async fn list_tables(&self, schema: Option<&str>) -> Result<Vec<Name>> {
        tables::list(&self.connection.session, schema).await
    }

    async fn describe_tables(
        &self,
        names: &[&Name],
        slot: Option<&str>,
    ) -> Result<Vec<Result<SourceTable>>> {
        tables::describe(&self.connection, names, slot).await
    }

    async fn scattered_file(&self, table: &SourceTable) -> Result<Option<u32>> {
        stored_order::scattered_file(&self.connection, table).await
    }

    async fn inventory(&self, _: &[&str]) -> Result<Inventory> {
        inventory::list(&self.connection.session).await
    }

    async fn describe_objects(
        &self,
        tables: &[&SourceTable],
    ) -> Result<Vec<Result<Rc<TableSchema>>>> {
        self.objects.refresh(&self.connection.session, tables).await
    }

    async fn list_code(&self, schemas: &[&str]) -> Result<Vec<CodeObject>> {
        objects::list_code(&self.connection.session, schemas).await
    }

    async fn read_links(&self, tables: &[&Name]) -> Result<Vec<Links>> {
        links::read(&self.connection.session, tables).await
    }
}

impl FilterEvaluator for Source {
    async fn validate_filter(&self, table: &SourceTable, text: &str) -> Result<Filter> {
        self.filters
            .get_or(table, text, filter::validate(&self.connection.session, table, text))
            .await
    }

    async fn evaluate_filter(
        &self,
        plan: &Plan,
        encoding: Encoding,
        inputs: &[Row],
    ) -> Result<Vec<bool>> {
        filter::evaluate(&self.connection.session, plan, encoding, inputs).await
    }
}

impl SourceSql for Source {
    const COMPARES_TEXT_EXACTLY: bool = true;

    fn in_scope(scope: &Scope) -> String {
        sql::in_scope(scope)
    }

    fn is_not_null(column: &str) -> String {
        format!("{} IS NOT NULL", sql::identifier(column))
    }

    fn is_recent(column: &str, age: Duration) -> String {
        format!("{} >= {}", sql::identifier(column), sql::ago(age))
    }

    fn look_up_parent(
        child: &SourceTable,
        parent: &SourceTable,
        pairs: &[(&Column, &Column)],
        wanted: &Column,
    ) -> String {
        expressions::look_up_parent(child, parent, pairs, wanted)
    }

    async fn describe_expression(
        &self,
        table: &SourceTable,
        name: &str,
        text: &str,
    ) -> Result<Column> {
        expressions::describe(&self.connection.session, table, name, text).await
    }
}

impl SourceLog for Source {
    type Position = Position;

    const LOGS_COLUMN_EDITS: bool = false;

    fn snapshot_includes(snapshot: &str, transaction: &str) -> Result<bool> {
        match (visibility::PgSnapshot::parse(snapshot), transaction.parse()) {
            (Some(snapshot), Ok(transaction)) => Ok(snapshot.sees(transaction)),
            _ => Err(Reason::StateUnreadable.at(
                format!("snapshot {snapshot:?}"),
                "the saved snapshot is not in PostgreSQL's format",
            )),
        }
    }

    async fn log_end(&self) -> Result<Position> {
        settings::check_wal_level(&self.connection.server)?;
        let row = self.connection.session.row("SELECT pg_current_wal_flush_lsn()", &[]).await?;
        Ok(self.connection.timeline.at(row.get(0)))
    }

    async fn watermark(&self) -> Result<Position> {
        let lsn = visibility::request_flush(&self.connection.session).await?;
        Ok(self.connection.timeline.at(lsn))
    }

    async fn barrier(&self) -> Result<Position> {
        let position = self.watermark().await?;
        visibility::await_flush(&self.connection.session, position.lsn).await?;
        Ok(position)
    }

    async fn wait_for_open_transactions(&self, tables: &[&SourceTable]) -> Result<()> {
        visibility::wait_for_open_transactions(&self.connection.session, tables).await
    }

    async fn check_continuity(
        &self,
        slot: &str,
        position: &Position,
        horizon: &Position,
    ) -> Result<()> {
        continuity::check(&self.connection, slot, position, horizon).await
    }
}

impl Capture for Source {
    const OBJECT_KIND: Option<&str> = Some("replication slot");

    fn objects_to_create(&self) -> Option<&'static str> {
        match self.connection.external_publication {
            Some(_) => Some("a replication slot"),
            None => Some("a publication and a replication slot"),
        }
    }

    async fn dry_run_capture(
        &self,
        slot: Option<&str>,
        tables: &[&SourceTable],
        will_release: bool,
    ) -> Result<Vec<Problem>> {
        let Connection { server, session, external_publication, .. } = &self.connection;
        let mut problems = Vec::from_iter(settings::try_wal_sender(&self.connection, slot).await?);
        if let Some(slot) = slot {
            // Only its owner may drop or alter the pipeline's publication.
            let will_be_dropped = will_release || external_publication.is_some();
            if will_be_dropped || !publication::has_exactly(session, slot, tables).await? {
                problems.extend(publication::ownership_problem(server, session, slot).await?);
            }
        }
        Ok(problems)
    }

    async fn take_over(&self, slot: &str) -> Result<()> {
        self.application_name.replace(slot.into());
        self.connection.session.take_over(slot).await
    }

    async fn capture_tables(
        &self,
        slot: &str,
        tables: &[&SourceTable],
    ) -> Result<Vec<(Name, Problem)>> {
        let Connection { server, session, external_publication, .. } = &self.connection;
        match external_publication {
            Some(_) => publication::remove(session, slot).await.map(|()| Vec::new()),
            None => publication::set_tables(server, session, slot, tables).await,
        }
    }

    async fn start_retaining(&self, slot: &str) -> Result<Position> {
        let lsn = slot::create(&self.connection.server, slot).await?;
        Ok(self.connection.timeline.at(lsn))
    }

    async fn withdraw_harmed(&self, slot: &str) -> Result<Vec<Name>> {
        publication::withdraw_unwritable(&self.connection.session, slot).await
    }

    async fn release(&self, slot: &str) -> Result<bool> {
        let existed = slot::remove(&self.connection.session, slot).await?;
        publication::remove(&self.connection.session, slot).await?;
        Ok(existed)
    }

    async fn is_streaming(&self, slot: &str) -> Result<bool> {
        slot::is_active(&self.connection.session, slot).await
    }

    async fn retention(&self, slot: &str, position: Option<&Position>) -> Result<Retention> {
        retention::measure(&self.connection.session, slot, position.is_some()).await
    }
}

impl SourceSequences for Source {
    async fn id_generators(&self, plans: &[&Plan]) -> Result<Vec<Vec<Generator>>> {
        inventory::generators(&self.connection.session, plans).await
    }

    async fn describe_sequence(&self, name: &Name) -> Result<Sequence> {
        let found = sequences::find(&self.connection.session, name).await?;
        found.ok_or_else(|| {
            Reason::CatalogChanged
                .at(format!("sequence {name}"), "the sequence was dropped on the source")
        })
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
}
