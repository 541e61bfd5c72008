//! How values go to the server in statements, and how they come back spelt as their kinds are.

use std::borrow::Cow;

use futures::{StreamExt, stream};
use mysql_async::Value;
use mysql_async::prelude::Queryable;
use penstock_crds::Problem;

use super::cells::Cells;
use super::session::Session;
use super::spelling::{self, Clock, Date, put};
use super::sql::{identifier, list};
use crate::engine::Rows;
use crate::model::{self, Cell, Column, Kind, Row};

/// Columns of one table, each with the kind that its values travel as.
pub struct Codec<'a> {
    columns: Vec<(&'a str, Kind)>,
}

impl<'a> Codec<'a> {
    pub fn own(columns: impl IntoIterator<Item = &'a Column>) -> Self {
        Self { columns: columns.into_iter().map(|column| (&*column.name, column.kind)).collect() }
    }

    pub fn name(&self, at: usize) -> String {
        identifier(self.columns[at].0)
    }

    pub fn names(&self, columns: &[usize]) -> String {
        list(columns.iter().map(|&at| self.name(at)))
    }

    /// The text to send for a value.
    pub fn encode<'v>(&self, at: usize, value: &'v [u8]) -> Cow<'v, [u8]> {
        Cow::Borrowed(match self.columns[at].1 {
            Kind::Boolean if value == b"t" => b"1",
            Kind::Boolean if value == b"f" => b"0",
            // The server reads text as a double and then rounds again, so it gets the exact double.
            Kind::Float { bits: 32 } => match str::from_utf8(value).map(str::parse::<f32>) {
                Ok(Ok(single)) => return format!("{:e}", f64::from(single)).into_bytes().into(),
                _ => value,
            },
            Kind::Timestamp { .. } => value.strip_suffix(b"+00").unwrap_or(value),
            Kind::Bytes { .. } => value.strip_prefix(br"\x").unwrap_or(value),
            _ => value,
        })
    }

    /// These cells of each row, to bind. `columns` are in ascending order.
    pub fn values(&self, columns: &[usize], rows: &[Row]) -> Vec<Value> {
        let cells = rows.iter().flat_map(|row| {
            row.cells().enumerate().filter(|(at, _)| columns.binary_search(at).is_ok())
        });
        let value = |(at, cell)| match cell {
            Cell::Value(value) => Value::Bytes(self.encode(at, value).into_owned()),
            Cell::Null | Cell::Absent => Value::NULL,
        };
        cells.map(value).collect()
    }

    /// Gives the text in `argument` its type. Compared as text, a number would pass through a double.
    pub fn typed(&self, at: usize, argument: &str) -> String {
        // Without CONCAT, MySQL converts a parameter by rules of its own, which turn 24:00 into 00:00.
        let cast = |to: &str| format!("CAST(CONCAT({argument}) AS {to})");
        match self.columns[at].1 {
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

    /// That a column holds a bound value or NULL, whatever its collation takes for equal.
    pub fn is_exactly(&self, at: usize) -> String {
        let name = self.name(at);
        match self.columns[at].1 {
            Kind::Text { .. } | Kind::Uuid => {
                format!("CAST(CONVERT({name} USING utf8mb4) AS BINARY) <=> CAST(? AS BINARY)")
            }
            Kind::Json => format!("{name} <=> CAST(CONCAT(?) AS JSON)"),
            _ => format!("{name} <=> {}", self.typed(at, "?")),
        }
    }

    pub fn tuples(&self, columns: &[usize], rows: usize) -> String {
        let tuple = format!("({})", list(columns.iter().map(|&at| self.typed(at, "?"))));
        vec![tuple.as_str(); rows].join(", ")
    }

    /// That `columns` hold one of `rows` bound tuples. It is spelt out, because MariaDB scans the
    /// table to delete by a comparison of rows.
    pub fn among(&self, columns: &[usize], rows: usize) -> String {
        if let [only] = *columns {
            return format!("({} IN ({}))", self.name(only), self.tuples(columns, rows));
        }
        let equal = |&at: &usize| format!("{} = {}", self.name(at), self.typed(at, "?"));
        let row = columns.iter().map(equal).collect::<Vec<_>>().join(" AND ");
        format!("({})", vec![row.as_str(); rows].join(" OR "))
    }

    /// The condition that every column holds one of `rows`, and the values that it binds. It comes
    /// in few sizes, so that few statements have to be prepared.
    pub fn any_of(&self, rows: &[Row]) -> (String, Vec<Value>) {
        let Some(last) = rows.last() else { return ("FALSE".into(), Vec::new()) };
        let (columns, mut rows) = (Vec::from_iter(0..self.columns.len()), rows.to_vec());
        rows.resize(rows.len().next_power_of_two(), last.clone());
        (self.among(&columns, rows.len()), self.values(&columns, &rows))
    }

    /// The rows of a query that selects every column. It is prepared, because the text protocol
    /// rounds a FLOAT to six digits.
    pub async fn select(
        self,
        Session { connection, thread, .. }: &'a mut Session,
        (from, values): (String, Vec<Value>),
        explain: impl Fn(mysql_async::Error) -> Problem + Copy + 'a,
    ) -> model::Result<Rows<'a>> {
        let names = list((0..self.columns.len()).map(|at| self.name(at)));
        let (thread, sql) = (&*thread, format!("SELECT {names} FROM {from}"));
        let results = thread.watch(connection.exec_iter(sql, values)).await;
        let state = (results.map_err(explain)?, self, Cells::default());
        let rows = stream::try_unfold(state, move |(mut results, codec, mut cells)| async move {
            let result = thread.watch(results.next()).await.map_err(explain)?;
            let row = result.map(|result| codec.row(result, &mut cells));
            Ok(row.map(|row| (row, (results, codec, cells))))
        });
        Ok(rows.boxed_local())
    }

    /// A result that holds the first columns, in order.
    pub fn row(&self, result: mysql_async::Row, cells: &mut Cells) -> Row {
        for (at, value) in result.unwrap().iter().enumerate() {
            match value {
                Value::NULL => cells.push(Cell::Null),
                value => cells.write(|out| self.spell(at, value, out)),
            }
        }
        cells.take_row()
    }

    pub fn spell(&self, at: usize, value: &Value, out: &mut Vec<u8>) {
        match (value, self.columns[at].1) {
            (Value::NULL, _) => {}
            (Value::Int(0) | Value::UInt(0), Kind::Boolean) => out.push(b'f'),
            (Value::Int(1) | Value::UInt(1), Kind::Boolean) => out.push(b't'),
            (Value::Int(number), _) => put(out, format_args!("{number}")),
            (Value::UInt(number), _) => put(out, format_args!("{number}")),
            (Value::Float(number), _) => spelling::float(out, *number, 6),
            (Value::Double(number), _) => spelling::float(out, *number, 15),
            (Value::Bytes(bytes), Kind::Bytes { .. }) => spelling::bytes(out, bytes),
            (Value::Bytes(bytes), Kind::Bits { length }) => spelling::bits(out, bytes, length),
            (Value::Bytes(digits), Kind::Decimal { .. }) => {
                let is_padding = |pair: &&[u8]| pair[0] == b'0' && pair[1] != b'.';
                out.extend(&digits[digits.windows(2).take_while(is_padding).count()..]);
            }
            (Value::Bytes(text), _) => out.extend(text),
            (&Value::Date(year, month, day, hours, minutes, seconds, micros), kind) => {
                let date = Date { year: year.into(), month: month.into(), day: day.into() };
                let [hours, minutes, seconds] = [hours, minutes, seconds].map(u32::from);
                let time = Clock { negative: false, hours, minutes, seconds, micros };
                match kind {
                    Kind::Timestamp { zoned, .. } => spelling::timestamp(out, date, time, zoned),
                    _ => spelling::date(out, date),
                }
            }
            (&Value::Time(negative, days, hours, minutes, seconds, micros), _) => {
                let [hours, minutes, seconds] = [hours, minutes, seconds].map(u32::from);
                let hours = days * 24 + hours;
                spelling::clock(out, Clock { negative, hours, minutes, seconds, micros });
            }
        }
    }
}

/// Cuts rows into statements. Their sizes are powers of two, so that few have to be prepared.
pub fn slices(mut rows: &[Row], width: usize, max_bytes: usize) -> impl Iterator<Item = &[Row]> {
    const MAX_ROWS: usize = 512;
    const MAX_VALUES: usize = 30_000;
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let fits = |row: &&Row| {
            bytes += row.weight();
            bytes <= max_bytes
        };
        let count =
            rows.iter().take(MAX_ROWS.min(MAX_VALUES / width)).take_while(fits).count().max(1);
        rows.split_off(..1 << count.ilog2())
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
