//! An entry of `spec.tables` as it applies to one table.

use std::rc::Rc;

use penstock_crds::{ColumnSpec, OnInvalid, TableSpec};

use crate::model::TableId;

#[derive(Clone, Debug)]
pub struct Entry<'a> {
    pub id: TableId,
    pub spec: &'a TableSpec,
    pub is_wildcard_match: bool,
    /// The pipeline's `onInvalid`.
    pub on_invalid: Option<OnInvalid>,
    /// A fingerprint of all the entries, if references are followed, and else empty.
    pub selection: Rc<str>,
}

impl Entry<'_> {
    /// Whether the entry's own fields may leave rows out.
    pub fn selects_rows(&self) -> bool {
        self.spec.filter.is_some() || self.spec.window.is_some() || self.id.scope().is_some()
    }

    /// Names a column of the source table in a problem.
    pub fn column(&self, name: &str) -> String {
        format!("column {name} of {}", self.id.source())
    }

    pub fn column_settings(&self) -> &[ColumnSpec] {
        self.spec.columns.as_deref().unwrap_or_default()
    }

    pub(super) fn excludes(&self, name: &String) -> bool {
        self.spec.exclude_columns.as_ref().is_some_and(|excluded| excluded.contains(name))
    }

    /// Whether the lists select a column. The key is replicated whatever `includeColumns` says.
    pub(super) fn selects(&self, name: &String) -> bool {
        match &self.spec.include_columns {
            Some(included) => included.contains(name),
            None => !self.excludes(name),
        }
    }
}
