//! Runs a Backfill's chunks.
//!
//! InnoDB ends a deadlock by rolling back the smaller transaction, which would be the application's. So a chunk first
//! locks its rows without waiting. And the server ends its session if the worker is silent in the middle of a chunk.

use mysql_async::prelude::Queryable;
use mysql_async::{Error, Value};
use penstock_crds::state::{KeyPart, KeyRange};
use penstock_crds::{BackfillSpec, Problem, Reason};
use sqlparser::dialect::MySqlDialect;
use sqlparser::tokenizer::Token;

use super::catalog::{self, Attribute};
use super::error::explain;
use super::grants::Grants;
use super::ranges::Key;
use super::session::Session;
use super::sql::{identifier, qualified};
use super::url::Url;
use crate::config::Endpoint;
use crate::connector::{self, Findings};
use crate::model::backfill::{
    self, BackfillTable, CONTROL_TABLE, ChunkOutcome, Follower, PipelineCursor, StoredBackfill,
    fenced, refuse,
};
use crate::model::{Name, Result, Side, random_token};

/// Unlike a pipeline's writes, these are checked as the application's are.
const SETTINGS: &str =
    "SET foreign_key_checks = 1, innodb_lock_wait_timeout = 1, lock_wait_timeout = 1,
                            sql_mode = CONCAT(REPLACE(@@sql_mode, ',ALLOW_INVALID_DATES', ''), ',ERROR_FOR_DIVISION_BY_ZERO')";
const DURING_A_CHUNK: &str = "SET wait_timeout = 2";
const AFTERWARDS: &str = "SET wait_timeout = 86400";
/// A wait has timed out, a deadlock was ended, or NOWAIT has met a lock.
const LOCK_ERRORS: [u16; 3] = [1205, 1213, 3572];

pub struct Backfiller {
    session: Session,
    table: BackfillTable,
    /// Names the table in a statement, with its key's index.
    rows: String,
    assignments: String,
    condition: String,
    control: Name,
    id: String,
    token: String,
}

/// The server assigns from left to right, so one expression would see another's new value.
fn check_expressions(spec: &BackfillSpec) -> Result<()> {
    for ((object, text), own) in
        backfill::expressions(spec).zip(spec.set.keys().map(Some).chain([None]))
    {
        let tokens = backfill::expression(&MySqlDialect {}, &object, text)?;
        if text.contains("/*!") || tokens.iter().any(|token| matches!(token, Token::Placeholder(_)))
        {
            return Err(refuse(object, "it contains a comment or a parameter placeholder"));
        }
        let is_read = |column: &&String| {
            tokens.iter().any(|token| matches!(token, Token::Word(word) if word.value.eq_ignore_ascii_case(column)))
        };
        if let Some(other) =
            spec.set.keys().take_while(|column| own.is_some_and(|own| own != *column)).find(is_read)
        {
            return Err(refuse(
                object,
                format!("it reads {other}, which is also being set, and MySQL would give it the new value"),
            )
            .fix(format!("Write out what {other} is set to in place of {other}, or make two Backfills.")));
        }
    }
    Ok(())
}

impl Backfiller {
    fn key(table: &BackfillTable) -> Key<'_> {
        Key::new(&table.key, &table.name)
    }

    async fn has_table(&mut self, name: &Name) -> Result<bool> {
        Ok(catalog::tables(&mut self.session, &[name]).await?.pop().flatten().is_some())
    }

    async fn check_statement(&mut self, grants: &Grants) -> Result<()> {
        let sql = format!("EXPLAIN {}", connector::Backfiller::statement(self));
        let Err(error) = self.session.execute(&sql).await else { return Ok(()) };
        let name = &self.table.name;
        let problem = explain(Side::Target, format!("table {name}"), &error);
        Err(match error {
            _ if problem.reason == Reason::MissingPrivilege
                && ["SELECT", "UPDATE"]
                    .iter()
                    .all(|privilege| grants.include_table(privilege, name)) =>
            {
                backfill::denied_elsewhere(problem)
            }
            _ if problem.reason == Reason::MissingPrivilege => problem.fix_sql(
                Side::Target,
                format!("GRANT SELECT, UPDATE ON {} TO {};", qualified(name), grants.account),
            ),
            Error::Server(error)
                if problem.reason == Reason::CatalogChanged || !problem.reason.is_transient() =>
            {
                backfill::rejected(name, &error.message)
            }
            _ => problem,
        })
    }

    /// Runs the chunk's statements, short of the COMMIT. Returns `None` if another worker has taken over.
    async fn write(
        &mut self,
        (within, values): (String, Vec<Value>),
        cursor: &str,
    ) -> mysql_async::Result<Option<i64>> {
        let (update, control) = (connector::Backfiller::statement(self), qualified(&self.control));
        let Self { session: Session { connection, thread, .. }, rows, id, token, .. } = self;
        let fence =
            format!("SELECT rows_changed FROM {control} WHERE id = ? AND token = ? FOR UPDATE");
        let Some(before): Option<i64> =
            thread.watch(connection.exec_first(fence, (&*id, &*token))).await?
        else {
            return Ok(None);
        };
        thread
            .watch(connection.exec_drop(
                format!("SELECT COUNT(*) FROM {rows} WHERE {within} FOR UPDATE NOWAIT"),
                values.clone(),
            ))
            .await?;
        thread.watch(connection.exec_drop(format!("{update} AND {within}"), values)).await?;
        let total = before + connection.affected_rows() as i64;
        let save = format!("UPDATE {control} SET `cursor` = ?, rows_changed = ? WHERE id = ?");
        thread.watch(connection.exec_drop(save, (cursor, total, &*id))).await?;
        Ok(Some(total))
    }

    /// The server's message is shown only as far as it cannot quote a value.
    fn row_failure(&self, error: &Error) -> Problem {
        let object = format!("table {}", self.table.name);
        let problem = explain(Side::Target, &object, error);
        let detail = match error {
            Error::Server(error) if error.code == 1062 => {
                format!(
                    "a value would be there twice in the unique index {}",
                    error.message.rsplit(' ').next().unwrap_or_default()
                )
            }
            Error::Server(error) if matches!(error.code, 1242 | 1365 | 1451 | 1452) => {
                format!("{} (error {})", error.message, error.code)
            }
            Error::Server(_)
                if matches!(
                    problem.reason,
                    Reason::TargetRejectedRow | Reason::UnexpectedError
                ) =>
            {
                problem.detail
            }
            _ => return problem,
        };
        Reason::RowFailed.at(object, detail)
    }
}

