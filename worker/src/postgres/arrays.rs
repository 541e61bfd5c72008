//! Passes a set of rows to a statement as one array parameter for each column, and reads result rows
//! without decoding their values.

use std::error::Error;

use bytes::{BufMut, BytesMut};
use tokio_postgres::types::{FromSql, IsNull, Kind, ToSql, Type, to_sql_checked};

use super::sql::{identifier, qualified};
use crate::model::{Cell, Column, Encoding, Row, RowBuffer};

type Codec<T> = Result<T, Box<dyn Error + Sync + Send>>;

/// Builds the select list that turns the array parameters `$1`, `$2` and so on back into rows, with the
/// columns' types and collations.
///
/// Values are cast to the type beneath any domain, without a length. An explicit cast to a length would
/// silently truncate a value, whereas assigning it to the column raises an error.
pub fn unnest<'a>(
    columns: impl IntoIterator<Item = &'a Column>,
    encoding: Encoding,
) -> Vec<String> {
    unnest_from(columns, encoding, |array| array)
}

/// Like [`unnest`], but hides the number of rows, so that the planner looks each one up by key. If the
/// planner knew of thousands of rows it would scan the table, which takes several times as long.
pub fn unnest_uncounted(columns: &[Column], encoding: Encoding) -> Vec<String> {
    unnest_from(columns, encoding, |array| format!("(SELECT {array})"))
}

fn unnest_from<'a>(
    columns: impl IntoIterator<Item = &'a Column>,
    encoding: Encoding,
    wrap: fn(String) -> String,
) -> Vec<String> {
    let select = |(column, parameter): (&Column, usize)| {
        let base = qualified(&column.value_type.base().name);
        let values = match encoding {
            Encoding::Native => format!("unnest({})", wrap(format!("${parameter}::{base}[]"))),
            Encoding::Text => format!("unnest({})::{base}", wrap(format!("${parameter}::text[]"))),
        };
        let collate = column.collation.as_ref().map(|name| format!(" COLLATE {}", qualified(name)));
        format!("{values}{} AS {}", collate.unwrap_or_default(), identifier(&column.name))
    };
    columns.into_iter().zip(1..).map(select).collect()
}

/// The elements of a one-dimensional array, already in their wire form.
#[derive(Clone, Default)]
pub struct Array {
    count: i32,
    has_nulls: bool,
    elements: Vec<u8>,
}

impl Array {
    /// Makes one array for each of the rows' first `width` columns. A value that the WAL or binlog left
    /// out becomes NULL.
    pub fn columns(rows: &[Row], width: usize) -> Vec<Self> {
        let mut arrays = vec![Self::default(); width];
        for row in rows {
            for (array, cell) in arrays.iter_mut().zip(row.cells()) {
                array.push(cell);
            }
        }
        arrays
    }

    /// Returns the size of the elements in bytes.
    pub fn weight(&self) -> usize {
        self.elements.len()
    }

    pub fn push(&mut self, cell: Cell) {
        self.count += 1;
        match cell {
            Cell::Value(value) => {
                self.elements.put_i32(value.len() as i32);
                self.elements.put_slice(value);
            }
            Cell::Null | Cell::Absent => {
                self.has_nulls = true;
                self.elements.put_i32(-1);
            }
        }
    }
}

pub fn params(arrays: &[Array]) -> Vec<&(dyn ToSql + Sync)> {
    arrays.iter().map(|array| array as _).collect()
}

/// tokio-postgres logs parameters at debug level, so this shows no value.
impl std::fmt::Debug for Array {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Array({} elements)", self.count)
    }
}

impl ToSql for Array {
    fn to_sql(&self, array_type: &Type, out: &mut BytesMut) -> Codec<IsNull> {
        let Kind::Array(element) = array_type.kind() else {
            return Err("not an array type".into());
        };
        let dimensions = 1;
        let lower_bound = 1;
        out.put_i32(dimensions);
        out.put_i32(self.has_nulls.into());
        out.put_u32(element.oid());
        out.put_i32(self.count);
        out.put_i32(lower_bound);
        out.put_slice(&self.elements);
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

/// A value of any type, in its wire form.
struct Raw<'a>(&'a [u8]);

impl<'a> FromSql<'a> for Raw<'a> {
    fn from_sql(_: &Type, raw: &'a [u8]) -> Codec<Self> {
        Ok(Self(raw))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

fn cell<'a>(value: Option<&Raw<'a>>) -> Cell<'a> {
    value.map_or(Cell::Null, |raw| Cell::Value(raw.0))
}

/// Returns the first `width` columns of a result row, undecoded.
pub fn result_row(result: &tokio_postgres::Row, width: usize, buffer: &mut RowBuffer) -> Row {
    buffer.row((0..width).map(|column| cell(result.get::<_, Option<Raw>>(column).as_ref())))
}

/// Turns a result that has one array for each column into rows.
pub fn transposed(result: &tokio_postgres::Row) -> Vec<Row> {
    // `array_agg` of no rows is NULL.
    let array = |column| result.get::<_, Option<Vec<Option<Raw>>>>(column).unwrap_or_default();
    let arrays = Vec::from_iter((0..result.len()).map(array));
    let mut buffer = RowBuffer::default();
    let row = |index: usize| buffer.row(arrays.iter().map(|array| cell(array[index].as_ref())));
    (0..arrays[0].len()).map(row).collect()
}
