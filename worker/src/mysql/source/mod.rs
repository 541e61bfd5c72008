//! MySQL and MariaDB as a source. Changes come from the binlog, and positions are sets of
//! transactions. The pipeline stores nothing on the server, so the methods that would set something up there do nothing.

mod binlog;
mod binlog_status;
mod column;
mod connection;
mod continuity;
mod expressions;
mod filter;
mod filter_syntax;
mod foreign_keys;
mod functions;
mod generators;
mod gtid;
mod inventory;
mod objects;
mod place;
mod position;
mod rds;
mod reader;
mod retention;
mod settings;
mod stream;
mod tables;
mod transactions;
mod visibility;

use std::rc::Rc;
use std::time::Duration;

use connection::{Connection, session_tag};
use penstock_crds::state::TableEdit;
use penstock_crds::{Problem, Reason};
use position::Position;

use super::links;
use super::sql;
use super::url::Url;
use crate::config::PipelineConfig;
use crate::connector::{
    self, Capture, Database, FilterEvaluator, Findings, Retention, SourceCatalog, SourceLog,
    SourceSequences, SourceSql, StreamRequest,
};
use crate::model::filter_text::ValidatedFilters;
use crate::model::objects::TableSchema;
use crate::model::{
    CodeObject, Column, Encoding, Filter, Generator, Inventory, Links, Name, Plan, Result, Row,
    Scope, Sequence, SourceTable, ValueType,
};

pub struct Source {
    connection: Rc<Connection>,
    filters: ValidatedFilters,
    backlog: retention::Backlog,
}

/// Values are always transferred as text, so every `Encoding` argument is ignored.
impl connector::Source for Source {
    type Stream = stream::Stream;
    type Reader = reader::Reader;

    async fn connect(config: PipelineConfig<'_>) -> Result<Self> {
        if config.spec.source.publication.is_some() {
            return Err(Reason::InvalidSpec
                .at("source.publication", "this field is only for a PostgreSQL source, but the source is MySQL or MariaDB")
                .fix("Remove the field from the manifest."));
        }
        let connection = Connection::open(Url::parse(&config.endpoints.source)?).await?;
        Ok(Self {
            connection: connection.into(),
            filters: Default::default(),
            backlog: Default::default(),
        })
    }

    async fn open_another(&self) -> Result<Self> {
        let connection = self.connection.another().await?.into();
        Ok(Self { connection, filters: Default::default(), backlog: Default::default() })
    }

    async fn open_stream(&self, request: StreamRequest<'_, Position>) -> Result<Self::Stream> {
        stream::Stream::start(self.connection.clone(), request).await
    }

    async fn open_reader(&self, _: Encoding) -> Result<Self::Reader> {
        reader::Reader::open(self.connection.clone()).await
    }
}

impl Database for Source {
    fn instance_id(&self) -> &str {
        &self.connection.server.identity
    }

    fn database_id(&self) -> &str {
        self.instance_id()
    }

    fn folds_names(&self) -> bool {
        self.connection.server.folds_table_names
    }
}

impl SourceCatalog for Source {
    const DIALECT: &str = super::sql::DIALECT;

    fn text_type(chars: u32) -> ValueType {
        super::types::value_type(&format!("varchar({chars})"))
    }

    fn default_schema(&self) -> &str {
        &self.connection.url.database
    }

    async fn check_server(&self, _: Option<&str>) -> Result<Findings> {
        settings::inspect(&mut *self.connection.session().await, &self.connection.url).await
    }

    async fn list_tables(&self, schema: Option<&str>) -> Result<Vec<Name>> {
        tables::list(&mut *self.connection.session().await, schema).await
    }

    async fn describe_tables(
        &self,
        names: &[&Name],
        _: Option<&str>,
    ) -> Result<Vec<Result<SourceTable>>> {
        tables::describe(&mut *self.connection.session().await, names).await
    }

    async fn inventory(&self, schemas: &[&str]) -> Result<Inventory> {
        inventory::list(&mut *self.connection.session().await, &self.connection.url.label, schemas)
            .await
    }

    async fn describe_objects(
        &self,
        tables: &[&SourceTable],
    ) -> Result<Vec<Result<Rc<TableSchema>>>> {
        let mut schemas = Vec::new();
        for table in tables {
            schemas.push(objects::describe(&mut *self.connection.session().await, table).await?);
        }
        Ok(schemas)
    }

    async fn list_code(&self, schemas: &[&str]) -> Result<Vec<CodeObject>> {
        objects::list_code(&mut *self.connection.session().await, schemas).await
    }

