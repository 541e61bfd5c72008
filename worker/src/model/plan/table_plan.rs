//! The plan of one table. It fixes the one row layout that the copy and the stream both use.
//!
//! ```text
//! | key | other replicated columns | columns that references need | columns that only SQL reads |
//!       ^ key_width                ^ width                        ^ read_width
//! ```
//!
//! A row's key and its replicated columns are both prefixes, so taking either copies nothing. Wherever a
//! `usize` stands for a column, it is a position in this layout.

use std::rc::Rc;
use std::slice::from_ref;
use std::time::Duration;

use penstock_crds::{ColumnSpec, Mask, OnInvalid, Problem};

use super::mask::{self, MaskKey};
use super::mode::TableMode;
use crate::model::objects::{Meaning, TableSchema};
use crate::model::value::Kind;
use crate::model::{
    Cascade, Column, ColumnMapping, Name, Row, RowBuffer, Scope, SourceTable, TableId,
};

/// In a smaller table, building the key afterwards saves less time than the extra step takes.
const MIN_ROWS_BEFORE_KEY: i64 = 250_000;

/// A condition that the source has accepted: an entry's `where`, together with its scope and its window.
#[derive(Clone, Debug, PartialEq)]
pub struct Filter {
    pub text: String,
    /// The names of the columns that it reads.
    pub columns: Vec<String>,
    /// Why the source cannot evaluate it for a logged row, if it cannot. Each changed row is then refetched.
    pub obstacle: Option<Problem>,
    /// The condition that a row is recent enough, which is the only one that may read the clock.
    pub time_limit: Option<String>,
}

impl Filter {
    pub fn new(text: &str, columns: Vec<String>) -> Self {
        Self { text: text.into(), columns, obstacle: None, time_limit: None }
    }

    /// The whole condition, in parentheses.
    pub fn condition(&self) -> String {
        match &self.time_limit {
            Some(limit) => format!("(({}) AND {limit})", self.text),
            None => format!("({})", self.text),
        }
    }

    pub fn columns_of<'a>(&'a self, table: &'a SourceTable) -> impl Iterator<Item = &'a Column> {
        self.columns.iter().filter_map(|name| table.column(name))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    pub column: usize,
    pub length: Duration,
}

/// A reference that restricts a table: the target has a row only while it has the row's parent.
#[derive(Clone, Debug)]
pub struct Reference {
    /// The name of the foreign key, unless only the spec declares the reference.
    pub foreign_key: Option<String>,
    /// The parent as it was when this table was planned.
    pub parent: Rc<Plan>,
    /// The referring columns, and the parent's columns that they refer to, pair by pair.
    pub columns: Vec<usize>,
    pub referenced: Vec<Column>,
    /// The columns that have the parent's key, in that key's order.
    pub key_columns: Vec<usize>,
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub id: TableId,
    pub mode: TableMode,
    pub source: Rc<SourceTable>,
    pub target: Name,
    pub filter: Option<Filter>,
    pub window: Option<Window>,
    pub references: Vec<Reference>,
    /// A fingerprint of the references, and of all that restricts the parents. It is empty if there are none.
    pub lineage: String,
    /// The length of its longest chain of references. A table is deeper than each of its parents.
    pub depth: usize,
    /// Whether another table of the pipeline has a reference to this one.
    pub is_parent: bool,
    /// The columns that a row in the stream carries, in the order of its cells.
    pub carried: Rc<[Column]>,
    pub key_width: usize,
    /// How many of the carried columns are replicated.
    pub width: usize,
    /// How many of them a snapshot of the source reads.
    pub read_width: usize,
    /// What the spec says of each replicated column. The name is empty if it says nothing.
    pub settings: Vec<ColumnSpec>,
    /// What applies to a column whose settings have no `onInvalid`.
    pub on_invalid: Option<OnInvalid>,
    /// Present if a mask needs it.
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
    /// The replicated columns as the target sees them, if the spec changes any.
    pub(super) written: Option<Vec<Column>>,
    pub(super) filter_inputs: Vec<usize>,
    pub(super) expression_inputs: Vec<usize>,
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

