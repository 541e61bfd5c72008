//! What has become of a source table's columns since its cursor was stored.
//!
//! These methods build a plan's [`ColumnMapping`] and answer questions from it. A `column` argument
//! is the position of a replicated column in the plan.

use std::collections::BTreeMap;

use penstock_crds::Reason;
use penstock_crds::state::{ColumnFingerprint, ObjectKind, TableCursor};

use super::column_mapping::ColumnMapping;
use super::renames::Renames;
use crate::model::{Column, Plan, Result, digest, is_subsequence};

impl Plan {
    /// Builds the column mapping from the table's cursor. Fails if a rename would expose a column
    /// that was excluded or masked.
    pub fn map_columns(&mut self, cursor: &TableCursor, renames: &Renames) -> Result<()> {
        let stored = &cursor.stamps;
        let is_same_table = stored.source == self.source.name.to_string()
            && stored.source_table == digest(&self.source.id);

        let mut former = Vec::new();
        for (position, column) in self.replicated().iter().enumerate() {
            let original_name = renames.original_name(&column.name);
            let before = if is_same_table {
                find_same_column(&stored.columns, column, original_name.as_deref())
            } else {
                stored.columns.iter().find(|before| before.name == column.name)
            };
            let old_name = before.map(|before| before.name.as_str()).or(original_name.as_deref());
            if self.was_withheld(position, before) {
                self.refuse_rename(column, old_name)?;
            }
            former.push(before.filter(|before| before.replicated));
        }

        self.column_mapping = Some(ColumnMapping {
            created: cursor.created,
            owned: cursor.fed.clone(),
            former_names: former.iter().map(|&old| Some(old?.target_name().clone())).collect(),
            former_source_names: former.iter().map(|&old| Some(old?.name.clone())).collect(),
            former_source_columns: stored.columns.iter().map(|old| old.name.clone()).collect(),
            former_key: stored.target_key(),
            built: cursor.built.iter().map(|object| (object.kind, object.name.clone())).collect(),
            added_values: BTreeMap::new(),
        });
        Ok(())
    }

    /// Makes the plan describe a target table that has just been created or altered for it.
    pub fn settle_columns(&mut self, created: bool) {
        let names =
            |columns: &[Column]| columns.iter().map(|column| Some(column.name.clone())).collect();
        self.column_mapping = Some(ColumnMapping {
            created,
            owned: self.owned_columns(),
            former_names: names(self.written()),
            former_source_names: names(self.replicated()),
            former_source_columns: self.source.columns.iter().map(|c| c.name.clone()).collect(),
            former_key: None,
            built: Vec::new(),
            added_values: BTreeMap::new(),
        });
    }

    /// Notes the values that the target's existing rows have to get in the columns that are added.
    pub fn set_added_values(&mut self, values: BTreeMap<usize, String>) {
        if let Some(mapping) = &mut self.column_mapping {
            mapping.added_values = values;
        }
    }

    /// The value, in its text form, that existing rows get when this column is added. `None` is NULL.
    pub fn added_value(&self, column: usize) -> Option<&str> {
        // The rows of other scopes would get the value too.
        let mapping = self.column_mapping.as_ref().filter(|_| self.scope().is_none())?;
        Some(mapping.added_values.get(&column)?)
    }

    /// Whether the spec used to keep this column's values from the target, and now lets them through.
    fn was_withheld(&self, column: usize, before: Option<&ColumnFingerprint>) -> bool {
        // A column that has become part of the key is replicated whatever the column lists say.
        if column < self.key_width {
            return false;
        }
        match before {
            Some(before) => !before.replicated || (before.masked && !self.replaces_values(column)),
            None => !self.takes_new_columns,
        }
    }

    /// Fails if a column that was withheld has been renamed. Under its old name, only an edit of the
    /// spec can have let it through, and that is deliberate.
    fn refuse_rename(&self, column: &Column, old_name: Option<&str>) -> Result<()> {
        let Some(old_name) = old_name else { return Ok(()) };
        if old_name.to_lowercase() == column.name.to_lowercase() {
            return Ok(());
        }
        Err(Reason::ExcludedColumnRenamed.at(
            format!("column {} of {}", column.name, self.source.name),
            format!(
                "the source column was excluded or masked under its old name, {old_name}, and the new name would expose its values on the target"
            ),
        ))
    }

    /// Whether the pipeline created the target table and shares it with nobody, so that it chooses its types.
    pub fn created(&self) -> bool {
        self.scope().is_none()
            && self.column_mapping.as_ref().is_some_and(|mapping| mapping.created)
    }

    /// Whether the pipeline keeps the target table's indexes and constraints like the source's.
    pub fn follows_objects(&self) -> bool {
        self.is_complete && self.created()
    }

    /// Whether the pipeline gave the target's column this attribute, and so drops it if it is in the way.
    pub fn has_built(&self, kind: ObjectKind, column: &str) -> bool {
        let mut built = self.column_mapping.iter().flat_map(|mapping| &mapping.built);
        self.follows_objects() && built.any(|(own, name)| *own == kind && name == column)
    }

