//! The control tables: each pipeline's commit record, which is also its fence.
//!
//! A lease cannot stop a frozen worker from writing when it wakes. So every transaction ends by
//! updating the record where it still holds this worker's token. That takes the row's lock, which a
//! successor needs too: either the commit lands first and the successor reads it, or it finds
//! another token and nothing commits.

use std::collections::{BTreeMap, HashMap};

use penstock_crds::state::{Cursors, Cutover, Sweep, TableCursor};
use penstock_crds::{Document, FormatError, Problem, Reason};
use tokio_postgres::error::SqlState;

use super::create;
use super::queue::{Param, Statement};
use crate::engine::{Checkpoint, Claim, Record};
use crate::model::{Links, Name, Result, TableClaim, random_token, rival_claims};
use crate::postgres::connect::{Params, Session};
use crate::postgres::links;
use crate::postgres::sql::{identifier, qualified};

/// Each takes the control tables from one version of the record to the next, when a worker fences a
/// record of that version. Other pipelines share the tables, so a statement only adds, and can run twice.
/// `$home` stands for their schema.
const MIGRATIONS: &[&str] = &[];
const VERSION: i32 = 1 + MIGRATIONS.len() as i32;

pub const PIPELINES: &str = "_penstock_pipelines";
pub const TABLES: &str = "_penstock_tables";

fn table(schema: &str, name: &str) -> String {
    qualified(&Name::new(schema, name))
}

fn definitions(schema: &str) -> Vec<String> {
    vec![
        format!(
            r#"CREATE TABLE IF NOT EXISTS {} (
                id text COLLATE "C" PRIMARY KEY, version integer NOT NULL, owner text NOT NULL, term bigint NOT NULL,
                epoch bigint NOT NULL DEFAULT 1, token text NOT NULL, heartbeat bigint NOT NULL DEFAULT 0,
                slot text NOT NULL, commits bigint NOT NULL DEFAULT 0, position text, horizon text, resync text,
                cutover text)"#,
            table(schema, PIPELINES)
        ),
        format!(
            r#"CREATE TABLE IF NOT EXISTS {} (
                target text COLLATE "C" PRIMARY KEY, pipeline text COLLATE "C" NOT NULL, retired boolean NOT NULL,
                cursor text NOT NULL)"#,
            table(schema, TABLES)
        ),
    ]
}

/// The schemas with control tables that this user can read. A record stays where it was made, even
/// if the spec comes to name another schema.
async fn homes(session: &Session) -> Result<Vec<String>> {
    let sql = "SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
               WHERE relname IN ($1, $2) AND relkind = 'r'
                 AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
               GROUP BY 1 HAVING count(*) = 2 ORDER BY 1";
    Ok(session.rows(sql, &[&PIPELINES, &TABLES]).await?.iter().map(|row| row.get(0)).collect())
}

/// The schema that holds the pipeline's record, if it has one of a version that can be read.
pub async fn locate(session: &Session, id: &str) -> Result<Option<String>> {
    Ok(locate_version(session, id).await?.map(|(home, _)| home))
}

async fn locate_version(session: &Session, id: &str) -> Result<Option<(String, i32)>> {
    for home in homes(session).await? {
        let sql = format!("SELECT version FROM {} WHERE id = $1", table(&home, PIPELINES));
        match session.rows(&sql, &[&id]).await?.first().map(|row| row.get(0)) {
            None => {}
            Some(found @ 1..=VERSION) => return Ok(Some((home, found))),
            Some(found) => {
                let error = FormatError::Version { found: found as u32, supported: VERSION as u32 };
                return Err(Reason::StateUnreadable
                    .at(format!("record of {id} in {}", Name::new(home, PIPELINES)), error));
            }
        }
    }
    Ok(None)
}

