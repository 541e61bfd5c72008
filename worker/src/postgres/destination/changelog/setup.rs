//! Checks, creates, opens and ends a pipeline's change log.

use jiff::Timestamp;
use penstock_crds::Reason;

use super::log::{Commit, OpenLog};
use super::upkeep::Upkeep;
use crate::connector::LogRequest;
use crate::model::{Name, Result, Side};
use crate::postgres::changelog::records::{CHANNEL, LogRecord, Records, VERSION, object};
use crate::postgres::connect::Session;
use crate::postgres::destination::connection::Target;
use crate::postgres::destination::control::{self, Fence};
use crate::postgres::destination::{ddl, history};
use crate::postgres::sql::{identifier, literal, qualified};

/// If DDL is queued behind the writer, this session would wait behind that, and the writer for this session.
const READER_SETTINGS: &str = "SET lock_timeout = '3s'";

/// What the catalog says of the log's name.
struct Found {
    has_schema: bool,
    may_create: bool,
    /// `None` if there is no such table.
    columns: Option<Vec<String>>,
    may_write: bool,
    may_spill: bool,
}

async fn look_up(session: &Session, log: &Name) -> Result<Found> {
    let sql = "SELECT n.oid IS NOT NULL, coalesce(has_schema_privilege(n.oid, 'CREATE'), has_database_privilege(current_database(), 'CREATE')),
                      (SELECT array_agg(attname || ' ' || typname) FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
                       WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
                      (has_table_privilege(c.oid, 'SELECT') AND has_table_privilege(c.oid, 'INSERT') AND has_table_privilege(c.oid, 'DELETE')) IS TRUE,
                      has_database_privilege(current_database(), 'TEMPORARY')
               FROM (SELECT) AS one LEFT JOIN pg_namespace n ON nspname = $1 LEFT JOIN pg_class c ON relnamespace = n.oid AND relname = $2";
    let row = session.row(sql, &[&log.schema, &log.name]).await?;
    Ok(Found {
        has_schema: row.get(0),
        may_create: row.get(1),
        columns: row.get(2),
        may_write: row.get(3),
        may_spill: row.get(4),
    })
}

fn create_table(log: &Name) -> String {
    format!(
        "CREATE TABLE {} (seq bigint PRIMARY KEY, {})",
        qualified(log),
        history::column_definitions().join(", ")
    )
}

/// Returns whether the log's table exists.
pub async fn check(target: &Target, log: &Name) -> Result<bool> {
    let Target { session, id, server, .. } = target;
    let records = Records::list(session).await?;
    let records = Vec::from_iter(records.iter().filter(|record| record.log == *log));
    for record in &records {
        record.check_version()?;
        if let Some(other) = record.pipeline.as_ref().filter(|pipeline| *pipeline != id) {
            return Err(Reason::TargetConflict
                .at(object(log), format!("pipeline {other} keeps its own log in this table"))
                .fix("Give changelog.table another name. Each pipeline needs a log of its own."));
        }
    }
    let found = look_up(session, log).await?;
    let user = identifier(server.user());
    let denied = |what: &str, grant: String| {
        Err(Reason::MissingPrivilege
            .at(object(log), format!("user {user} may not {what}"))
            .fix_sql(Side::Target, format!("GRANT {grant} TO {user};")))
    };
    if !found.may_spill {
        let grant = format!("TEMPORARY ON DATABASE {}", identifier(server.database()));
        return denied("create the temporary table that a large transaction needs", grant);
    }
    let Some(columns) = found.columns else {
        return match (found.may_create, found.has_schema) {
            (true, _) => Ok(false),
            (false, true) => {
                denied("create the table", format!("CREATE ON SCHEMA {}", identifier(&log.schema)))
            }
            (false, false) => denied(
                "create the schema",
                format!("CREATE ON DATABASE {}", identifier(server.database())),
            ),
        };
    };
    let mut needed = history::column_definitions().into_iter().chain(["seq int8".into()]);
    if let Some(missing) = needed.find(|column| !columns.contains(column)) {
        return Err(Reason::TargetIncompatible
            .at(object(log), format!("the table exists, and lacks the column {missing}"))
            .fix(format!(
                "Give changelog.table another name, or give this table the following shape: {};",
                create_table(log)
            )));
    }
    if !found.may_write {
        return denied(
            "write to the table",
            format!("SELECT, INSERT, DELETE ON {}", qualified(log)),
        );
    }
    if records.is_empty()
        && session.once(&format!("SELECT EXISTS (TABLE {})", qualified(log))).await?.get(0)
    {
        return Err(Reason::TargetNotEmpty
            .at(object(log), "the table has rows, and is not a change log that Penstock has kept")
            .fix("Give changelog.table another name, or empty the table."));
    }
    Ok(true)
}

/// Ends the pipeline's logs other than `kept`, and returns the record of that one. Their tables stay.
pub async fn end_others(
    session: &Session,
    pipeline: &str,
    kept: Option<&Name>,
) -> Result<Option<LogRecord>> {
    let mut own = Records::list(session).await?;
    own.retain(|record| record.pipeline.as_deref() == Some(pipeline));
    for LogRecord { records: Records { logs, .. }, log, .. } in
        own.iter().filter(|record| Some(&record.log) != kept)
    {
        let sql = format!(
            "UPDATE {logs} SET pipeline = NULL WHERE log = $1 RETURNING pg_notify('{CHANNEL}', '')"
        );
        session.rows(&sql, &[&log.to_string()]).await?;
    }
    Ok(own.into_iter().find(|record| Some(&record.log) == kept))
}

pub async fn open(target: &Target, fence: &Fence, request: Option<LogRequest>) -> Result<()> {
    let Target { session, id, .. } = target;
    let record = end_others(session, id, request.as_ref().map(|request| &request.table)).await?;
    let Some(request) = request else { return Ok(()) };
    let log = &request.table;
    let records = Records::in_schema(&fence.control_schema);
    let found = look_up(session, log).await?;
    let is_whole = match (&record, &found.columns) {
        (Some(_), Some(_)) => {
            last_seq(session, log).await? <= records.read(session, log).await?.0.seq
        }
        _ => false,
    };
    if !is_whole {
        fence.check(session).await?;
        begin(session, id, log, &records, &found).await?;
    }

    let (head, tables) = records.read(session, log).await?;
    let committed = target.side_session().await?;
    committed.batch(READER_SETTINGS).await?;
    let upkeep = Upkeep::new(target.side_session().await?, &request, &records);
    target.log.start(
        OpenLog { request, records, fence: fence.clone(), committed, head, tables, views: None },
        upkeep,
    );
    let cursors = control::read(session, id).await?.map(|checkpoint| checkpoint.cursors.tables);
    let cursors = Vec::from_iter(cursors.unwrap_or_default());
    target.log.commit_markers(Commit { cursors: &cursors, ..Commit::default() }).await
}

async fn last_seq(session: &Session, log: &Name) -> Result<i64> {
    Ok(session.once(&format!("SELECT coalesce(max(seq), 0) FROM {}", qualified(log))).await?.get(0))
}

/// Starts a log that knows no table. It skips a `seq`, so that a reader of any earlier log in the table sees a gap.
async fn begin(
    session: &Session,
    pipeline: &str,
    log: &Name,
    records: &Records,
    found: &Found,
) -> Result<()> {
    let Records { logs, tables } = records;
    let has_records: bool =
        session.row("SELECT to_regclass($1) IS NOT NULL", &[logs]).await?.get(0);
    let mut statements = if has_records { Vec::new() } else { records.definitions() };
    if !found.has_schema {
        statements.push(format!("CREATE SCHEMA IF NOT EXISTS {}", identifier(&log.schema)));
    }
    if found.columns.is_none() {
        tracing::info!("creating the change log {log}");
        statements.push(create_table(log));
    }
    let (name, stamp) = (literal(&log.to_string()), Timestamp::now().as_microsecond());
    statements.push(format!("DELETE FROM {tables} WHERE log = {name}"));
    statements.push(format!(
        "INSERT INTO {logs} AS record (log, pipeline, version, head, stamp)
         SELECT {name}, {}, {VERSION}, coalesce(max(seq) + 1, 0), {stamp} FROM {}
         ON CONFLICT (log) DO UPDATE SET pipeline = excluded.pipeline, head = greatest(record.head + 1, excluded.head), stamp = excluded.stamp",
        literal(pipeline),
        qualified(log),
    ));
    ddl::run(session, statements).await
}
