//! Runs a Backfill's chunks.
//!
//! A chunk is one statement, which checks the fence, updates the rows and stores the cursor. So a worker that is frozen
//! holds no lock. It waits for a lock far more briefly than `deadlock_timeout`, so it gives way before anyone is a victim.

use penstock_crds::state::{KeyPart, KeyRange};
use penstock_crds::{BackfillSpec, Problem, Reason};
use sqlparser::dialect::PostgreSqlDialect;
use tokio_postgres::error::SqlState;

use super::catalog;
use super::connect::{Server, Session, Settings};
use super::error::{Failure, explain};
use super::keys;
use super::sql::{identifier, join, literal, own_rows, qualified};
use crate::config::Endpoint;
use crate::connector::{self, Findings};
use crate::model::backfill::PipelineCursor;
use crate::model::backfill::{
    self, BackfillTable, CONTROL_TABLE, ChunkOutcome, Follower, StoredBackfill, fenced, refuse,
};
use crate::model::{Name, Result, Side, random_token};

const SETTINGS: Settings = &[("application_name", "penstock backfill"), ("lock_timeout", "2s")];
const CHUNK_LOCK_TIMEOUT: &str = "50ms";

/// A logical slot's reader has got as far as it has confirmed. A slot that has lost its WAL holds nothing up.
/// A WAL sender that is connected to a database serves a logical client, even while it holds no slot.
const FOLLOWERS: &str = "
    SELECT (pg_current_wal_flush_lsn() - '0/0')::int8, name, (position - '0/0')::int8 FROM (SELECT) AS one LEFT JOIN (
        SELECT format('replication slot %s', slot_name), coalesce(confirmed_flush_lsn, restart_lsn) FROM pg_replication_slots
        WHERE restart_lsn IS NOT NULL AND to_jsonb(pg_replication_slots) ->> 'wal_status' IS DISTINCT FROM 'lost'
        UNION ALL
        SELECT format('replica %s', coalesce(nullif(application_name, ''), pid::text)), replay_lsn FROM pg_stat_replication
        WHERE replay_lsn IS NOT NULL AND pid IN (SELECT pid FROM pg_stat_activity WHERE datid IS NULL)
    ) AS followers (name, position) ON true";

const HAS_HIDDEN_REPLICA: &str = "
    SELECT EXISTS (SELECT FROM pg_stat_replication WHERE state IS NULL AND pid IN (SELECT pid FROM pg_stat_activity WHERE datid IS NULL))";

pub struct Backfiller {
    server: Server,
    session: Session,
    table: BackfillTable,
    /// Names the table's own rows in a statement.
    rows: String,
    assignments: String,
    condition: String,
    control: String,
    id: String,
    token: String,
}

impl Backfiller {
    fn within(&self, range: &KeyRange) -> Result<String> {
        keys::within(&self.table.key, range, &self.table.name)
    }

    fn own_row(&self) -> String {
        format!("id = {} AND token = {}", literal(&self.id), literal(&self.token))
    }

    fn failure(&self, error: &Failure) -> Problem {
        explain(Side::Target, format!("table {}", self.table.name), error)
    }

    fn denied(&self, object: String, what: &str, grant: String) -> Problem {
        let user = identifier(self.server.user());
        Reason::MissingPrivilege
            .at(object, format!("user {user} may not {what}"))
            .fix_sql(Side::Target, format!("GRANT {grant} TO {user};"))
    }

    /// Aurora refuses every function about the WAL, unless logical decoding is on.
    fn can_see_wal(&self) -> bool {
        self.server.service.is_none() || self.server.is_logical()
    }

    async fn has_control_table(&self) -> Result<bool> {
        Ok(self.session.row("SELECT to_regclass($1) IS NOT NULL", &[&self.control]).await?.get(0))
    }

    async fn check_statement(&self) -> Result<()> {
        let Err(error) = self
            .session
            .query_once(&format!("EXPLAIN {}", connector::Backfiller::statement(self)))
            .await
        else {
            return Ok(());
        };
        let (name, problem) = (&self.table.name, self.failure(&error));
        let sql = "SELECT has_table_privilege($1, 'SELECT') AND has_table_privilege($1, 'UPDATE')";
        Err(match error.as_db_error() {
            Some(_)
                if problem.reason == Reason::MissingPrivilege
                    && !self.session.row(sql, &[&qualified(name)]).await?.get::<_, bool>(0) =>
            {
                self.denied(
                    format!("table {name}"),
                    "read and update it",
                    format!("SELECT, UPDATE ON {}", qualified(name)),
                )
            }
            Some(_) if problem.reason == Reason::MissingPrivilege => {
                backfill::denied_elsewhere(problem)
            }
            Some(error) if ["0A", "22", "3F", "42"].contains(&&error.code().code()[..2]) => {
                backfill::rejected(name, error.message())
            }
            _ => problem,
        })
    }

