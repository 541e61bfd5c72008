//! A history table: its shape, and the statements that add to it and expire it.

use std::time::Duration;

use mysql_async::Value;
use penstock_crds::Reason;

use super::mapping::OPTIONS;
use crate::model::{Cell, HISTORY_COLUMNS, Kind, Limit, Plan, Result, Row, TargetTable};
use crate::mysql::DIALECT;
use crate::mysql::catalog::Table;
use crate::mysql::session::Session;
use crate::mysql::sql::{identifier, list, qualified};
use crate::mysql::values::slices;

/// Those of `HISTORY_COLUMNS`. The JSON type would round numbers.
const TYPES: [&str; 8] = [
    "varchar(16)",
    "varchar(300)",
    "longtext",
    "longtext",
    "longtext",
    "datetime(6)",
    "varchar(100)",
    "varchar(100)",
];

pub fn create(plan: &Plan) -> String {
    let columns = list(
        HISTORY_COLUMNS
            .iter()
            .zip(TYPES)
            .map(|(name, held)| format!("{} {held}", identifier(name))),
    );
    format!(
        "CREATE TABLE {} (seq bigint AUTO_INCREMENT PRIMARY KEY, {columns}) {OPTIONS} COLLATE = utf8mb4_bin",
        qualified(&plan.target)
    )
}

/// Fails unless the table has a history's shape. It may have more columns, if they fill themselves.
pub fn describe(plan: &Plan, table: &Table) -> Result<TargetTable> {
    let has = |(name, held): (&str, &str)| {
        table.column(name).is_some_and(|found| found.declaration == held)
    };
    let lacking = HISTORY_COLUMNS.into_iter().zip(TYPES).find(|column| !has(*column));
    let unfilled = table
        .columns
        .iter()
        .find(|found| !found.optional && !HISTORY_COLUMNS.contains(&&*found.name));
    let detail = (lacking
        .map(|(name, held)| format!("a history needs a column {name} of type {held}")))
    .or(unfilled.map(|found| format!("nothing fills its column {}", found.name)))
    .or((!table.column("seq").is_some_and(|found| found.is_counter))
        .then(|| "a history needs an AUTO_INCREMENT column seq".into()));
    if let Some(detail) = detail {
        let fix = format!("Choose another target, or give it this shape: {};", create(plan));
        return Err(Reason::TargetIncompatible.at(plan.target_table(), detail).fix(fix));
    }
    // A MySQL source can hold bytes that are no text.
    let is_text = |kind| plan.source.dialect == DIALECT && matches!(kind, Kind::Text { .. });
    let limits = plan
        .written()
        .iter()
        .map(|column| Vec::from_iter(is_text(column.kind).then_some(Limit::Chars(u32::MAX))))
        .collect();
    Ok(TargetTable {
        storage: table.created.clone(),
        columns: plan.written().into(),
        limits,
        ..TargetTable::default()
    })
}

pub async fn append(session: &mut Session, plan: &Plan, rows: &[Row]) -> Result<()> {
    let (table, columns) = (qualified(&plan.target), list(HISTORY_COLUMNS.map(identifier)));
    for rows in slices(rows, HISTORY_COLUMNS.len(), session.server.max_packet / 4) {
        let values = rows.iter().flat_map(|row| HISTORY_COLUMNS.into_iter().zip(row.cells())).map(
            |(name, cell)| match cell {
                // Sessions are in UTC.
                Cell::Value(time) if name == "committed_at" => {
                    time.strip_suffix(b"+00").unwrap_or(time).into()
                }
                Cell::Value(text) => text.into(),
                Cell::Null | Cell::Absent => Value::NULL,
            },
        );
        let sql = format!(
            "INSERT INTO {table} ({columns}) VALUES {}",
            vec!["(?, ?, ?, ?, ?, ?, ?, ?)"; rows.len()].join(", ")
        );
        session.strictly(plan.target_table(), &sql, values.collect()).await?;
    }
    Ok(())
}

pub async fn expire(
    session: &mut Session,
    plan: &Plan,
    after: i64,
    rows: usize,
    age: Duration,
) -> Result<Option<i64>> {
    let (table, is_old, age) = (
        qualified(&plan.target),
        "committed_at < NOW(6) - INTERVAL ? MICROSECOND",
        age.as_micros() as u64,
    );
    let sql = format!(
        "SELECT MAX(IF(is_old, seq, NULL)), MIN(IF(is_old, NULL, seq))
         FROM (SELECT seq, {is_old} AS is_old FROM {table} WHERE seq > ? ORDER BY seq LIMIT ?) AS front"
    );
    let (old, young): (Option<i64>, Option<i64>) =
        session.rows(&sql, (age, after, rows)).await?.pop().unwrap_or_default();
    if let Some(last) = old {
        let sql = format!(
            "DELETE FROM {table} WHERE seq > ? AND seq <= ? AND source_table = ? AND {is_old}"
        );
        session.count(&sql, (after, last, plan.source.name.to_string(), age)).await?;
    }
    Ok(young.map(|seq| seq - 1).or(old))
}
