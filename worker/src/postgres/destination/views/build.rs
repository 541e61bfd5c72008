//! Fills a view's tables while the stream goes on.
//!
//! The stages are built one after another, each from a snapshot of its inputs. The commits that come after that
//! snapshot leave their changes in a backlog. The stage takes these in just before its own commit, with the
//! snapshot as the state before, and is maintained from then on.

use std::rc::Rc;

use penstock_crds::{Problem, Reason};

use super::catalog;
use super::indexes::drop_own;
use super::live::LiveViews;
use super::logged;
use super::maintain::{Change, Changes, Sessions, maintain, recompute, replace};
use super::records::Records;
use super::stage::{Relation, Stage, numbered};
use super::view::{View, failure, object};
use crate::model::{Name, Result, digest};
use crate::postgres::connect::{Reply, Session};
use crate::postgres::destination::changelog::{ChangeLog, Commit};
use crate::postgres::destination::control::Fence;
use crate::postgres::sql::{identifier, join, literal, qualified};

/// Holds a query's result until that has been compared with the table.
const FRESH: &str = "pg_temp._penstock_fresh";

pub struct Builder<'a> {
    pub view: &'a Rc<View>,
    /// The columns that an earlier build gave the view's table.
    pub old_columns: &'a [String],
    pub session: &'a Session,
    pub fence: &'a Fence,
    pub records: &'a Records,
    pub log: &'a ChangeLog,
}

