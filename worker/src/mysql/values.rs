//! Converts between the engine's rows and the values of statements and their results.

use std::borrow::Cow;

use futures::{StreamExt, TryStreamExt, stream};
use mysql_async::Value;
use mysql_async::prelude::Queryable;
use penstock_crds::Problem;

use super::cells::Cells;
use super::session::Session;
use super::sql::{identifier, list};
use super::text_form::{self, Clock, Date, put};
use crate::connector::Rows;
use crate::model::{self, Cell, Column, Kind, Row};

/// Encodes and decodes some columns of one table. A `column` argument is an index into those columns.
pub struct Codec<'a> {
    columns: Vec<&'a Column>,
}

impl<'a> Codec<'a> {
    pub fn new(columns: impl IntoIterator<Item = &'a Column>) -> Self {
        Self { columns: columns.into_iter().collect() }
    }

    /// Returns the column's quoted name.
    pub fn name(&self, column: usize) -> String {
        identifier(&self.columns[column].name)
    }

    pub fn names(&self, columns: &[usize]) -> String {
        list(columns.iter().map(|&column| self.name(column)))
    }

    fn kind(&self, column: usize) -> Kind {
        self.columns[column].kind
    }

    /// Converts a value from the engine's text form to the text that the server expects.
    pub fn encode<'v>(&self, column: usize, value: &'v [u8]) -> Cow<'v, [u8]> {
        Cow::Borrowed(match self.kind(column) {
            Kind::Boolean if value == b"t" => b"1",
            Kind::Boolean if value == b"f" => b"0",
            // The server parses a FLOAT as a double and rounds again. Sending the exact double
            // keeps that second rounding from changing the value.
            Kind::Float { bits: 32 } => match str::from_utf8(value).map(str::parse::<f32>) {
                Ok(Ok(single)) => return format!("{:e}", f64::from(single)).into_bytes().into(),
                _ => value,
            },
            Kind::Timestamp { .. } => value.strip_suffix(b"+00").unwrap_or(value),
            Kind::Bytes { .. } => value.strip_prefix(br"\x").unwrap_or(value),
            _ => value,
        })
    }

    /// Returns the given cells of each row as parameters. `columns` must be in ascending order.
    pub fn values(&self, columns: &[usize], rows: &[Row]) -> Vec<Value> {
        let mut values = Vec::with_capacity(columns.len() * rows.len());
        for row in rows {
            for (column, cell) in row.cells().enumerate() {
                if columns.binary_search(&column).is_err() {
                    continue;
                }
                values.push(match cell {
                    Cell::Value(value) => Value::Bytes(self.encode(column, value).into_owned()),
                    Cell::Null | Cell::Absent => Value::NULL,
                });
            }
        }
        values
    }

    /// Casts the text in `argument` to the column's type. Without the cast, the server would compare a
    /// number with text as a double, and lose digits.
    pub fn typed(&self, column: usize, argument: &str) -> String {
        // Without CONCAT, MySQL converts a parameter by rules of its own, which turn 24:00 into 00:00.
        let cast = |to: &str| format!("CAST(CONCAT({argument}) AS {to})");
        match self.kind(column) {
            Kind::Integer { signed: false, .. } => cast("UNSIGNED"),
            Kind::Boolean | Kind::Integer { .. } => cast("SIGNED"),
            Kind::Decimal { precision, scale } => cast(&format!("DECIMAL({precision},{scale})")),
            Kind::Bytes { .. } => format!("UNHEX({argument})"),
            Kind::Bits { .. } => format!("CAST(CONV({argument}, 2, 10) AS UNSIGNED)"),
            Kind::Date => cast("DATE"),
            Kind::Time { digits } | Kind::Duration { digits } => cast(&format!("TIME({digits})")),
            Kind::Timestamp { digits, .. } => cast(&format!("DATETIME({digits})")),
            Kind::Float { .. } | Kind::Number | Kind::Uuid | Kind::Json | Kind::Text { .. } => {
                argument.into()
            }
        }
    }

    /// Builds the condition that a column equals one parameter exactly, which may be NULL. The
    /// column's collation is ignored.
    pub fn is_exactly(&self, column: usize) -> String {
        let name = self.name(column);
        match self.kind(column) {
            Kind::Text { .. } | Kind::Uuid => {
                format!("CAST(CONVERT({name} USING utf8mb4) AS BINARY) <=> CAST(? AS BINARY)")
            }
            Kind::Json => format!("{name} <=> CAST(CONCAT(?) AS JSON)"),
            _ => format!("{name} <=> {}", self.typed(column, "?")),
        }
    }

    /// Builds `rows` tuples of typed placeholders.
    pub fn tuples(&self, columns: &[usize], rows: usize) -> String {
        let tuple = format!("({})", list(columns.iter().map(|&column| self.typed(column, "?"))));
        vec![tuple.as_str(); rows].join(", ")
    }

    /// Builds the condition that `columns` equal one of `rows` tuples of parameters. Several columns
    /// are compared with AND and OR, because MariaDB scans the table for a DELETE with `(a, b) IN`.
    pub fn among(&self, columns: &[usize], rows: usize) -> String {
        if let [only] = *columns {
            return format!("({} IN ({}))", self.name(only), self.tuples(columns, rows));
        }
        let equal =
            |&column: &usize| format!("{} = {}", self.name(column), self.typed(column, "?"));
        let row = columns.iter().map(equal).collect::<Vec<_>>().join(" AND ");
        format!("({})", vec![row.as_str(); rows].join(" OR "))
    }

    /// Builds the condition that the columns equal one of `rows`, and returns its parameters too. The
    /// last row is repeated up to a power of two, so that few distinct statements are prepared.
    pub fn any_of(&self, rows: &[Row]) -> (String, Vec<Value>) {
        let Some(last) = rows.last() else { return ("FALSE".into(), Vec::new()) };
        let columns = Vec::from_iter(0..self.columns.len());
        let mut rows = rows.to_vec();
        rows.resize(rows.len().next_power_of_two(), last.clone());
        (self.among(&columns, rows.len()), self.values(&columns, &rows))
    }

    /// Streams every column of the rows that `from`, the text after FROM, selects. The query is always
    /// prepared, because the text protocol rounds a FLOAT to six digits.
    pub async fn select(
        self,
        session: &'a mut Session,
        from: String,
        values: Vec<Value>,
        explain: impl Fn(mysql_async::Error) -> Problem + 'a,
    ) -> model::Result<Rows<'a>> {
        let value = |column: &&Column| {
            column.expression.as_deref().map_or_else(|| identifier(&column.name), String::from)
        };
        let sql = format!("SELECT {} FROM {from}", list(self.columns.iter().map(value)));
        let thread = &session.thread;
        let results = thread.watch(session.connection.exec_iter(sql, values)).await;
        let state = (results.map_err(&explain)?, self, Cells::default());
        let rows = stream::try_unfold(state, move |(mut results, codec, mut cells)| async move {
            let result = thread.watch(results.next()).await?;
            let row = result.map(|result| codec.row(result, &mut cells));
            Ok(row.map(|row| (row, (results, codec, cells))))
        });
        Ok(rows.map_err(explain).boxed_local())
    }

    /// Converts a result row that has the codec's first columns, in order.
    pub fn row(&self, result: mysql_async::Row, cells: &mut Cells) -> Row {
        for (column, value) in result.unwrap().iter().enumerate() {
            match value {
                Value::NULL => cells.push(Cell::Null),
                value => cells.write(|out| self.write_text(column, value, out)),
            }
        }
        cells.take_row()
    }

    /// Appends a value of a result to `out`, in the engine's text form.
    pub fn write_text(&self, column: usize, value: &Value, out: &mut Vec<u8>) {
        match (value, self.kind(column)) {
            (Value::NULL, _) => {}
            (Value::Int(0) | Value::UInt(0), Kind::Boolean) => out.push(b'f'),
            (Value::Int(1) | Value::UInt(1), Kind::Boolean) => out.push(b't'),
            (Value::Bytes(bit), Kind::Boolean) => out.push(if bit == &[1] { b't' } else { b'f' }),
            (Value::Int(number), _) => put(out, format_args!("{number}")),
            (Value::UInt(number), _) => put(out, format_args!("{number}")),
            (Value::Float(number), _) => text_form::float(out, *number, 6),
            (Value::Double(number), _) => text_form::float(out, *number, 15),
            (Value::Bytes(bytes), Kind::Bytes { .. }) => text_form::bytes(out, bytes),
            (Value::Bytes(bytes), Kind::Bits { length }) => text_form::bits(out, bytes, length),
            (Value::Bytes(digits), Kind::Decimal { .. }) => {
                // ZEROFILL pads a decimal with leading zeros.
                let is_padding = |pair: &&[u8]| pair[0] == b'0' && pair[1] != b'.';
                let padding = digits.windows(2).take_while(is_padding).count();
                out.extend(&digits[padding..]);
            }
            (Value::Bytes(text), _) => out.extend(text),
            (&Value::Date(year, month, day, hours, minutes, seconds, micros), kind) => {
                let date = Date { year: year.into(), month: month.into(), day: day.into() };
                let [hours, minutes, seconds] = [hours, minutes, seconds].map(u32::from);
                let time = Clock { negative: false, hours, minutes, seconds, micros };
                match kind {
                    Kind::Timestamp { zoned, .. } => text_form::timestamp(out, date, time, zoned),
                    _ => text_form::date(out, date),
                }
            }
            (&Value::Time(negative, days, hours, minutes, seconds, micros), _) => {
                let [hours, minutes, seconds] = [hours, minutes, seconds].map(u32::from);
                let hours = days * 24 + hours;
                text_form::clock(out, Clock { negative, hours, minutes, seconds, micros });
            }
        }
    }
}

