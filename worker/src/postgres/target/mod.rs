//! PostgreSQL as a target.

mod alter;
mod columns;
mod control;
mod copy;
mod counters;
mod create;
mod fit;
mod history;
mod inventory;
mod mapping;
mod queue;
mod statements;
mod tables;
mod view;
mod writer;

use std::rc::Rc;

use penstock_crds::{Problem, Reason};

use super::catalog;
use super::connect::{Server, Session, Settings};
use super::keys::BY_KEY;
use super::sql::{identifier, qualified};
use crate::engine::{self, Claim, Counter, Findings, Record};
use crate::model::{
    Alteration, Checked, Encoding, Endpoint, Generator, Links, Mirror, Name, Plan, Result, Side,
    TargetTable, digest,
};
use control::Fence;
use view::View;

const SETTINGS: Settings = &[
    ("default_transaction_read_only", "off"),
    ("lock_timeout", "30s"),
    ("statement_timeout", "0"),
    // Frees a frozen worker's locks, should no successor come to end its sessions.
    ("idle_in_transaction_session_timeout", "180s"),
    // A plan made while a table was small would scan it once it is large.
    ("plan_cache_mode", "force_custom_plan"),
    ("random_page_cost", "1.1"),
];

pub struct Target {
    server: Server,
    session: Session,
    id: String,
    /// Whether rows are written with foreign keys and triggers off.
    replica: bool,
    /// Whether DDL fires the event triggers. It does not for a user who cannot leave the replica role.
    origin: bool,
    database_id: String,
}

impl Target {
    /// The `application_name` by which a successor finds this pipeline's sessions.
    fn tag(&self) -> String {
        format!("penstock {}", digest(&self.id))
    }

    /// A connection for work that may take long, while the heartbeat has to go on.
    async fn side_session(&self) -> Result<Session> {
        let session = self.server.session(&self.tag(), SETTINGS).await?;
        tokio::try_join!(make_durable(&session), take_role(&session, "origin"))?;
        Ok(session)
    }
}

/// A commit must be on disk before the source is told, whatever the server's default.
async fn make_durable(session: &Session) -> Result<()> {
    session.batch("SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'").await
}

/// Gives the session a replication role if the user may, and returns whether it has that role.
///
/// Rows are written as `replica`, because foreign keys and triggers would act on rows that arrive out of
/// order. DDL runs as `origin`, because the target's event triggers have to see it.
async fn take_role(session: &Session, role: &str) -> Result<bool> {
    let (set, has) = (
        format!("SET session_replication_role = {role}"),
        format!("SELECT current_setting('session_replication_role') = '{role}'"),
    );
    match tokio::join!(biased; session.batch(&set), session.once(&has)) {
        (Err(problem), _) if problem.reason != Reason::MissingPrivilege => Err(problem),
        (_, has) => Ok(has?.get(0)),
    }
}

impl engine::Target for Target {
    type Fence = Fence;
    type Writer = writer::Writer;
    type View = View;

