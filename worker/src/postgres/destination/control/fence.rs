//! The fence, which keeps a replaced worker from committing. It is the pipeline's checkpoint row.
//!
//! A lease cannot stop a frozen worker from writing when it wakes. So every transaction ends by
//! updating the checkpoint where it still has this worker's token. That takes the row's lock, which a
//! successor needs too: either the commit lands first and the successor reads it, or the update finds
//! another token and nothing commits.

use penstock_crds::state::{Cutover, Sweep, TableCursor};
use penstock_crds::{Document, Problem, Reason};
use tokio_postgres::error::SqlState;

use super::schema::{self, PIPELINES, TABLES, VERSION, table};
use crate::connector::{Checkpoint, CheckpointUpdate, Claim, Durability};
use crate::model::{Links, Result, random_token};
use crate::postgres::connect::{Params, Session};
use crate::postgres::destination::ddl;
use crate::postgres::destination::queue::{Param, Statement};
use crate::postgres::links;

/// An expression that lets its transaction commit without waiting for the disk.
const SKIP_FLUSH: &str = "set_config('synchronous_commit', 'off', true)";

/// A worker's right to commit. The default fence matches no checkpoint, so nothing commits with it.
#[derive(Clone, Default)]
pub struct Fence {
    /// The pipeline's id.
    id: String,
    token: String,
    pub control_schema: String,
    /// The quoted names of the two control tables.
    pipelines: String,
    tables: String,
}

impl Fence {
    /// Puts a new token in the pipeline's checkpoint, creating the checkpoint if there is none. Fails if
    /// another worker has taken over since `seen` was read.
    pub async fn raise(
        session: &Session,
        id: &str,
        claim: &Claim,
        seen: Option<&Checkpoint>,
        slot: &str,
        control_schema: &str,
    ) -> Result<Self> {
        let control_schema = schema::prepare(session, id, control_schema).await?;
        let fence = Self {
            id: id.into(),
            token: random_token(),
            pipelines: table(&control_schema, PIPELINES),
            tables: table(&control_schema, TABLES),
            control_schema,
        };
        let sql = format!(
            "INSERT INTO {} AS record (id, token, version, owner, term, slot) VALUES ($1, $2, $3, $4, $5, $6)
             ON CONFLICT (id) DO UPDATE SET token = $2, version = $3, owner = $4, term = $5, epoch = record.epoch + 1
             WHERE record.epoch = $7 RETURNING true",
            fence.pipelines
        );
        let epoch = seen.map(|record| record.epoch);
        fence
            .run_fenced(session, &sql, &[&VERSION, &claim.owner, &claim.term, &slot, &epoch])
            .await?;
        Ok(fence)
    }

    /// Fails if another worker has taken over.
    pub async fn check(&self, session: &Session) -> Result<()> {
        let sql = format!("SELECT FROM {} WHERE id = $1 AND token = $2", self.pipelines);
        self.run_fenced(session, &sql, &[]).await
    }

    /// Like [`Self::check`], and keeps any successor from taking over until the session's transaction ends.
    pub async fn hold(&self, session: &Session) -> Result<()> {
        let sql = format!("SELECT FROM {} WHERE id = $1 AND token = $2 FOR SHARE", self.pipelines);
        self.run_fenced(session, &sql, &[]).await
    }

    /// It does not wait for the disk, because the stream would wait behind it for the row's lock.
    pub async fn heartbeat(&self, session: &Session) -> Result<()> {
        let sql = format!(
            "UPDATE {} SET heartbeat = heartbeat + 1 WHERE id = $1 AND token = $2 RETURNING {SKIP_FLUSH}",
            self.pipelines
        );
        self.run_fenced(session, &sql, &[]).await
    }

    /// Publishes which tables the pipeline links, so that other pipelines can detect a replication loop.
    pub async fn announce(&self, session: &Session, links: &Links) -> Result<()> {
        let statements = links::statements(session, &self.control_schema, links).await?;
        if statements.is_empty() {
            return Ok(());
        }
        self.check(session).await?;
        match ddl::run(session, statements).await {
            // A pipeline can run with no right to DDL, so a missing privilege or an event trigger must not stop it.
            Err(problem) if !problem.reason.is_transient() => {
                tracing::warn!(
                    "the pipeline cannot update its _penstock_links domain in target schema {}, so other pipelines may miss a replication loop through this one, or report a loop that is gone: {}",
                    self.control_schema,
                    problem.detail,
                );
                Ok(())
            }
            announced => announced,
        }
    }

