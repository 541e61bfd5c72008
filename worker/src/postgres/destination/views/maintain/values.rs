//! Sets of rows that the worker holds for a moment, and passes back to the target as array parameters.

use std::pin::pin;
use std::rc::Rc;

use futures::TryStreamExt;

use crate::model::{self, Cell, Encoding, Row, RowBuffer};
use crate::postgres::arrays::{self, Array};
use crate::postgres::connect::{Reply, Session};
use crate::postgres::destination::views::stage::{Column, numbered};
use crate::postgres::sql::{cell, join, qualified};

/// Rather than hold a larger set, the worker computes the whole stage again.
pub const MAX_BYTES: usize = 24 << 20;
/// A result with this many rows is past [`MAX_BYTES`].
pub const MAX_ROWS: usize = MAX_BYTES / size_of::<Row>();

/// The planner takes an array parameter to have ten elements, which is near enough for up to this many.
const FEW_ROWS: usize = 32;

/// How the cells of one column become values again.
#[derive(Clone, Debug, PartialEq)]
pub struct Decoder {
    element_type: String,
    cast: String,
}

impl Decoder {
    pub fn from_text(declaration: &str) -> Self {
        Self { element_type: "text".into(), cast: format!("::{declaration}") }
    }

    pub fn from_binary(type_name: &str) -> Self {
        Self { element_type: type_name.into(), cast: String::new() }
    }

    pub fn of_mirror(column: &model::Column, encoding: Encoding) -> Self {
        let base = qualified(&column.value_type.base().name);
        let mut decoder = match encoding {
            Encoding::Native => Self::from_binary(&base),
            Encoding::Text => Self::from_text(&base),
        };
        if let Some(collation) = &column.collation {
            decoder.cast += &format!(" COLLATE {}", qualified(collation));
        }
        decoder
    }
}

#[derive(Clone)]
pub struct Values {
    pub decoders: Rc<[Decoder]>,
    pub rows: Vec<Row>,
}

impl Values {
    pub fn of_text(columns: &[Column], rows: Vec<Row>) -> Self {
        Self {
            decoders: columns
                .iter()
                .map(|column| Decoder::from_text(&column.declaration()))
                .collect(),
            rows,
        }
    }

    pub fn of_hashes(hashes: impl IntoIterator<Item = i64>) -> Self {
        let mut buffer = RowBuffer::default();
        let row = |hash: i64| buffer.row([Cell::Value(&hash.to_be_bytes())].into_iter());
        Self {
            decoders: [Decoder::from_binary("bigint")].into(),
            rows: hashes.into_iter().map(row).collect(),
        }
    }

    pub fn bytes(&self) -> usize {
        self.rows.iter().map(Row::weight).sum()
    }
}

/// The parameters of one statement.
#[derive(Default)]
pub struct Params(Vec<Array>);

impl Params {
    /// Returns a query that gives the rows, with columns `c0`, `c1` and so on.
    ///
    /// A statement is planned once, without its parameters. So the query tells the planner roughly how many rows
    /// there are, and another order of magnitude makes another statement.
    pub fn bind(&mut self, values: &Values) -> String {
        let arrays = self.bind_arrays(values);
        let columns = arrays.iter().zip(values.decoders.iter()).zip(numbered(arrays.len()));
        let select = |((array, decoder), name): ((&String, &Decoder), String)| {
            format!("unnest({array}){} AS {name}", decoder.cast)
        };
        let select = join(columns.map(select), ", ");
        if values.rows.len() <= FEW_ROWS {
            return format!("SELECT {select}");
        }
        format!(
            "SELECT {} FROM (SELECT {select}, generate_series(1, {})) AS given",
            numbered(arrays.len()).join(", "),
            magnitude(values.rows.len())
        )
    }

    /// Returns the condition that the expressions equal one of the rows. It is never true for a NULL.
    pub fn among(&mut self, exprs: &[String], values: &Values) -> String {
        // An array adds no join for the planner to order, but may be searched from its start for each row.
        if let ([expr], [decoder]) = (exprs, &values.decoders[..])
            && values.rows.len() <= FEW_ROWS
            && let Some(cast) = whole_number_cast(decoder)
        {
            return format!("({expr}) = ANY ({}{cast})", self.bind_arrays(values)[0]);
        }
        format!("({}) IN ({})", exprs.join(", "), self.bind(values))
    }

    pub fn bind_arrays(&mut self, values: &Values) -> Vec<String> {
        let first = self.0.len() + 1;
        self.0.extend(Array::columns(&values.rows, values.decoders.len()));
        let parameter =
            |(number, decoder): (usize, &Decoder)| format!("${number}::{}[]", decoder.element_type);
        (first..).zip(values.decoders.iter()).map(parameter).collect()
    }

    pub async fn query(&self, session: &Session, sql: &str) -> Reply<Vec<tokio_postgres::Row>> {
        session.query(sql, &arrays::params(&self.0)).await
    }

    /// Hands each row of the result to `take`, until that returns false. Returns whether it took them all.
    pub async fn read(
        &self,
        session: &Session,
        sql: &str,
        mut take: impl FnMut(tokio_postgres::Row) -> bool,
    ) -> Reply<bool> {
        let mut rows = pin!(session.stream(sql, &self.0).await?);
        let mut wants_more = true;
        // The rest is read too, because a failure in it would end the transaction.
        while let Some(row) = rows.try_next().await? {
            wants_more = wants_more && take(row);
        }
        Ok(wants_more)
    }

    /// Returns `None` if the result is too large to hold.
    pub async fn fetch(&self, session: &Session, sql: &str) -> Reply<Option<Vec<Row>>> {
        let mut buffer = RowBuffer::default();
        let mut rows = Vec::new();
        let mut bytes = 0;
        let take = |result: tokio_postgres::Row| {
            let row = arrays::result_row(&result, result.len(), &mut buffer);
            bytes += row.weight();
            rows.push(row);
            bytes < MAX_BYTES
        };
        let is_whole = self
            .read(session, &format!("SELECT * FROM ({sql}) AS result LIMIT {MAX_ROWS}"), take)
            .await?;
        Ok(is_whole.then_some(rows))
    }
}

/// Rounds down to a power of four.
pub fn magnitude(count: usize) -> usize {
    4usize.pow(count.max(1).ilog(4))
}

/// The planner casts an array of integers once. It might cast one of dates again for each row.
fn whole_number_cast(decoder: &Decoder) -> Option<String> {
    let is_whole = |name: &str| {
        ["smallint", "integer", "bigint"].contains(&name)
            || (name.starts_with(r#""pg_catalog"."int"#)
                && name.len() == r#""pg_catalog"."int4""#.len())
    };
    match decoder.cast.strip_prefix("::") {
        Some(name) => is_whole(name).then(|| format!("::{name}[]")),
        None => is_whole(&decoder.element_type).then(String::new),
    }
}

/// Wraps a query so that it gives the text of its values, as these columns would hold them.
pub fn as_text(query: &str, columns: &[Column]) -> String {
    let names = numbered(columns.len());
    let text = |(name, column): (&String, &Column)| {
        cell(&format!("{name}::{}", column.type_name), Encoding::Text)
    };
    let cells = join(names.iter().zip(columns).map(text), ", ");
    format!("SELECT {cells} FROM (({query}) OFFSET 0) AS result ({})", names.join(", "))
}
