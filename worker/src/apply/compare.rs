//! Compares one side's rows with the other's.
//!
//! Rows are looked up by key, so neither database has to sort like the other.

use foldhash::{HashMap, HashSet};
use futures::TryStreamExt;

use crate::connector::{Snapshot, TargetReader};
use crate::model::{Cell, Column, Encoding, Result, Row, Table};

/// The most keys in one query. MySQL gives up on its index for a much longer list.
pub const LOOKUP_KEYS: usize = 2048;

/// What the target has for a row of the source.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Presence {
    Same,
    Different,
    Missing,
}

/// Looks up each of these source rows on the target.
pub async fn look_up(
    table: &Table,
    target: &mut impl TargetReader,
    rows: &[Row],
) -> Result<Vec<Presence>> {
    let key_width = table.plan.key_width;
    let mut presences = vec![Presence::Missing; rows.len()];
    for (rows, presences) in rows.chunks(LOOKUP_KEYS).zip(presences.chunks_mut(LOOKUP_KEYS)) {
        let index_by_key: HashMap<&[u8], usize> =
            rows.iter().map(|row| row.packed_prefix(key_width)).zip(0..).collect();
        let mut found = target.rows_by_key(table, rows).await?;
        while let Some(row) = found.try_next().await? {
            if let Some(&index) = index_by_key.get(row.packed_prefix(key_width)) {
                let is_same = table.rows_equal(&rows[index], &row);
                presences[index] = if is_same { Presence::Same } else { Presence::Different };
            }
        }
    }
    Ok(presences)
}

/// Keys of the target that do not belong there.
#[derive(Default)]
pub struct Strays {
    /// The keys that the source does not select, exactly as they are written.
    pub unselected: Vec<Row>,
    /// The source's form of those keys that it has in another form, such as in another case.
    pub rewritten: Vec<Row>,
}

/// Asks the source about these keys of the target.
pub async fn find_strays(
    table: &Table,
    snapshot: &mut impl Snapshot,
    keys: Vec<Row>,
) -> Result<Strays> {
    let (possible, impossible): (Vec<Row>, Vec<Row>) =
        keys.into_iter().partition(is_possible_key(table.plan.key(), table.encoding));
    let mut strays = Strays { unselected: impossible, rewritten: Vec::new() };
    for keys in possible.chunks(LOOKUP_KEYS) {
        let mut unseen = HashSet::from_iter(keys.iter().map(Row::packed));
        let mut found = snapshot.existing_keys(keys).await?;
        while let Some(key) = found.try_next().await? {
            let is_exact_match = unseen.remove(key.packed());
            if !is_exact_match {
                strays.rewritten.push(key);
            }
        }
        let unselected = keys.iter().filter(|key| unseen.contains(key.packed()));
        strays.unselected.extend(unselected.cloned());
    }
    Ok(strays)
}

/// Returns a test of whether the source's key columns can store a key. The target's columns may be
/// wider, and asking the source for such a key would be an error.
pub fn is_possible_key(columns: &[Column], encoding: Encoding) -> impl Fn(&Row) -> bool + use<> {
    let domains = Vec::from_iter(columns.iter().map(|column| column.domain(encoding)));
    move |key| {
        key.cells().zip(&domains).all(|(cell, domain)| match (cell, domain) {
            (Cell::Value(value), Some(domain)) => domain.admits(value),
            _ => true,
        })
    }
}
