//! The plan of one table. It fixes the one row layout that the copy and the stream both use.
//!
//! ```text
//! | key | other replicated columns | columns that only the filter reads |
//!       ^ key_width                ^ width
//! ```
//!
//! A row's key and its replicated columns are both prefixes, so taking either copies nothing. Wherever a
//! `usize` stands for a column, it is a position in this layout.

use std::rc::Rc;
use std::slice::from_ref;

use penstock_crds::{ColumnSpec, Mask, OnInvalid, Problem};

use super::mask::{self, MaskKey};
use super::mode::TableMode;
use crate::model::objects::{Meaning, TableSchema};
use crate::model::value::Kind;
use crate::model::{Cascade, Column, ColumnMapping, Name, Row, RowBuffer, SourceTable, TableId};

/// In a smaller table, building the key afterwards saves less time than the extra step takes.
const MIN_ROWS_BEFORE_KEY: i64 = 250_000;

/// A `where` condition that the source has accepted.
#[derive(Clone, Debug, PartialEq)]
pub struct Filter {
    pub text: String,
    /// The names of the columns that it reads.
    pub columns: Vec<String>,
    /// Why the source cannot evaluate it for a logged row, if it cannot. Each changed row is then refetched.
    pub obstacle: Option<Problem>,
}

impl Filter {
    pub fn columns_of<'a>(&'a self, table: &'a SourceTable) -> impl Iterator<Item = &'a Column> {
        let find = |name: &String| table.columns.iter().find(|column| column.name == *name);
        self.columns.iter().filter_map(find)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub id: TableId,
    pub mode: TableMode,
    pub source: Rc<SourceTable>,
    pub target: Name,
    pub filter: Option<Filter>,
    /// The columns that a row in the stream carries, in the order of its cells.
    pub carried: Rc<[Column]>,
    pub key_width: usize,
    /// How many of the carried columns are replicated.
    pub width: usize,
    /// What the spec says of each replicated column. The name is empty if it says nothing.
    pub settings: Vec<ColumnSpec>,
    /// What applies to a column whose settings have no `onInvalid`.
    pub on_invalid: Option<OnInvalid>,
    /// Present if a column is hashed.
    pub mask_key: Option<MaskKey>,
    /// Whether a column that the source table gains is replicated.
    pub takes_new_columns: bool,
    /// `None` until the pipeline has written to the target table, and so may alter it.
    pub column_mapping: Option<ColumnMapping>,
    /// The source table's defaults, indexes and constraints. Only a complete table or a migration reads them.
    pub schema: Option<Rc<TableSchema>>,
    /// Whether the spec has `createTables: Complete`.
    pub is_complete: bool,
    /// Whether the target table is the old database's, which is written as it is and never altered.
    pub is_reverse: bool,
    /// Whether every target column may be narrower than its source.
    pub checks_values: bool,
    /// The replicated columns as the target sees them, if any has a mask.
    pub(super) masked: Option<Vec<Column>>,
    pub(super) filter_inputs: Vec<usize>,
}

impl Plan {
    /// Uses the other plan's memory for what the two have in common. Every poll plans every table again.
    pub fn share_with(&mut self, other: &Self) {
        if self.source == other.source {
            self.source = other.source.clone();
        }
        if self.carried == other.carried {
            self.carried = other.carried.clone();
        }
    }

    /// Whether a new target table should get its key only after its first copy. The rows that a cascade
    /// hits could not be found meanwhile.
    pub fn is_loaded_before_its_key(&self) -> bool {
        self.mode == TableMode::Keyed
            && self.source.estimated_rows >= MIN_ROWS_BEFORE_KEY
            && self.source.cascades.is_empty()
    }

    pub fn is_keyless(&self) -> bool {
        self.mode == TableMode::Keyless
    }

    pub fn is_history(&self) -> bool {
        matches!(self.mode, TableMode::History(_))
    }

    /// Whether the log has to carry the whole old row of an update or a delete.
    pub fn needs_old_rows(&self) -> bool {
        !matches!(self.mode, TableMode::Keyed)
    }

    pub fn key(&self) -> &[Column] {
        &self.carried[..self.key_width]
    }

    pub fn replicated(&self) -> &[Column] {
        &self.carried[..self.width]
    }

    /// The replicated columns as the target sees them, through their masks.
    pub fn written(&self) -> &[Column] {
        self.masked.as_deref().unwrap_or(self.replicated())
    }

    /// The positions of the columns that the filter reads, in the filter's order.
    pub fn filter_inputs(&self) -> &[usize] {
        &self.filter_inputs
    }