impl connector::Backfiller for Backfiller {
    async fn open(endpoint: &Endpoint, id: &str, spec: &BackfillSpec) -> Result<Self> {
        check_expressions(spec)?;
        let url = Url::parse(endpoint)?;
        let mut session = Session::open(&url).await?;
        session.command(SETTINGS).await?;
        let name = session.server.stored(&Name::parse(&spec.table, &url.database)?);
        let Some(found) = catalog::tables(&mut session, &[&name]).await?.pop().flatten() else {
            let grant = format!(
                "GRANT SELECT, UPDATE ON {} TO {};",
                qualified(&name),
                Grants::read(&mut session).await?.account
            );
            let problem = refuse(
                format!("table {name}"),
                "the database has no such table, or the user may not see it",
            );
            return Err(problem.fix("Correct spec.table.").or_sql(Side::Target, grant));
        };
        if found.engine.as_deref() != Some("InnoDB") {
            return Err(refuse(
                format!("table {name}"),
                "it is not an InnoDB table, so its rows cannot commit together with the cursor",
            ));
        }
        let (index, key) = found.choose_key().unwrap_or_default();
        let (assignments, condition) = backfill::clauses(spec, identifier);
        Ok(Self {
            session,
            rows: format!("{} FORCE INDEX ({})", qualified(&name), identifier(&index)),
            control: Name::new(&name.schema, CONTROL_TABLE),
            table: BackfillTable {
                columns: found.columns.iter().map(Attribute::to_column).collect(),
                key: key.iter().map(|&place| found.columns[place].to_column()).collect(),
                estimated_rows: found.estimated_rows,
                name,
            },
            assignments,
            condition,
            id: id.into(),
            token: random_token(),
        })
    }

    fn table(&self) -> &BackfillTable {
        &self.table
    }

    fn statement(&self) -> String {
        format!("UPDATE {} SET {} WHERE {}", self.rows, self.assignments, self.condition)
    }

    async fn inspect(&mut self, spec: &BackfillSpec, findings: &mut Findings) -> Result<()> {
        let grants = Grants::read(&mut self.session).await?;
        findings.problems.extend(self.check_statement(&grants).await.err());
        let (control, Name { schema, name }) = (self.control.clone(), self.table.name.clone());
        let needed = if self.has_table(&control).await? {
            &["SELECT", "INSERT", "UPDATE"][..]
        } else {
            &["CREATE", "SELECT", "INSERT", "UPDATE"]
        };
        if !needed.iter().all(|privilege| grants.include_table(privilege, &control)) {
            let problem = Reason::MissingPrivilege.at(
                format!("control table {control}"),
                format!("user {} may not create it and write to it", grants.account),
            );
            findings.problems.push(problem.fix_sql(
                Side::Target,
                format!(
                    "GRANT CREATE, SELECT, INSERT, UPDATE ON {} TO {};",
                    qualified(&control),
                    grants.account
                ),
            ));
        }
        if spec.max_replication_lag.is_some() || spec.max_rows_per_second.is_none() {
            findings.warnings.push(Reason::LagUnknown.at(
                "spec.maxReplicationLag",
                "a MySQL or MariaDB server does not know how far its replicas are behind",
            ));
        }
        let sql = "SELECT DISTINCT column_name FROM information_schema.statistics WHERE table_schema = ? AND table_name = ?";
        let indexed: Vec<Option<String>> = self.session.rows(sql, (schema, name)).await?;
        for column in indexed.iter().flatten().filter(|column| spec.set.contains_key(*column)) {
            findings.warnings.push(Reason::DeadlockRisk.at(
                format!("column {column}"),
                "it has an index, through which the application could deadlock with a chunk",
            ));
        }
        Ok(())
    }

