//! MySQL and MariaDB as a target.

mod columns;
mod control;
mod counters;
mod history;
mod mapping;
mod statements;
mod tables;
mod view;
mod writer;

use std::rc::Rc;

use mysql_async::prelude::Queryable;
use penstock_crds::Reason;
use tokio::sync::Mutex;

use super::error::explain;
use super::session::{Server, Session};
use super::sql::{identifier, qualified};
use super::url::Url;
use crate::engine::{self, Claim, Record};
use crate::model::{
    Alteration, Counter, Encoding, Endpoint, Mirror, Name, Plan, Result, Side, TargetTable, digest,
};
use control::Fence;
use view::View;

pub struct Target {
    url: Url,
    server: Server,
    /// The heartbeat and the catalog poll share it.
    session: Mutex<Session>,
    id: String,
}

impl Target {
    /// Lock names are the whole server's, and short.
    fn tag(&self) -> String {
        format!("penstock {}", digest(&(&self.url.database, &self.id)))
    }
}

/// The control tables are always in the URL's database, so `home` is not used.
impl engine::Target for Target {
    type Fence = Fence;
    type Writer = writer::Writer;
    type View = View;

    async fn connect(endpoint: &Endpoint, id: &str) -> Result<Self> {
        let url = Url::parse(endpoint)?;
        let session = Session::open(&url).await?;
        Ok(Self { url, server: session.server.clone(), session: session.into(), id: id.into() })
    }

    fn identity(&self) -> &str {
        &self.server.identity
    }

    fn default_schema(&self, _: &str) -> Option<&str> {
        Some(&self.url.database)
    }

    async fn record(&self) -> Result<Option<Record>> {
        control::read(&mut *self.session.lock().await, &self.id).await
    }

    async fn describe(
        &self,
        plans: &[&Plan],
        _home: &str,
    ) -> Result<Vec<Result<Option<TargetTable>>>> {
        tables::describe(&mut *self.session.lock().await, &self.url.database, &self.id, plans).await
    }

    async fn holds_any(&self, table: &Name, column: Option<&str>) -> Result<bool> {
        let value = column.map_or("1".into(), identifier);
        let sql = format!("SELECT 1 FROM {} WHERE {value} IS NOT NULL LIMIT 1", qualified(table));
        Ok(!self.session.lock().await.rows::<u8>(&sql, ()).await?.is_empty())
    }

    async fn fence(
        &self,
        claim: &Claim,
        seen: Option<&Record>,
        slot: &str,
        _home: &str,
    ) -> Result<Fence> {
        let session = &mut *self.session.lock().await;
        // A frozen predecessor may hold the record's lock, or those of rows.
        session.succeed(&self.tag()).await?;
        Fence::raise(session, &self.id, claim, seen, slot).await
    }

    async fn heartbeat(&self, fence: &Fence) -> Result<()> {
        fence.heartbeat(&mut *self.session.lock().await).await
    }

    async fn create(&self, fence: &Fence, plan: &Plan) -> Result<()> {
        let session = &mut *self.session.lock().await;
        fence.check(session).await?;
        let sql = match plan.history {
            Some(_) => history::create(plan),
            None => mapping::Mapping::load(session).await?.create(plan)?,
        };
        // It warns of types that are out of fashion. The next survey checks what it made.
        let created = session.connection.query_drop(sql).await;
        created.map_err(|error| explain(Side::Target, plan.target_table(), &error))
    }

    /// On a connection of its own, because a rewrite takes long and the heartbeat has to go on.
    async fn alter(&self, fence: &Fence, table: &Name, change: &Alteration) -> Result<()> {
        let mut session = Session::join(&self.url, &self.server, Some(&self.tag())).await?;
        fence.check(&mut session).await?;
        let mut failure = None;
        for statement in &change.attempts {
            let Err(error) = session.connection.query_drop(statement).await else { return Ok(()) };
            let problem = explain(Side::Target, format!("target table {table}"), &error);
            match problem.reason {
                Reason::TargetRejectedRow => failure = Some(change.refusal(problem)),
                reason if reason.is_transient() => return Err(problem),
                // The next attempt would empty the column, and then fail in the same way.
                _ => return Err(change.refusal(problem)),
            }
        }
        failure.map_or(Ok(()), Err)
    }

    async fn advance(&self, fence: &Fence, mirror: &Mirror, counters: &[Counter]) -> Result<()> {
        let mut session = Session::join(&self.url, &self.server, Some(&self.tag())).await?;
        fence.check(&mut session).await?;
        counters::advance(&mut session, mirror, counters).await
    }

    async fn forget(&self, fence: Fence) -> Result<()> {
        fence.forget(&mut *self.session.lock().await).await
    }

    /// No table here takes another encoding than text.
    async fn writer(
        &self,
        fence: &Fence,
        mirrors: Rc<[Mirror]>,
        _: Encoding,
    ) -> Result<Self::Writer> {
        let session = Session::join(&self.url, &self.server, Some(&self.tag())).await?;
        Ok(writer::Writer::new(View { session, mirrors }, fence.clone()))
    }

    async fn view(&self, mirrors: Rc<[Mirror]>, _: Encoding) -> Result<View> {
        Ok(View { session: Session::join(&self.url, &self.server, None).await?, mirrors })
    }
}
