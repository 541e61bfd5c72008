//! PostgreSQL as a target.

mod access;
mod alter;
mod changelog;
mod columns;
mod connection;
mod control;
mod copy;
mod counters;
mod create;
mod ddl;
mod declare;
mod existing;
mod fit;
mod history;
mod inventory;
mod lookup_indexes;
mod mapping;
mod objects;
mod pending_key;
mod provision;
mod queue;
mod reader;
mod statements;
mod tables;
mod unique_keys;
mod views;
mod writer;

use std::time::Duration;

use changelog::Commit;
pub use connection::Target;
use control::Fence;
use penstock_crds::{Problem, Reason};
use reader::Reader;

use super::keys::BY_KEY;
use super::sql::{identifier, in_scope};
use crate::config::PipelineConfig;
use crate::connector::{
    self, ChangeLogStore, Checkpoint, CheckpointStore, Claim, Counter, Database, Findings,
    FreeSequence, LogRequest, ObjectBuilder, SchemaWriter, SequenceWriter, TargetCatalog,
};
use crate::model::objects::Translation;
use crate::model::schema::SchemaChange;
use crate::model::{
    Alteration, Checked, Generator, Links, Name, Plan, Result, Side, Table, TargetTable,
};

impl connector::Target for Target {
    type Writer = writer::Writer;
    type Reader = Reader;
    type Views<'a> = views::Views<'a>;

    async fn connect(config: PipelineConfig<'_>) -> Result<Self> {
        Self::open(&config.endpoints.target, config.id).await
    }

    async fn open_another(&self) -> Result<Self> {
        self.another().await
    }

    async fn open_writer(&self, fence: Option<&Fence>) -> Result<Self::Writer> {
        let reader = Reader { session: self.writer_session().await? };
        let fence = fence.cloned().unwrap_or_default();
        Ok(writer::Writer::new(
            reader,
            fence,
            self.server.version,
            self.views.clone(),
            self.log.clone(),
        ))
    }

    fn views<'a>(&'a self, fence: Option<&'a Fence>) -> Option<Self::Views<'a>> {
        Some(views::Views::new(self, fence))
    }

    async fn open_reader(&self) -> Result<Reader> {
        let settings =
            [BY_KEY, &[("default_transaction_read_only", "on"), ("lock_timeout", "30s")]].concat();
        Ok(Reader { session: self.server.session("penstock", &settings).await? })
    }
}

impl Database for Target {
    fn instance_id(&self) -> &str {
        &self.server.identity
    }

    fn database_id(&self) -> &str {
        &self.database_id
    }

    fn folds_names(&self) -> bool {
        false
    }
}

impl TargetCatalog for Target {
    const DIALECT: &str = super::sql::DIALECT;

    fn default_schema(&self, source_dialect: &str) -> Option<&str> {
        (source_dialect != super::sql::DIALECT).then_some("public")
    }

    async fn check_server(&self) -> Result<Findings> {
        let mut warnings = Vec::from_iter(self.server.tls_warning());
        if !self.fires_event_triggers {
            let sql = "SELECT evtname FROM pg_event_trigger WHERE evtenabled = 'O' ORDER BY 1";
            for row in self.session.rows(sql, &[]).await? {
                warnings.push(skipped_event_trigger(row.get("evtname"), self.server.user()));
            }
        }
        Ok(Findings { problems: Vec::new(), warnings })
    }

    async fn describe_tables(
        &self,
        plans: &[&Plan],
        control_schema: &str,
    ) -> Result<Vec<Checked<Option<TargetTable>>>> {
        tables::describe(self, plans, control_schema).await
    }

    async fn has_rows(&self, plan: &Plan, column: Option<&str>) -> Result<bool> {
        let mut conditions = vec!["true".into()];
        conditions.extend(column.map(|name| format!("num_nulls({}) = 0", identifier(name))));
        conditions.extend(plan.target_scope().map(in_scope));
        let sql = format!(
            "SELECT EXISTS (SELECT FROM {} WHERE {})",
            self.own_rows(&plan.target).await?,
            conditions.join(" AND ")
        );
        let row = match conditions.len() {
            1 => self.session.once(&sql).await?,
            // The search for a value may scan the whole table.
            _ => self.side_session().await?.once(&sql).await?,
        };
        Ok(row.get(0))
    }

    async fn count_rows(&self, table: &Name, limit: i64) -> Result<i64> {
        let sql = format!(
            "SELECT count(*) FROM (SELECT FROM {} LIMIT {limit}) AS counted",
            self.own_rows(table).await?
        );
        Ok(self.session.once(&sql).await?.get(0))
    }
}

impl CheckpointStore for Target {
    type Fence = Fence;

    async fn load_checkpoint(&self) -> Result<Option<Checkpoint>> {
        control::read(&self.session, &self.id).await
    }

