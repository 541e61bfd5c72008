//! Finds a table's rows by ranges or lists of its keys, for either side.

use futures::{Stream, StreamExt, TryStreamExt};
use penstock_crds::Problem;
use penstock_crds::state::{KeyPart, KeyRange};

use super::arrays::{self, Array};
use super::connect::{Reply, Session, Settings};
use super::error::Failure;
use super::sql::{aliases, cells, identifier, join, literal, names, qualified};
use crate::engine::Rows;
use crate::model::{Column, Encoding, Name, Result, RowBuffer, Shape, ValueType};

/// Stale statistics must not turn every chunk into a scan of the whole table.
pub const BY_KEY: Settings = &[
    ("enable_seqscan", "off"),
    ("max_parallel_workers_per_gather", "0"),
    ("plan_cache_mode", "force_custom_plan"),
    ("random_page_cost", "1.1"),
];

/// The key `rows` rows into the rows that meet `condition`, if there are that many.
pub async fn boundary(
    session: &Session,
    table: &str,
    key: &[Column],
    condition: &str,
    rows: usize,
) -> Reply<Option<Vec<KeyPart>>> {
    let sql = format!(
        "SELECT {} FROM (SELECT {key} FROM {table} WHERE {condition} ORDER BY {key} OFFSET {} LIMIT 1) AS boundary",
        cells(key, Encoding::Text),
        rows - 1,
        key = names(key),
    );
    let parts = |row: tokio_postgres::Row| {
        let part = |(at, column)| KeyPart { type_name: type_tag(column), text: row.get(at) };
        key.iter().enumerate().map(part).collect()
    };
    Ok(session.query_once(&sql).await?.pop().map(parts))
}

fn type_tag(column: &Column) -> String {
    column.value_type.base().name.to_string()
}

/// The condition for a range of the cursor of `target`. Each part is compared in its column's own
/// type and collation.
pub fn within(key: &[Column], range: &KeyRange, target: &Name) -> Result<String> {
    let mut conditions = vec!["true".to_owned()];
    for (operator, bound) in [(">", &range.after), ("<=", &range.until)] {
        let Some(parts) = bound else { continue };
        if !parts.iter().map(|part| part.type_name.clone()).eq(key.iter().map(type_tag)) {
            return Err(target.foreign_cursor());
        }
        let value = |(part, column): (&KeyPart, &Column)| {
            format!("{}::{}", literal(&part.text), qualified(&column.value_type.base().name))
        };
        conditions.push(compare(key, operator, Vec::from_iter(parts.iter().zip(key).map(value))));
    }
    Ok(join(conditions, " AND "))
}

/// `operator` is `>` or `<=`.
fn compare(key: &[Column], operator: &str, values: Vec<String>) -> String {
    if key.iter().all(|column| extension(column).is_none()) {
        return format!(
            "({}) {operator} ({})",
            join(key.iter().map(operand), ", "),
            values.join(", ")
        );
    }
    // A comparison of rows can name only one schema's operator.
    let (strict, inclusive) = if operator == ">" { (">", ">=") } else { ("<", "<=") };
    key.iter().zip(values).rev().fold(String::new(), |rest, (column, value)| {
        let is = |operator| condition(column, operator, &value);
        match rest.is_empty() {
            true => is(operator),
            false => format!("{} AND ({} OR {rest})", is(inclusive), is(strict)),
        }
    })
}

/// Compares a column as its index does, whatever the search path.
pub fn condition(column: &Column, operator: &str, value: &str) -> String {
    match extension(column) {
        Some(schema) => {
            format!("{} OPERATOR({}.{operator}) {value}", operand(column), identifier(schema))
        }
        None => format!("{} {operator} {value}", operand(column)),
    }
}

/// The schema of a type that brings its own operators.
fn extension(column: &Column) -> Option<&str> {
    let ValueType { shape, name, .. } = column.value_type.base();
    (*shape == Shape::Base { portable: true } && name.schema != "pg_catalog")
        .then_some(&name.schema)
}

/// A domain over an enum has no operators.
fn operand(column: &Column) -> String {
    match column.value_type.base() {
        ValueType { shape: Shape::Enum(_), name, .. } => {
            format!("{}::{}", identifier(&column.name), qualified(name))
        }
        _ => identifier(&column.name),
    }
}

/// The condition that `columns` hold what `aliases` name.
pub fn equal(columns: &[Column], aliases: &[String]) -> String {
    join(columns.iter().zip(aliases).map(|(column, alias)| condition(column, "=", alias)), " AND ")
}

/// The condition that `columns` hold one of the rows in the parameters.
pub fn among(columns: &[Column], encoding: Encoding) -> String {
    let wanted = join(arrays::unnest(columns, encoding), ", ");
    match columns {
        // An index takes a whole array in one descent, several times quicker than a join.
        [only] if !matches!(only.value_type.base().shape, Shape::Array(_)) => {
            condition(only, "=", &format!("ANY (ARRAY(SELECT {wanted}))"))
        }
        _ => {
            let aliases = aliases("k", columns.len());
            format!(
                "EXISTS (SELECT FROM (SELECT {wanted}) AS wanted ({}) WHERE {})",
                aliases.join(", "),
                equal(columns, &aliases)
            )
        }
    }
}

/// The first `width` cells of each row of a query.
pub async fn select<'a>(
    session: &'a Session,
    (sql, params): (&str, Vec<Array>),
    width: usize,
    explain: impl Fn(Failure) -> Problem + 'a,
) -> Result<Rows<'a>> {
    let (results, mut buffer) =
        (query(session, sql, params).await.map_err(&explain)?, RowBuffer::default());
    let rows = results.map_ok(move |result| arrays::result_row(&result, width, &mut buffer));
    Ok(rows.map_err(explain).boxed_local())
}

/// Like [`select`], for a bounded number of short rows. They come as one array for each column,
/// which costs both ends far less than a message for each row.
pub async fn gather<'a>(
    session: &Session,
    (sql, params): (&str, Vec<Array>),
    width: usize,
    explain: impl Fn(Failure) -> Problem,
) -> Result<Rows<'a>> {
    let list = |form: fn(usize) -> String| join((0..width).map(form), ", ");
    let (arrays, names) = (list(|at| format!("array_agg(c{at})")), list(|at| format!("c{at}")));
    let sql = format!("SELECT {arrays} FROM ({sql}) AS found ({names})");
    let result = query(session, &sql, params)
        .await
        .map_err(&explain)?
        .try_collect::<Vec<_>>()
        .await
        .map_err(explain)?;
    let rows = Vec::from_iter(result.iter().flat_map(arrays::transposed));
    Ok(futures::stream::iter(rows).map(Ok).boxed_local())
}

async fn query<'a>(
    session: &'a Session,
    sql: &str,
    params: Vec<Array>,
) -> Reply<impl Stream<Item = Reply<tokio_postgres::Row>> + use<'a>> {
    let statement = match params.is_empty() {
        // Its values are in its text, so it is not worth keeping.
        true => session.call(async |client| client.prepare(sql).await).await?,
        false => session.prepared(sql).await?,
    };
    let rows = session.call(async |client| client.query_raw(&statement, params).await).await?;
    Ok(session.receive(rows))
}
