//! Builds and runs the queries that find a table's rows by a range or a list of keys, on either side.

use futures::{Stream, StreamExt, TryStreamExt};
use penstock_crds::Problem;
use penstock_crds::state::{KeyPart, KeyRange, PartitionBounds};

use super::arrays::{self, Array};
use super::connect::{Reply, Session, Settings};
use super::error::Failure;
use super::sql::{aliases, cells, identifier, join, literal, names, qualified};
use crate::connector::Rows;
use crate::model::{Column, Encoding, Name, Result, RowBuffer, Shape, ValueType};

/// Settings that make the planner use the key's index. With stale statistics, it could otherwise scan
/// the whole table for every chunk.
pub const BY_KEY: Settings = &[
    ("enable_seqscan", "off"),
    ("max_parallel_workers_per_gather", "0"),
    ("plan_cache_mode", "force_custom_plan"),
    ("random_page_cost", "1.1"),
];

/// Returns the key that ends a chunk of `rows` rows matching `condition`, or `None` if there are fewer.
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
    select_key(session, key, &sql).await
}

/// Returns the table's greatest key, or `None` if the table is empty.
pub async fn last(session: &Session, table: &str, key: &[Column]) -> Reply<Option<Vec<KeyPart>>> {
    let order = join(key.iter().map(|column| format!("{} DESC", identifier(&column.name))), ", ");
    let sql = format!(
        "SELECT {} FROM (SELECT {} FROM {table} ORDER BY {order} LIMIT 1) AS last",
        cells(key, Encoding::Text),
        names(key)
    );
    select_key(session, key, &sql).await
}

async fn select_key(session: &Session, key: &[Column], sql: &str) -> Reply<Option<Vec<KeyPart>>> {
    let Some(row) = session.query_once(sql).await?.pop() else { return Ok(None) };
    let part = |(index, column)| KeyPart { type_name: type_tag(column), text: row.get(index) };
    Ok(Some(key.iter().enumerate().map(part).collect()))
}

/// Names the type of a saved key part, so that a key saved for another type is never compared.
fn type_tag(column: &Column) -> String {
    column.value_type.base().name.to_string()
}

/// Builds the condition that a key is in `range`, which comes from the cursor of the table `target`.
/// Each part of the key is compared in its own column's type and collation.
pub fn within(key: &[Column], range: &KeyRange, target: &Name) -> Result<String> {
    let mut conditions = vec!["true".to_owned()];
    for (operator, bound) in [(">", &range.after), ("<=", &range.until)] {
        let Some(parts) = bound else { continue };
        if !parts.iter().map(|part| part.type_name.clone()).eq(key.iter().map(type_tag)) {
            return Err(target.cursor_type_mismatch());
        }
        let value = |(part, column): (&KeyPart, &Column)| {
            format!("{}::{}", literal(&part.text), qualified(&column.value_type.base().name))
        };
        conditions.push(compare(key, operator, Vec::from_iter(parts.iter().zip(key).map(value))));
    }
    Ok(join(conditions, " AND "))
}

/// Builds the condition that a key is in the range's partition. `key` is in the plan's order.
pub fn in_partition(key: &[Column], range: &KeyRange) -> String {
    let value = |column: &Column, text: &String| {
        format!("{}::{}", literal(text), qualified(&column.value_type.base().name))
    };
    match &range.partition {
        None => "true".into(),
        Some(PartitionBounds::Range { column, from, to }) => {
            let column = &key[*column];
            let ends = [(">=", from), ("<", to)].into_iter().filter_map(|(operator, end)| {
                Some(condition(column, operator, &value(column, end.as_ref()?)))
            });
            join(ends.chain(["true".into()]), " AND ")
        }
        Some(PartitionBounds::List { column, values }) => {
            let column = &key[*column];
            let equals = values.iter().map(|text| condition(column, "=", &value(column, text)));
            format!("({})", join(equals, " OR "))
        }
    }
}

