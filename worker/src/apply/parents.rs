//! Decides which rows have all their parents.
//!
//! A row of a table with references is selected if the target has each of its parents. The source cannot
//! say that: by now its parent may have left the selection and come back, unseen by the stream.

use foldhash::HashSet;
use futures::TryStreamExt;

use super::compare::{LOOKUP_KEYS, is_possible_key};
use super::known::KnownKeys;
use crate::connector::TargetReader;
use crate::model::{Encoding, ParentKey, Reference, Result, Row, RowBuffer, Table, Tables};
use crate::transform::RowValidator;

#[derive(Default)]
pub struct Sorted {
    /// These rows have only their replicated columns.
    pub selected: Vec<Row>,
    /// The keys of the others.
    pub orphans: Vec<Row>,
}

/// Sorts rows that pass the table's filter. Returns `None` if a parent table is not being replicated now.
pub async fn sort_by_parents(
    tables: &Tables,
    table: &Table,
    target: &mut impl TargetReader,
    mut rows: Vec<Row>,
    known: Option<&KnownKeys>,
) -> Result<Option<Sorted>> {
    let mut orphans = Vec::new();
    for reference in &table.plan.references {
        let Some(parent) = tables.parent(reference) else { return Ok(None) };
        let parent_keys = parent_keys(reference, table.encoding, &rows);
        let mut wanted = distinct_keys(&parent_keys);
        wanted.retain(is_possible_key(parent.plan.key(), parent.encoding));
        let present = present_keys(parent, target, wanted, known).await?;
        let mut has_parent = parent_keys.iter().map(|key| key.is_among(&present));
        let unselected = rows.extract_if(.., |_| has_parent.next() == Some(false));
        orphans.extend(unselected.map(|row| table.key_of(&row)));
    }
    if table.plan.read_width > table.plan.width {
        rows.iter_mut().for_each(|row| *row = row.prefix(table.plan.width));
    }
    Ok(Some(Sorted { selected: rows, orphans }))
}

pub fn parent_keys(reference: &Reference, encoding: Encoding, rows: &[Row]) -> Vec<ParentKey> {
    let mut buffer = RowBuffer::default();
    let mut cells = Vec::new();
    let mut keys = Vec::with_capacity(rows.len());
    for row in rows {
        cells.clear();
        cells.extend(row.cells());
        keys.push(reference.parent_key(&cells, encoding, &mut buffer));
    }
    keys
}

pub fn distinct_keys(keys: &[ParentKey]) -> Vec<Row> {
    let distinct = HashSet::from_iter(keys.iter().filter_map(ParentKey::row));
    distinct.into_iter().cloned().collect()
}

/// Returns those of `keys` that the target table has.
pub async fn present_keys(
    table: &Table,
    target: &mut impl TargetReader,
    mut keys: Vec<Row>,
    known: Option<&KnownKeys>,
) -> Result<HashSet<Row>> {
    let mut present = known.map(|known| known.extract(table, &mut keys)).unwrap_or_default();
    let validator = RowValidator::new(table);
    keys.retain(|key| validator.key_fits(key));
    for keys in keys.chunks(LOOKUP_KEYS) {
        let mut found = target.existing_keys(table, keys).await?;
        while let Some(key) = found.try_next().await? {
            present.insert(key);
        }
    }
    Ok(present)
}
