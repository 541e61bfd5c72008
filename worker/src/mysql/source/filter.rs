//! Validates a row filter on the source, and evaluates the filter there for rows from the binlog.
//!
//! The rows go into a temporary table that is created from the real one, so each column keeps its type,
//! collation, padding and labels. A read-only replica allows temporary tables too. If the user may not
//! create one, each changed row is read from the real table instead, through the filter.

use mysql_async::prelude::Queryable;
use mysql_async::{Error, Value};
use penstock_crds::{Problem, Reason};

use super::connection::Connection;
use super::filter_syntax;
use crate::model::filter_text::refuse;
use crate::model::{Filter, Plan, Result, Row, Side, SourceTable, digest};
use crate::mysql::error::explain;
use crate::mysql::grants::Grants;
use crate::mysql::session::Session;
use crate::mysql::sql::{identifier, list, qualified};
use crate::mysql::values::{Codec, slices};

/// This column of the temporary table has each row's index in its batch.
const ROW_NUMBER: &str = "`penstock row`";

/// Checks a filter, and creates its temporary table in the shared session.
pub async fn validate(connection: &Connection, table: &SourceTable, text: &str) -> Result<Filter> {
    let session = &mut *connection.session().await;
    let (sql_mode, format): (String, String) =
        session.one("SELECT @@GLOBAL.sql_mode, @@binlog_format").await?;
    let columns = filter_syntax::scan(text, table, &sql_mode)?;
    let mut filter = Filter::new(text, columns);
    if format != "ROW" {
        // The server would log the temporary table. `settings::inspect` reports the wrong format.
        return Ok(filter);
    }
    let mut trials = vec![format!("SELECT 1 FROM {} WHERE ({text})", qualified(&table.name))];
    match create_temporary_table(session, &connection.url.database, table, &filter).await {
        Ok(()) => trials.push(evaluation_query(table, &filter)),
        Err(problem) if problem.reason == Reason::MissingPrivilege => {
            filter.obstacle = Some(problem)
        }
        Err(problem) => return Err(problem),
    }
    for sql in trials {
        let tried = session.execute(&format!("{sql} LIMIT 0")).await;
        tried.map_err(|error| rejection(table, &error))?;
    }
    Ok(filter)
}

async fn create_temporary_table(
    session: &mut Session,
    database: &str,
    table: &SourceTable,
    filter: &Filter,
) -> Result<()> {
    let mut columns = vec![format!("CAST(0 AS UNSIGNED) AS {ROW_NUMBER}")];
    columns.extend(filter.columns.iter().map(|name| identifier(name)));
    let create = format!(
        "CREATE TEMPORARY TABLE IF NOT EXISTS {} (PRIMARY KEY ({ROW_NUMBER})) ENGINE = InnoDB SELECT {} FROM {} LIMIT 0",
        temporary_table(table, filter),
        list(columns),
        qualified(&table.name),
    );
    session.command("SET SESSION TRANSACTION READ WRITE").await?;
    let created = session.command(&create).await;
    session.command("SET SESSION TRANSACTION READ ONLY").await?;
    if let Err(Problem { reason: Reason::MissingPrivilege, .. }) = created {
        let account = Grants::read(session).await?.account;
        let detail = format!(
            "source user {account} may not create the temporary table in which the filter is evaluated"
        );
        let grant =
            format!("GRANT CREATE TEMPORARY TABLES ON {}.* TO {account};", identifier(database));
        return Err(
            refuse(Reason::MissingPrivilege, &table.name, detail).fix_sql(Side::Source, grant)
        );
    }
    created
}

/// Explains an error from trying the filter. No row has been read, so the server's message is safe to show.
pub fn rejection(table: &SourceTable, error: &Error) -> Problem {
    let problem = explain(Side::Source, &table.name, error);
    if let Error::Server(error) = error
        && !matches!(problem.reason, Reason::SourceUnavailable | Reason::Blocked)
    {
        let detail = format!("the source rejected the filter: {}", error.message);
        return refuse(Reason::InvalidFilter, &table.name, detail);
    }
    problem
}

/// The name has a fingerprint of the filter's columns, so a changed column gets a new temporary table.
fn temporary_table(table: &SourceTable, filter: &Filter) -> String {
    let columns = Vec::from_iter(
        filter.columns_of(table).map(|c| (&c.name, c.value_type.id, &c.collation, c.nullable)),
    );
    identifier(&format!("_penstock_{}", digest(&(&table.name, columns))))
}

/// The temporary table gets the real table's name as an alias, because the filter may use that name.
fn evaluation_query(table: &SourceTable, filter: &Filter) -> String {
    let temporary = temporary_table(table, filter);
    let alias = identifier(&table.name.name);
    format!("SELECT {ROW_NUMBER} FROM {temporary} AS {alias} WHERE {}", filter.condition())
}

/// Returns whether each row passes the plan's filter. The rows have only the filter's columns.
pub async fn evaluate(session: &mut Session, plan: &Plan, inputs: &[Row]) -> Result<Vec<bool>> {
    let Some(filter) = &plan.filter else { return Ok(vec![true; inputs.len()]) };
    fill_temporary_table(session, &plan.source, filter, inputs).await?;
    let sql = evaluation_query(&plan.source, filter);
    let passed = session.thread.watch(session.connection.query::<usize, _>(sql)).await;
    let mut results = vec![false; inputs.len()];
    for number in passed.map_err(|error| failure(plan, &error))? {
        results[number] = true;
    }
    Ok(results)
}

async fn fill_temporary_table(
    session: &mut Session,
    table: &SourceTable,
    filter: &Filter,
    rows: &[Row],
) -> Result<()> {
    let temporary = temporary_table(table, filter);
    let codec = Codec::new(filter.columns_of(table));
    let columns = Vec::from_iter(0..filter.columns.len());
    let placeholders = columns.iter().map(|&column| codec.typed(column, "?"));
    let tuple = list(["?".into()].into_iter().chain(placeholders));

    session.command(&format!("DELETE FROM {temporary}")).await?;
    let mut number = 0usize;
    for slice in slices(rows, columns.len() + 1, session.server.max_packet / 4) {
        let tuples = list(slice.iter().map(|_| format!("({tuple})")));
        let mut values = Vec::new();
        for row in slice {
            values.push(Value::from(number));
            values.extend(codec.values(&columns, std::slice::from_ref(row)));
            number += 1;
        }
        session.count(&format!("INSERT INTO {temporary} VALUES {tuples}"), values).await?;
    }
    Ok(())
}

/// Explains an error from a query that reads rows. If the plan has a filter or an expression, an unknown
/// server error is attributed to that.
pub fn failure(plan: &Plan, error: &Error) -> Problem {
    let table = &plan.source.name;
    let problem = explain(Side::Source, format!("source table {table}"), error);
    let is_unknown = problem.reason == Reason::UnexpectedError && matches!(error, Error::Server(_));
    if is_unknown && plan.has_users_sql() {
        return refuse(
            Reason::InvalidFilter,
            table,
            format!("the filter or an expression failed on a row: {}", problem.detail),
        );
    }
    problem
}