/// Compares a whole key with `values`, in index order. `operator` is `>` or `<=`.
fn compare(key: &[Column], operator: &str, values: Vec<String>) -> String {
    if key.iter().all(|column| extension_schema(column).is_none()) {
        return format!(
            "({}) {operator} ({})",
            join(key.iter().map(operand), ", "),
            values.join(", ")
        );
    }
    // A row comparison can name only one schema's operator, so the comparison is written out from the
    // last column backwards: `a >= x AND (a > x OR b > y)`.
    let (strict, inclusive) = if operator == ">" { (">", ">=") } else { ("<", "<=") };
    let mut sql = String::new();
    for (column, value) in key.iter().zip(values).rev() {
        let is = |operator| condition(column, operator, &value);
        sql = if sql.is_empty() {
            is(operator)
        } else {
            format!("{} AND ({} OR {sql})", is(inclusive), is(strict))
        };
    }
    sql
}

/// Compares a column with the operator that its index uses, whatever the search path is.
pub fn condition(column: &Column, operator: &str, value: &str) -> String {
    match extension_schema(column) {
        Some(schema) => {
            format!("{} OPERATOR({}.{operator}) {value}", operand(column), identifier(schema))
        }
        None => format!("{} {operator} {value}", operand(column)),
    }
}

/// Returns the schema of the column's type if an extension defines that type, with its own operators.
/// Every range uses the built-in operators.
fn extension_schema(column: &Column) -> Option<&str> {
    let ValueType { shape, name, .. } = column.value_type.base();
    (matches!(shape, Shape::Base { is_range: false, .. }) && name.schema != "pg_catalog")
        .then_some(&name.schema)
}

/// Names a column in a comparison. A domain over an enum has no operators, so it is cast to the enum.
fn operand(column: &Column) -> String {
    match column.value_type.base() {
        ValueType { shape: Shape::Enum(_), name, .. } => {
            format!("{}::{}", identifier(&column.name), qualified(name))
        }
        _ => identifier(&column.name),
    }
}

/// Builds the condition that each of `columns` equals the corresponding one of `aliases`.
pub fn equal(columns: &[Column], aliases: &[String]) -> String {
    join(columns.iter().zip(aliases).map(|(column, alias)| condition(column, "=", alias)), " AND ")
}

/// Builds the condition that `columns` equal one of the rows in the query's array parameters.
pub fn among(columns: &[Column], encoding: Encoding) -> String {
    let wanted = join(arrays::unnest(columns, encoding), ", ");
    match columns {
        // An index scan can search for a whole array at once, which is several times faster than a join.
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

/// Runs a query, and streams the first `width` columns of each row.
pub async fn select<'a>(
    session: &'a Session,
    sql: &str,
    params: Vec<Array>,
    width: usize,
    explain: impl Fn(Failure) -> Problem + 'a,
) -> Result<Rows<'a>> {
    let results = query(session, sql, params).await.map_err(&explain)?;
    let mut buffer = RowBuffer::default();
    let rows = results.map_ok(move |result| arrays::result_row(&result, width, &mut buffer));
    Ok(rows.map_err(explain).boxed_local())
}

/// Like [`select`], for a bounded number of short rows. The server sends them as one array for each
/// column, which costs both ends far less than a message for each row.
pub async fn select_aggregated<'a>(
    session: &Session,
    sql: &str,
    params: Vec<Array>,
    width: usize,
    explain: impl Fn(Failure) -> Problem,
) -> Result<Rows<'a>> {
    let arrays = join((0..width).map(|column| format!("array_agg(c{column})")), ", ");
    let names = join((0..width).map(|column| format!("c{column}")), ", ");
    let sql = format!("SELECT {arrays} FROM ({sql}) AS found ({names})");
    let results = query(session, &sql, params).await.map_err(&explain)?;
    let results: Vec<_> = results.try_collect().await.map_err(explain)?;
    let rows = Vec::from_iter(results.iter().flat_map(arrays::transposed));
    Ok(futures::stream::iter(rows).map(Ok).boxed_local())
}

async fn query<'a>(
    session: &'a Session,
    sql: &str,
    params: Vec<Array>,
) -> Reply<impl Stream<Item = Reply<tokio_postgres::Row>> + use<'a>> {
    let statement = if params.is_empty() {
        // A query without parameters has its values in its text, so it is not worth caching.
        session.call(async |client| client.prepare(sql).await).await?
    } else {
        session.prepared(sql).await?
    };
    let rows = session.call(async |client| client.query_raw(&statement, params).await).await?;
    Ok(session.receive(rows))
}