    async fn check_control_table(&self) -> Result<()> {
        let Self { control, session, table, .. } = self;
        let sql = "SELECT has_schema_privilege($2, 'CREATE'), has_table_privilege(id, 'SELECT') AND has_table_privilege(id, 'INSERT') AND has_table_privilege(id, 'UPDATE')
                   FROM to_regclass($1) AS id";
        let row = session.row(sql, &[control, &table.name.schema]).await?;
        let object = format!("control table {}", Name::new(&table.name.schema, CONTROL_TABLE));
        match (row.get(0), row.get(1)) {
            (false, None) => Err(self.denied(
                object,
                "create it",
                format!("CREATE ON SCHEMA {}", identifier(&table.name.schema)),
            )),
            (_, Some(false)) => Err(self.denied(
                object,
                "write to it",
                format!("SELECT, INSERT, UPDATE ON {control}"),
            )),
            _ => Ok(()),
        }
    }
}

impl connector::Backfiller for Backfiller {
    async fn open(endpoint: &Endpoint, id: &str, spec: &BackfillSpec) -> Result<Self> {
        for (object, text) in backfill::expressions(spec) {
            backfill::expression(&PostgreSqlDialect {}, &object, text)?;
        }
        let name = Name::parse(&spec.table, "public")?;
        let (server, session) = Server::find(endpoint, &[keys::BY_KEY, SETTINGS].concat()).await?;
        let found = catalog::tables(&session, &[&name])
            .await?
            .pop()
            .flatten()
            .filter(|table| b"rp".contains(&table.relation.kind));
        let found = found
            .ok_or_else(|| refuse(format!("table {name}"), "the database has no such table"))?;
        let relation = &found.relation;
        let key_columns = |names: &Vec<String>| -> Option<Vec<_>> {
            names
                .iter()
                .map(|name| {
                    Some(relation.attribute(name).filter(|column| column.never_null)?.to_column())
                })
                .collect()
        };
        let keys = relation
            .unique_indexes
            .iter()
            .filter_map(|index| Some((index.primary, key_columns(index.key.as_ref()?)?)));
        let (assignments, condition) = backfill::clauses(spec, identifier);
        let backfiller = Self {
            rows: own_rows(&name, found.is_partitioned()),
            control: qualified(&Name::new(&name.schema, CONTROL_TABLE)),
            table: BackfillTable {
                columns: relation.attributes.iter().map(catalog::Attribute::to_column).collect(),
                key: keys
                    .min_by_key(|(is_primary, _)| !is_primary)
                    .map(|(_, key)| key)
                    .unwrap_or_default(),
                estimated_rows: found.estimated_rows(),
                name,
            },
            server,
            session,
            assignments,
            condition,
            id: id.into(),
            token: random_token(),
        };
        if !relation.reachable {
            let schema = identifier(&relation.name.schema);
            return Err(backfiller.denied(
                format!("schema {schema}"),
                "use it",
                format!("USAGE ON SCHEMA {schema}"),
            ));
        }
        Ok(backfiller)
    }

    fn table(&self) -> &BackfillTable {
        &self.table
    }

    fn statement(&self) -> String {
        format!("UPDATE {} SET {} WHERE {}", self.rows, self.assignments, self.condition)
    }

    async fn inspect(&mut self, _: &BackfillSpec, findings: &mut Findings) -> Result<()> {
        findings.problems.extend(self.check_statement().await.err());
        findings.problems.extend(self.check_control_table().await.err());
        findings.warnings.extend(self.server.tls_warning());
        if !self.can_see_wal() {
            findings.warnings.push(Reason::LagUnknown.at(
                self.server.label(),
                "this service does not say how far its replicas are behind",
            ));
        } else if self.session.once(HAS_HIDDEN_REPLICA).await?.get(0) {
            let user = identifier(self.server.user());
            let warning = Reason::LagUnknown.at(
                self.server.label(),
                format!("user {user} may not see how far the replicas have replayed"),
            );
            findings
                .warnings
                .push(warning.fix_sql(Side::Target, format!("GRANT pg_read_all_stats TO {user};")));
        }
        Ok(())
    }

    async fn pipelines(&mut self) -> Result<Vec<PipelineCursor>> {
        let sql = "SELECT nspname, bool_and(has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT'))
                   FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                   WHERE relname IN ('_penstock_pipelines', '_penstock_tables') AND relkind = 'r' GROUP BY 1 HAVING count(*) = 2";
        let mut pipelines = Vec::new();
        for row in self.session.rows(sql, &[]).await? {
            let schema: String = row.get(0);
            let [checkpoints, cursors] = ["_penstock_pipelines", "_penstock_tables"]
                .map(|name| qualified(&Name::new(&schema, name)));
            if row.get(1) {
                let sql = format!(
                    "SELECT id, target, cursor FROM {checkpoints} JOIN {cursors} ON pipeline = id WHERE starts_with(target, $1) AND NOT retired AND cutover IS NULL"
                );
                let rows = self.session.rows(&sql, &[&self.table.name.to_string()]).await?;
                pipelines.extend(rows.iter().map(|row| PipelineCursor {
                    pipeline: row.get(0),
                    key: row.get(1),
                    cursor: row.get(2),
                }));
            } else if schema == self.table.name.schema {
                let what =
                    "read them, and so cannot tell whether a Pipeline writes the columns to set";
                return Err(self.denied(
                    "the Pipelines' control tables".into(),
                    what,
                    format!("SELECT ON {checkpoints}, {cursors}"),
                ));
            }
        }
        Ok(pipelines)
    }