pub async fn read(session: &Session, id: &str) -> Result<Option<Record>> {
    let Some(home) = locate(session, id).await? else { return Ok(None) };
    let sql = format!(
        "SELECT owner, term, epoch, heartbeat, slot, commits, position, horizon, resync, cutover, target, cursor
         FROM {} LEFT JOIN {} ON pipeline = id WHERE id = $1",
        table(&home, PIPELINES),
        table(&home, TABLES),
    );
    let rows = session.rows(&sql, &[&id]).await?;
    let mut tables = BTreeMap::new();
    for row in &rows {
        let Some(target) = row.get::<_, Option<String>>("target") else { continue };
        let cursor = TableCursor::decode(row.get("cursor"));
        let cursor = cursor
            .map_err(|error| Reason::StateUnreadable.at(format!("cursor of {target}"), error))?;
        tables.insert(target, cursor);
    }
    Ok(rows.first().map(|row| Record {
        claim: Claim { owner: row.get("owner"), term: row.get("term") },
        epoch: row.get("epoch"),
        heartbeat: row.get("heartbeat"),
        cursors: Cursors {
            slot: row.get("slot"),
            commits: row.get("commits"),
            position: row.get("position"),
            horizon: row.get("horizon"),
            resync: row.get("resync"),
            cutover: row.get::<_, Option<&str>>("cutover").map(Cutover::named),
            tables,
        },
    }))
}

/// The target tables that other pipelines feed, each with that pipeline's id.
pub async fn fed_by_others(session: &Session, id: &str) -> Result<HashMap<String, String>> {
    let mut claims = Vec::new();
    for home in homes(session).await? {
        let sql = format!(
            r#"SELECT split_part(target, ' < ', 1), pipeline, cursor NOT LIKE '%"phase":"due"%' FROM {}
               WHERE NOT retired AND (pipeline <> $1 OR target LIKE '% < %')"#,
            table(&home, TABLES)
        );
        let rows = session.rows(&sql, &[&id]).await?;
        claims.extend(rows.iter().map(|row| TableClaim {
            table: row.get(0),
            pipeline: row.get(1),
            has_begun: row.get(2),
        }));
    }
    Ok(rival_claims(id, claims))
}

/// The default one holds no record, so nothing commits behind it.
#[derive(Clone, Default)]
pub struct Fence {
    id: String,
    token: String,
    pub home: String,
    pipelines: String,
    tables: String,
}

impl Fence {
    pub async fn raise(
        session: &Session,
        id: &str,
        claim: &Claim,
        seen: Option<&Record>,
        slot: &str,
        home: &str,
    ) -> Result<Self> {
        let (located, homes) = tokio::try_join!(locate_version(session, id), homes(session))?;
        let (home, version) = located.unwrap_or((home.into(), VERSION));
        for migration in &MIGRATIONS[version as usize - 1..] {
            create::run(session, vec![migration.replace("$home", &identifier(&home))]).await?;
        }
        if !homes.contains(&home) {
            let missing = session
                .rows("SELECT FROM pg_namespace WHERE nspname = $1", &[&home])
                .await?
                .is_empty();
            let schema =
                missing.then(|| format!("CREATE SCHEMA IF NOT EXISTS {}", identifier(&home)));
            create::run(session, schema.into_iter().chain(definitions(&home)).collect()).await?;
        }
        let fence = Self {
            id: id.into(),
            token: random_token(),
            pipelines: table(&home, PIPELINES),
            tables: table(&home, TABLES),
            home,
        };
        let sql = format!(
            "INSERT INTO {} AS record (id, token, version, owner, term, slot) VALUES ($1, $2, $3, $4, $5, $6)
             ON CONFLICT (id) DO UPDATE SET token = $2, version = $3, owner = $4, term = $5, epoch = record.epoch + 1
             WHERE record.epoch = $7 RETURNING true",
            fence.pipelines
        );
        let epoch = seen.map(|record| record.epoch);
        fence.hit(session, &sql, &[&VERSION, &claim.owner, &claim.term, &slot, &epoch]).await?;
        Ok(fence)
    }

    pub async fn check(&self, session: &Session) -> Result<()> {
        self.hit(
            session,
            &format!("SELECT FROM {} WHERE id = $1 AND token = $2", self.pipelines),
            &[],
        )
        .await
    }