/// Splits rows into one slice for each statement. The lengths are powers of two, so that few distinct
/// statements are prepared.
pub fn slices(mut rows: &[Row], width: usize, max_bytes: usize) -> impl Iterator<Item = &[Row]> {
    const MAX_ROWS: usize = 512;
    const MAX_VALUES: usize = 30_000;
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let mut count = 0usize;
        for row in rows.iter().take(MAX_ROWS.min(MAX_VALUES / width)) {
            bytes += row.weight();
            if bytes > max_bytes {
                break;
            }
            count += 1;
        }
        // A row that is over the limit by itself gets a statement of its own.
        rows.split_off(..1 << count.max(1).ilog2())
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::RowBuffer;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn slices_cover_every_row_within_the_limits(sizes in prop::collection::vec(0..300usize, 0..700), width in 1..1600usize, max in 100..90_000usize) {
            let mut buffer = RowBuffer::default();
            let rows: Vec<Row> = sizes.iter().map(|&size| buffer.row([Cell::Value(&[7; 300][..size])].into_iter())).collect();
            let slices: Vec<&[Row]> = slices(&rows, width, max).collect();
            prop_assert_eq!(slices.concat(), &rows[..]);
            for slice in slices {
                prop_assert!(slice.len().is_power_of_two() && slice.len() * width * 2 <= 65_535);
                prop_assert!(slice.len() == 1 || slice.iter().map(Row::weight).sum::<usize>() <= max);
            }
        }
    }
}