    async fn read_links(&self, _: &[&Name]) -> Result<Vec<Links>> {
        links::read(&mut *self.connection.session().await).await
    }
}

impl FilterEvaluator for Source {
    async fn validate_filter(&self, table: &SourceTable, text: &str) -> Result<Filter> {
        self.filters.get_or(table, text, filter::validate(&self.connection, table, text)).await
    }

    async fn evaluate_filter(&self, plan: &Plan, _: Encoding, inputs: &[Row]) -> Result<Vec<bool>> {
        // The plan may come from another connection, and a temporary table belongs to one session.
        if let Some(filter) = &plan.filter
            && let Some(obstacle) = self.validate_filter(&plan.source, &filter.text).await?.obstacle
        {
            return Err(obstacle);
        }
        filter::evaluate(&mut *self.connection.session().await, plan, inputs).await
    }
}

impl SourceSql for Source {
    /// Even a binary collation may ignore trailing spaces.
    const COMPARES_TEXT_EXACTLY: bool = false;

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
        expressions::describe(&mut *self.connection.session().await, table, name, text).await
    }
}

impl SourceLog for Source {
    type Position = Position;

    const LOGS_COLUMN_EDITS: bool = true;

    fn snapshot_includes(cut: &str, transaction: &str) -> Result<bool> {
        Ok(cut.parse::<Position>()?.seen.contains_printed(transaction))
    }

    async fn log_end(&self) -> Result<Position> {
        binlog_status::head(&mut *self.connection.session().await).await.map(Position::from)
    }

    async fn watermark(&self) -> Result<Position> {
        self.log_end().await
    }

    async fn barrier(&self) -> Result<Position> {
        visibility::visible(&self.connection).await.map(Position::from)
    }

    async fn wait_for_open_transactions(&self, _: &[&SourceTable]) -> Result<()> {
        visibility::wait_for_streamed(&self.connection).await?;
        visibility::wait_for_prepared(&self.connection).await
    }

    async fn check_continuity(
        &self,
        _: &str,
        position: &Position,
        horizon: &Position,
    ) -> Result<()> {
        continuity::check(&self.connection, position, horizon).await
    }

    async fn search_edits(
        &self,
        tables: &[(&Plan, Position)],
        from: &Position,
    ) -> Result<Vec<Vec<TableEdit>>> {
        binlog::edits(self.connection.new_session().await?, tables, from).await
    }
}

impl Capture for Source {
    const OBJECT_KIND: Option<&str> = None;

    fn objects_to_create(&self) -> Option<&'static str> {
        None
    }

    /// A dry run has nothing to try: nothing is created on the server, and `check_server` checks the privileges.
    async fn dry_run_capture(
        &self,
        _: Option<&str>,
        _: &[&SourceTable],
        _: bool,
    ) -> Result<Vec<Problem>> {
        Ok(Vec::new())
    }

    async fn take_over(&self, capture: &str) -> Result<()> {
        self.connection.take_over(&session_tag(capture)).await
    }

    async fn capture_tables(&self, _: &str, _: &[&SourceTable]) -> Result<Vec<(Name, Problem)>> {
        Ok(Vec::new())
    }

    async fn start_retaining(&self, _: &str) -> Result<Position> {
        self.barrier().await
    }

    async fn withdraw_harmed(&self, _: &str) -> Result<Vec<Name>> {
        Ok(Vec::new())
    }

    async fn release(&self, _: &str) -> Result<bool> {
        Ok(false)
    }

    async fn is_streaming(&self, capture: &str) -> Result<bool> {
        self.connection.session().await.is_tag_in_use(&session_tag(capture)).await
    }

    async fn retention(&self, _: &str, position: Option<&Position>) -> Result<Retention> {
        match position {
            Some(position) => self.backlog.measure(&self.connection, position).await,
            None => Ok(Retention::Pending(None)),
        }
    }
}

impl SourceSequences for Source {
    async fn id_generators(&self, plans: &[&Plan]) -> Result<Vec<Vec<Generator>>> {
        generators::list(&mut *self.connection.session().await, plans).await
    }

    async fn describe_sequence(&self, name: &Name) -> Result<Sequence> {
        Ok(super::sequences::read(&mut *self.connection.session().await, name).await?.0)
    }

    async fn next_value(&self, sequence: &Sequence) -> Result<i128> {
        generators::next_value(&mut *self.connection.session().await, sequence).await
    }
}