    async fn load(&mut self) -> Result<Option<StoredBackfill>> {
        if !self.has_control_table().await? {
            return Ok(None);
        }
        let row = self
            .session
            .rows(
                &format!("SELECT cursor, rows_changed FROM {} WHERE id = $1", self.control),
                &[&self.id],
            )
            .await?
            .pop();
        Ok(row.map(|row| StoredBackfill { cursor: row.get(0), rows_changed: row.get(1) }))
    }

    async fn take_over(&mut self, first: &str) -> Result<StoredBackfill> {
        let Self { session, control, id, token, .. } = &*self;
        if !self.has_control_table().await? {
            let columns = r#"id text COLLATE "C" PRIMARY KEY, token text NOT NULL, cursor text NOT NULL, rows_changed bigint NOT NULL"#;
            // Two Backfills that create it at once would collide in the catalog.
            let lock = format!("SELECT pg_advisory_xact_lock(hashtext({}))", literal(control));
            session
                .batch(&format!("{lock}; CREATE TABLE IF NOT EXISTS {control} ({columns})"))
                .await?;
        }
        let sql = format!(
            "INSERT INTO {control} VALUES ($1, $2, $3, 0) ON CONFLICT (id) DO UPDATE SET token = $2 RETURNING cursor, rows_changed"
        );
        let row = session.row(&sql, &[id, token, &first]).await?;
        session.batch(&format!("SET lock_timeout = '{CHUNK_LOCK_TIMEOUT}'")).await?;
        Ok(StoredBackfill { cursor: row.get(0), rows_changed: row.get(1) })
    }

    async fn restart(&mut self, first: &str) -> Result<()> {
        let sql = format!(
            "UPDATE {} SET cursor = $1, rows_changed = 0 WHERE {} RETURNING id",
            self.control,
            self.own_row()
        );
        self.session.rows(&sql, &[&first]).await?.pop().map(drop).ok_or_else(|| fenced(&self.id))
    }

    async fn last_key(&mut self) -> Result<Option<Vec<KeyPart>>> {
        keys::last(&self.session, &self.rows, &self.table.key)
            .await
            .map_err(|error| self.failure(&error))
    }

    async fn boundary(&mut self, range: &KeyRange, rows: usize) -> Result<Option<Vec<KeyPart>>> {
        keys::boundary(&self.session, &self.rows, &self.table.key, &self.within(range)?, rows)
            .await
            .map_err(|error| self.failure(&error))
    }

    fn condition_for(&self, key: &[KeyPart]) -> String {
        join(
            self.table.key.iter().zip(key).map(|(column, part)| {
                format!("{} = {}", identifier(&column.name), literal(&part.text))
            }),
            " AND ",
        )
    }

    async fn update(&mut self, range: &KeyRange, cursor: &str) -> Result<ChunkOutcome> {
        let (control, own_row) = (&self.control, self.own_row());
        let sql = format!(
            "WITH _penstock_fence AS (SELECT FROM {control} WHERE {own_row} FOR UPDATE),
                  _penstock_changed AS ({} AND {} AND EXISTS (TABLE _penstock_fence) RETURNING 1)
             UPDATE {control} SET cursor = {}, rows_changed = rows_changed + (SELECT count(*) FROM _penstock_changed)
             WHERE {own_row} RETURNING rows_changed",
            self.statement(),
            self.within(range)?,
            literal(cursor),
        );
        match self.session.query_once(&sql).await {
            Ok(rows) => rows
                .first()
                .map(|row| ChunkOutcome::Committed(row.get(0)))
                .ok_or_else(|| fenced(&self.id)),
            Err(error)
                if error.code().is_some_and(|code| {
                    *code == SqlState::LOCK_NOT_AVAILABLE || code.code().starts_with("40")
                }) =>
            {
                Ok(ChunkOutcome::GaveWay)
            }
            Err(error) => Err(match self.failure(&error) {
                Problem {
                    reason: Reason::TargetRejectedRow | Reason::UnexpectedError,
                    object,
                    detail,
                    ..
                } => Reason::RowFailed.at(object, detail),
                problem => problem,
            }),
        }
    }

    async fn count(&mut self, range: &KeyRange) -> Result<i64> {
        let sql = format!(
            "SELECT count(*) FROM {} WHERE {} AND {}",
            self.rows,
            self.condition,
            self.within(range)?
        );
        Ok(self.session.once(&sql).await?.get(0))
    }

    async fn followers(&mut self) -> Result<(i64, Vec<Follower>)> {
        if !self.can_see_wal() {
            return Ok((0, Vec::new()));
        }
        let rows = self.session.rows(FOLLOWERS, &[]).await?;
        let follower = |row: &tokio_postgres::Row| {
            Some(Follower { name: row.get::<_, Option<String>>(1)?, position: row.get(2) })
        };
        Ok((rows[0].get(0), rows.iter().filter_map(follower).collect()))
    }
}