    async fn connect(endpoint: &Endpoint, id: &str) -> Result<Self> {
        let (server, session) = Server::find(endpoint, SETTINGS).await?;
        let ((), replica) =
            tokio::try_join!(make_durable(&session), take_role(&session, "replica"))?;
        let (origin, database_id) =
            tokio::try_join!(take_role(&session, "origin"), catalog::database_id(&session))?;
        Ok(Self { server, session, id: id.into(), replica, origin, database_id })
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

    fn carries(plan: &Plan, table: Option<&TargetTable>, generator: &Generator) -> bool {
        table.is_some_and(|table| table.defaulted.contains(&generator.at))
            || (table.is_none() || plan.created()) && counters::can_add(plan, table, generator)
    }

    async fn inspect(&self) -> Result<Findings> {
        let mut warnings = Vec::from_iter(self.server.tls_warning());
        let sql = "SELECT evtname FROM pg_event_trigger WHERE evtenabled = 'O' ORDER BY 1";
        for row in if self.origin { Vec::new() } else { self.session.rows(sql, &[]).await? } {
            let (name, user) = (identifier(row.get(0)), identifier(self.server.user()));
            let detail = format!(
                "user {user} always has session_replication_role = replica, so the tables that it creates do not fire it"
            );
            let problem = Reason::RiskySetting.at(format!("event trigger {name}"), detail);
            warnings.push(
                problem.fix_sql(Side::Target, format!("ALTER EVENT TRIGGER {name} ENABLE ALWAYS;")),
            );
        }
        Ok(Findings { problems: Vec::new(), warnings })
    }

    async fn rehearse(&self, plans: &[&Plan], missing: &[&Plan]) -> Result<Vec<Problem>> {
        create::rehearse(self, plans, missing).await
    }

    fn default_schema(&self, source_dialect: &str) -> Option<&str> {
        (source_dialect != super::DIALECT).then_some("public")
    }

    async fn record(&self) -> Result<Option<Record>> {
        control::read(&self.session, &self.id).await
    }

    async fn describe(
        &self,
        plans: &[&Plan],
        home: &str,
    ) -> Result<Vec<Checked<Option<TargetTable>>>> {
        tables::describe(self, plans, home).await
    }

    async fn holds_any(&self, table: &Name, column: Option<&str>) -> Result<bool> {
        let value = column.map_or("1".into(), identifier);
        let sql = format!(
            "SELECT EXISTS (SELECT FROM {} WHERE num_nulls({value}) = 0)",
            qualified(table)
        );
        let row = match column {
            Some(_) => self.side_session().await?.once(&sql).await?,
            None => self.session.once(&sql).await?,
        };
        Ok(row.get(0))
    }

    async fn count_rows(&self, table: &Name, limit: i64) -> Result<i64> {
        let sql = format!(
            "SELECT count(*) FROM (SELECT FROM {} LIMIT {limit}) AS counted",
            qualified(table)
        );
        Ok(self.session.once(&sql).await?.get(0))
    }

    async fn fence(
        &self,
        claim: &Claim,
        seen: Option<&Record>,
        slot: &str,
        home: &str,
    ) -> Result<Fence> {
        // A frozen predecessor may hold the record's lock, or those of rows.
        self.session.succeed(&self.tag()).await?;
        Fence::raise(&self.session, &self.id, claim, seen, slot, home).await
    }

    async fn heartbeat(&self, fence: &Fence) -> Result<()> {
        fence.heartbeat(&self.session).await
    }

    async fn announce(&self, fence: &Fence, links: &Links) -> Result<()> {
        fence.announce(&self.session, links).await
    }

    async fn create(&self, fence: &Fence, plans: &[&Plan], missing: &[&Plan]) -> Result<()> {
        create::tables(self, fence, plans, missing).await
    }

    async fn alter(&self, fence: &Fence, table: &Name, change: &Alteration) -> Result<()> {
        let session = self.side_session().await?;
        fence.check(&session).await?;
        alter::run(&session, table, change).await
    }

    async fn rehearse_advance(
        &self,
        mirror: &Mirror,
        generators: &[Generator],
    ) -> Result<Vec<Problem>> {
        counters::missing_privileges(&self.session, self.server.user(), mirror, generators).await
    }

    async fn advance(&self, fence: &Fence, mirror: &Mirror, counters: &[Counter]) -> Result<()> {
        let session = self.side_session().await?;
        fence.check(&session).await?;
        counters::advance(&session, (self.server.user(), &fence.home), mirror, counters).await
    }

    async fn forget(&self, fence: Fence) -> Result<()> {
        fence.forget(&self.session).await
    }

    async fn writer(
        &self,
        fence: Option<&Fence>,
        mirrors: Rc<[Mirror]>,
        encoding: Encoding,
    ) -> Result<Self::Writer> {
        let session = self.server.session(&self.tag(), SETTINGS).await?;
        let ((), replica) =
            tokio::try_join!(make_durable(&session), take_role(&session, "replica"))?;
        if replica != self.replica {
            return Err(
                Reason::CatalogChanged.at(self.server.label(), "the user's privileges changed")
            );
        }
        Ok(writer::Writer::new(
            View { session, mirrors, encoding },
            fence.cloned().unwrap_or_default(),
            self.server.version,
        ))
    }

    async fn view(&self, mirrors: Rc<[Mirror]>, encoding: Encoding) -> Result<View> {
        let settings =
            [BY_KEY, &[("default_transaction_read_only", "on"), ("lock_timeout", "30s")]].concat();
        Ok(View { session: self.server.session("penstock", &settings).await?, mirrors, encoding })
    }
}
