//! A history table: the check of its shape, and the statements that add rows to it and expire them.

use std::time::Duration;

use mysql_async::Value;

use super::columns::observe;
use super::history_shape::{POSITION_TYPE, SHORT_POSITION_TYPE, TYPES, create};
use crate::connector::Expired;
use crate::model::schema::{check_history_columns, not_a_history_table};
use crate::model::{Cell, HISTORY_COLUMNS, Kind, Limit, Plan, Result, Row, TargetTable};
use crate::mysql::catalog::Table;
use crate::mysql::session::Session;
use crate::mysql::sql::{DIALECT, identifier, list, qualified};
use crate::mysql::values::slices;

/// Describes an existing table. Fails unless the table has the shape of a history table.
pub fn describe(plan: &Plan, table: &Table) -> Result<TargetTable> {
    let create_table = create(plan);
    let needed = HISTORY_COLUMNS.into_iter().zip(TYPES).map(|(name, type_name)| {
        let is_short =
            table.column(name).is_some_and(|column| column.declaration == SHORT_POSITION_TYPE);
        (name, if type_name == POSITION_TYPE && is_short { SHORT_POSITION_TYPE } else { type_name })
    });
    check_history_columns(plan, &observe(table), needed, &create_table)?;
    if !table.column("seq").is_some_and(|seq| seq.is_auto_increment) {
        let detail = "a history table needs an AUTO_INCREMENT column seq".into();
        return Err(not_a_history_table(plan, detail, &create_table));
    }

    let mut limits = Vec::new();
    for column in plan.written() {
        // A MySQL source's text column can contain bytes that are not valid text.
        let may_be_invalid =
            plan.source.dialect == DIALECT && matches!(column.kind, Kind::Text { .. });
        limits.push(if may_be_invalid { vec![Limit::Chars(u32::MAX)] } else { Vec::new() });
    }
    Ok(TargetTable {
        storage: table.created.clone(),
        columns: plan.written().into(),
        limits,
        ..TargetTable::default()
    })
}

pub async fn append(session: &mut Session, plan: &Plan, rows: &[Row]) -> Result<()> {
    let table = qualified(&plan.target);
    let columns = list(HISTORY_COLUMNS.map(identifier));
    for rows in slices(rows, HISTORY_COLUMNS.len(), session.server.max_packet / 4) {
        let mut values = Vec::with_capacity(rows.len() * HISTORY_COLUMNS.len());
        for row in rows {
            for (column, cell) in HISTORY_COLUMNS.into_iter().zip(row.cells()) {
                values.push(parameter(column, cell));
            }
        }
        let placeholders = vec!["(?, ?, ?, ?, ?, ?, ?, ?)"; rows.len()].join(", ");
        let sql = format!("INSERT INTO {table} ({columns}) VALUES {placeholders}");
        session.write_strictly(plan.target_table(), &sql, values).await?;
    }
    Ok(())
}

fn parameter(column: &str, cell: Cell) -> Value {
    match cell {
        // Sessions are in UTC, so the time needs no offset.
        Cell::Value(time) if column == "committed_at" => {
            time.strip_suffix(b"+00").unwrap_or(time).into()
        }
        Cell::Value(text) => text.into(),
        Cell::Null | Cell::Absent => Value::NULL,
    }
}

/// Looks at up to `rows` rows whose `seq` follows `after`, and deletes the source table's rows among
/// them that are older than `age`.
pub async fn expire(
    session: &mut Session,
    plan: &Plan,
    after: i64,
    rows: usize,
    age: Duration,
) -> Result<Expired> {
    let table = qualified(&plan.target);
    let is_old = "committed_at < NOW(6) - INTERVAL ? MICROSECOND";
    let age_micros = age.as_micros() as u64;
    let sql = format!(
        "SELECT MAX(IF(is_old, seq, NULL)), MIN(IF(is_old, NULL, seq)), MAX(IF(is_old AND source_table = ?, seq, NULL))
         FROM (SELECT seq, source_table, {is_old} AS is_old FROM {table} WHERE seq > ? ORDER BY seq LIMIT ?) AS front"
    );
    let source = plan.source.name.to_string();
    let (last_old, first_young, last_deleted): (Option<i64>, Option<i64>, Option<i64>) =
        session.rows(&sql, (&source, age_micros, after, rows)).await?.pop().unwrap_or_default();
    if let Some(last) = last_deleted {
        let sql = format!(
            "DELETE FROM {table} WHERE seq > ? AND seq <= ? AND source_table = ? AND {is_old}"
        );
        session.count(&sql, (after, last, &source, age_micros)).await?;
    }
    Ok(Expired { reached: first_young.map(|seq| seq - 1).or(last_old), last_deleted })
}
