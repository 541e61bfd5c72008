//! Walks a table in the order in which it is stored, by ranges of pages.
//!
//! An update can move a row into the part that has been read, or out of it. The stream has every such update,
//! so the row arrives anyway. A rewrite moves every row and logs none, so each chunk checks the file.

use penstock_crds::Reason;
use penstock_crds::state::{KeyPart, KeyRange};

use super::connection::Connection;
use crate::model::{Result, SourceTable};
use crate::postgres::connect::Session;
use crate::postgres::version::SCANS_PAGE_RANGES;

/// If the key's order and the file's are correlated at least this much, reading by key fetches few pages twice.
const MIN_CORRELATION: f32 = 0.8;
const PAGE: &str = "page";

/// Returns the table's file, if its rows are not in the order of the key. Without statistics, they count as ordered.
pub async fn scattered_file(source: &Connection, table: &SourceTable) -> Result<Option<u32>> {
    // Reading `ctid` takes a grant on the whole table.
    if source.server.version < SCANS_PAGE_RANGES
        || table.partitioned
        || table.has_only_column_grants
    {
        return Ok(None);
    }
    let sql = "SELECT relfilenode FROM pg_class c JOIN pg_am ON pg_am.oid = relam AND amname = 'heap', pg_stats
               WHERE c.oid = $1 AND (schemaname, tablename, attname) = ($2, $3, $4) AND NOT inherited AND abs(correlation) < $5";
    let SourceTable { id, name, columns, key, .. } = table;
    let first_column = &columns[key[0]].name;
    let rows = source
        .session
        .rows(sql, &[id, &name.schema, &name.name, first_column, &MIN_CORRELATION])
        .await?;
    Ok(rows.first().map(|row| row.get(0)))
}

/// Returns the page that ends a chunk of about `rows` rows, or `None` if the range is shorter.
pub async fn chunk_end(
    session: &Session,
    table: &SourceTable,
    range: &KeyRange,
    rows: usize,
) -> Result<Option<Vec<KeyPart>>> {
    let sql = "SELECT pg_relation_size(oid) / current_setting('block_size')::int8, (greatest(reltuples, 1) / greatest(relpages, 1))::float8
               FROM pg_class WHERE oid = $1";
    let Some(row) = session.rows(sql, &[&table.id]).await?.pop() else { return Ok(None) };
    let (file_pages, rows_per_page): (Option<i64>, f64) = (row.get(0), row.get(1));
    let pages = (rows as f64 / rows_per_page.max(1.0)).ceil() as i64;
    let end = page(table, &range.after)?.unwrap_or(0) + pages;
    let limit = page(table, &range.until)?.or(file_pages).unwrap_or(0);
    Ok((end < limit).then(|| vec![KeyPart { type_name: PAGE.into(), text: end.to_string() }]))
}

/// Builds the condition that a row is in `range`. A bound stands for the start of its page.
pub fn within(table: &SourceTable, range: &KeyRange) -> Result<String> {
    let mut condition = format!("ctid >= '({},0)'", page(table, &range.after)?.unwrap_or(0));
    if let Some(end) = page(table, &range.until)? {
        condition += &format!(" AND ctid < '({end},0)'");
    }
    Ok(condition)
}

/// Fails if the table, which the session has locked, is no longer in `file`.
pub async fn check_file(session: &Session, table: &SourceTable, file: u32) -> Result<()> {
    let sql = "SELECT pg_relation_filenode($1::oid) IS NOT DISTINCT FROM $2";
    if session.row(sql, &[&table.id, &file]).await?.get(0) {
        return Ok(());
    }
    Err(Reason::CatalogChanged.at(&table.name, "the source table was rewritten"))
}

fn page(table: &SourceTable, bound: &Option<Vec<KeyPart>>) -> Result<Option<i64>> {
    let number = |parts: &Vec<KeyPart>| match &parts[..] {
        [part] if part.type_name == PAGE => part.text.parse::<u32>().ok(),
        _ => None,
    };
    let page =
        |parts| number(parts).map(i64::from).ok_or_else(|| table.name.cursor_type_mismatch());
    bound.as_ref().map(page).transpose()
}