impl Builder<'_> {
    /// Refreshes a view that is not incremental.
    pub async fn refresh(&self) -> Result<()> {
        let view = self.view;
        let layouts = self.log.layouts_beneath(view.name()).await;
        let filling = async {
            self.evaluate(&view.query, &view.table, "").await?;
            self.fill(&view.table).await
        };
        let change = filling.await.map_err(|error| failure(view.name(), &error))?;
        if layouts != self.log.layouts_beneath(view.name()).await {
            // The result may have values that have been masked since, which the log must not get.
            return Err(Reason::CatalogChanged
                .at(object(view.name()), "one of its tables was altered during the refresh"));
        }
        self.commit_view(change).await
    }

    /// `snapshot` is a second session, which holds each stage's snapshot.
    pub async fn build_stages(&self, live: &LiveViews, snapshot: &Session) -> Result<()> {
        let Self { view, session, .. } = *self;
        let explain = |error| failure(view.name(), &error);
        for (position, stage) in view.stages.iter().enumerate() {
            for index in view.indexes_for(stage) {
                index.create(session).await.map_err(explain)?;
            }
            if position == 0 {
                self.analyze_inputs().await.map_err(explain)?;
            }
            let mut state = live.lock().await;
            let is_stopped = position > 0 && state.backlog(view.name()).is_none();
            let has_lost_input = view.inputs.iter().any(|input| {
                input.is_view && state.views().all(|other| *other.name() != input.table.name)
            });
            if is_stopped || has_lost_input {
                return Err(self.interrupted());
            }
            snapshot.batch("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?;
            let name: String = snapshot.once("SELECT pg_export_snapshot()").await?.get(0);
            state.put(view, position);
            drop(state);

            let import = format!(
                "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT {}",
                literal(&name)
            );
            self.evaluate(&stage.query(), &stage.table, &import).await.map_err(explain)?;
            self.fill(&stage.table).await.map_err(explain)?;

            let mut state = live.lock().await;
            let backlog = state.backlog(view.name()).ok_or_else(|| self.interrupted())?;
            self.catch_up(Sessions { before: snapshot, after: session }, stage, backlog)
                .await
                .map_err(explain)?;
            if position + 1 == view.stages.len() {
                self.commit_view(Some(Change::All)).await?;
            } else {
                self.commit().await?;
            }
            state.put(view, position + 1);
            drop(state);
            snapshot.batch("ROLLBACK").await?;
        }
        Ok(())
    }

    fn interrupted(&self) -> Problem {
        Reason::CatalogChanged
            .at(object(self.view.name()), "one of its tables failed while the view was being built")
    }

    /// A table that has only just been copied has no statistics, and neither has a new index on a hash.
    async fn analyze_inputs(&self) -> Reply<()> {
        let sql = "SELECT NOT EXISTS (SELECT FROM pg_stats WHERE schemaname = $1::text AND tablename = $2::text)";
        for table in self.view.inputs.iter().map(|input| &input.table) {
            if self.session.query(sql, &[&table.name.schema, &table.name.name]).await?[0].get(0) {
                self.session.execute(&format!("ANALYZE (SKIP_LOCKED) {}", table.sql())).await?;
            }
        }
        Ok(())
    }

    /// Stores a query's result apart, so that the table is not locked while the query runs.
    async fn evaluate(&self, query: &str, table: &Relation, set_up: &str) -> Reply<()> {
        let names = numbered(table.columns.len()).join(", ");
        self.session.execute(&format!("BEGIN; {set_up}; DROP TABLE IF EXISTS {FRESH}")).await?;
        self.session
            .query_once(&format!("CREATE TEMPORARY TABLE {FRESH} ({names}) AS {query}"))
            .await?;
        self.session.execute("COMMIT").await
    }

    /// Begins a transaction, and makes the table have the stored result in it. Returns how the table has changed.
    async fn fill(&self, table: &Relation) -> Reply<Option<Change>> {
        let session = self.session;
        session.execute("BEGIN").await?;
        let is_empty = if table.name == *self.view.name() {
            self.shape(table).await?
        } else {
            let name = qualified(&Name::new(&self.records.schema, &table.name.name));
            session
                .execute(&format!("DROP TABLE IF EXISTS {name}; {}", create_table(&name, table)))
                .await?;
            true
        };
        let name = table.sql();
        let change = if is_empty {
            session
                .execute(&format!(
                    "INSERT INTO {name} ({}) TABLE {FRESH}",
                    table.column_names().join(", ")
                ))
                .await?;
            Some(Change::All)
        } else {
            Change::of_hashes(
                session.query_once(&replace(table, "true", &format!("TABLE {FRESH}"))).await?[0]
                    .get(0),
            )
        };
        session.execute(&format!("DROP TABLE {FRESH}")).await?;
        if self.view.is_incremental()
            && let Some(index) = table.hash_index()
        {
            session.execute(&index.statement("")).await?;
        }
        if self.view.is_incremental() || is_empty {
            session.execute(&format!("ANALYZE (SKIP_LOCKED) {name}")).await?;
        }
        Ok(change)
    }

    /// Creates or alters the view's own table. Returns whether it is left empty.
    async fn shape(&self, table: &Relation) -> Reply<bool> {
        let (session, name) = (self.session, table.sql());
        let found = catalog::columns(session, &name).await?;
        if found.is_empty() {
            let has_schema = "SELECT FROM pg_namespace WHERE nspname = $1::text";
            if session.query(has_schema, &[&table.name.schema]).await?.is_empty() {
                session
                    .execute(&format!("CREATE SCHEMA {}", identifier(&table.name.schema)))
                    .await?;
            }
            session.execute(&create_table(&name, table)).await?;
            return Ok(true);
        }
        let mut clauses = Vec::new();
        for column in &table.columns {
            let (quoted, declaration) = (identifier(&column.name), column.declaration());
            match found.iter().find(|old| old.name == column.name) {
                None => clauses.push(format!("ADD COLUMN {quoted} {declaration}")),
                Some(old) if old != column => {
                    clauses.push(format!("ALTER COLUMN {quoted} TYPE {declaration} USING NULL"))
                }
                Some(_) => {}
            }
        }
        let is_gone = |old: &&String| table.columns.iter().all(|column| column.name != **old);
        clauses.extend(
            self.old_columns
                .iter()
                .filter(is_gone)
                .map(|old| format!("DROP COLUMN IF EXISTS {}", identifier(old))),
        );
        if clauses.is_empty() {
            return Ok(false);
        }
        drop_own(session, std::slice::from_ref(&name), |_, _| true, true).await?;
        session
            .execute(&format!("DELETE FROM {name}; ALTER TABLE {name} {}", clauses.join(", ")))
            .await?;
        Ok(true)
    }

    async fn catch_up(
        &self,
        sessions: Sessions<'_>,
        stage: &Stage,
        backlog: &Changes,
    ) -> Reply<()> {
        self.session.execute("SAVEPOINT catch_up").await?;
        if maintain(sessions, stage, backlog).await.is_err() {
            self.session.execute("ROLLBACK TO catch_up").await?;
            recompute(self.session, stage).await?;
        }
        Ok(())
    }

    /// Commits the view's own table, which has had this `change`.
    async fn commit_view(&self, change: Option<Change>) -> Result<()> {
        let Self { view, session, records, log, .. } = *self;
        records.finish_build(session, view, &storage(session, view, records).await?).await?;
        let view_changes = Vec::from_iter(change.map(|change| logged::change(view, &change)));
        let appended = log
            .append(
                session,
                Commit { view_changes, built_view: Some(view.name()), ..Commit::default() },
            )
            .await?;
        self.commit().await?;
        view.is_built.set(true);
        if let Some(appended) = appended {
            appended.confirm();
        }
        Ok(())
    }

    async fn commit(&self) -> Result<()> {
        self.fence.hold(self.session).await?;
        self.session.execute("COMMIT").await.map_err(|error| failure(self.view.name(), &error))
    }
}

/// Changes if any of the view's tables is dropped or truncated.
pub async fn storage(session: &Session, view: &View, records: &Records) -> Result<String> {
    let hidden =
        Vec::from_iter(view.hidden_tables().map(|table| Name::new(&records.schema, &table.name)));
    let tables = Vec::from_iter(hidden.iter().chain([view.name()]));
    let mut stamps = catalog::stamps(session, &tables).await?;
    let is_own = |name: &String| view.table.columns.iter().any(|column| column.name == *name);
    stamps.entry(view.name().clone()).or_default().columns.retain(|(name, _)| is_own(name));
    Ok(digest(&Vec::from_iter(tables.iter().map(|table| &stamps[table]))))
}

/// Without a replica identity, a table that a publication lists would refuse deletes.
fn create_table(name: &str, table: &Relation) -> String {
    let columns = table
        .columns
        .iter()
        .map(|column| format!("{} {}", identifier(&column.name), column.declaration()));
    format!(
        "CREATE TABLE {name} ({}); ALTER TABLE {name} REPLICA IDENTITY FULL",
        join(columns, ", ")
    )
}