    pub async fn heartbeat(&self, session: &Session) -> Result<()> {
        let sql = format!(
            "UPDATE {} SET heartbeat = heartbeat + 1 WHERE id = $1 AND token = $2 RETURNING true",
            self.pipelines
        );
        self.hit(session, &sql, &[]).await
    }

    pub async fn announce(&self, session: &Session, links: &Links) -> Result<()> {
        let statements = links::statements(session, &self.home, links).await?;
        if statements.is_empty() {
            return Ok(());
        }
        self.check(session).await?;
        match create::run(session, statements).await {
            // A pipeline could always run without DDL, so a missing privilege or an event trigger
            // must not stop it now.
            Err(problem) if !problem.reason.is_transient() => {
                let (home, detail) = (&self.home, problem.detail);
                tracing::warn!(
                    "the pipeline cannot keep its domain in schema {home} up to date, so other pipelines may misjudge a loop through it: {detail}"
                );
                Ok(())
            }
            announced => announced,
        }
    }

    /// How a checkpoint or a cursor fails if its row is not this worker's. It has to be an error on the
    /// server, since the COMMIT is already on its way.
    pub const REFUSED: SqlState = SqlState::DIVISION_BY_ZERO;

    fn refusing(write: &str, params: Vec<Param>) -> Statement {
        Statement {
            sql: format!("WITH fenced AS ({write} RETURNING true) SELECT 1 / count(*) FROM fenced"),
            params,
        }
    }

    pub fn checkpoint(&self, commits: i64, checkpoint: &Checkpoint) -> Statement {
        let sql = format!(
            "UPDATE {} SET commits = commits + 1, position = $4, horizon = $5, resync = $6, cutover = $7
             WHERE id = $1 AND token = $2 AND commits = $3",
            self.pipelines
        );
        let Checkpoint { position, horizon, resync, cutover, .. } = checkpoint;
        let (id, token, cutover) =
            (self.id.clone(), self.token.clone(), cutover.map(Cutover::name));
        let [position, horizon, resync] =
            [position, horizon, resync].map(|text| Box::new(text.clone()));
        Self::refusing(
            &sql,
            vec![
                Box::new(id),
                Box::new(token),
                Box::new(commits),
                position,
                horizon,
                resync,
                Box::new(cutover),
            ],
        )
    }

    pub fn store(&self, target: &str, cursor: &TableCursor) -> Statement {
        let sql = format!(
            "INSERT INTO {} AS fed (target, pipeline, cursor, retired) VALUES ($1, $2, $3, $4)
             ON CONFLICT (target) DO UPDATE SET pipeline = $2, cursor = $3, retired = $4
             WHERE fed.pipeline = $2 OR fed.retired",
            self.tables
        );
        let retired = Box::new(cursor.sweep == Sweep::Retired);
        let [target, id, cursor] = [target.into(), self.id.clone(), cursor.encode()].map(Box::new);
        Self::refusing(&sql, vec![target, id, cursor, retired])
    }

    pub fn lost(&self) -> Problem {
        Reason::Fenced
            .at(format!("pipeline {}", self.id), "its record in the target has changed hands")
    }

    pub fn taken(target: &str) -> Problem {
        Reason::TargetConflict.at(target, "another pipeline has taken it")
    }

    pub async fn forget(self, session: &Session) -> Result<()> {
        self.announce(session, &Links { pipeline: self.id.clone(), ..Links::default() }).await?;
        let sql = format!(
            "WITH record AS (DELETE FROM {} WHERE id = $1 AND token = $2 RETURNING id),
                  cursors AS (DELETE FROM {} WHERE pipeline IN (TABLE record))
             TABLE record",
            self.pipelines, self.tables
        );
        self.hit(session, &sql, &[]).await
    }

    /// Runs a statement that takes the id and the token, and returns a row only if they hold.
    async fn hit(&self, session: &Session, sql: &str, more: Params<'_>) -> Result<()> {
        let own: Params = &[&self.id, &self.token];
        match session.rows(sql, &[own, more].concat()).await?.is_empty() {
            false => Ok(()),
            true => Err(self.lost()),
        }
    }
}
