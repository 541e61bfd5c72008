//! The keys of the logged rows that one transaction has written.

use bytes::Bytes;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};

use crate::model::{Cell, Result, Row, RowBuffer, Table};
use crate::postgres::arrays::{Array, unnest_uncounted};
use crate::postgres::connect::Session;
use crate::postgres::keys;
use crate::postgres::sql::{identifier, join, own_rows};

/// Beyond this, the keys wait in a temporary table on the target.
const MAX_BYTES: usize = 16 << 20;
const SPILL: &str = "pg_temp._penstock_touched";
const PAGE_KEYS: usize = 50_000;

#[derive(Default)]
pub struct Touched {
    /// By the name of the target table.
    pub(super) tables: IndexMap<String, TouchedTable, RandomState>,
    bytes: usize,
    buffer: RowBuffer,
    has_spilled: bool,
}

pub struct TouchedTable {
    /// Turns one array parameter for each column of the key into the rows `n`.
    pub incoming: String,
    /// The FROM and WHERE that find the table's row `t` for the key `n`.
    pub source: String,
    pub key_width: usize,
    pub is_truncated: bool,
    keys: IndexSet<Row, RandomState>,
}

impl Touched {
    pub fn is_full(&self) -> bool {
        self.bytes > MAX_BYTES
    }

    pub fn note(&mut self, table: &Table, rows: &[Row]) {
        let touched = entry(&mut self.tables, table);
        for row in rows {
            // A copy does not keep the stream's buffers alive.
            row.cells().take(touched.key_width).for_each(|cell| self.buffer.push(cell));
            let key = self.buffer.finish();
            self.bytes += key.weight();
            touched.keys.insert(key);
        }
    }

    pub fn note_truncate(&mut self, table: &Table) {
        entry(&mut self.tables, table).is_truncated = true;
    }

    /// Moves the keys into the open transaction of `session`.
    pub async fn spill(&mut self, session: &Session) -> Result<()> {
        if !std::mem::replace(&mut self.has_spilled, true) {
            session
                .batch(&format!(
                    "CREATE TEMPORARY TABLE {SPILL} (place int, key bytea) ON COMMIT DROP"
                ))
                .await?;
        }
        let sql = format!("INSERT INTO {SPILL} SELECT $1, unnest($2::bytea[])");
        for (place, table) in
            self.tables.values_mut().enumerate().filter(|(_, table)| !table.keys.is_empty())
        {
            let mut keys = Array::default();
            std::mem::take(&mut table.keys)
                .iter()
                .for_each(|key| keys.push(Cell::Value(key.packed())));
            session.rows(&sql, &[&(place as i32), &keys]).await?;
        }
        self.bytes = 0;
        Ok(())
    }

    /// Prepares to read one table's keys, each of them once.
    pub(super) async fn keys_of(&mut self, session: &Session, place: usize) -> Result<Keys> {
        if !self.has_spilled {
            return Ok(Keys::Held(
                std::mem::take(&mut self.tables[place].keys).into_iter().collect(),
            ));
        }
        self.spill(session).await?;
        let declare = format!(
            "DECLARE touched_{place} NO SCROLL CURSOR FOR SELECT DISTINCT key FROM {SPILL} WHERE place = {place}"
        );
        session.batch(&declare).await?;
        Ok(Keys::Spilled { place, width: self.tables[place].key_width })
    }
}

fn entry<'t>(
    tables: &'t mut IndexMap<String, TouchedTable, RandomState>,
    table: &Table,
) -> &'t mut TouchedTable {
    tables.entry(table.id().cursor_key().into()).or_insert_with(|| {
        let key = table.target_key();
        let is_same = key.iter().map(|column| {
            format!(
                "t.{}",
                keys::condition(column, "=", &format!("n.{}", identifier(&column.name)))
            )
        });
        TouchedTable {
            incoming: join(unnest_uncounted(key, table.encoding), ", "),
            source: format!(
                "FROM {} AS t WHERE {}",
                own_rows(&table.plan.target, table.target.partitioned),
                join(is_same, " AND ")
            ),
            key_width: key.len(),
            is_truncated: false,
            keys: IndexSet::default(),
        }
    })
}

pub enum Keys {
    Held(Vec<Row>),
    Spilled { place: usize, width: usize },
}

impl Keys {
    pub async fn next_page(&mut self, session: &Session) -> Result<Option<Vec<Row>>> {
        let page = match self {
            Self::Held(keys) => std::mem::take(keys),
            Self::Spilled { place, width } => {
                let fetched =
                    session.query_once(&format!("FETCH {PAGE_KEYS} FROM touched_{place}")).await;
                let rows = fetched.map_err(|error| session.failure(&error))?;
                let key = |row: &tokio_postgres::Row| {
                    Row::from_packed(Bytes::copy_from_slice(row.get(0)), *width)
                        .expect("the key was packed here")
                };
                rows.iter().map(key).collect()
            }
        };
        Ok(Some(page).filter(|page| !page.is_empty()))
    }
}
