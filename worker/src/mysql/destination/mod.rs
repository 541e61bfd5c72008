//! MySQL and MariaDB as a target.

mod admission;
mod alter;
mod columns;
mod control;
mod counters;
mod ddl;
mod existing;
mod history;
mod history_shape;
mod lookup_indexes;
mod mapping;
mod objects;
mod reader;
mod settings;
mod statements;
mod tables;
mod writer;

use control::Fence;
use penstock_crds::{Problem, Reason};
use reader::Reader;
use tokio::sync::Mutex;

use super::error::explain;
use super::server::Server;
use super::session::Session;
use super::sql::{identifier, in_scope, qualified};
use super::url::Url;
use crate::config::PipelineConfig;
use crate::connector::{
    self, Checkpoint, CheckpointStore, Claim, Counter, Database, Findings, FreeSequence,
    ObjectBuilder, SchemaWriter, SequenceWriter, TargetCatalog,
};
use crate::model::objects::Translation;
use crate::model::{
    Alteration, Checked, Generator, Links, Name, Plan, Result, Side, Table, TargetTable, digest,
};

pub struct Target {
    url: Url,
    server: Server,
    /// The heartbeat shares this session, so nothing slow may run on it.
    session: Mutex<Session>,
    /// The pipeline's id.
    id: String,
}

impl Target {
    /// The name of the lock by which a successor finds this pipeline's sessions. Lock names are
    /// shared by the whole server, and have to be short.
    fn tag(&self) -> String {
        format!("penstock {}", digest(&(&self.url.database, &self.id)))
    }

    /// Opens a session for DDL, which may take long while the heartbeat has to go on.
    async fn fenced_session(&self, fence: &Fence) -> Result<Session> {
        let mut session = Session::join(&self.url, &self.server, Some(&self.tag())).await?;
        fence.check(&mut session).await?;
        Ok(session)
    }
}

async fn create_statement(
    session: &mut Session,
    mapping: &mapping::Mapping,
    plan: &Plan,
) -> Result<String> {
    let names = objects::constraint_names(session, &[plan]).await?;
    objects::create_table(plan, mapping, &names).map_err(|problems| problems.first())
}

/// The control tables are always in the URL's database, so the control schema is ignored.
impl connector::Target for Target {
    type Writer = writer::Writer;
    type Reader = Reader;
    type Views<'a> = std::convert::Infallible;

    async fn connect(config: PipelineConfig<'_>) -> Result<Self> {
        let url = Url::parse(&config.endpoints.target)?;
        let session = Session::open(&url).await?;
        Ok(Self {
            url,
            server: session.server.clone(),
            session: session.into(),
            id: config.id.into(),
        })
    }

    async fn open_another(&self) -> Result<Self> {
        let session = Session::join(&self.url, &self.server, Some(&self.tag())).await?;
        Ok(Self {
            url: self.url.clone(),
            server: self.server.clone(),
            session: session.into(),
            id: self.id.clone(),
        })
    }

    async fn open_writer(&self, fence: Option<&Fence>) -> Result<Self::Writer> {
        let session = Session::join(&self.url, &self.server, Some(&self.tag())).await?;
        Ok(writer::Writer::new(Reader { session }, fence.cloned().unwrap_or_default()))
    }

    async fn open_reader(&self) -> Result<Reader> {
        Ok(Reader { session: Session::join(&self.url, &self.server, None).await? })
    }
}

impl Database for Target {
    fn instance_id(&self) -> &str {
        &self.server.identity
    }

    fn database_id(&self) -> &str {
        self.instance_id()
    }

    fn folds_names(&self) -> bool {
        self.server.folds_table_names
    }
}

impl TargetCatalog for Target {
    const DIALECT: &str = super::sql::DIALECT;

    fn default_schema(&self, _: &str) -> Option<&str> {
        Some(&self.url.database)
    }

    async fn check_server(&self) -> Result<Findings> {
        settings::inspect(&mut *self.session.lock().await, &self.url).await
    }

    async fn describe_tables(
        &self,
        plans: &[&Plan],
        _control_schema: &str,
    ) -> Result<Vec<Checked<Option<TargetTable>>>> {
        tables::describe(&mut *self.session.lock().await, &self.url.database, &self.id, plans).await
    }

    async fn has_rows(&self, plan: &Plan, column: Option<&str>) -> Result<bool> {
        let mut conditions = vec!["TRUE".into()];
        conditions.extend(column.map(|name| format!("{} IS NOT NULL", identifier(name))));
        conditions.extend(plan.target_scope().map(in_scope));
        let sql = format!(
            "SELECT 1 FROM {} WHERE {} LIMIT 1",
            qualified(&plan.target),
            conditions.join(" AND ")
        );
        let rows: Vec<u8> = match conditions.len() {
            1 => self.session.lock().await.query(&sql).await?,
            // The search for a value may scan the whole table, and the heartbeat has to go on.
            _ => Session::join(&self.url, &self.server, None).await?.query(&sql).await?,
        };
        Ok(!rows.is_empty())
    }

    async fn count_rows(&self, table: &Name, limit: i64) -> Result<i64> {
        let sql = format!(
            "SELECT COUNT(*) FROM (SELECT 1 FROM {} LIMIT {limit}) AS counted",
            qualified(table)
        );
        self.session.lock().await.one(&sql).await
    }
}

impl CheckpointStore for Target {
    type Fence = Fence;