    /// Where a column is in a row, if it is replicated.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.replicated().iter().position(|column| column.name == name)
    }

    /// The positions of the replicated columns, in the order that the source table has them.
    pub fn table_order(&self) -> impl Iterator<Item = usize> {
        self.source.columns.iter().filter_map(|column| self.position(&column.name))
    }

    /// The columns by which the target's rows show whether a cascading delete hit them. Returns `None` if
    /// there are no such columns, or if the cascade may bring a row into the filter.
    pub fn referring_columns(&self, cascade: &Cascade) -> Option<Vec<usize>> {
        if self.mode != TableMode::Keyed {
            return None;
        }
        let mut columns = Vec::new();
        let names =
            cascade.referring.as_deref().or(cascade.referring_text.as_ref().map(from_ref))?;
        for name in names {
            let column = self.position(name)?;
            // With a mask or another type, the target may not have the source's values.
            if self.has_settings(column)
                || (cascade.sets_null && self.filter_inputs.contains(&column))
            {
                return None;
            }
            columns.push(column);
        }
        Some(columns)
    }

    /// The last step of an indirect cascade, by its index, if `parent` is the mirror that it starts from
    /// and has every row that the cascade can hit.
    pub fn last_step_from(&self, cascade: &Cascade, parent: &Self) -> Option<usize> {
        let cascades = &self.source.cascades;
        let index =
            cascades.iter().position(|other| other.name == cascade.name && !other.is_indirect)?;
        let step = &cascades[index];
        let is_usable = step.parent == parent.source.name
            && parent.source.name != self.source.name
            && parent.mode == TableMode::Keyed
            && parent.filter.is_none()
            && parent.key().iter().map(|column| &column.name).eq(&step.referenced)
            && step.on_delete
            && self.referring_columns(step).is_some();
        is_usable.then_some(index)
    }

    /// Guesses whether a column's non-constant default generates ids, as opposed to a value such as
    /// the current time.
    pub fn may_generate_ids(&self, column: usize, default: &str) -> bool {
        let is_key = column < self.key_width;
        let default = default.to_lowercase();
        is_key || ["nextval", "uuid", "guid"].iter().any(|word| default.contains(word))
    }

    /// Whether `tables[].columns` lists the column.
    pub fn has_settings(&self, column: usize) -> bool {
        !self.settings[column].name.is_empty()
    }

    /// The target type that the spec gives the column.
    pub fn chosen_type(&self, column: usize) -> Option<&str> {
        self.settings[column].target_type.as_deref()
    }

    /// Whether the target's column may be too narrow for some values, which are then checked one by one.
    /// The values of a mask are all alike, so they either all fit or none does.
    pub fn may_narrow(&self, column: usize) -> bool {
        // MySQL's JSON type rounds some numbers, even those of a MySQL source.
        let is_json =
            self.carried[column].kind == Kind::Json || self.meaning(column) == Some(&Meaning::Json);
        (self.chosen_type(column).is_some() || self.checks_values || (self.is_complete && is_json))
            && matches!(self.mask(column), None | Some(Mask::Nullify))
    }

    /// Whether a value that does not fit becomes NULL.
    pub fn sets_null(&self, column: usize) -> bool {
        let on_invalid = self.settings[column].on_invalid.or(self.on_invalid);
        column >= self.key_width && on_invalid == Some(OnInvalid::SetNull)
    }

    pub fn mask(&self, column: usize) -> Option<Mask> {
        self.settings[column].mask
    }

    pub fn has_masks(&self) -> bool {
        self.settings.iter().any(|setting| setting.mask.is_some())
    }

    pub fn is_nullified(&self, column: usize) -> bool {
        self.mask(column) == Some(Mask::Nullify)
    }

    /// The source columns that are masked with a hash.
    pub fn hashed(&self) -> impl Iterator<Item = &Column> {
        let hashed = (0..self.width).filter(|&column| self.mask(column) == Some(Mask::Hash));
        hashed.map(|column| &self.carried[column])
    }

    /// Whether the target gets the values of this column as they are.
    pub fn reveals(&self, name: &str) -> bool {
        self.position(name).is_some_and(|column| self.mask(column).is_none())
    }

    /// Returns a row of replicated columns with the masks applied.
    pub fn masked(&self, row: &Row, buffer: &mut RowBuffer) -> Row {
        for (column, cell) in row.cells().enumerate() {
            match self.mask(column) {
                None => buffer.push(cell),
                Some(mask) => {
                    mask::push_masked(
                        mask,
                        self.mask_key.as_ref(),
                        &self.carried[column],
                        cell,
                        buffer,
                    );
                }
            }
        }
        buffer.finish()
    }
}
