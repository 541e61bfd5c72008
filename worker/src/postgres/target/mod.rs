//! PostgreSQL as a target.

mod access;
mod alter;
mod columns;
mod connection;
mod control;
mod copy;
mod counters;
mod create;
mod declare;
mod existing;
mod fit;
mod history;
mod inventory;
mod mapping;
mod provision;
mod queue;
mod statements;
mod tables;
mod unique_keys;
mod view;
mod writer;

use std::rc::Rc;

use penstock_crds::{Problem, Reason};

use super::keys::BY_KEY;
use super::sql::{identifier, qualified};
use crate::engine::{self, Claim, Counter, Findings, Record};
use crate::model::{
    Alteration, Checked, Encoding, Endpoint, Generator, Links, Mirror, Name, Plan, Result, Side,
    TargetTable,
};
pub use connection::Target;
use control::Fence;
use view::View;

impl engine::Target for Target {
    type Fence = Fence;
    type Writer = writer::Writer;
    type View = View;

    async fn connect(endpoint: &Endpoint, id: &str) -> Result<Self> {
        Self::open(endpoint, id).await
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
        let has_default = table.is_some_and(|table| table.defaulted.contains(&generator.at));
        let is_created_by_pipeline = table.is_none() || plan.created();
        has_default || (is_created_by_pipeline && counters::can_add(plan, table, generator))
    }

    async fn inspect(&self) -> Result<Findings> {
        let mut warnings = Vec::from_iter(self.server.tls_warning());
        if !self.fires_event_triggers {
            let sql = "SELECT evtname FROM pg_event_trigger WHERE evtenabled = 'O' ORDER BY 1";
            for row in self.session.rows(sql, &[]).await? {
                warnings.push(skipped_event_trigger(row.get("evtname"), self.server.user()));
            }
        }
        Ok(Findings { problems: Vec::new(), warnings })
    }

    async fn rehearse(&self, plans: &[&Plan], missing: &[&Plan]) -> Result<Vec<Problem>> {
        provision::dry_run(self, plans, missing).await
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
            // The search for a value may scan the whole table.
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
        // A frozen predecessor may have the checkpoint or other rows locked.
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
        provision::create_tables(self, fence, plans, missing).await
    }

    async fn alter(&self, fence: &Fence, table: &Name, alteration: &Alteration) -> Result<()> {
        let session = self.side_session().await?;
        fence.check(&session).await?;
        alter::run(&session, table, alteration).await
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
        let session = self.writer_session().await?;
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
