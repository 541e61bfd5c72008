//! Builds a table's plan from its entry in the spec and its description in the source's catalog.

use penstock_crds::{Reason, WindowSpec};

use super::entry::Entry;
use super::mask::MaskKey;
use super::mode::TableMode;
use super::selection::{Relationship, Selection};
use super::settings::{column_settings, needed_mask_key, written_columns};
use super::table_plan::{Plan, Reference, Window};
use crate::model::{Checked, Column, Problems, Result, Scope, SourceTable, ValueType, digest};

impl Plan {
    /// `text_type` gives the source's own type for text of so many characters.
    pub fn new(
        entry: &Entry,
        source: SourceTable,
        selection: Selection,
        mask_key: Option<&MaskKey>,
        text_type: fn(u32) -> ValueType,
    ) -> Checked<Self> {
        let mut problems = Problems::default();
        check_column_lists(entry, &source, &mut problems);

        let key_width = source.key.len();
        let mut row = RowLayout::of_replicated(entry, &source, &selection);
        let width = row.0.len();
        let Selection { filter, expressions, relationships } = selection;
        let references =
            Vec::from_iter(relationships.into_iter().map(|one| row.add_reference(one)));
        let read_width = row.0.len();
        let filter_inputs =
            row.add_inputs(&source, filter.iter().flat_map(|filter| &filter.columns));
        let expression_inputs =
            row.add_inputs(&source, expressions.iter().flat_map(|one| &one.inputs));
        let RowLayout(carried) = row;
        problems.extend(carried.iter().filter_map(|column| column.obstacle.as_deref().cloned()));

        let settings = column_settings(entry, &carried[..width], key_width, &mut problems);
        let mask_key = problems.note(needed_mask_key(entry, &settings, mask_key)).flatten();
        let written =
            written_columns(entry, &carried[..width], &settings, text_type, &mut problems);

        let mut plan = Self {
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
            is_parent: false,
            checks_values: false,
            written,
            source: source.into(),
            filter,
            filter_inputs,
            expression_inputs,
            window: None,
            lineage: lineage(&carried, &references),
            depth: references.iter().map(|one| one.parent.depth + 1).max().unwrap_or(0),
            references,
            carried: carried.into(),
            key_width,
            width,
            read_width,
            settings,
            mask_key,
        };
        if let Some(spec) = &entry.spec.window {
            plan.window = problems.note(window(entry, &plan, spec));
        }
        if let Some(scope) = entry.id.scope() {
            problems.note(check_scope(entry, &plan, scope));
        }
        if plan.needs_old_rows() {
            check_old_rows(&plan, &mut problems);
        }
        problems.or(plan)
    }
}

