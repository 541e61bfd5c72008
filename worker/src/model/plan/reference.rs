//! How a row names the parent that it depends on.
//!
//! The worker compares keys as bytes, because it cannot know every collation. Where the source would match
//! values that differ in their bytes, the source looks the parent's key up itself.

use std::mem::discriminant;

use foldhash::HashSet;

use super::table_plan::{Plan, Reference};
use crate::model::{Cascade, Cell, Column, Encoding, Kind, Row, RowBuffer, SourceTable, TableId};

pub enum ParentKey {
    /// The reference is NULL, which keeps no row out.
    Null,
    /// The parent table cannot have such a row.
    Dangling,
    Key(Row),
}

impl ParentKey {
    pub fn row(&self) -> Option<&Row> {
        match self {
            Self::Key(key) => Some(key),
            Self::Null | Self::Dangling => None,
        }
    }

    /// Whether the reference lets its row through, if `selected` are the keys of the selected parents.
    pub fn is_among(&self, selected: &HashSet<Row>) -> bool {
        matches!(self, Self::Null) || self.row().is_some_and(|key| selected.contains(key))
    }
}

impl Column {
    /// Whether the source can compare the two columns' values without guessing at what they mean.
    pub fn is_comparable_with(&self, other: &Self) -> bool {
        match (self.kind, other.kind) {
            (Kind::Text { .. }, Kind::Text { .. }) => {
                let has_collation = |column: &Self| column.collation.is_some();
                (has_collation(self) && has_collation(other))
                    || self.value_type.base().name == other.value_type.base().name
            }
            (own, other) => {
                discriminant(&own) == discriminant(&other)
                    || (own.is_exact_number() && other.is_exact_number())
            }
        }
    }

    /// Whether the source takes a value of this column to be equal to one of `other` only if both are
    /// written alike. Integers of different sizes count, because those are easily converted.
    pub fn matches_exactly(&self, other: &Self, compares_text_exactly: bool) -> bool {
        let (own_type, other_type) = (self.value_type.base(), other.value_type.base());
        match (self.kind, other.kind) {
            (Kind::Integer { .. }, Kind::Integer { .. }) => true,
            (Kind::Text { .. }, Kind::Text { .. }) => {
                let is_plain = |name: &str| ["text", "varchar"].contains(&name);
                // A collation that a user has created may be nondeterministic.
                let is_built_in = |column: &Self| {
                    column.collation.as_ref().is_none_or(|name| name.schema == "pg_catalog")
                };
                compares_text_exactly
                    && is_plain(&own_type.name.name)
                    && is_plain(&other_type.name.name)
                    && is_built_in(self)
                    && is_built_in(other)
            }
            (Kind::Float { .. } | Kind::Number | Kind::Json, _) => false,
            _ => own_type.name == other_type.name && own_type.modifier == other_type.modifier,
        }
    }
}

impl Reference {
    /// `cells` are those of one of the referring table's rows.
    pub fn parent_key(
        &self,
        cells: &[Cell],
        encoding: Encoding,
        buffer: &mut RowBuffer,
    ) -> ParentKey {
        if self.columns.iter().any(|&column| cells[column] == Cell::Null) {
            return ParentKey::Null;
        }
        let mut is_possible = true;
        for (&column, key) in self.key_columns.iter().zip(self.parent.key()) {
            match (cells[column], key.kind, encoding) {
                (Cell::Value(value), Kind::Integer { bits, .. }, Encoding::Native) => {
                    let wide = sign_extended(value);
                    let resized = &wide[wide.len() - bits as usize / 8..];
                    is_possible &= sign_extended(resized) == wide;
                    buffer.push(Cell::Value(resized));
                }
                (cell, ..) => {
                    is_possible &= matches!(cell, Cell::Value(_));
                    buffer.push(cell);
                }
            }
        }
        let key = buffer.finish();
        if is_possible { ParentKey::Key(key) } else { ParentKey::Dangling }
    }

    /// If the reference is to the parent's key, returns the referring columns in that key's order. They have
    /// the key's types, so that the parent's keys can be compared with them.
    pub fn columns_as_key(&self, plan: &Plan) -> Option<Vec<Column>> {
        let key = self.parent.key();
        let as_part = |part: &Column| {
            let index = self.referenced.iter().position(|column| column.name == part.name)?;
            let own = &plan.carried[self.columns[index]];
            Some(Column {
                name: own.name.clone(),
                collation: own.collation.clone(),
                ..part.clone()
            })
        };
        key.iter().map(as_part).collect::<Option<_>>().filter(|_| key.len() == self.columns.len())
    }
}

/// Widens an integer in big-endian binary form.
fn sign_extended(value: &[u8]) -> [u8; 8] {
    let is_negative = value.first().is_some_and(|byte| byte & 0x80 != 0);
    let mut wide = [if is_negative { 0xff } else { 0 }; 8];
    for (to, from) in wide.iter_mut().rev().zip(value.iter().rev()) {
        *to = *from;
    }
    wide
}

impl Plan {
    /// Whether the target may lack some of the source table's rows.
    pub fn is_restricted(&self) -> bool {
        self.filter.is_some() || !self.references.is_empty()
    }

    /// The source tables that a snapshot's queries may read: the plan's own, and the parents that it looks up.
    pub fn tables_read(&self) -> Vec<&SourceTable> {
        let is_looked_up = |reference: &&Reference| {
            let is_computed = |&column: &usize| self.carried[column].expression.is_some();
            reference.columns.len() != reference.key_columns.len()
                || reference.key_columns.iter().any(is_computed)
        };
        let parents =
            self.references.iter().filter(is_looked_up).map(|reference| &*reference.parent.source);
        parents.chain([&*self.source]).collect()
    }

    /// The references that lead to `parent`.
    pub fn references_to<'a>(&'a self, parent: &'a TableId) -> impl Iterator<Item = &'a Reference> {
        self.references.iter().filter(move |reference| reference.parent.id == *parent)
    }

    /// The referring columns of one of the plan's references.
    pub fn columns_of(&self, reference: &Reference) -> Vec<Column> {
        reference.columns.iter().map(|&column| self.carried[column].clone()).collect()
    }

    /// Whether the target has a row only together with the parent that this foreign key names.
    pub fn follows(&self, foreign_key: &str) -> Option<&Reference> {
        self.references
            .iter()
            .find(|reference| reference.foreign_key.as_deref() == Some(foreign_key))
    }

    /// The last step of an indirect cascade, by its index, if that is a reference which the plan follows. The
    /// rows that such a cascade hits are the children of rows that leave the parent's target table.
    pub fn followed_step(&self, cascade: &Cascade) -> Option<usize> {
        let reference = self.follows(&cascade.name).filter(|_| cascade.is_indirect)?;
        self.step_from(cascade, &reference.parent)
    }

    /// Words one way from the table to a filtered table, such as `orders (customer_id) -> customers`.
    pub fn describe_path(&self, reference: &Reference) -> String {
        let columns =
            Vec::from_iter(self.columns_of(reference).into_iter().map(|column| column.name));
        let parent = &reference.parent;
        let rest = match parent.references.first() {
            Some(next) if parent.filter.is_none() => parent.describe_path(next),
            _ => parent.source.name.to_string(),
        };
        format!("{} ({}) -> {rest}", self.source.name, columns.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn an_integer_keeps_its_value_when_it_is_widened(small: i16, medium: i32) {
            prop_assert_eq!(sign_extended(&small.to_be_bytes()), i64::from(small).to_be_bytes());
            prop_assert_eq!(sign_extended(&medium.to_be_bytes()), i64::from(medium).to_be_bytes());
        }
    }
}