    /// The error from saving a checkpoint or a cursor whose row is not this worker's. The server itself
    /// has to raise an error, because the COMMIT has already been sent.
    pub const REFUSED: SqlState = SqlState::DIVISION_BY_ZERO;

    /// Wraps a write so that it fails with [`Self::REFUSED`] if it changes no row.
    fn must_change_a_row(write: &str, returning: &str, params: Vec<Param>) -> Statement {
        let sql = format!(
            "WITH fenced AS ({write} RETURNING {returning}) SELECT 1 / count(*) FROM fenced"
        );
        Statement { sql, params }
    }

    /// Builds the statement that saves the checkpoint. `commits` is the count that the row must have now.
    pub fn checkpoint(
        &self,
        commits: i64,
        checkpoint: &CheckpointUpdate,
        durability: Durability,
    ) -> Statement {
        let sql = format!(
            "UPDATE {} SET commits = commits + 1, position = $4, horizon = $5, resync = $6, cutover = $7
             WHERE id = $1 AND token = $2 AND commits = $3",
            self.pipelines
        );
        let CheckpointUpdate { position, horizon, resync, cutover, .. } = checkpoint;
        let params: Vec<Param> = vec![
            Box::new(self.id.clone()),
            Box::new(self.token.clone()),
            Box::new(commits),
            Box::new(position.clone()),
            Box::new(horizon.clone()),
            Box::new(resync.clone()),
            Box::new(cutover.map(Cutover::name)),
        ];
        let returning = match durability {
            Durability::Flushed => "true",
            Durability::Unflushed => SKIP_FLUSH,
        };
        Self::must_change_a_row(&sql, returning, params)
    }

    /// Builds the statement that saves a table's cursor, unless another pipeline is writing to the table.
    pub fn save_cursor(&self, target: &str, cursor: &TableCursor) -> Statement {
        let sql = format!(
            "INSERT INTO {} AS fed (target, pipeline, cursor, retired) VALUES ($1, $2, $3, $4)
             ON CONFLICT (target) DO UPDATE SET pipeline = $2, cursor = $3, retired = $4
             WHERE fed.pipeline = $2 OR fed.retired",
            self.tables
        );
        let params: Vec<Param> = vec![
            Box::new(target.to_owned()),
            Box::new(self.id.clone()),
            Box::new(cursor.encode()),
            Box::new(cursor.sweep == Sweep::Retired),
        ];
        Self::must_change_a_row(&sql, "true", params)
    }

    pub fn lost(&self) -> Problem {
        Reason::Fenced.at(
            format!("pipeline {}", self.id),
            "the pipeline's checkpoint on the target no longer belongs to this worker",
        )
    }

    pub fn table_taken(target: &str) -> Problem {
        Reason::TargetConflict
            .at(target, "another pipeline has started writing to this target table")
    }

    /// Deletes the pipeline's checkpoint, cursors and links from the target.
    pub async fn forget(self, session: &Session) -> Result<()> {
        self.announce(session, &Links { pipeline: self.id.clone(), ..Links::default() }).await?;
        let sql = format!(
            "WITH record AS (DELETE FROM {} WHERE id = $1 AND token = $2 RETURNING id),
                  cursors AS (DELETE FROM {} WHERE pipeline IN (TABLE record))
             TABLE record",
            self.pipelines, self.tables
        );
        self.run_fenced(session, &sql, &[]).await
    }

    /// Runs a statement whose first parameters are the pipeline's id and the token. If the statement
    /// returns no row, another worker has taken over.
    async fn run_fenced(&self, session: &Session, sql: &str, more: Params<'_>) -> Result<()> {
        let own: Params = &[&self.id, &self.token];
        let rows = session.rows(sql, &[own, more].concat()).await?;
        if rows.is_empty() {
            return Err(self.lost());
        }
        Ok(())
    }
}