fn check_column_lists(entry: &Entry, source: &SourceTable, problems: &mut Problems) {
    for name in entry.spec.include_columns.iter().chain(&entry.spec.exclude_columns).flatten() {
        if source.column(name).is_none() {
            let detail = "the source table has no such column";
            problems.push(Reason::ColumnNotFound.at(entry.column(name), detail));
        }
    }
    // These names add a column if the source has none, so a slip would leave the source's column as it is.
    let computed = entry.column_settings().iter().filter(|setting| setting.expression.is_some());
    let adding =
        computed.map(|setting| &setting.name).chain(entry.id.scope().map(|scope| &scope.column));
    for name in adding.filter(|name| source.column(name).is_none()) {
        let is_meant = |column: &&Column| column.name.to_lowercase() == name.to_lowercase();
        if let Some(meant) = source.columns.iter().find(is_meant) {
            let detail = format!("the source table's column is spelled {}", meant.name);
            problems.push(
                Reason::ColumnNotFound
                    .at(entry.column(name), detail)
                    .fix("Write the name in the same letter case."),
            );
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

/// The carried columns, while they are being collected.
struct RowLayout(Vec<Column>);

impl RowLayout {
    fn of_replicated(entry: &Entry, source: &SourceTable, selection: &Selection) -> Self {
        let computed = selection.expressions.iter().map(|expression| &expression.column);
        let mut carried =
            Vec::from_iter(source.key.iter().map(|&index| source.columns[index].clone()));
        for (index, column) in source.columns.iter().enumerate() {
            if !source.key.contains(&index) && entry.selects(&column.name) {
                carried.push(match computed.clone().find(|other| other.name == column.name) {
                    Some(replacement) => Column { id: column.id, ..replacement.clone() },
                    None => column.clone(),
                });
            }
        }
        carried.extend(computed.filter(|column| source.column(&column.name).is_none()).cloned());
        Self(carried)
    }

    /// Returns the column's position. It is added unless the row has it already.
    fn add(&mut self, column: &Column) -> usize {
        let is_it = |own: &Column| own.name == column.name && own.expression == column.expression;
        self.0.iter().position(is_it).unwrap_or_else(|| {
            self.0.push(column.clone());
            self.0.len() - 1
        })
    }

    fn add_reference(&mut self, relationship: Relationship) -> Reference {
        let Relationship { foreign_key, parent, columns, referenced, parent_key } = relationship;
        let [columns, key_columns] = [columns, parent_key]
            .map(|columns| columns.iter().map(|column| self.add(column)).collect());
        Reference { foreign_key, parent, columns, referenced, key_columns }
    }

    /// Returns the positions of the named columns. Those that the row lacks are added in the table's order,
    /// which stored fingerprints depend on.
    fn add_inputs<'n>(
        &mut self,
        source: &SourceTable,
        names: impl Iterator<Item = &'n String> + Clone,
    ) -> Vec<usize> {
        for column in
            source.columns.iter().filter(|column| names.clone().any(|name| *name == column.name))
        {
            self.add(column);
        }
        names.filter_map(|name| source.column(name)).map(|column| self.add(column)).collect()
    }
}

/// A fingerprint of all that the parents contribute to the choice of a table's rows.
fn lineage(carried: &[Column], references: &[Reference]) -> String {
    let of_reference = |reference: &Reference| {
        let parent = &reference.parent;
        let columns = reference.columns.iter().map(|&column| &carried[column]);
        let names = Vec::from_iter(columns.chain(&reference.referenced).map(|column| &column.name));
        let key = parent
            .key()
            .iter()
            .map(|part| (&part.name, part.value_type.id, part.value_type.modifier));
        let filter = parent.filter.as_ref().map(|filter| (&filter.text, &filter.time_limit));
        digest(&(names, parent.id.cursor_key(), Vec::from_iter(key), filter, &parent.lineage))
    };
    let mut parts = Vec::from_iter(references.iter().map(of_reference));
    parts.sort();
    if parts.is_empty() { String::new() } else { digest(&parts) }
}

/// Returns the position of a column whose values the target has to have as they are. `purpose` names the
/// field of the spec that needs that.
fn unchanged_column(entry: &Entry, plan: &Plan, name: &str, purpose: &str) -> Result<usize> {
    plan.source_position(name).filter(|&column| !plan.replaces_values(column)).ok_or_else(|| {
        let detail = format!(
            "the {purpose} needs the column on the target, but it is left out, masked or replaced"
        );
        Reason::InvalidSpec
            .at(entry.column(name), detail)
            .fix("Replicate the column with no mask and no expression.")
    })
}

fn window(entry: &Entry, plan: &Plan, spec: &WindowSpec) -> Result<Window> {
    let object = entry.column(&spec.column);
    let Some(column) = plan.source.column(&spec.column) else {
        return Err(Reason::ColumnNotFound
            .at(object, "window names the column, but the source table has no such column"));
    };
    if !column.kind.is_date_or_timestamp() {
        let detail = format!(
            "a window needs a date or a timestamp, and the column has type {}",
            column.value_type.declaration
        );
        return Err(Reason::InvalidSpec
            .at(object, detail)
            .fix("Name a date or timestamp column in window.column."));
    }
    let Some(length) = spec.length() else {
        let detail = format!("window.last is {:?}, which is not a duration", spec.last);
        return Err(Reason::InvalidSpec
            .at(object, detail)
            .fix("Write a duration such as 12h or 90d."));
    };
    Ok(Window { column: unchanged_column(entry, plan, &spec.column, "window")?, length })
}

fn check_scope(entry: &Entry, plan: &Plan, scope: &Scope) -> Result<()> {
    let object = entry.column(&scope.column);
    let Some(column) = plan.source.column(&scope.column) else {
        if plan.position(&scope.column).is_none() {
            return Ok(());
        }
        let detail = "the scope adds a column of this name, and so does tables[].columns";
        return Err(Reason::InvalidSpec
            .at(object, detail)
            .fix("Give one of the two another name."));
    };
    if !scope.fits(column.kind) {
        return Err(plan.unfit_scope(object, &column.value_type.declaration));
    }
    unchanged_column(entry, plan, &scope.column, "scope").map(drop)
}

/// A history or a table without a key cannot refetch a row, so the log has to carry all that it needs.
fn check_old_rows(plan: &Plan, problems: &mut Problems) {
    let source = &plan.source;
    problems.extend(source.partial_rows.clone());
    problems.extend(plan.filter.as_ref().and_then(|filter| filter.obstacle.clone()));
    let features = [
        ("a window", plan.window.is_some(), "Remove the window."),
        ("an expression", plan.has_expressions(), "Remove the expression."),
        (
            "a reference to a filtered table",
            !plan.references.is_empty(),
            "Leave the table out of the pipeline.",
        ),
    ];
    for (feature, _, fix) in features.into_iter().filter(|(_, is_used, _)| *is_used) {
        let (what, other_fix) = if plan.is_history() {
            ("a history", "Or make the entry a plain copy, without history.")
        } else {
            ("a table without a key", "Or give the source table a primary key.")
        };
        let detail = format!(
            "{what} cannot have {feature}, because its rows cannot be read from the source again"
        );
        problems
            .push(Reason::Unsupported.at(&source.name, detail).fix(format!("{fix} {other_fix}")));
    }
    let is_unlogged = |column: &&Column| !column.logged && column.expression.is_none();
    for column in plan.carried.iter().filter(is_unlogged) {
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
