//! Which rows of the mirrors a transaction has written, and which of those matter to a view.

use std::hash::BuildHasher;
use std::rc::Rc;

use foldhash::HashMap;
use foldhash::fast::RandomState;

use super::change::{Change, Sessions};
use super::values::{Decoder, MAX_BYTES, Params, Values};
use crate::model::{Encoding, Row, RowBuffer, Table};
use crate::postgres::arrays;
use crate::postgres::connect::{Reply, Session};
use crate::postgres::destination::views::stage::{Relation, numbered};
use crate::postgres::sql::{cell, identifier, join};

/// Fewer changed rows than this are always looked up, however small their table is.
const MANY_ROWS: usize = 1000;
/// Once a table has changed in this share of its rows, looking each up takes longer than reading them all.
const LARGE_SHARE: f64 = 0.2;

const ESTIMATED_ROWS: &str = "
    SELECT sum(reltuples / relpages * pg_relation_size(oid) / current_setting('block_size')::int)::float8 FROM pg_class
    WHERE (oid = to_regclass($1) OR oid IN (SELECT relid FROM pg_partition_tree(to_regclass($1)))) AND relpages > 0";

/// What a write may have done to its rows.
#[derive(Clone, Copy, PartialEq)]
pub enum Write {
    AddsOrRemoves,
    /// It may have changed only columns that no view uses.
    Updates,
}

/// The writes to one mirror.
pub enum Written {
    Rows(Box<WrittenRows>),
    /// It was truncated, or its rows were not kept track of.
    Unknown,
}

pub struct WrittenRows {
    /// The names of the key's columns. In a table without a key, these are all the columns.
    names: Vec<String>,
    decoders: Rc<[Decoder]>,
    certain: Vec<Row>,
    updated: Vec<Row>,
    bytes: usize,
    buffer: RowBuffer,
    /// The columns in which each updated row differs, once that is known.
    differences: Differences,
}

#[derive(Default)]
struct Differences {
    columns: Vec<String>,
    /// For each updated row, and in it for each of the columns.
    differs: Vec<bool>,
}

impl Written {
    pub fn new(table: &Table) -> Self {
        let width = if table.plan.is_keyless() { table.plan.width } else { table.plan.key_width };
        let columns = &table.target.columns[..width];
        Self::Rows(Box::new(WrittenRows {
            names: columns.iter().map(|column| column.name.clone()).collect(),
            decoders: columns
                .iter()
                .map(|column| Decoder::of_mirror(column, table.encoding))
                .collect(),
            certain: Vec::new(),
            updated: Vec::new(),
            bytes: 0,
            buffer: RowBuffer::default(),
            differences: Differences::default(),
        }))
    }

    pub fn add(&mut self, rows: &[Row], write: Write) {
        let Self::Rows(written) = self else { return };
        for row in rows {
            // A copy does not keep the stream's buffers alive.
            let key = written
                .buffer
                .row(Vec::from_iter(row.cells().take(written.names.len())).into_iter());
            written.bytes += key.weight();
            match write {
                Write::AddsOrRemoves => written.certain.push(key),
                Write::Updates => written.updated.push(key),
            }
        }
        if written.bytes > MAX_BYTES {
            *self = Self::Unknown;
        }
    }

