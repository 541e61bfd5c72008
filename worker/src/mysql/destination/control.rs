//! The control tables, which store each pipeline's checkpoint and its tables' cursors.
//!
//! The checkpoint is also the fence. Before a transaction commits, it updates the checkpoint on the
//! condition that the row still has this worker's token. A worker that was replaced therefore cannot commit.

use mysql_async::Value;
use penstock_crds::state::{Cursors, Cutover, Sweep, TableCursor};
use penstock_crds::{Document, FormatError, Problem, Reason};

use crate::connector::{Checkpoint, CheckpointUpdate, Claim};
use crate::model::{Claims, Links, Result, random_token};
use crate::mysql::links;
use crate::mysql::session::Session;

/// Each statement upgrades the control tables by one version, when a worker takes over a checkpoint of
/// that version. Other pipelines share the tables, so a statement may only add, and must be safe to repeat.
const MIGRATIONS: &[&str] = &[];
const VERSION: u32 = 1 + MIGRATIONS.len() as u32;

/// The name columns are binary, so that `Foo` and `foo` do not share a row.
const DEFINITIONS: [&str; 2] = [
    "CREATE TABLE IF NOT EXISTS _penstock_pipelines (
         id VARBINARY(1024) PRIMARY KEY, version INT NOT NULL, owner TEXT NOT NULL, term BIGINT NOT NULL,
         epoch BIGINT NOT NULL DEFAULT 1, token VARBINARY(64) NOT NULL, heartbeat BIGINT NOT NULL DEFAULT 0,
         slot TEXT NOT NULL, commits BIGINT NOT NULL DEFAULT 0, position LONGTEXT, horizon LONGTEXT, resync LONGTEXT,
         cutover TEXT
     ) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4",
    "CREATE TABLE IF NOT EXISTS _penstock_tables (
         target VARBINARY(1024) PRIMARY KEY, pipeline VARBINARY(1024) NOT NULL, retired BOOLEAN NOT NULL,
         `cursor` LONGTEXT NOT NULL
     ) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4",
];

async fn exist(session: &mut Session) -> Result<bool> {
    let sql = "SELECT 1 FROM information_schema.tables
               WHERE table_schema = DATABASE() AND table_name IN ('_penstock_pipelines', '_penstock_tables')";
    Ok(session.rows::<u8>(sql, ()).await?.len() == DEFINITIONS.len())
}

/// Returns the version of the pipeline's checkpoint, if there is one. Fails on an unsupported version.
async fn version(session: &mut Session, id: &str) -> Result<Option<u32>> {
    match session.rows("SELECT version FROM _penstock_pipelines WHERE id = ?", (id,)).await?.pop() {
        Some(found) if !(1..=VERSION).contains(&found) => {
            let error = FormatError::Version { found, supported: VERSION };
            Err(Reason::StateUnreadable.at(
                format!("checkpoint of pipeline {id} in the target's _penstock_pipelines"),
                error,
            ))
        }
        found => Ok(found),
    }
}

/// Reads the pipeline's checkpoint and cursors. One query reads both, so they are from the same commit.
pub async fn read(session: &mut Session, id: &str) -> Result<Option<Checkpoint>> {
    if !exist(session).await? || version(session, id).await?.is_none() {
        return Ok(None);
    }
    let sql =
        "SELECT owner, term, epoch, heartbeat, slot, commits, position, horizon, resync, cutover, target, `cursor`
               FROM _penstock_pipelines LEFT JOIN _penstock_tables ON pipeline = id WHERE id = ?";
    let mut record = None;
    for (
        owner,
        term,
        epoch,
        heartbeat,
        slot,
        commits,
        position,
        horizon,
        resync,
        cutover,
        target,
        cursor,
    ) in session.rows(sql, (id,)).await?
    {
        let cutover = Option::<String>::as_deref(&cutover).map(Cutover::named);
        let cursors =
            Cursors { slot, commits, position, horizon, resync, cutover, ..Cursors::default() };
        let record = record.get_or_insert(Checkpoint {
            claim: Claim { owner, term },
            epoch,
            heartbeat,
            cursors,
        });
        if let Some((target, cursor)) = Option::<String>::zip::<String>(target, cursor) {
            let cursor = TableCursor::decode(&cursor).map_err(|error| {
                Reason::StateUnreadable
                    .at(format!("saved progress of target table {target}"), error)
            })?;
            record.cursors.tables.insert(target, cursor);
        }
    }
    Ok(record)
}

/// Reads the claims that matter to the pipeline `id`.
pub async fn claims(session: &mut Session, id: &str) -> Result<Claims> {
    let mut claims = Claims::default();
    if !exist(session).await? {
        return Ok(claims);
    }
    let sql = format!(
        "SELECT target, pipeline, {} FROM _penstock_tables WHERE {}",
        Claims::sql_has_begun("`cursor`"),
        Claims::sql_condition("?")
    );
    for (key, pipeline, has_begun) in session.rows::<(String, String, bool)>(&sql, (id,)).await? {
        claims.add(&key, session.server.folds_table_names, pipeline, has_begun);
    }
    Ok(claims)
}