    async fn load_checkpoint(&self) -> Result<Option<Checkpoint>> {
        control::read(&mut *self.session.lock().await, &self.id).await
    }

    async fn fence(
        &self,
        claim: &Claim,
        seen: Option<&Checkpoint>,
        capture: &str,
        _control_schema: &str,
    ) -> Result<Fence> {
        let session = &mut *self.session.lock().await;
        // A frozen predecessor may have the checkpoint or other rows locked.
        session.take_over(&self.tag()).await?;
        Fence::raise(session, &self.id, claim, seen, capture).await
    }

    async fn heartbeat(&self, fence: &Fence) -> Result<()> {
        fence.heartbeat(&mut *self.session.lock().await).await
    }

    async fn write_links(&self, fence: &Fence, links: &Links) -> Result<()> {
        fence.announce(&mut *self.session.lock().await, links).await
    }

    async fn delete_checkpoint(&self, fence: Fence) -> Result<()> {
        fence.forget(&mut *self.session.lock().await).await
    }
}

impl connector::ChangeLogStore for Target {}

impl SchemaWriter for Target {
    /// DDL cannot be rolled back, but a temporary table meets nearly the same limits and leaves no trace.
    async fn dry_run_create(&self, _: &[&Plan], missing: &[&Plan]) -> Result<Vec<Problem>> {
        let mut problems = Vec::new();
        if missing.is_empty() {
            return Ok(problems);
        }
        let session = &mut Session::join(&self.url, &self.server, None).await?;
        let mapping = mapping::Mapping::load(session).await?;
        for plan in missing {
            let sql = create_statement(session, &mapping, plan).await?.replacen(
                "CREATE",
                "CREATE TEMPORARY",
                1,
            );
            let Err(error) = session.execute(&sql).await else { continue };
            let problem = explain(Side::Target, plan.target_table(), &error);
            match problem.reason {
                Reason::TargetIncompatible => problems.push(problem),
                Reason::TargetUnavailable => return Err(problem),
                // The pipeline does not require CREATE TEMPORARY TABLES.
                Reason::MissingPrivilege => break,
                // A table with partitions, for example, cannot be temporary.
                _ => {}
            }
        }
        Ok(problems)
    }

    async fn create_tables(&self, fence: &Fence, _: &[&Plan], missing: &[&Plan]) -> Result<()> {
        if missing.is_empty() {
            return Ok(());
        }
        let session = &mut self.fenced_session(fence).await?;
        let mapping = mapping::Mapping::load(session).await?;
        for plan in missing {
            tracing::info!(table = %plan.target, "creating the target table");
            fence.check(session).await?;
            // The server warns about deprecated types, so warnings are ignored here. The planner
            // checks the new table afterwards.
            let statement = create_statement(session, &mapping, plan).await?;
            let created = session.execute(&statement).await;
            created.map_err(|error| explain(Side::Target, plan.target_table(), &error))?;
        }
        Ok(())
    }

    async fn create_indexes(&self, fence: &Fence, plans: &[&Plan]) -> Result<Vec<Problem>> {
        let missing = lookup_indexes::find_missing(&mut *self.session.lock().await, plans).await?;
        let mut problems = Vec::new();
        if missing.is_empty() {
            return Ok(problems);
        }
        let mut session = Session::join(&self.url, &self.server, Some(&self.tag())).await?;
        for (plan, index) in missing {
            fence.check(&mut session).await?;
            problems.extend(lookup_indexes::create(&mut session, plan, &index).await);
        }
        Ok(problems)
    }

    async fn alter_table(
        &self,
        fence: &Fence,
        table: &Name,
        alteration: &Alteration,
    ) -> Result<()> {
        ddl::run(&mut self.fenced_session(fence).await?, table, alteration).await
    }
}

impl ObjectBuilder for Target {
    type DdlSession = objects::DdlSession;

    async fn translate(&self, plans: &[&Plan]) -> Result<Vec<Translation>> {
        objects::translate(&mut *self.session.lock().await, plans).await
    }

    async fn referring_keys(&self, parents: &[&Name]) -> Result<Vec<Vec<(String, Name)>>> {
        objects::referring_keys(&mut *self.session.lock().await, parents).await
    }

    async fn open_ddl_session(&self, fence: &Fence) -> Result<Self::DdlSession> {
        Ok(objects::DdlSession(self.fenced_session(fence).await?))
    }
}

impl SequenceWriter for Target {
    fn carries_over(plan: &Plan, table: Option<&TargetTable>, generator: &Generator) -> bool {
        counters::carries(plan, table, generator)
    }

    /// The privileges that every table needs are enough.
    async fn dry_run_advance(&self, _: &Table, _: &[Generator]) -> Result<Vec<Problem>> {
        Ok(Vec::new())
    }

    async fn advance_sequences(
        &self,
        fence: &Fence,
        tables: &[(Table, Vec<Counter>)],
    ) -> Result<()> {
        let mut session = self.fenced_session(fence).await?;
        for (table, counters) in tables {
            counters::advance(&mut session, table, counters).await?;
        }
        Ok(())
    }

    fn has_free_sequences(&self) -> bool {
        self.server.is_mariadb
    }

    async fn advance_free_sequences(
        &self,
        fence: &Fence,
        sequences: &[FreeSequence],
        may_create: bool,
    ) -> Result<()> {
        let mut session = self.fenced_session(fence).await?;
        for sequence in sequences {
            counters::advance_free(&mut session, sequence, may_create).await?;
        }
        Ok(())
    }
}
