//! Has the source vet a filter, and judge rows with it.

use penstock_crds::{Problem, Reason};
use tokio_postgres::error::SqlState;

use super::tokens::{self, Mentions};
use crate::model::condition::refuse;
use crate::model::{Encoding, Filter, Plan, Result, Row, Side, SourceTable};
use crate::postgres::arrays::{self, Array};
use crate::postgres::connect::Session;
use crate::postgres::error::{Failure, explain, withheld};
use crate::postgres::sql::{identifier, join, qualified};

/// Built-in functions that are stable only because of settings that every session pins. The same
/// goes for those with an immutable overload, such as `date_trunc`, except for `age`.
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

const UNSTABLE: &str = "
    SELECT proname || '()' FROM pg_proc WHERE proname = ANY ($1) GROUP BY proname, pronamespace
    HAVING CASE WHEN pronamespace <> 'pg_catalog'::regnamespace THEN bool_or(provolatile <> 'i')
                ELSE bool_or(provolatile = 'v') OR proname = 'age' OR bool_and(provolatile = 's') AND proname <> ALL ($3) END
    UNION ALL
    SELECT 'operator ' || oprname FROM pg_operator JOIN pg_proc ON pg_proc.oid = oprcode
    WHERE oprname = ANY ($2) AND oprnamespace <> 'pg_catalog'::regnamespace AND provolatile = 'v'";

/// Date literals that the server reads from its clock.
const RELATIVE_TIMES: &[&str] = &["now", "today", "tomorrow", "yesterday"];

pub async fn vet(session: &Session, table: &SourceTable, text: &str) -> Result<Filter> {
    let is_column = |name: &str| table.columns.iter().any(|column| column.name == name);
    let Mentions { columns, functions, operators, strings } =
        tokens::scan(text, &table.name, is_column)?;
    if let Some(row) =
        session.rows(UNSTABLE, &[&functions, &operators, &PINNED_FUNCTIONS]).await?.first()
    {
        return Err(refuse(
            Reason::UnstableFilter,
            &table.name,
            format!("{} is not immutable", row.get::<_, &str>(0)),
        ));
    }

    let filter = Filter { text: text.into(), columns: columns.into_iter().collect() };
    let on_table =
        |text: &str| format!("SELECT FROM {} WHERE ({text}) LIMIT 0", qualified(&table.name));
    for sql in [on_table(text), judging(table, &filter, Encoding::Text)] {
        // No row has been read, so the server's message is safe to show.
        session.call(async |client| client.prepare(&sql).await).await.map_err(|error| {
            match (failure(table, &error), error.as_db_error()) {
                (problem, Some(error))
                    if !problem.reason.is_transient()
                        || error.code().code().starts_with(['0', '3', '4']) =>
                {
                    refuse(
                        Reason::InvalidFilter,
                        &table.name,
                        format!("the source says: {}", error.message()),
                    )
                }
                (problem, _) => problem,
            }
        })?;
    }

    // Whether 'today' is text or a date depends on where it stands. As a date, it cannot be misspelt.
    for string in strings {
        let misspelt = RELATIVE_TIMES
            .iter()
            .fold(string.to_lowercase(), |text, word| text.replace(word, "never"));
        if misspelt != string.to_lowercase() {
            let swap = |text: String, quote| {
                text.replace(
                    &format!("{quote}{string}{quote}"),
                    &format!("{quote}{misspelt}{quote}"),
                )
            };
            let probe = on_table(&['\'', '$'].into_iter().fold(text.into(), swap));
            match session.query_once(&probe).await {
                Err(error) if error.code() == Some(&SqlState::INVALID_DATETIME_FORMAT) => {
                    return Err(refuse(
                        Reason::UnstableFilter,
                        &table.name,
                        format!("'{string}' depends on time"),
                    ));
                }
                Err(error) if error.code().is_none() => return Err(failure(table, &error)),
                _ => {}
            }
        }
    }
    Ok(filter)
}

/// Returns the numbers of the rows that pass. The last parameter is how many rows there are.
fn judging(table: &SourceTable, filter: &Filter, encoding: Encoding) -> String {
    let mut list = arrays::unnest(filter.columns_of(table), encoding);
    list.push(format!(r#"generate_series(1, ${}::int4) AS "penstock row""#, list.len() + 1));
    let (list, alias) = (join(list, ", "), identifier(&table.name.name));
    format!(
        r#"SELECT ARRAY(SELECT "penstock row" FROM (SELECT {list}) AS {alias} WHERE ({}))"#,
        filter.text
    )
}

pub async fn judge(
    session: &Session,
    plan: &Plan,
    encoding: Encoding,
    inputs: &[Row],
) -> Result<Vec<bool>> {
    let Some(filter) = &plan.filter else { return Ok(vec![true; inputs.len()]) };
    let (columns, count) = (Array::columns(inputs, filter.columns.len()), inputs.len() as i32);
    let mut params = arrays::params(&columns);
    params.push(&count);
    let rows = session.query(&judging(&plan.source, filter, encoding), &params).await;
    let mut verdicts = vec![false; inputs.len()];
    for row in rows.map_err(|error| failure(&plan.source, &error))? {
        row.get::<_, Vec<i32>>(0)
            .into_iter()
            .for_each(|number| verdicts[number as usize - 1] = true);
    }
    Ok(verdicts)
}

/// Explains an error from a query that has the filter in it. A function may take a value for a name
/// or a query, and quote it in an error of any class.
pub fn failure(table: &SourceTable, error: &Failure) -> Problem {
    let problem = explain(Side::Source, format!("source table {}", table.name), error);
    match (problem.reason, error.code().map(|code| withheld(code.code()))) {
        (Reason::SourceUnavailable | Reason::Blocked | Reason::ValueDoesNotFit, _) | (_, None) => {
            problem
        }
        (Reason::UnexpectedError, Some(detail)) => {
            refuse(Reason::InvalidFilter, &table.name, format!("it failed on a row with {detail}"))
        }
        (_, Some(detail)) => Problem { detail, ..problem },
    }
}
