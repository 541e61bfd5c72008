//! Builds a table's plan from its entry in the spec and its description in the source's catalog.

use penstock_crds::{ColumnSpec, Mask, OnInvalid, Problem, Reason, TableSpec};

use super::mask::{MaskKey, masked_column};
use super::mode::TableMode;
use super::table_plan::{Filter, Plan};
use crate::model::{Checked, Column, Problems, Result, SourceTable, TableId, ValueType};

/// An entry of `spec.tables` as it applies to one table.
#[derive(Clone, Debug)]
pub struct Entry<'a> {
    pub id: TableId,
    pub spec: &'a TableSpec,
    pub is_wildcard_match: bool,
    /// The pipeline's `onInvalid`.
    pub on_invalid: Option<OnInvalid>,
}

impl Entry<'_> {
    /// Names a column of the source table in a problem.
    fn column(&self, name: &str) -> String {
        format!("column {name} of {}", self.id.source())
    }

    fn excludes(&self, name: &String) -> bool {
        self.spec.exclude_columns.as_ref().is_some_and(|excluded| excluded.contains(name))
    }

    /// Whether the lists select a column. The key is replicated whatever `includeColumns` says.
    fn selects(&self, name: &String) -> bool {
        match &self.spec.include_columns {
            Some(included) => included.contains(name),
            None => !self.excludes(name),
        }
    }
}

impl Plan {
    /// `text_type` gives the source's own type for text of so many characters.
    pub fn new(
        entry: &Entry,
        source: SourceTable,
        filter: Option<Filter>,
        mask_key: Option<&MaskKey>,
        text_type: fn(u32) -> ValueType,
    ) -> Checked<Self> {
        let mut problems = Problems::default();
        check_column_lists(entry, &source, &mut problems);

        let filter_columns = filter.as_ref().map_or(&[][..], |filter| &filter.columns);
        let key_width = source.key.len();
        let (carried, width) = lay_out_row(entry, &source, filter_columns);
        problems.extend(carried.iter().filter_map(|column| column.obstacle.as_deref().cloned()));
        let position = |name: &String| carried.iter().position(|column| column.name == *name);
        let filter_inputs = filter_columns.iter().filter_map(position).collect();

        let settings = column_settings(entry, &carried[..width], key_width, &mut problems);
        let mask_key = problems.note(needed_mask_key(entry, &settings, mask_key)).flatten();
        let written = carried.iter().zip(&settings);
        let written =
            written.map(|(column, setting)| masked_column(column, setting.mask, text_type));

        let plan = Self {
            id: entry.id.clone(),
            mode: match &entry.spec.history {
                Some(history) => TableMode::History(history.clone()),
                None if key_width == 0 => TableMode::Keyless,
                None => TableMode::Keyed,
            },
            target: entry.id.target().clone(),
            takes_new_columns: entry.spec.include_columns.is_none(),
            on_invalid: entry.on_invalid,
            column_mapping: None,
            schema: None,
            is_complete: false,
            is_reverse: false,
            checks_values: false,
            masked: settings
                .iter()
                .any(|setting| setting.mask.is_some())
                .then(|| written.collect()),
            source: source.into(),
            filter,
            filter_inputs,
            carried: carried.into(),
            key_width,
            width,
            settings,
            mask_key,
        };
        if plan.needs_old_rows() {
            check_old_rows(&plan, &mut problems);
        }
        problems.or(plan)
    }
}

fn check_column_lists(entry: &Entry, source: &SourceTable, problems: &mut Problems) {
    for name in entry.spec.include_columns.iter().chain(&entry.spec.exclude_columns).flatten() {
        if !source.columns.iter().any(|column| column.name == *name) {
            let detail = "the source table has no such column";
            problems.push(Reason::ColumnNotFound.at(entry.column(name), detail));
        }
    }
    for &index in &source.key {
        let name = &source.columns[index].name;
        if entry.excludes(name) {
            let detail = "excludeColumns lists the column, but it is part of the key";
            problems.push(Reason::KeyExcluded.at(entry.column(name), detail));
        }
    }
}

/// Returns the carried columns, and how many of them are replicated.
fn lay_out_row(
    entry: &Entry,
    source: &SourceTable,
    filter_columns: &[String],
) -> (Vec<Column>, usize) {
    let mut carried = Vec::from_iter(source.key.iter().map(|&index| source.columns[index].clone()));
    let mut only_for_filter = Vec::new();
    for (index, column) in source.columns.iter().enumerate() {
        if source.key.contains(&index) {
            continue;
        }
        if entry.selects(&column.name) {
            carried.push(column.clone());
        } else if filter_columns.contains(&column.name) {
            only_for_filter.push(column.clone());
        }
    }
    let width = carried.len();
    carried.extend(only_for_filter);
    (carried, width)
}

/// Returns a setting for each replicated column.
fn column_settings(
    entry: &Entry,
    replicated: &[Column],
    key_width: usize,
    problems: &mut Problems,
) -> Vec<ColumnSpec> {
    let mut settings = vec![ColumnSpec::default(); replicated.len()];
    for setting in entry.spec.columns.iter().flatten() {
        let object = entry.column(&setting.name);
        let Some(column) = replicated.iter().position(|column| column.name == setting.name) else {
            let detail = "tables[].columns lists the column, but no such column is replicated";
            problems.push(Reason::ColumnNotFound.at(object, detail));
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
        } else if entry.spec.history.is_some() && setting.target_type.is_some() {
            let detail = "a history writes rows as JSON, so the column cannot have a type";
            problems.push(invalid(detail, "Remove type from the column."));
        } else {
            settings[column] = setting.clone();
        }
    }
    settings
}

/// A plan keeps the key only if it hashes a column, so that a new key resyncs no other table.
fn needed_mask_key(
    entry: &Entry,
    settings: &[ColumnSpec],
    key: Option<&MaskKey>,
) -> Result<Option<MaskKey>, Problem> {
    let Some(hashed) = settings.iter().find(|setting| setting.mask == Some(Mask::Hash)) else {
        return Ok(None);
    };
    match key {
        Some(key) => Ok(Some(key.clone())),
        None => Err(Reason::InvalidSpec
            .at(entry.column(&hashed.name), "the column's mask is Hash, but there is no mask key")
            .fix("Set spec.maskKeySecretRef.")),
    }
}

/// A history or a table without a key cannot refetch a row, so the log has to carry all that it needs.
fn check_old_rows(plan: &Plan, problems: &mut Problems) {
    let source = &plan.source;
    problems.extend(source.partial_rows.clone());
    problems.extend(plan.filter.as_ref().and_then(|filter| filter.obstacle.clone()));
    for column in plan.carried.iter().filter(|column| !column.logged) {
        let object = format!("column {} of {}", column.name, source.name);
        let detail = "the column is generated and not reliably logged, and a history or a table without a key cannot read it from the source table";
        let fix = "Leave the column out with excludeColumns.";
        problems.push(Reason::Unsupported.at(object, detail).fix(fix));
    }
    if plan.width == 0 {
        let detail = "the table has no key, and no column is selected";
        let fix =
            "Change includeColumns or excludeColumns so that at least one column is replicated.";
        problems.push(Reason::InvalidSpec.at(&source.name, detail).fix(fix));
    }
    if plan.is_keyless() {
        problems.extend(source.uncopyable.clone());
    }
}