    async fn fence(
        &self,
        claim: &Claim,
        seen: Option<&Checkpoint>,
        slot: &str,
        control_schema: &str,
    ) -> Result<Fence> {
        // A frozen predecessor may have the checkpoint or other rows locked.
        self.session.take_over(&self.tag()).await?;
        Fence::raise(&self.session, &self.id, claim, seen, slot, control_schema).await
    }

    async fn heartbeat(&self, fence: &Fence) -> Result<()> {
        fence.heartbeat(&self.session).await
    }

    async fn write_links(&self, fence: &Fence, links: &Links) -> Result<()> {
        fence.announce(&self.session, links).await
    }

    async fn delete_checkpoint(&self, fence: Fence) -> Result<()> {
        views::forget(&self.session, &fence.control_schema, &self.id).await?;
        changelog::end_others(&self.session, &self.id, None).await?;
        fence.forget(&self.session).await
    }
}

impl ChangeLogStore for Target {
    async fn check_log(&self, request: &LogRequest) -> Result<bool> {
        changelog::check(self, &request.table).await
    }

    async fn open_log(&self, fence: &Fence, request: Option<LogRequest>) -> Result<()> {
        Box::pin(changelog::open(self, fence, request)).await
    }

    async fn tend_log(&self, lag: Duration) -> Result<bool> {
        self.log.tend(lag).await
    }
}

impl SchemaWriter for Target {
    async fn dry_run_create(&self, plans: &[&Plan], missing: &[&Plan]) -> Result<Vec<Problem>> {
        provision::dry_run(self, plans, missing).await
    }

    async fn create_tables(&self, fence: &Fence, plans: &[&Plan], missing: &[&Plan]) -> Result<()> {
        provision::create_tables(self, fence, plans, missing).await
    }

    async fn create_indexes(&self, fence: &Fence, plans: &[&Plan]) -> Result<Vec<Problem>> {
        lookup_indexes::create(self, fence, plans).await
    }

    async fn alter_table(
        &self,
        fence: &Fence,
        table: &Name,
        alteration: &Alteration,
    ) -> Result<()> {
        let session = match alteration.change {
            // It writes rows, for which the table's triggers must not fire.
            SchemaChange::ClearColumn { .. } => self.writer_session().await?,
            _ => self.side_session().await?,
        };
        fence.check(&session).await?;
        if alteration.attempts.len() > 1 {
            // The later attempts remove rows or values, which the sweep that follows brings back.
            Box::pin(self.log.commit_markers(Commit { altered: Some(table), ..Commit::default() }))
                .await?;
        }
        alter::run(&session, table, alteration).await
    }
}

impl ObjectBuilder for Target {
    type DdlSession = objects::DdlSession;

    async fn translate(&self, plans: &[&Plan]) -> Result<Vec<Translation>> {
        objects::translate(self, plans).await
    }

    async fn referring_keys(&self, parents: &[&Name]) -> Result<Vec<Vec<(String, Name)>>> {
        objects::referring_keys(&self.session, parents).await
    }

    async fn open_ddl_session(&self, fence: &Fence) -> Result<Self::DdlSession> {
        let session = self.side_session().await?;
        fence.check(&session).await?;
        Ok(objects::DdlSession(session))
    }
}

impl SequenceWriter for Target {
    fn carries_over(plan: &Plan, table: Option<&TargetTable>, generator: &Generator) -> bool {
        let has_default = table.is_some_and(|table| table.defaulted.contains(&generator.column));
        let is_created_by_pipeline = table.is_none() || plan.created();
        has_default || (is_created_by_pipeline && counters::can_add(plan, table, generator))
    }

    async fn dry_run_advance(
        &self,
        table: &Table,
        generators: &[Generator],
    ) -> Result<Vec<Problem>> {
        counters::missing_privileges(&self.session, self.server.user(), table, generators).await
    }

    async fn advance_sequences(
        &self,
        fence: &Fence,
        tables: &[(Table, Vec<Counter>)],
    ) -> Result<()> {
        let session = self.side_session().await?;
        fence.check(&session).await?;
        for (table, counters) in tables {
            counters::advance(
                &session,
                (self.server.user(), &fence.control_schema),
                table,
                counters,
            )
            .await?;
        }
        Ok(())
    }

    fn has_free_sequences(&self) -> bool {
        true
    }

    async fn advance_free_sequences(
        &self,
        fence: &Fence,
        sequences: &[FreeSequence],
        may_create: bool,
    ) -> Result<()> {
        let session = self.side_session().await?;
        fence.check(&session).await?;
        for sequence in sequences {
            counters::advance_free(&session, self.server.user(), sequence, may_create).await?;
        }
        Ok(())
    }
}

fn skipped_event_trigger(name: &str, user: &str) -> Problem {
    let name = identifier(name);
    let detail = format!(
        "target user {} always has session_replication_role = replica, so the trigger does not fire when the pipeline creates a table",
        identifier(user)
    );
    Reason::RiskySetting
        .at(format!("event trigger {name}"), detail)
        .fix_sql(Side::Target, format!("ALTER EVENT TRIGGER {name} ENABLE ALWAYS;"))
}
