//! PostgreSQL as a target.

mod alter;
mod columns;
mod control;
mod copy;
mod counters;
mod create;
mod fit;
mod history;
mod mapping;
mod queue;
mod statements;
mod tables;
mod view;
mod writer;

use std::rc::Rc;

use penstock_crds::Reason;

use super::connect::{Server, Session, Settings};
use super::keys::BY_KEY;
use super::sql::{identifier, qualified};
use crate::engine::{self, Claim, Record};
use crate::model::{
    Alteration, Counter, Encoding, Endpoint, Mirror, Name, Plan, Result, TargetTable, digest,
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
    /// Whether sessions run with foreign keys and triggers off.
    replica: bool,
}

impl Target {
    /// The `application_name` by which a successor finds this pipeline's sessions.
    fn tag(&self) -> String {
        format!("penstock {}", digest(&self.id))
    }
}

/// A commit must be on disk before the source is told, whatever the server's default. Foreign keys
/// and triggers would act on rows that arrive out of order, so they go off if the user may turn
/// them off. Returns whether they are.
async fn prepare_session(session: &Session) -> Result<bool> {
    let durable = "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";
    let (durable, replica, role) = tokio::join!(
        biased;
        session.batch(durable),
        session.batch("SET session_replication_role = replica"),
        session.once("SELECT current_setting('session_replication_role') = 'replica'"),
    );
    durable?;
    match replica {
        Err(problem) if problem.reason != Reason::MissingPrivilege => Err(problem),
        _ => Ok(role?.get(0)),
    }
}

impl engine::Target for Target {
    type Fence = Fence;
    type Writer = writer::Writer;
    type View = View;

    async fn connect(endpoint: &Endpoint, id: &str) -> Result<Self> {
        let (server, session) = Server::find(endpoint, SETTINGS).await?;
        let replica = prepare_session(&session).await?;
        Ok(Self { server, session, id: id.into(), replica })
    }

    fn identity(&self) -> &str {
        &self.server.identity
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
    ) -> Result<Vec<Result<Option<TargetTable>>>> {
        tables::describe(self, plans, home).await
    }

    async fn holds_any(&self, table: &Name, column: Option<&str>) -> Result<bool> {
        let value = column.map_or("1".into(), identifier);
        let sql = format!(
            "SELECT EXISTS (SELECT FROM {} WHERE num_nulls({value}) = 0)",
            qualified(table)
        );
        Ok(self.session.row(&sql, &[]).await?.get(0))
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

    async fn create(&self, fence: &Fence, plan: &Plan) -> Result<()> {
        fence.check(&self.session).await?;
        let inventory = create::Inventory::load(self, &[plan]).await?;
        create::run(&self.session, inventory.statements(plan)?).await
    }

    /// On a connection of its own, because a rewrite takes long and the heartbeat has to go on.
    async fn alter(&self, fence: &Fence, table: &Name, change: &Alteration) -> Result<()> {
        let session = self.server.session(&self.tag(), SETTINGS).await?;
        fence.check(&session).await?;
        alter::run(&session, table, change).await
    }

    async fn advance(&self, fence: &Fence, mirror: &Mirror, counters: &[Counter]) -> Result<()> {
        let session = self.server.session(&self.tag(), SETTINGS).await?;
        fence.check(&session).await?;
        counters::advance(&session, self.server.user(), mirror, counters).await
    }

    async fn forget(&self, fence: Fence) -> Result<()> {
        fence.forget(&self.session).await
    }

    async fn writer(
        &self,
        fence: &Fence,
        mirrors: Rc<[Mirror]>,
        encoding: Encoding,
    ) -> Result<Self::Writer> {
        let session = self.server.session(&self.tag(), SETTINGS).await?;
        if prepare_session(&session).await? != self.replica {
            return Err(
                Reason::CatalogChanged.at(self.server.label(), "the user's privileges changed")
            );
        }
        Ok(writer::Writer::new(
            View { session, mirrors, encoding },
            fence.clone(),
            self.server.version,
        ))
    }

    async fn view(&self, mirrors: Rc<[Mirror]>, encoding: Encoding) -> Result<View> {
        let settings =
            [BY_KEY, &[("default_transaction_read_only", "on"), ("lock_timeout", "30s")]].concat();
        Ok(View { session: self.server.session("penstock", &settings).await?, mirrors, encoding })
    }
}
