//! A replicated table: the unit that the engine streams, copies, checkpoints and reports on.

use std::borrow::Cow;
use std::rc::Rc;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;

use super::catalog::{Column, TargetTable};
use super::name::Name;
use super::plan::{Plan, Reference};
use super::table_id::TableId;
use super::value::{Cell, Encoding, Kind, Row, canonical_set, canonical_text};

/// A plan together with the target table that is ready for it.
#[derive(Debug)]
pub struct Table {
    pub plan: Plan,
    pub target: TargetTable,
    /// How values are written in the cells of its rows.
    pub encoding: Encoding,
    /// Rises each time that the table is planned anew within a session.
    pub version: u32,
}

impl Table {
    pub fn new(plan: Plan, target: TargetTable, encoding: Encoding) -> Self {
        Self { plan, target, encoding, version: 0 }
    }

    pub fn id(&self) -> &TableId {
        &self.plan.id
    }

    pub fn key_of(&self, row: &Row) -> Row {
        row.prefix(self.plan.key_width)
    }

    /// The target's key columns, in the source's order.
    pub fn target_key(&self) -> &[Column] {
        &self.target.columns[..self.plan.key_width]
    }

    /// The same columns, in the order by which the target sorts them.
    pub fn target_index(&self) -> Vec<Column> {
        self.target_columns(&self.target.key_order)
    }

    pub fn target_columns(&self, positions: &[usize]) -> Vec<Column> {
        positions.iter().map(|&position| self.target.columns[position].clone()).collect()
    }

    /// Whether the target compares a column's text as the source does.
    pub fn collates_alike(&self, column: usize) -> bool {
        self.plan.carried[column].collation == self.target.columns[column].collation
    }

    /// Whether a row of the target has the values of a row of the source.
    pub fn rows_equal(&self, source: &Row, target: &Row) -> bool {
        source == target
            || source.cells().zip(target.cells()).enumerate().all(|(column, (a, b))| {
                a == b || self.canonical_value(column, a) == self.canonical_value(column, b)
            })
    }

    /// Two types may print one value differently. This returns a form that is the same for the source's
    /// text and the target's, or `None` for NULL.
    pub fn canonical_value<'v>(&self, column: usize, cell: Cell<'v>) -> Option<Cow<'v, [u8]>> {
        let Cell::Value(value) = cell else { return None };
        let source = &self.plan.written()[column];
        let target = &self.target.columns[column];
        // MariaDB stores -0 as 0, so floats are compared as numbers even within one type.
        let may_differ = source.value_type.declaration != target.value_type.declaration
            || matches!(target.kind, Kind::Float { .. });
        let canonical = |text| {
            if target.value_type.is_set() {
                Some(canonical_set(text))
            } else {
                canonical_text(source.kind, target.kind, text)
            }
        };
        if may_differ
            && self.encoding == Encoding::Text
            && let Ok(text) = str::from_utf8(value)
            && let Some(canonical) = canonical(text)
        {
            return Some(canonical.into_bytes().into());
        }
        Some(value.into())
    }
}

/// A set of tables, in the order in which they were selected.
#[derive(Clone)]
pub struct Tables {
    by_id: IndexMap<TableId, Rc<Table>, RandomState>,
    encoding: Encoding,
    /// For each table that others have a reference to, those others.
    children: HashMap<TableId, Vec<TableId>>,
}

impl Tables {
    /// The tables share one stream, and so one encoding, which has to suit them all.
    pub fn new(tables: Vec<(Plan, TargetTable)>) -> Self {
        let is_native = tables.iter().all(|(_, target)| target.takes_native);
        Self::encoded(tables, if is_native { Encoding::Native } else { Encoding::Text })
    }

    pub fn encoded(tables: Vec<(Plan, TargetTable)>, encoding: Encoding) -> Self {
        let mut by_id = IndexMap::default();
        for (plan, target) in tables {
            by_id.insert(plan.id.clone(), Rc::new(Table::new(plan, target, encoding)));
        }
        let mut tables = Self { by_id, encoding, children: HashMap::default() };
        tables.find_children();
        tables
    }

    fn find_children(&mut self) {
        self.children.clear();
        for table in self.by_id.values() {
            for reference in &table.plan.references {
                let children = self.children.entry(reference.parent.id.clone()).or_default();
                if children.last() != Some(table.id()) {
                    children.push(table.id().clone());
                }
            }
        }
    }

    /// The tables that have a reference to this one.
    pub fn children_of(&self, id: &TableId) -> &[TableId] {
        self.children.get(id).map_or(&[], Vec::as_slice)
    }

    /// The tables from which a chain of references leads to this one.
    pub fn descendants_of<'a>(&'a self, id: &TableId) -> HashSet<&'a TableId> {
        let mut found = HashSet::default();
        let mut unvisited = Vec::from_iter(self.children_of(id));
        while let Some(child) = unvisited.pop() {
            if found.insert(child) {
                unvisited.extend(self.children_of(child));
            }
        }
        found
    }

    /// Returns `None` unless the parent is among the tables, with the key that the reference expects.
    pub fn parent(&self, reference: &Reference) -> Option<&Table> {
        let parent = self.find(&reference.parent.id)?;
        let (expected, key) = (reference.parent.key(), parent.plan.key());
        let has_same_key = expected.len() == key.len()
            && expected
                .iter()
                .zip(key)
                .all(|(one, other)| one.value_type.id == other.value_type.id);
        has_same_key.then_some(parent)
    }

    /// Whether the table is one tenant's part of the source, as far as the spec shows: it has a scope, or
    /// is at either end of a reference.
    pub fn is_subset(&self, table: &Table) -> bool {
        let plan = &table.plan;
        plan.scope().is_some()
            || !plan.references.is_empty()
            || self.children.contains_key(&plan.id)
    }

    pub fn encoding(&self) -> Encoding {
        self.encoding
    }

    /// Panics if the id is not that of one of these tables.
    pub fn get(&self, id: &TableId) -> &Table {
        &self.by_id[id]
    }

    pub fn find(&self, id: &TableId) -> Option<&Rc<Table>> {
        self.by_id.get(id)
    }

    /// Adds a table, or replaces its earlier version.
    pub fn insert(&mut self, table: Rc<Table>) {
        self.by_id.insert(table.id().clone(), table);
        self.find_children();
    }

    pub fn remove(&mut self, id: &TableId) {
        self.by_id.shift_remove(id);
        self.find_children();
    }

    /// For each user-defined type of `plans`, one other table that has it. A new column has to get the
    /// target type that such a table has already.
    pub fn sharing_types_with(&self, plans: &[&Plan]) -> Vec<&Plan> {
        let mut wanted = HashSet::from_iter(plans.iter().flat_map(|plan| user_types(plan)));
        let mut sharing = Vec::new();
        for Table { plan, .. } in self.by_id.values().map(Rc::as_ref) {
            if wanted.is_empty() {
                break;
            }
            let is_other_mirror = !plan.is_history() && plans.iter().all(|own| own.id != plan.id);
            if is_other_mirror && user_types(plan).filter(|name| wanted.remove(name)).count() > 0 {
                sharing.push(plan);
            }
        }
        sharing
    }

    pub fn order_of(&self, id: &TableId) -> Option<usize> {
        self.by_id.get_index_of(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Rc<Table>> {
        self.by_id.values()
    }
}

fn user_types(plan: &Plan) -> impl Iterator<Item = &Name> {
    plan.written().iter().filter_map(|column| column.value_type.user_type())
}