    /// Finds out which of the `columns` have changed in each updated row. Otherwise a write to a counter that no
    /// view uses would have every row that joins to it computed again.
    pub async fn compare(
        &mut self,
        sessions: Sessions<'_>,
        table: &Relation,
        columns: Vec<String>,
    ) -> Reply<()> {
        let Self::Rows(written) = self else { return Ok(()) };
        if written.updated.is_empty() || columns.is_empty() || table.is_hashed {
            return Ok(());
        }
        let mut params = Params::default();
        let keys = params
            .bind(&Values { decoders: written.decoders.clone(), rows: written.updated.clone() });
        let is_same =
            |(name, key): (&String, String)| format!("mirror.{} = keys.{key}", identifier(name));
        let same_key =
            join(written.names.iter().zip(numbered(written.names.len())).map(is_same), " AND ");
        let value = |name: &String| {
            // Not every type has a binary form, but all that can be hashed have.
            let has_binary =
                table.columns.iter().any(|column| column.name == *name && column.is_hashable);
            cell(
                &format!("mirror.{}", identifier(name)),
                if has_binary { Encoding::Native } else { Encoding::Text },
            )
        };
        let sql = format!(
            "SELECT found.*, keys.place FROM (SELECT *, row_number() OVER () AS place FROM ({keys}) AS keys) AS keys,
             LATERAL (SELECT {} FROM {} AS mirror WHERE {same_key} OFFSET 0) AS found",
            join(columns.iter().map(value), ", "),
            table.sql(),
        );
        let hasher = RandomState::default();
        let read = async |session: &Session| -> Reply<Vec<Option<u64>>> {
            let mut hashes = vec![None; written.updated.len() * columns.len()];
            let mut buffer = RowBuffer::default();
            let take = |result: tokio_postgres::Row| {
                let start = (result.get::<_, i64>(columns.len()) as usize - 1) * columns.len();
                let row = arrays::result_row(&result, columns.len(), &mut buffer);
                for (hash, cell) in hashes[start..].iter_mut().zip(row.cells()) {
                    *hash = Some(hasher.hash_one(cell));
                }
                true
            };
            params.read(session, &sql, take).await?;
            Ok(hashes)
        };
        let (before, after) = sessions.both(read).await?;
        let differs = before.iter().zip(&after).map(|(before, after)| before != after).collect();
        written.differences = Differences { columns, differs };
        Ok(())
    }

    /// Returns the change as a view that uses these columns sees it, or `None` if it sees none.
    pub async fn change(
        &self,
        session: &Session,
        table: &Relation,
        used: &[String],
    ) -> Reply<Option<Change>> {
        let Self::Rows(written) = self else { return Ok(Some(Change::All)) };
        let keys =
            Values { decoders: written.decoders.clone(), rows: written.keys_that_matter(used) };
        if keys.rows.is_empty() {
            return Ok(None);
        }
        if keys.rows.len() >= MANY_ROWS {
            let estimate: Option<f64> =
                session.query(ESTIMATED_ROWS, &[&table.sql()]).await?[0].get(0);
            if estimate
                .is_some_and(|rows| rows > 0.0 && keys.rows.len() as f64 > rows * LARGE_SHARE)
            {
                return Ok(Some(Change::All));
            }
        }
        if !table.key.iter().map(|&position| &table.columns[position].name).eq(&written.names) {
            // The table has been altered since the view was planned.
            return Ok(Some(Change::All));
        }
        if !table.is_hashed {
            return Ok(Some(Change::Rows(keys)));
        }
        let places = HashMap::from_iter(table.key.iter().zip(numbered(table.key.len())));
        let values = Vec::from_iter(
            (0..table.columns.len())
                .map(|position| places.get(&position).cloned().unwrap_or_default()),
        );
        let mut params = Params::default();
        let sql = format!(
            "SELECT DISTINCT {} FROM ({}) AS written",
            table.hash(&values),
            params.bind(&keys)
        );
        Ok(Change::of_hashes(
            params.query(session, &sql).await?.iter().map(|row| row.get(0)).collect(),
        ))
    }
}

impl WrittenRows {
    fn keys_that_matter(&self, used: &[String]) -> Vec<Row> {
        let Differences { columns, differs } = &self.differences;
        let positions: Option<Vec<usize>> =
            used.iter().map(|name| columns.iter().position(|own| own == name)).collect();
        let matters = |index: usize| match &positions {
            Some(positions) if !positions.is_empty() => {
                positions.iter().any(|position| differs[index * columns.len() + position])
            }
            _ => true,
        };
        let updated = self
            .updated
            .iter()
            .enumerate()
            .filter(|(index, _)| matters(*index))
            .map(|(_, key)| key);
        self.certain.iter().chain(updated).cloned().collect()
    }
}