    async fn pipelines(&mut self) -> Result<Vec<PipelineCursor>> {
        let sql = "SELECT table_schema FROM information_schema.tables WHERE table_name IN ('_penstock_pipelines', '_penstock_tables') GROUP BY 1 HAVING COUNT(*) = 2";
        let mut pipelines = Vec::new();
        for schema in
            self.session.query::<String>(sql).await?.iter().map(|schema| identifier(schema))
        {
            let sql = format!(
                "SELECT id, target, `cursor` FROM {schema}._penstock_pipelines JOIN {schema}._penstock_tables ON pipeline = id
                 WHERE LOCATE(?, target) = 1 AND NOT retired AND cutover IS NULL"
            );
            let rows = self.session.rows(&sql, (self.table.name.to_string(),)).await?;
            pipelines.extend(rows.into_iter().map(|(pipeline, key, cursor)| PipelineCursor {
                pipeline,
                key,
                cursor,
            }));
        }
        Ok(pipelines)
    }

    async fn load(&mut self) -> Result<Option<StoredBackfill>> {
        if !self.has_table(&self.control.clone()).await? {
            return Ok(None);
        }
        let sql =
            format!("SELECT `cursor`, rows_changed FROM {} WHERE id = ?", qualified(&self.control));
        Ok(self
            .session
            .rows(&sql, (&self.id,))
            .await?
            .pop()
            .map(|(cursor, rows_changed)| StoredBackfill { cursor, rows_changed }))
    }

    async fn take_over(&mut self, first: &str) -> Result<StoredBackfill> {
        let control = qualified(&self.control);
        if !self.has_table(&self.control.clone()).await? {
            let columns = "id VARBINARY(1024) PRIMARY KEY, token VARBINARY(64) NOT NULL, `cursor` LONGTEXT NOT NULL, rows_changed BIGINT NOT NULL";
            self.session.command(&format!("CREATE TABLE IF NOT EXISTS {control} ({columns}) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4")).await?;
        }
        let sql =
            format!("INSERT INTO {control} VALUES (?, ?, ?, 0) ON DUPLICATE KEY UPDATE token = ?");
        self.session.count(&sql, (&self.id, &self.token, first, &self.token)).await?;
        self.load().await?.ok_or_else(|| fenced(&self.id))
    }

    async fn restart(&mut self, first: &str) -> Result<()> {
        let sql = format!(
            "UPDATE {} SET `cursor` = ?, rows_changed = 0 WHERE id = ? AND token = ?",
            qualified(&self.control)
        );
        let matched = self.session.count(&sql, (first, &self.id, &self.token)).await?;
        if matched == 1 { Ok(()) } else { Err(fenced(&self.id)) }
    }

    async fn last_key(&mut self) -> Result<Option<Vec<KeyPart>>> {
        Self::key(&self.table).last(&mut self.session, &self.rows).await
    }

    async fn boundary(&mut self, range: &KeyRange, rows: usize) -> Result<Option<Vec<KeyPart>>> {
        Self::key(&self.table).boundary(&mut self.session, &self.rows, range, rows).await
    }

    fn condition_for(&self, key: &[KeyPart]) -> String {
        Self::key(&self.table).describe(key)
    }

    async fn update(&mut self, range: &KeyRange, cursor: &str) -> Result<ChunkOutcome> {
        let within = Self::key(&self.table).within(range)?;
        self.session.command(DURING_A_CHUNK).await?;
        self.session.command("START TRANSACTION").await?;
        let outcome = match self.write(within, cursor).await {
            Ok(Some(total)) => Ok(ChunkOutcome::Committed(total)),
            Ok(None) => Err(fenced(&self.id)),
            Err(Error::Server(error)) if LOCK_ERRORS.contains(&error.code) => {
                Ok(ChunkOutcome::GaveWay)
            }
            Err(error) => Err(self.row_failure(&error)),
        };
        let end =
            if matches!(outcome, Ok(ChunkOutcome::Committed(_))) { "COMMIT" } else { "ROLLBACK" };
        let ended = self.session.command(end).await;
        let outcome = outcome.and_then(|outcome| ended.map(|()| outcome))?;
        self.session.command(AFTERWARDS).await?;
        Ok(outcome)
    }

    async fn count(&mut self, range: &KeyRange) -> Result<i64> {
        let (within, values) = Self::key(&self.table).within(range)?;
        let sql =
            format!("SELECT COUNT(*) FROM {} WHERE {} AND {within}", self.rows, self.condition);
        Ok(self.session.rows(&sql, values).await?.pop().unwrap_or_default())
    }

    async fn followers(&mut self) -> Result<(i64, Vec<Follower>)> {
        Ok((0, Vec::new()))
    }
}
