//! Holds one side's rows against the other's. Rows are looked up by key, so neither database has to
//! sort like the other.

use foldhash::{HashMap, HashSet};
use futures::TryStreamExt;

use super::{Rows, Snapshot, View};
use crate::model::{Cell, Encoding, Mirror, Result, Row};

/// Rows pass through in pieces of this size, however many there are.
const PIECE: usize = 2 << 20;

/// The most keys in one query. MySQL gives up on its index for a much longer list.
pub const LOOKUP_KEYS: usize = 2048;

/// The next rows, or `None` after the last.
pub async fn piece(rows: &mut Rows<'_>) -> Result<Option<Vec<Row>>> {
    let (mut piece, mut weight) = (Vec::new(), 0);
    while weight < PIECE {
        let Some(row) = rows.try_next().await? else {
            *rows = Box::pin(futures::stream::empty());
            break;
        };
        weight += row.weight();
        piece.push(row);
    }
    Ok(Some(piece).filter(|piece| !piece.is_empty()))
}

/// One mirror of a session.
#[derive(Clone, Copy)]
pub struct Table<'a> {
    pub at: usize,
    pub mirror: &'a Mirror,
    pub encoding: Encoding,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Held {
    Same,
    Different,
    Missing,
}

#[derive(Default)]
pub struct Strays {
    /// The keys that the source does not select, as they are spelt.
    pub unselected: Vec<Row>,
    /// The source's spelling of those that it has under another.
    pub respelt: Vec<Row>,
}

impl Table<'_> {
    pub fn key(&self, row: &Row) -> Row {
        row.prefix(self.mirror.plan.key_width)
    }

    /// How the target holds each of these rows of the source.
    pub async fn held(&self, view: &mut impl View, rows: &[Row]) -> Result<Vec<Held>> {
        let (mut held, width) = (vec![Held::Missing; rows.len()], self.mirror.plan.key_width);
        for (rows, held) in rows.chunks(LOOKUP_KEYS).zip(held.chunks_mut(LOOKUP_KEYS)) {
            let places: HashMap<&[u8], usize> =
                rows.iter().map(|row| row.packed_prefix(width)).zip(0..).collect();
            let mut found = view.rows_at(self.at, rows).await?;
            while let Some(row) = found.try_next().await? {
                if let Some(&at) = places.get(row.packed_prefix(width)) {
                    let same = self.mirror.alike(self.encoding, &rows[at], &row);
                    held[at] = if same { Held::Same } else { Held::Different };
                }
            }
        }
        Ok(held)
    }

    /// Which of these keys of the target do not belong there.
    pub async fn strays(&self, snapshot: &mut impl Snapshot, keys: Vec<Row>) -> Result<Strays> {
        let (keys, unselected): (Vec<Row>, _) = keys.into_iter().partition(self.is_askable());
        let mut strays = Strays { unselected, respelt: Vec::new() };
        for keys in keys.chunks(LOOKUP_KEYS) {
            let mut unseen = HashSet::from_iter(keys.iter().map(Row::packed));
            let mut found = snapshot.keys_at(keys).await?;
            while let Some(key) = found.try_next().await? {
                if !unseen.remove(key.packed()) {
                    strays.respelt.push(key);
                }
            }
            strays
                .unselected
                .extend(keys.iter().filter(|key| unseen.contains(key.packed())).cloned());
        }
        Ok(strays)
    }

    /// Whether the source's key columns could hold a key. Asking for another would be an error.
    pub fn is_askable(&self) -> impl Fn(&Row) -> bool + use<> {
        let key = self.mirror.plan.key().iter();
        let domains = Vec::from_iter(key.map(|column| column.domain(self.encoding)));
        move |key| {
            key.cells().zip(&domains).all(|cell| match cell {
                (Cell::Value(value), Some(domain)) => domain.admits(value),
                _ => true,
            })
        }
    }
}
