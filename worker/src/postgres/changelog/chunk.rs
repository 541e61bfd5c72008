//! Some of a logged table's rows, which the server keeps until a Sink is ready for them.

use futures::{Stream, TryStreamExt};

use super::select::cells;
use crate::model::changelog::{LoggedColumn, LoggedKind, LoggedTable};
use crate::model::{Name, Result, Row, RowBuffer};
use crate::postgres::arrays;
use crate::postgres::connect::Session;
use crate::postgres::sql::{identifier, is_own_row, join, qualified};

/// The columns of a unique index on exactly the key, in the index's order.
const KEY_ORDER: &str = "
    SELECT names FROM pg_index, LATERAL (
        SELECT array_agg(attname::text ORDER BY place) AS names FROM unnest(indkey) WITH ORDINALITY AS part (attnum, place)
        JOIN pg_attribute USING (attnum) WHERE attrelid = indrelid AND place <= indnkeyatts) AS key
    WHERE indrelid = to_regclass($1) AND indisunique AND indisvalid AND names @> $2 AND names <@ $2
    ORDER BY indisprimary DESC, indexrelid LIMIT 1";

pub enum Held<'a> {
    Rows(Chunk<'a>),
    /// The table's changes are not being logged, and its rows may have values that a mask is about to remove.
    Paused,
    /// The table has a `snapshot` or a `truncate` in the log that the reader has yet to pass.
    Marked,
}

pub struct Chunk<'a> {
    session: &'a Session,
    pub columns: Vec<LoggedColumn>,
    /// The places of the columns that the rows are sorted by. It is empty if the chunk is the whole table.
    pub order: Vec<usize>,
}

impl<'a> Chunk<'a> {
    /// A view is read whole, because its key may have nulls, and has no index that gives an order.
    pub(super) async fn declare(
        session: &'a Session,
        table: &Name,
        logged: LoggedTable,
        after: Option<&[String]>,
        rows: i64,
    ) -> Result<Self> {
        let LoggedTable { kind, columns, .. } = logged;
        let order = if kind == LoggedKind::Mirror {
            key_order(session, table, &columns).await?
        } else {
            Vec::new()
        };
        // If the key's index has gone, the table is read again, whole.
        let after = after.filter(|after| after.len() == order.len());
        let key = join(
            order.iter().map(|&place| format!("t.{}", identifier(&columns[place].name))),
            ", ",
        );
        let values = order
            .iter()
            .zip(1..)
            .map(|(&place, part)| format!("($1::text[])[{part}]::{}", exact_type(&columns[place])));
        let condition = match after {
            Some(_) => format!("({key}) > ({})", join(values, ", ")),
            None => "$1::text[] IS NULL".into(),
        };
        let limit =
            if order.is_empty() { String::new() } else { format!("ORDER BY {key} LIMIT {rows}") };
        let sql = format!(
            "DECLARE chunk NO SCROLL CURSOR WITH HOLD FOR SELECT {} FROM {} AS t WHERE {} AND {condition} {limit}",
            cells(&columns),
            qualified(table),
            is_own_row(table)
        );
        let declared = session.call(async |client| client.execute(&sql, &[&after]).await).await;
        declared.map_err(|error| session.failure(&error))?;
        Ok(Self { session, columns, order })
    }

    /// Each row has a cell for each of the `columns`.
    pub async fn rows(&self) -> Result<impl Stream<Item = Result<Row>> + use<'a>> {
        let session = self.session;
        // Its columns differ from one chunk to the next, so the statement is not kept.
        let rows = session
            .call(async |client| {
                client.query_raw("FETCH ALL FROM chunk", std::iter::empty::<bool>()).await
            })
            .await;
        let rows = session.receive(rows.map_err(|error| session.failure(&error))?);
        let mut buffer = RowBuffer::default();
        Ok(rows
            .map_err(|error| session.failure(&error))
            .map_ok(move |row| arrays::result_row(&row, row.len(), &mut buffer)))
    }
}

async fn key_order(
    session: &Session,
    table: &Name,
    columns: &[LoggedColumn],
) -> Result<Vec<usize>> {
    let key =
        Vec::from_iter(columns.iter().filter(|column| column.is_key).map(|column| &column.name));
    let index = session.rows(KEY_ORDER, &[&qualified(table), &key]).await?.pop();
    let names: Vec<String> = index.map(|row| row.get(0)).unwrap_or_default();
    Ok(names
        .iter()
        .filter_map(|name| columns.iter().position(|column| column.name == *name))
        .collect())
}

/// Without quotes, `bit` and `char` would mean types of length 1.
fn exact_type(LoggedColumn { type_name, .. }: &LoggedColumn) -> String {
    if type_name.contains('.') { type_name.clone() } else { identifier(type_name) }
}
