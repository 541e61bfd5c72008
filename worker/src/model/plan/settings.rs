//! Checks an entry's `columns`, and works out each replicated column as the target sees it.

use penstock_crds::{ColumnSpec, OnInvalid, Problem, Reason};

use super::entry::Entry;
use super::mask::{self, MaskKey, masked_column};
use crate::model::{Column, Problems, Result, ValueType};

/// Returns a setting for each replicated column.
pub fn column_settings(
    entry: &Entry,
    replicated: &[Column],
    key_width: usize,
    problems: &mut Problems,
) -> Vec<ColumnSpec> {
    let mut settings = vec![ColumnSpec::default(); replicated.len()];
    for setting in entry.column_settings() {
        let object = entry.column(&setting.name);
        let Some(column) = replicated.iter().position(|column| column.name == setting.name) else {
            let detail = "tables[].columns lists the column, but no such column is replicated";
            let fix = "Use the column's name on the source, and check that includeColumns or excludeColumns does not leave it out.";
            problems.push(Reason::ColumnNotFound.at(object, detail).fix(fix));
            continue;
        };
        let invalid = |detail, fix| Reason::InvalidSpec.at(&object, detail).fix(fix);
        let is_key = column < key_width;
        if !settings[column].name.is_empty() {
            let fix = "Merge the column's settings into one item.";
            problems.push(invalid("tables[].columns lists the column twice", fix));
        } else if is_key && setting.on_invalid == Some(OnInvalid::SetNull) {
            let detail = "the column is part of the key, so onInvalid cannot be SetNull";
            problems.push(invalid(detail, "Remove onInvalid from the column."));
        } else if is_key && setting.mask.is_some() {
            let detail = "the column is part of the key, so it cannot be masked";
            problems.push(invalid(detail, "Remove the mask: rows are matched by their key."));
        } else if is_key && setting.expression.is_some() {
            let detail = "the column is part of the key, so it cannot have an expression";
            problems.push(invalid(
                detail,
                "Give the expression a new name, so that it adds a column beside the key.",
            ));
        } else if entry.spec.history.is_some() && setting.target_type.is_some() {
            let detail = "a history writes rows as JSON, so the column cannot have a type";
            problems.push(invalid(detail, "Remove type from the column."));
        } else {
            settings[column] = setting.clone();
        }
    }
    settings
}

/// Returns `None` if the target sees every column as the source has it. `text_type` gives the source's own
/// type for text of so many characters.
pub fn written_columns(
    entry: &Entry,
    replicated: &[Column],
    settings: &[ColumnSpec],
    text_type: fn(u32) -> ValueType,
    problems: &mut Problems,
) -> Option<Vec<Column>> {
    let is_changed = |setting: &ColumnSpec| {
        setting.mask.is_some() || setting.target.is_some() || setting.expression.is_some()
    };
    if !settings.iter().any(is_changed) {
        return None;
    }
    let mut written: Vec<Column> = Vec::new();
    for (column, setting) in replicated.iter().zip(settings) {
        let masked = masked_column(column, setting, text_type).unwrap_or_else(|(detail, fix)| {
            problems.push(Reason::InvalidSpec.at(entry.column(&column.name), detail).fix(fix));
            column.clone()
        });
        let name = setting.target.clone().unwrap_or(masked.name);
        if written.iter().any(|other| other.name == name) {
            let detail = format!("another column is called {name} on the target too");
            let fix = "Give one of the two another target, or leave it out with excludeColumns.";
            problems.push(Reason::InvalidSpec.at(entry.column(&column.name), detail).fix(fix));
        }
        written.push(Column { name, expression: None, ..masked });
    }
    Some(written)
}

/// A plan keeps the key only if a mask needs it, so that a new key resyncs no other table.
pub fn needed_mask_key(
    entry: &Entry,
    settings: &[ColumnSpec],
    key: Option<&MaskKey>,
) -> Result<Option<MaskKey>, Problem> {
    let keyed = settings.iter().find_map(|setting| {
        Some((&setting.name, setting.mask.filter(|mask| mask::needs_key(*mask))?))
    });
    match (keyed, key) {
        (None, _) => Ok(None),
        (Some(_), Some(key)) => Ok(Some(key.clone())),
        (Some((name, mask)), None) => Err(Reason::InvalidSpec
            .at(
                entry.column(name),
                format!("the column's mask is {mask:?}, but there is no mask key"),
            )
            .fix("Set spec.maskKeySecretRef.")),
    }
}
