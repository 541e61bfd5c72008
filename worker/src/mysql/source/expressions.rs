//! The SQL by which the source computes a column: a user's expression, or the key of a row's parent.

use mysql_async::consts::{ColumnFlags, ColumnType};
use mysql_async::prelude::Queryable;

use super::filter::rejection;
use crate::model::{Column, Kind, Name, Result, SourceTable};
use crate::mysql::session::Session;
use crate::mysql::sql::{identifier, qualified};
use crate::mysql::types::{Type, value_type};

const BINARY_CHARSET: u16 = 63;
/// Results come in `utf8mb4`, and their lengths count bytes.
const CHAR_BYTES: u32 = 4;
/// Longer text counts as having no limit.
const MAX_CHARS: u32 = 1024;

pub async fn describe(
    session: &mut Session,
    table: &SourceTable,
    name: &str,
    text: &str,
) -> Result<Column> {
    let sql = format!("SELECT ({text}) FROM {} LIMIT 0", qualified(&table.name));
    let describing = async {
        let result = session.connection.query_iter(sql).await?;
        let declaration = declaration(&result.columns_ref()[0]);
        result.drop_result().await.map(|()| declaration)
    };
    let declaration =
        session.thread.watch(describing).await.map_err(|error| rejection(table, &error))?;
    let kind = Type::parse(&declaration).expect("every declaration is of a known type").kind;
    let collation = matches!(kind, Kind::Text { .. }).then(|| Name::new("utf8mb4", "utf8mb4_bin"));
    Ok(Column::on_target(name, value_type(&declaration), kind, collation))
}

/// A column type that stores every value of the result.
fn declaration(result: &mysql_async::Column) -> String {
    use ColumnType::*;
    let is_unsigned = result.flags().contains(ColumnFlags::UNSIGNED_FLAG);
    let (length, digits) = (result.column_length(), result.decimals().min(6));
    match result.column_type() {
        MYSQL_TYPE_TINY | MYSQL_TYPE_SHORT | MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG
        | MYSQL_TYPE_YEAR => "bigint".into(),
        MYSQL_TYPE_LONGLONG => if is_unsigned { "bigint unsigned" } else { "bigint" }.into(),
        MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => {
            format!("decimal(65,{})", result.decimals().min(38))
        }
        MYSQL_TYPE_FLOAT => "float".into(),
        MYSQL_TYPE_DOUBLE => "double".into(),
        MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => "date".into(),
        MYSQL_TYPE_TIME => format!("time({digits})"),
        MYSQL_TYPE_DATETIME => format!("datetime({digits})"),
        MYSQL_TYPE_TIMESTAMP => format!("timestamp({digits})"),
        MYSQL_TYPE_JSON => "json".into(),
        MYSQL_TYPE_BIT => format!("bit({})", length.clamp(1, 64)),
        _ if result.character_set() == BINARY_CHARSET => "longblob".into(),
        _ if (1..=MAX_CHARS).contains(&(length / CHAR_BYTES)) => {
            format!("varchar({})", length / CHAR_BYTES)
        }
        _ => "longtext".into(),
    }
}

pub fn look_up_parent(
    child: &SourceTable,
    parent: &SourceTable,
    pairs: &[(&Column, &Column)],
    wanted: &Column,
) -> String {
    let equal = |(own, other): &(&Column, &Column)| {
        format!(
            "`penstock parent`.{} = {}.{}",
            identifier(&other.name),
            qualified(&child.name),
            identifier(&own.name)
        )
    };
    // InnoDB lets a foreign key refer to columns that are not unique.
    format!(
        "(SELECT {} FROM {} AS `penstock parent` WHERE {} LIMIT 1)",
        identifier(&wanted.name),
        qualified(&parent.name),
        Vec::from_iter(pairs.iter().map(equal)).join(" AND "),
    )
}
