//! Which rows of the mirrors a transaction has written, and which of those matter to a view.

use std::hash::BuildHasher;
use std::rc::Rc;

use foldhash::HashMap;
use foldhash::fast::RandomState;

use super::change::{Change, Sessions};
use super::copy::{CopyTable, PLACE};
use super::values::{Decoder, MAX_BYTES, Params, Values};
use crate::model::{Encoding, Row, RowBuffer, Table};
use crate::postgres::arrays;
use crate::postgres::connect::{Reply, Session};
use crate::postgres::destination::views::stage::{Column, Relation, numbered};
use crate::postgres::destination::views::view::Input;
use crate::postgres::sql::{cell, identifier, join};

/// Fewer written rows than this are not worth a copy.
const MIN_COPIED_ROWS: usize = 100;
/// Fewer changed rows than this are always followed, however small their table is.
const MANY_ROWS: usize = 1000;
/// Once a table has changed in this share of its rows, following each takes longer than reading them all.
const LARGE_SHARE: f64 = 0.2;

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
    keys: Values,
    has_updates: bool,
    bytes: usize,
    buffer: RowBuffer,
    /// How the rows differ from what they were, once that is known.
    differences: Option<Differences>,
    copy: Option<CopyTable>,
}

struct Differences {
    columns: Vec<String>,
    /// For each key, and within it for each of the columns.
    differs: Vec<bool>,
}

