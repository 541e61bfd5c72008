//! Sets of rows as statement parameters, one array for each column, and result rows as cells.

use std::error::Error;

use bytes::{BufMut, BytesMut};
use tokio_postgres::types::{FromSql, IsNull, Kind, ToSql, Type, to_sql_checked};

use super::sql::{identifier, qualified};
use crate::model::{Cell, Column, Encoding, Row, RowBuffer};

type Codec<T> = Result<T, Box<dyn Error + Sync + Send>>;

/// The select list that turns parameters `$1..` back into rows, typed and collated as given.
///
/// Values are cast to the type beneath any domain, with no length: an explicit cast would cut a
/// value short, where the assignment to the column refuses it.
pub fn unnest<'a>(
    columns: impl IntoIterator<Item = &'a Column>,
    encoding: Encoding,
) -> Vec<String> {
    unnest_from(columns, encoding, |array| array)
}

/// Hides how many rows there are, so that the planner looks each one up by key. Told of thousands,
/// it scans a table of any ordinary size, which takes several times as long.
pub fn unnest_uncounted(columns: &[Column], encoding: Encoding) -> Vec<String> {
    unnest_from(columns, encoding, |array| format!("(SELECT {array})"))
}

fn unnest_from<'a>(
    columns: impl IntoIterator<Item = &'a Column>,
    encoding: Encoding,
    wrap: fn(String) -> String,
) -> Vec<String> {
    let select = |(column, at): (&Column, usize)| {
        let base = qualified(&column.value_type.base().name);
        let values = match encoding {
            Encoding::Native => format!("unnest({})", wrap(format!("${at}::{base}[]"))),
            Encoding::Text => format!("unnest({})::{base}", wrap(format!("${at}::text[]"))),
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
    /// One array for each of the rows' first `width` cells. An absent cell becomes NULL.
    pub fn columns(rows: &[Row], width: usize) -> Vec<Self> {
        let mut arrays = vec![Self::default(); width];
        for row in rows {
            arrays.iter_mut().zip(row.cells()).for_each(|(array, cell)| array.push(cell));
        }
        arrays
    }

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
        let (dimensions, lower_bound) = (1, 1);
        for word in
            [dimensions, self.has_nulls.into(), element.oid() as i32, self.count, lower_bound]
        {
            out.put_i32(word);
        }
        out.put_slice(&self.elements);
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

struct Raw<'a>(&'a [u8]);

impl<'a> FromSql<'a> for Raw<'a> {
    fn from_sql(_: &Type, raw: &'a [u8]) -> Codec<Self> {
        Ok(Self(raw))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

/// The first `width` columns of a result row, undecoded.
pub fn result_row(result: &tokio_postgres::Row, width: usize, buffer: &mut RowBuffer) -> Row {
    buffer.row(
        (0..width).map(|at| {
            result.get::<_, Option<Raw>>(at).map_or(Cell::Null, |raw| Cell::Value(raw.0))
        }),
    )
}

/// The rows that a result holds as one array for each column.
pub fn transposed(result: &tokio_postgres::Row) -> Vec<Row> {
    let column = |at| result.get::<_, Option<Vec<Option<Raw>>>>(at).unwrap_or_default();
    let (columns, mut buffer) =
        (Vec::from_iter((0..result.len()).map(column)), RowBuffer::default());
    let row = |at: usize| {
        buffer.row(
            columns
                .iter()
                .map(|column| column[at].as_ref().map_or(Cell::Null, |raw| Cell::Value(raw.0))),
        )
    };
    (0..columns[0].len()).map(row).collect()
}
