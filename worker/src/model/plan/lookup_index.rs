//! The indexes without which a change of one row would cost a scan of its target table.

use super::table_plan::Plan;
use crate::model::{Column, Kind, digest};

/// More columns would make an index larger, and hardly more selective.
const MAX_COLUMNS: usize = 12;

pub struct LookupIndex {
    /// It is the same for as long as the table's name is, and unique within the target's schema.
    pub name: String,
    pub columns: Vec<usize>,
    /// Whether it finds the rows of a table without a key, and not those of a cascade or a window.
    pub finds_whole_rows: bool,
}

impl LookupIndex {
    pub const PREFIX: &str = "penstock_";
}

impl Plan {
    /// The pipeline adds these to a table that it created.
    pub fn lookup_indexes(&self) -> Vec<LookupIndex> {
        let name = |purpose: &str| {
            format!("{}{}", LookupIndex::PREFIX, digest(&(self.target.to_string(), purpose)))
        };
        if self.is_keyless() {
            let is_usable = |&column: &usize| {
                self.chosen_type(column).is_none() && is_indexable(&self.written()[column])
            };
            let columns = Vec::from_iter((0..self.width).filter(is_usable).take(MAX_COLUMNS));
            let index = LookupIndex { name: name(""), columns, finds_whole_rows: true };
            return Vec::from_iter(Some(index).filter(|index| !index.columns.is_empty()));
        }
        let mut indexes = Vec::new();
        if let Some(window) = self.window.filter(|window| window.column != 0) {
            let name = name(&format!("window {}", self.written()[window.column].name));
            indexes.push(LookupIndex {
                name,
                columns: vec![window.column],
                finds_whole_rows: false,
            });
        }
        for cascade in self.source.cascades.iter().filter(|cascade| cascade.on_delete) {
            let Some(columns) = self.referring_columns(cascade) else { continue };
            let starts_the_key = columns.len() <= self.key_width
                && columns.iter().all(|&column| column < columns.len());
            if !starts_the_key || cascade.referring_text.is_some() {
                indexes.push(LookupIndex {
                    name: name(&cascade.name),
                    columns,
                    finds_whole_rows: false,
                });
            }
        }
        indexes
    }
}

/// Whether every target can index the column, and compare its values.
fn is_indexable(column: &Column) -> bool {
    let type_name = column.value_type.declaration.split('(').next().unwrap_or_default();
    match column.kind {
        Kind::Integer { .. }
        | Kind::Decimal { .. }
        | Kind::Date
        | Kind::Timestamp { .. }
        | Kind::Uuid => true,
        Kind::Text { .. } => {
            ["text", "character varying", "varchar", "char", "mediumtext", "longtext"]
                .contains(&type_name)
        }
        _ => false,
    }
}