impl Written {
    pub fn new(table: &Table) -> Self {
        let width = if table.plan.is_keyless() { table.plan.width } else { table.plan.key_width };
        let columns = &table.target.columns[..width];
        let decoders: Rc<[Decoder]> =
            columns.iter().map(|column| Decoder::of_mirror(column, table.encoding)).collect();
        Self::Rows(Box::new(WrittenRows {
            names: columns.iter().map(|column| column.name.clone()).collect(),
            keys: Values { decoders, rows: Vec::new() },
            has_updates: false,
            bytes: 0,
            buffer: RowBuffer::default(),
            differences: None,
            copy: None,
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
            written.keys.rows.push(key);
        }
        written.has_updates |= write == Write::Updates;
        if written.bytes > MAX_BYTES {
            *self = Self::Unknown;
        }
    }

    /// Looks the rows up before and after, for all the views that have the mirror among their `inputs`.
    ///
    /// That tells which columns have changed in each row. Otherwise a write to a counter that no view uses would
    /// have every row that joins to it computed again. Many rows are also copied on the way.
    pub async fn look_up(
        &mut self,
        sessions: Sessions<'_>,
        inputs: &[&Input],
        is_joined: bool,
    ) -> Reply<()> {
        let (Self::Rows(written), Some(Input { table, .. })) = (self, inputs.first()) else {
            return Ok(());
        };
        let is_many = written.keys.rows.len() >= MIN_COPIED_ROWS;
        // A view of one table reads each changed row anyway.
        if table.is_hashed || !(is_many || written.has_updates && is_joined) {
            return Ok(());
        }
        let mut columns = table.key_columns();
        for column in inputs.iter().flat_map(|input| input.used_columns()) {
            if columns.iter().all(|known| known.name != column.name) {
                columns.push(column.clone());
            }
        }
        let copy = is_many.then(|| CopyTable::new(table, columns.clone()));
        let mut params = Params::default();
        let mut found = written.lookup_query(table, &columns, &mut params);
        if let Some(copy) = &copy {
            sessions.both(async |session| session.execute(&copy.prepare()).await).await?;
            found = copy.insert(&found);
        }
        // Not every type has a binary form, but all that can be hashed have.
        let value = |column: &Column| {
            cell(
                &identifier(&column.name),
                if column.is_hashable { Encoding::Native } else { Encoding::Text },
            )
        };
        let sql = format!(
            "WITH found AS ({found}) SELECT {}, {PLACE} FROM found",
            join(columns.iter().map(value), ", ")
        );

        let hasher = RandomState::default();
        let read = async |session: &Session| -> Reply<Vec<Option<u64>>> {
            let mut hashes = vec![None; written.keys.rows.len() * columns.len()];
            let mut buffer = RowBuffer::default();
            let take = |result: tokio_postgres::Row| {
                let start = (result.get::<_, i32>(columns.len()) as usize - 1) * columns.len();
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
        written.differences = Some(Differences {
            columns: columns.into_iter().map(|column| column.name).collect(),
            differs: before.iter().zip(&after).map(|(before, after)| before != after).collect(),
        });
        written.copy = copy;
        Ok(())
    }

    pub fn is_copied(&self) -> bool {
        matches!(self, Self::Rows(written) if written.copy.is_some())
    }

    /// Returns the change as one view sees it, or `None` if it sees none. The table has about `size` rows.
    pub async fn change(
        &self,
        session: &Session,
        input: &Input,
        size: f64,
    ) -> Reply<Option<Change>> {
        let Self::Rows(written) = self else { return Ok(Some(Change::All)) };
        let table = &input.table;
        let matters = written.which_matter(&input.used);
        let rows = written.keys.rows.iter().zip(&matters).filter(|(_, matters)| **matters);
        let keys = Values {
            decoders: written.keys.decoders.clone(),
            rows: rows.map(|(key, _)| key.clone()).collect(),
        };
        let count = keys.rows.len();
        let has_other_key =
            !table.key.iter().map(|&position| &table.columns[position].name).eq(&written.names);
        Ok(match &written.copy {
            _ if count == 0 => None,
            _ if has_other_key || count >= MANY_ROWS && count as f64 > size * LARGE_SHARE => {
                Some(Change::All)
            }
            _ if table.is_hashed => Change::of_hashes(hashes(session, table, &keys).await?),
            Some(copy) if !input.is_read_whole => {
                let mask = (count < matters.len()).then_some(&matters[..]);
                Some(Change::Copied(keys, copy.rows(mask)))
            }
            _ => Some(Change::Rows(keys)),
        })
    }
}

impl WrittenRows {
    /// Selects the rows that the keys have, each with its key's first place among them.
    fn lookup_query(&self, table: &Relation, columns: &[Column], params: &mut Params) -> String {
        let given = numbered(self.names.len());
        let is_same =
            |(name, key): (&String, &String)| format!("mirror.{} = keys.{key}", identifier(name));
        format!(
            "SELECT found.*, keys.place AS {PLACE}
             FROM (SELECT {given}, min(place)::int AS place FROM (SELECT *, row_number() OVER () AS place FROM ({keys}) AS keys) AS keys
                   GROUP BY {given} ORDER BY {given}) AS keys,
             LATERAL (SELECT {columns} FROM {table} AS mirror WHERE {same_key} OFFSET 0) AS found",
            keys = params.bind(&self.keys),
            columns = join(columns.iter().map(|column| format!("mirror.{}", identifier(&column.name))), ", "),
            table = table.sql(),
            same_key = join(self.names.iter().zip(&given).map(is_same), " AND "),
            given = given.join(", "),
        )
    }

    /// For each key, whether its row has come or gone, or has changed in a `used` column.
    fn which_matter(&self, used: &[String]) -> Vec<bool> {
        let Some(Differences { columns, differs }) = &self.differences else {
            return vec![true; self.keys.rows.len()];
        };
        // The first column is of the key, and differs if the row has come or gone.
        let positions =
            Vec::from_iter((0..columns.len()).filter(|&at| at == 0 || used.contains(&columns[at])));
        differs.chunks(columns.len()).map(|row| positions.iter().any(|&at| row[at])).collect()
    }
}

/// Returns the hashes by which these rows of a table without a key are found.
async fn hashes(session: &Session, table: &Relation, rows: &Values) -> Reply<Vec<i64>> {
    let places = HashMap::from_iter(table.key.iter().zip(numbered(table.key.len())));
    let value = |position| places.get(&position).cloned().unwrap_or_default();
    let hash = table.hash(&Vec::from_iter((0..table.columns.len()).map(value)));
    let mut params = Params::default();
    let sql = format!("SELECT DISTINCT {hash} FROM ({}) AS written", params.bind(rows));
    Ok(params.query(session, &sql).await?.iter().map(|row| row.get(0)).collect())
}
