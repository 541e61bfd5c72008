//! The multi-row statements that write one table, and the values that they bind.

use mysql_async::Value;
use penstock_crds::Reason;

use super::values::Codec;
use crate::model::{Cell, Mirror, Plan, Result, Row, put_line};
use crate::mysql::sql::{identifier, list, names, qualified};

pub struct Statements<'a> {
    plan: &'a Plan,
    codecs: Vec<Codec>,
    is_mariadb: bool,
}

impl<'a> Statements<'a> {
    pub fn new(Mirror { plan, target }: &'a Mirror, is_mariadb: bool) -> Self {
        let columns = plan.replicated().iter().zip(&target.columns);
        Self {
            plan,
            codecs: columns.map(|(column, (stored, _))| Codec::new(column.kind, stored)).collect(),
            is_mariadb,
        }
    }

    /// TRUNCATE would commit, and part the rows from their checkpoint.
    pub fn truncate(&self) -> String {
        format!("DELETE FROM {}", qualified(&self.plan.target))
    }

    pub fn delete(&self, rows: usize) -> String {
        format!("{} WHERE {}", self.truncate(), self.among(&self.key(), rows))
    }

    /// Selects the keys of the rows whose `columns` hold one of the given tuples.
    pub fn find(&self, columns: &[usize], rows: usize) -> String {
        let key = self
            .plan
            .key()
            .iter()
            .zip(&self.codecs)
            .map(|(column, codec)| codec.spelt(&identifier(&column.name)));
        format!(
            "SELECT {} FROM {} WHERE {}",
            list(key),
            qualified(&self.plan.target),
            self.among(columns, rows)
        )
    }

    /// Like `find`, but leaves out the rows that match on the key too. It takes those tuples next.
    pub fn find_others(&self, columns: &[usize], with_key: &[usize], rows: usize) -> String {
        format!("{} AND NOT {}", self.find(columns, rows), self.among(with_key, rows))
    }

    /// `columns` start with the key. Key cells are assigned too, so that the list is never empty.
    pub fn upsert(&self, columns: &[usize], rows: usize) -> String {
        let assign = |&at: &usize| match (identifier(&self.plan.carried[at].name), self.is_mariadb)
        {
            (name, true) => format!("{name} = VALUES({name})"),
            (name, false) => format!("{name} = `penstock new`.{name}"),
        };
        format!(
            "INSERT INTO {} ({}) VALUES {} {} ON DUPLICATE KEY UPDATE {}",
            qualified(&self.plan.target),
            self.names(columns),
            self.tuples(columns, rows),
            if self.is_mariadb { "" } else { "AS `penstock new`" },
            list(columns[self.plan.key_width.min(columns.len() - 1)..].iter().map(assign)),
        )
    }

    pub fn load(&self) -> String {
        let columns = self.plan.replicated().iter().zip(&self.codecs).enumerate();
        format!(
            "LOAD DATA LOCAL INFILE 'rows' INTO TABLE {} CHARACTER SET utf8mb4 ({}) SET {}",
            qualified(&self.plan.target),
            list((0..self.plan.width).map(|at| format!("@v{at}"))),
            list(columns.map(|(at, (column, codec))| format!(
                "{} = {}",
                identifier(&column.name),
                codec.typed(&format!("@v{at}"))
            ))),
        )
    }

    /// The input of `load`.
    pub fn lines(&self, rows: &[Row]) -> Result<Vec<u8>> {
        let mut lines = Vec::new();
        for row in rows {
            let cells = row
                .cells()
                .enumerate()
                .map(|(at, cell)| self.encode(at, cell))
                .collect::<Result<Vec<_>>>()?;
            put_line(
                cells.iter().map(|cell| cell.as_deref().map_or(Cell::Null, Cell::Value)),
                &mut lines,
            );
        }
        Ok(lines)
    }

    /// These cells of each row. `columns` are in ascending order.
    pub fn values(&self, columns: &[usize], rows: &[Row]) -> Result<Vec<Value>> {
        let cells = rows.iter().flat_map(|row| {
            row.cells().enumerate().filter(|(at, _)| columns.binary_search(at).is_ok())
        });
        cells
            .map(|(at, cell)| {
                Ok(self
                    .encode(at, cell)?
                    .map_or(Value::NULL, |text| Value::Bytes(text.into_owned())))
            })
            .collect()
    }

    /// Whether the target could hold this key. One that it could not is not there to be deleted.
    pub fn can_hold(&self, key: &Row) -> bool {
        key.cells().enumerate().all(|(at, cell)| self.encode(at, cell).is_ok())
    }

    pub fn key(&self) -> Vec<usize> {
        (0..self.plan.key_width).collect()
    }

    fn encode<'v>(&self, at: usize, cell: Cell<'v>) -> Result<Option<std::borrow::Cow<'v, [u8]>>> {
        let Cell::Value(value) = cell else { return Ok(None) };
        self.codecs[at].encode(value).map(Some).map_err(|why| {
            let (name, table) = (&self.plan.carried[at].name, &self.plan.target);
            let fix = "Change the column to LONGTEXT or make it longer, or leave out the column or the row in the spec.";
            Reason::TargetRejectedRow.at(format!("column {name} of target table {table}"), format!("a value {why}")).fix(fix)
        })
    }

    /// Spelt out, because MariaDB scans the table to delete by a comparison of rows.
    fn among(&self, columns: &[usize], rows: usize) -> String {
        let name = |at: usize| identifier(&self.plan.carried[at].name);
        if let [only] = *columns {
            return format!("({} IN ({}))", name(only), self.tuples(columns, rows));
        }
        let equal = |&at: &usize| format!("{} = {}", name(at), self.codecs[at].typed("?"));
        let row = columns.iter().map(equal).collect::<Vec<_>>().join(" AND ");
        format!("({})", vec![row.as_str(); rows].join(" OR "))
    }

    fn tuples(&self, columns: &[usize], rows: usize) -> String {
        let tuple = format!("({})", list(columns.iter().map(|&at| self.codecs[at].typed("?"))));
        vec![tuple.as_str(); rows].join(", ")
    }

    fn names(&self, columns: &[usize]) -> String {
        names(columns.iter().map(|&at| &self.plan.carried[at]))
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
