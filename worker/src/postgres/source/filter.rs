//! Validates a row filter, and evaluates it for streamed rows. The source does both, so a filter means
//! exactly what the same WHERE clause means there.

use penstock_crds::{Problem, Reason};
use tokio_postgres::error::SqlState;

use super::filter_scan::{self, Mentions};
use crate::model::filter_text::refuse;
use crate::model::{Encoding, Filter, Plan, Result, Row, Side, SourceTable};
use crate::postgres::arrays::{self, Array};
use crate::postgres::connect::Session;
use crate::postgres::error::{Failure, explain, withheld};
use crate::postgres::sql::{identifier, join, qualified};

/// These built-in functions are not immutable only because they depend on settings, and every session pins
/// those. The same is true of functions with an immutable overload, such as `date_trunc`, except `age`.
const PINNED_FUNCTIONS: &[&str] = &[
    "array_to_json",
    "array_to_string",
    "concat",
    "concat_ws",
    "convert_from",
    "convert_to",
    "enum_first",
    "enum_last",
    "format",
    "json_build_array",
    "json_build_object",
    "jsonb_build_array",
    "jsonb_build_object",
    "make_timestamptz",
    "money",
    "to_char",
    "to_date",
    "to_json",
    "to_jsonb",
    "to_number",
];

/// Finds the functions and operators, among those named, whose result can change for the same row.
const UNSTABLE: &str = "
    SELECT proname || '()' FROM pg_proc WHERE proname = ANY ($1) GROUP BY proname, pronamespace
    HAVING CASE WHEN pronamespace <> 'pg_catalog'::regnamespace THEN bool_or(provolatile <> 'i')
                ELSE bool_or(provolatile = 'v') OR proname = 'age' OR bool_and(provolatile = 's') AND proname <> ALL ($3) END
    UNION ALL
    SELECT 'operator ' || oprname FROM pg_operator JOIN pg_proc ON pg_proc.oid = oprcode
    WHERE oprname = ANY ($2) AND oprnamespace <> 'pg_catalog'::regnamespace AND provolatile = 'v'";

/// The server reads these date literals from its clock.
const RELATIVE_TIMES: &[&str] = &["now", "today", "tomorrow", "yesterday"];

/// Checks that `text` is one valid condition whose result depends on the row alone.
pub async fn validate(session: &Session, table: &SourceTable, text: &str) -> Result<Filter> {
    let is_column = |name: &str| table.columns.iter().any(|column| column.name == name);
    let Mentions { columns, functions, operators, strings } =
        filter_scan::scan(text, &table.name, is_column)?;
    let unstable = session.rows(UNSTABLE, &[&functions, &operators, &PINNED_FUNCTIONS]).await?;
    if let Some(row) = unstable.first() {
        let detail = format!("{} is not immutable", row.get::<_, &str>(0));
        return Err(refuse(Reason::UnstableFilter, &table.name, detail));
    }

    let filter = Filter::new(text, columns.into_iter().collect());
    for sql in [trial_query(table, text), evaluation_query(table, &filter, Encoding::Text)] {
        let prepared = session.call(async |client| client.prepare(&sql).await).await;
        prepared.map_err(|error| explain_rejection(table, &error))?;
    }
    for string in strings {
        check_not_relative_time(session, table, text, &string).await?;
    }
    Ok(filter)
}

/// Builds a query that has the source parse the condition without reading a row.
fn trial_query(table: &SourceTable, condition: &str) -> String {
    format!("SELECT FROM {} WHERE ({condition}) LIMIT 0", qualified(&table.name))
}

/// Explains why the filter could not be prepared. No row was read, so the server's message is safe to show.
pub fn explain_rejection(table: &SourceTable, error: &Failure) -> Problem {
    let problem = explain_failure(table, error);
    let Some(error) = error.as_db_error() else { return problem };
    // These classes include an unknown column or function. That usually means a concurrent schema
    // change, but here it is a mistake in the filter.
    let blames_the_query = error.code().code().starts_with(['0', '3', '4']);
    if problem.reason.is_transient() && !blames_the_query {
        return problem;
    }
    refuse(Reason::InvalidFilter, &table.name, format!("the source says: {}", error.message()))
}

/// Fails if the filter uses `string` as a date such as 'today'. Only the server knows whether a literal
/// is text or a date, so the word is replaced with one that is valid text but not a valid date.
async fn check_not_relative_time(
    session: &Session,
    table: &SourceTable,
    filter: &str,
    string: &str,
) -> Result<()> {
    let mut not_a_date = string.to_lowercase();
    for word in RELATIVE_TIMES {
        not_a_date = not_a_date.replace(word, "never");
    }
    if not_a_date == string.to_lowercase() {
        return Ok(());
    }
    let trial = filter
        .replace(&format!("'{string}'"), &format!("'{not_a_date}'"))
        .replace(&format!("${string}$"), &format!("${not_a_date}$"));
    match session.query_once(&trial_query(table, &trial)).await {
        Err(error) if error.code() == Some(&SqlState::INVALID_DATETIME_FORMAT) => {
            let detail = format!("'{string}' depends on the current time");
            Err(refuse(Reason::UnstableFilter, &table.name, detail))
        }
        Err(error) if error.code().is_none() => Err(explain_failure(table, &error)),
        _ => Ok(()),
    }
}

/// Builds the query that returns the numbers, from 1, of the rows that match the filter. Its parameters
/// are one array for each of the filter's columns, and then the number of rows.
fn evaluation_query(table: &SourceTable, filter: &Filter, encoding: Encoding) -> String {
    let mut list = arrays::unnest(filter.columns_of(table), encoding);
    list.push(format!(r#"generate_series(1, ${}::int4) AS "penstock row""#, list.len() + 1));
    let list = join(list, ", ");
    let alias = identifier(&table.name.name);
    format!(
        r#"SELECT ARRAY(SELECT "penstock row" FROM (SELECT {list}) AS {alias} WHERE {})"#,
        filter.condition()
    )
}

/// Returns whether each row matches the plan's filter. Each of `inputs` has only the filter's columns.
pub async fn evaluate(
    session: &Session,
    plan: &Plan,
    encoding: Encoding,
    inputs: &[Row],
) -> Result<Vec<bool>> {
    let Some(filter) = &plan.filter else { return Ok(vec![true; inputs.len()]) };
    let columns = Array::columns(inputs, filter.columns.len());
    let count = inputs.len() as i32;
    let mut params = arrays::params(&columns);
    params.push(&count);
    let rows = session.query(&evaluation_query(&plan.source, filter, encoding), &params).await;
    let mut matches = vec![false; inputs.len()];
    for row in rows.map_err(|error| explain_failure(&plan.source, &error))? {
        for number in row.get::<_, Vec<i32>>(0) {
            matches[number as usize - 1] = true;
        }
    }
    Ok(matches)
}

/// Explains an error from a query that contains the filter. The server's message is withheld, because
/// a function may treat a row value as a name or a query, and quote it in an error of any class.
pub fn explain_failure(table: &SourceTable, error: &Failure) -> Problem {
    let problem = explain(Side::Source, format!("source table {}", table.name), error);
    let Some(code) = error.code() else { return problem };
    let detail = withheld(code.code());
    match problem.reason {
        Reason::SourceUnavailable | Reason::Blocked | Reason::ValueDoesNotFit => problem,
        Reason::UnexpectedError => refuse(
            Reason::InvalidFilter,
            &table.name,
            format!("the filter or an expression failed on a source row with {detail}"),
        ),
        _ => Problem { detail, ..problem },
    }
}
