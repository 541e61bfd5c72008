//! The SQL by which the source computes a column: a user's expression, or the key of a row's parent.

use penstock_crds::Reason;

use super::filter::explain_rejection;
use crate::model::{Column, Result, SourceTable};
use crate::postgres::connect::Session;
use crate::postgres::keys::condition;
use crate::postgres::kinds;
use crate::postgres::sql::{identifier, join, own_rows, qualified};
use crate::postgres::types::Types;

pub async fn describe(
    session: &Session,
    table: &SourceTable,
    name: &str,
    text: &str,
) -> Result<Column> {
    let sql = format!("SELECT ({text}) FROM {}", qualified(&table.name));
    let statement = session.call(async |client| client.prepare(&sql).await).await;
    let statement = statement.map_err(|error| explain_rejection(table, &error))?;
    let result = &statement.columns()[0];
    let key = (result.type_().oid(), result.type_modifier());
    let Some(value_type) = Types::load(session, [key].into_iter()).await?.get(key) else {
        return Err(Reason::CatalogChanged.at(&table.name, "the type of an expression was dropped"));
    };
    let kind = kinds::kind(&value_type);
    Ok(Column::on_target(name, value_type, kind, None))
}

/// Inside the subquery, a bare name is one of the parent's columns.
pub fn look_up_parent(
    child: &SourceTable,
    parent: &SourceTable,
    pairs: &[(&Column, &Column)],
    wanted: &Column,
) -> String {
    let from = own_rows(&parent.name, parent.partitioned);
    format!(
        r#"(SELECT {} FROM {from} AS "penstock parent" WHERE {})"#,
        identifier(&wanted.name),
        is_parent(child, pairs)
    )
}

/// The condition, in a subquery of the parent table, that its row is the parent of the outer query's row.
pub fn is_parent(child: &SourceTable, pairs: &[(&Column, &Column)]) -> String {
    let equal = |(own, other): &(&Column, &Column)| {
        let collation =
            other.collation.as_ref().map(|name| format!(" COLLATE {}", qualified(name)));
        let value = format!(
            "{}.{}{}",
            qualified(&child.name),
            identifier(&own.name),
            collation.unwrap_or_default()
        );
        condition(other, "=", &value)
    };
    join(pairs.iter().map(equal), " AND ")
}