    /// Whether a new target table should get its key only after its first copy. Meanwhile, nobody could
    /// find the rows that a cascade hits, a row's parent, or the rows of another scope.
    pub fn is_loaded_before_its_key(&self) -> bool {
        self.mode == TableMode::Keyed
            && self.source.estimated_rows >= MIN_ROWS_BEFORE_KEY
            && self.source.cascades.is_empty()
            && self.references.is_empty()
            && !self.is_parent
            && self.window.is_none()
            && self.scope().is_none()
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

    /// The replicated columns as the target sees them: under their names there, and through their masks.
    pub fn written(&self) -> &[Column] {
        self.written.as_deref().unwrap_or(self.replicated())
    }

    pub fn written_key(&self) -> &[Column] {
        &self.written()[..self.key_width]
    }

    pub fn scope(&self) -> Option<&Scope> {
        self.id.scope()
    }

    /// The scope, if the source table lacks its column, so that the target gets the value as a constant.
    pub fn added_scope(&self) -> Option<&Scope> {
        self.scope().filter(|scope| self.source.column(&scope.column).is_none())
    }

    /// The scope, with the name that its column has on the target.
    pub fn target_scope(&self) -> Option<&Scope> {
        self.id.target_scope()
    }

    /// The names of the columns of a primary key that the pipeline creates.
    pub fn new_key_names(&self) -> impl Iterator<Item = &str> {
        let scope = self.added_scope().map(|scope| scope.column.as_str());
        scope.into_iter().chain(self.written_key().iter().map(|column| column.name.as_str()))
    }

    /// The positions of the columns that the filter reads, in the filter's order.
    pub fn filter_inputs(&self) -> &[usize] {
        &self.filter_inputs
    }

    /// Whether the column's value has a part in selecting the row, or in computing another column.
    pub fn is_input(&self, column: usize) -> bool {
        self.filter_inputs.contains(&column)
            || self.expression_inputs.contains(&column)
            || self.references.iter().any(|reference| reference.columns.contains(&column))
    }

    /// Where the column that has this name on the target is in a row.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.written().iter().position(|column| column.name == name)
    }

    /// Where the column that has this name on the source is in a row, if it is replicated.
    pub fn source_position(&self, name: &str) -> Option<usize> {
        self.replicated().iter().position(|column| column.name == name)
    }

    /// The positions of the columns that expressions add.
    pub fn added_columns(&self) -> impl Iterator<Item = usize> {
        (0..self.width).filter(|&column| {
            let Column { expression, name, .. } = &self.carried[column];
            expression.is_some() && self.source.column(name).is_none()
        })
    }

    /// The positions of the replicated columns, in the order that the source table has them.
    pub fn table_order(&self) -> impl Iterator<Item = usize> {
        let own =
            self.source.columns.iter().filter_map(|column| self.source_position(&column.name));
        own.chain(self.added_columns())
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
            let column = self.source_position(name)?;
            // With a mask or another type, the target may not have the source's values.
            let setting = &self.settings[column];
            let is_only_renamed = setting.target.is_some()
                && setting.target_type.is_none()
                && !self.replaces_values(column);
            if (self.has_settings(column) && !is_only_renamed)
                || (cascade.sets_null && self.is_input(column))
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
        self.step_from(cascade, parent).filter(|_| !parent.is_restricted())
    }

    pub(super) fn step_from(&self, cascade: &Cascade, parent: &Self) -> Option<usize> {
        let cascades = &self.source.cascades;
        let index =
            cascades.iter().position(|other| other.name == cascade.name && !other.is_indirect)?;
        let step = &cascades[index];
        let is_usable = step.parent == parent.source.name
            && parent.source.name != self.source.name
            && parent.mode == TableMode::Keyed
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
        // The target finds rows by the key, and by the column of a window or a scope.
        let finds_rows = column < self.key_width
            || self.window.is_some_and(|window| window.column == column)
            || self.scope().is_some_and(|scope| scope.column == self.carried[column].name);
        !finds_rows && on_invalid == Some(OnInvalid::SetNull)
    }

    pub fn mask(&self, column: usize) -> Option<Mask> {
        self.settings[column].mask
    }

    /// Whether the source runs SQL from the spec when it reads the table. Its errors may then quote any value.
    pub fn has_users_sql(&self) -> bool {
        self.filter.is_some() || self.has_expressions()
    }

    pub fn has_expressions(&self) -> bool {
        self.settings.iter().any(|setting| setting.expression.is_some())
    }

    pub fn has_masks(&self) -> bool {
        self.settings.iter().any(|setting| setting.mask.is_some())
    }

    pub fn is_nullified(&self, column: usize) -> bool {
        self.mask(column) == Some(Mask::Nullify)
    }

    /// Whether a mask or an expression takes the place of the source's values.
    pub fn replaces_values(&self, column: usize) -> bool {
        self.mask(column).is_some() || self.carried[column].expression.is_some()
    }

    /// The source columns whose masks are computed from their values.
    pub fn hashed(&self) -> impl Iterator<Item = &Column> {
        let hashed =
            (0..self.width).filter(|&column| self.mask(column).is_some_and(mask::needs_key));
        hashed.map(|column| &self.carried[column])
    }

    /// Whether the target gets the values of this source column as they are.
    pub fn reveals(&self, name: &str) -> bool {
        self.source_position(name).is_some_and(|column| !self.replaces_values(column))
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
                        [&self.carried[column], &self.written()[column]],
                        cell,
                        buffer,
                    );
                }
            }
        }
        buffer.finish()
    }
}
