//! Has the source vet a filter, and judge rows with it.
//!
//! Rows are judged in a temporary table that is cut from the real one, so each column keeps its
//! type, collation, padding and labels. That works on a read-only replica too.

use mysql_async::prelude::Queryable;
use mysql_async::{Error, Value};
use penstock_crds::{Problem, Reason};

use super::{Link, tokens};
use crate::model::condition::refuse;
use crate::model::{Filter, Plan, Result, Row, Side, SourceTable, digest};
use crate::mysql::error::explain;
use crate::mysql::grants::Grants;
use crate::mysql::session::Session;
use crate::mysql::sql::{identifier, list, qualified};
use crate::mysql::values::{Codec, slices};

const NUMBER: &str = "`penstock row`";

pub async fn vet(link: &Link, table: &SourceTable, text: &str) -> Result<Filter> {
    let (session, home) = (&mut *link.session().await, &link.url.database);
    let (sql_mode, format): (String, String) =
        session.one("SELECT @@GLOBAL.sql_mode, @@binlog_format").await?;
    let filter = Filter { text: text.into(), columns: tokens::scan(text, table, &sql_mode)? };
    if format != "ROW" {
        // The temporary table would be logged. The findings on the server say what to set.
        return Ok(filter);
    }
    let (bench, source) = (bench(table, &filter), qualified(&table.name));
    let columns = filter.columns.iter().map(|name| identifier(name));
    let create = format!(
        "CREATE TEMPORARY TABLE IF NOT EXISTS {bench} (PRIMARY KEY ({NUMBER})) ENGINE = InnoDB SELECT {} FROM {source} LIMIT 0",
        list([format!("CAST(0 AS UNSIGNED) AS {NUMBER}")].into_iter().chain(columns))
    );
    session.command("SET SESSION TRANSACTION READ WRITE").await?;
    let created = session.command(&create).await;
    session.command("SET SESSION TRANSACTION READ ONLY").await?;
    if let Err(problem @ Problem { reason: Reason::MissingPrivilege, .. }) = created {
        let (home, account) = (identifier(home), Grants::read(session).await?.account);
        let problem = refuse(
            problem.reason,
            &table.name,
            format!("user {account} may not create the temporary table that it is judged in"),
        );
        return Err(problem.fix_sql(
            Side::Source,
            format!("GRANT CREATE TEMPORARY TABLES ON {home}.* TO {account};"),
        ));
    }
    created?;

    for sql in [format!("SELECT 1 FROM {source} WHERE ({text})"), judging(table, &filter)] {
        let tried = session.execute(&format!("{sql} LIMIT 0")).await;
        tried.map_err(|error| match (explain(Side::Source, &table.name, &error), &error) {
            // No row has been read, so the server's message is safe to show.
            (problem, Error::Server(error))
                if !matches!(problem.reason, Reason::SourceUnavailable | Reason::Blocked) =>
            {
                refuse(
                    Reason::InvalidFilter,
                    &table.name,
                    format!("the source says: {}", error.message),
                )
            }
            (problem, _) => problem,
        })?;
    }
    Ok(filter)
}

/// The temporary table for a filter's columns, as they are defined now.
fn bench(table: &SourceTable, filter: &Filter) -> String {
    let columns =
        Vec::from_iter(filter.columns_of(table).map(|c| (&c.name, c.value_type.id, &c.collation)));
    identifier(&format!("_penstock_{}", digest(&(&table.name, columns))))
}

fn judging(table: &SourceTable, filter: &Filter) -> String {
    let (bench, alias) = (bench(table, filter), identifier(&table.name.name));
    format!("SELECT {NUMBER} FROM {bench} AS {alias} WHERE ({})", filter.text)
}

pub async fn judge(session: &mut Session, plan: &Plan, inputs: &[Row]) -> Result<Vec<bool>> {
    let Some(filter) = &plan.filter else { return Ok(vec![true; inputs.len()]) };
    let (table, codec) = (&plan.source, Codec::own(filter.columns_of(&plan.source)));
    let (bench, columns) = (bench(table, filter), Vec::from_iter(0..filter.columns.len()));
    let tuple =
        list(["?".into()].into_iter().chain(columns.iter().map(|&at| codec.typed(at, "?"))));

    session.command(&format!("DELETE FROM {bench}")).await?;
    let mut numbers = 0usize..;
    for slice in slices(inputs, columns.len() + 1, session.server.max_packet / 4) {
        let sql = format!(
            "INSERT INTO {bench} VALUES {}",
            list(slice.iter().map(|_| format!("({tuple})")))
        );
        let rows = slice.chunks(1).zip(&mut numbers);
        let values = rows.flat_map(|(row, number)| {
            [Value::from(number)].into_iter().chain(codec.values(&columns, row))
        });
        session.count(&sql, Vec::from_iter(values)).await?;
    }
    let passed =
        session.thread.watch(session.connection.query::<usize, _>(judging(table, filter))).await;
    let mut verdicts = vec![false; inputs.len()];
    for number in passed.map_err(|error| failure(plan, &error))? {
        verdicts[number] = true;
    }
    Ok(verdicts)
}

/// Explains an error from a query that has the plan's filter in it, if it has one.
pub fn failure(plan: &Plan, error: &Error) -> Problem {
    let table = &plan.source.name;
    match (explain(Side::Source, format!("source table {table}"), error), error) {
        (Problem { reason: Reason::UnexpectedError, detail, .. }, Error::Server(_))
            if plan.filter.is_some() =>
        {
            refuse(Reason::InvalidFilter, table, format!("it failed on a row with {detail}"))
        }
        (problem, _) => problem,
    }
}