/// A worker's right to commit. The default fence matches no checkpoint, so it cannot commit anything.
#[derive(Clone, Default)]
pub struct Fence {
    id: String,
    token: String,
}

impl Fence {
    /// Writes a new token into the checkpoint. Fails if another worker did so after `seen` was read.
    pub async fn raise(
        session: &mut Session,
        id: &str,
        claim: &Claim,
        seen: Option<&Checkpoint>,
        slot: &str,
    ) -> Result<Self> {
        if !exist(session).await? {
            for definition in DEFINITIONS {
                session.command(definition).await?;
            }
        }
        let version = version(session, id).await?.unwrap_or(VERSION);
        for migration in &MIGRATIONS[version as usize - 1..] {
            session.command(migration).await?;
        }
        let fence = Self { id: id.into(), token: random_token() };
        let Claim { owner, term } = claim;
        match seen {
            None => {
                let sql = "INSERT IGNORE INTO _penstock_pipelines (id, token, version, owner, term, slot) VALUES (?, ?, ?, ?, ?, ?)";
                session.count(sql, (id, &fence.token, VERSION, owner, term, slot)).await?
            }
            Some(record) => {
                let sql = "UPDATE _penstock_pipelines SET token = ?, version = ?, owner = ?, term = ?, epoch = epoch + 1 WHERE id = ? AND epoch = ?";
                session.count(sql, (&fence.token, VERSION, owner, term, id, record.epoch)).await?
            }
        };
        fence.check(session).await?;
        Ok(fence)
    }

    pub async fn check(&self, session: &mut Session) -> Result<()> {
        let sql = "SELECT 1 FROM _penstock_pipelines WHERE id = ? AND token = ?";
        if session.rows::<u8>(sql, (&self.id, &self.token)).await?.is_empty() {
            return Err(self.lost());
        }
        Ok(())
    }

    pub async fn heartbeat(&self, session: &mut Session) -> Result<()> {
        let sql = "UPDATE _penstock_pipelines SET heartbeat = heartbeat + 1 WHERE";
        self.run_fenced(session, sql, Vec::new()).await
    }

    pub async fn announce(&self, session: &mut Session, links: &Links) -> Result<()> {
        self.check(session).await?;
        links::write(session, links).await
    }

    /// Writes the checkpoint in the open transaction.
    pub async fn checkpoint(
        &self,
        session: &mut Session,
        commits: i64,
        checkpoint: &CheckpointUpdate,
    ) -> Result<()> {
        let CheckpointUpdate { position, horizon, resync, cutover, tables, .. } = checkpoint;
        let sql = "UPDATE _penstock_pipelines SET commits = commits + 1, position = ?, horizon = ?, resync = ?, cutover = ? WHERE commits = ? AND";
        let values = vec![
            position.into(),
            horizon.into(),
            resync.into(),
            cutover.map(Cutover::name).into(),
            commits.into(),
        ];
        self.run_fenced(session, sql, values).await?;
        for (target, cursor) in tables {
            let sql = "DELETE FROM _penstock_tables WHERE target = ? AND (pipeline = ? OR retired)";
            session.count(sql, (target, &self.id)).await?;
            let sql = "INSERT IGNORE INTO _penstock_tables (target, pipeline, retired, `cursor`) VALUES (?, ?, ?, ?)";
            let is_retired = cursor.sweep == Sweep::Retired;
            let inserted =
                session.count(sql, (target, &self.id, is_retired, cursor.encode())).await?;
            if inserted == 0 {
                return Err(Reason::TargetConflict
                    .at(target, "another pipeline has started to write to this target table"));
            }
        }
        Ok(())
    }

    /// Deletes the pipeline's links, checkpoint and cursors.
    pub async fn forget(self, session: &mut Session) -> Result<()> {
        self.announce(session, &Links { pipeline: self.id.clone(), ..Links::default() }).await?;
        session.command("BEGIN").await?;
        self.run_fenced(session, "DELETE FROM _penstock_pipelines WHERE", Vec::new()).await?;
        session.count("DELETE FROM _penstock_tables WHERE pipeline = ?", (&self.id,)).await?;
        session.command("COMMIT").await
    }

    /// Runs a statement on the checkpoint, and fails if no row matches. `start` must end in WHERE or
    /// AND, because the condition on the pipeline's id and this worker's token is appended.
    async fn run_fenced(
        &self,
        session: &mut Session,
        start: &str,
        mut values: Vec<Value>,
    ) -> Result<()> {
        values.extend([&self.id, &self.token].map(Value::from));
        let matched = session.count(&format!("{start} id = ? AND token = ?"), values).await?;
        if matched == 0 {
            return Err(self.lost());
        }
        Ok(())
    }

    fn lost(&self) -> Problem {
        let detail = "another worker has taken over the pipeline's checkpoint in the target";
        Reason::Fenced.at(format!("pipeline {}", self.id), detail)
    }
}