    /// The names that the key's columns had, if the source has another key now and the pipeline may rebuild
    /// the target's.
    pub fn replaced_key(&self) -> Option<&[String]> {
        let former = self.column_mapping.as_ref()?.former_key.as_deref()?;
        let is_former = |column| {
            self.former_name(column).is_some_and(|name| former.iter().any(|old| old == name))
        };
        let is_same = former.len() == self.key_width && (0..self.key_width).all(is_former);
        (self.created() && !is_same).then_some(former)
    }

    /// The name that a column last had on the target, if it was replicated.
    pub fn former_name(&self, column: usize) -> Option<&str> {
        self.column_mapping.as_ref()?.former_names[column].as_deref()
    }

    /// Whether the target's column was made for another definition than the column has now. Only
    /// such a column may be given another type, and never in a shared table.
    pub fn is_redefined(&self, column: usize) -> bool {
        let (Some(mapping), None) = (&self.column_mapping, self.scope()) else { return false };
        // A key may need another type than an ordinary column.
        if column < self.key_width && self.replaced_key().is_some() {
            return true;
        }
        let made_for = mapping
            .owned
            .get(&self.written()[column].name)
            .or_else(|| mapping.owned.get(self.former_name(column)?));
        made_for.is_some_and(|fingerprint| *fingerprint != self.column_fingerprint(column))
    }

    /// A fingerprint of all that decides a column's type on the target. Cursors store it.
    fn column_fingerprint(&self, column: usize) -> String {
        let Column { value_type, collation, .. } = &self.written()[column];
        digest(&(&value_type.name, value_type.modifier, collation, self.chosen_type(column)))
    }

    /// The columns that the cursor lists as the pipeline's, once the target table fits the plan.
    pub fn owned_columns(&self) -> BTreeMap<String, String> {
        let columns = self.written().iter().enumerate();
        columns
            .map(|(position, column)| (column.name.clone(), self.column_fingerprint(position)))
            .collect()
    }

    /// The columns that the cursor lists while the target table is being altered. A crash may leave
    /// the old columns or the new, so both are listed. A column whose type is changing has an empty
    /// fingerprint, which matches no definition.
    pub fn owned_columns_while_altering(&self) -> BTreeMap<String, String> {
        let mut owned = match &self.column_mapping {
            Some(mapping) => mapping.owned.clone(),
            None => BTreeMap::new(),
        };
        for (position, column) in self.written().iter().enumerate() {
            let fingerprint = if self.is_redefined(position) {
                String::new()
            } else {
                self.column_fingerprint(position)
            };
            owned.insert(column.name.clone(), fingerprint);
        }
        owned
    }

    /// Finds each carried column in a row that was logged before the source table was altered. A
    /// history needs this because it cannot read such a row again.
    ///
    /// `sent` names the columns of that row, and `planned` those that the log carries now. Returns
    /// `None` if a name in the row might belong to a column that is excluded or masked.
    pub fn older_positions(
        &self,
        sent: &[String],
        planned: &[String],
    ) -> Option<Vec<Option<usize>>> {
        let uses_former_names = sent != planned && self.had_source_columns(sent);
        let withholds_values = self.width < self.source.columns.len() || self.has_masks();
        let only_added_or_dropped = is_subsequence(sent, planned) || is_subsequence(planned, sent);
        if withholds_values && !uses_former_names && !only_added_or_dropped {
            return None;
        }

        let mut positions = Vec::with_capacity(self.carried.len());
        for (position, column) in self.carried.iter().enumerate() {
            let name = if uses_former_names && position < self.width {
                self.column_mapping.as_ref()?.former_source_names[position].as_deref()
            } else {
                Some(column.name.as_str())
            };
            positions.push(name.and_then(|name| sent.iter().position(|sent| sent == name)));
        }
        Some(positions)
    }

    /// Whether the source table had these columns, in this order, when its cursor was stored.
    fn had_source_columns(&self, names: &[String]) -> bool {
        let Some(mapping) = &self.column_mapping else { return false };
        is_subsequence(names, &mapping.former_source_columns)
    }

    /// Describes what has changed about the replicated columns, for a message.
    pub fn column_changes(&self) -> Option<String> {
        let mapping = self.column_mapping.as_ref()?;
        if self.replaced_key().is_some() {
            return Some("the table's key changed".into());
        }
        let mut changes = Vec::new();
        for (position, Column { name, .. }) in self.written().iter().enumerate() {
            let Some(former) = self.former_name(position) else {
                changes.push(format!("column {name} was added"));
                continue;
            };
            if former != name {
                changes.push(format!("column {former} was renamed to {name}"));
            } else if self.is_redefined(position) {
                changes.push(format!("the type of column {name} changed"));
            }
        }
        for name in mapping.owned.keys() {
            let was_renamed = mapping.former_names.iter().flatten().any(|former| former == name);
            if self.position(name).is_none() && !was_renamed {
                changes.push(format!("column {name} was dropped or excluded"));
            }
        }
        if changes.is_empty() { None } else { Some(changes.join(", ")) }
    }
}

/// Finds a column among those stored for the same table: by its id if the source has column ids,
/// and otherwise by the name that it had before any renames.
fn find_same_column<'a>(
    stored: &'a [ColumnFingerprint],
    column: &Column,
    original_name: Option<&str>,
) -> Option<&'a ColumnFingerprint> {
    if column.id != 0 {
        return stored.iter().find(|before| before.id == column.id);
    }
    let original_name = original_name?;
    stored.iter().find(|before| before.name.to_lowercase() == original_name)
}
