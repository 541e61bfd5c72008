//! The diff's decisions, on a table whose first column is its key.

use penstock_crds::Reason;
use penstock_crds::state::{ColumnFingerprint, Fingerprints, TableCursor};
use serde_json::json;

use super::*;
use crate::model::fixtures::{self, source_table, table_spec, text_type};
use crate::model::schema::change::NewLabel;
use crate::model::schema::labels::missing_labels;
use crate::model::schema::observed::{NameCase, ObservedColumn, ObservedTable};
use crate::model::schema::renames::Renames;
use crate::model::{Column, Kind, Name, Shape, SourceTable, ValueType, digest};

/// A source column's id, name and type.
type SourceColumn = (i16, &'static str, &'static str);

const ID: SourceColumn = (1, "id", "int");

fn value_type(name: &str, shape: Shape) -> ValueType {
    ValueType { name: Name::new("app", name), declaration: name.into(), shape, ..text_type(0) }
}

fn enum_type(labels: &[&str]) -> ValueType {
    value_type("mood", Shape::Enum(labels.iter().map(|label| label.to_string()).collect()))
}

/// Plans a table that the pipeline has never written to. Returns the cursor that it would store.
fn first_plan(columns: &[SourceColumn]) -> (Plan, TableCursor) {
    let column = |&(id, name, type_name): &SourceColumn| {
        let value_type = value_type(type_name, Shape::Base { portable: true, is_range: false });
        Column { id, ..Column::on_target(name, value_type, Kind::Text { max_chars: None }, None) }
    };
    let source = SourceTable { columns: columns.iter().map(column).collect(), ..source_table(&[]) };
    let plan = fixtures::plan(&table_spec(json!({})), source);
    let stored_column = |column: &Column| ColumnFingerprint {
        target: None,
        id: column.id,
        name: column.name.clone(),
        replicated: true,
        masked: false,
    };
    let stamps = Fingerprints {
        source: plan.source.name.to_string(),
        source_table: digest(&plan.source.id),
        columns: plan.source.columns.iter().map(stored_column).collect(),
        ..Fingerprints::default()
    };
    let cursor =
        TableCursor { stamps, fed: plan.owned_columns(), created: true, ..TableCursor::default() };
    (plan, cursor)
}

fn cursor_for(columns: &[SourceColumn]) -> TableCursor {
    first_plan(columns).1
}

fn plan_after(cursor: &TableCursor, columns: &[SourceColumn]) -> Plan {
    let (mut plan, _) = first_plan(columns);
    plan.map_columns(cursor, &Renames::default()).unwrap();
    plan
}

/// Observes a table. A name that ends in `!` is that of a required column.
fn observe<'a>(names: &[&'a str], name_case: NameCase) -> ObservedTable<'a> {
    let column = |name: &&'a str| ObservedColumn {
        name: name.trim_end_matches('!'),
        type_name: "",
        required: name.ends_with('!'),
    };
    ObservedTable {
        unique_indexes: Vec::new(),
        columns: names.iter().map(column).collect(),
        name_case,
    }
}

/// Diffs a table whose key fits, and whose other columns all have this check.
fn diff_with(plan: &Plan, table: ObservedTable, check: ColumnCheck) -> Diff {
    let matched = MatchedColumns::new(plan, table);
    let mut checks = vec![Some(fit(TypeFit::Fits))];
    for column in 1..plan.width {
        checks.push(matched.target_name(column).map(|_| check.clone()));
    }
    diff(plan, &matched, &checks)
}

fn fit(type_fit: TypeFit) -> ColumnCheck {
    ColumnCheck { obstacle: None, type_fit }
}

fn problem() -> Problem {
    Reason::TargetIncompatible.at("a column", "the type is too narrow")
}

/// The changes that the pipeline would make, or the problems. The DDL is each change's debug form.
fn outcome(plan: &Plan, target: &[&str], type_fit: TypeFit) -> Checked<Vec<SchemaChange>> {
    let diff = diff_with(plan, observe(target, NameCase::Sensitive), fit(type_fit));
    let alterations =
        diff.render(|change| Ok(vec![Alteration::new(change.clone(), format!("{change:?}"))]))?;
    Ok(alterations.into_iter().map(|alteration| alteration.change).collect())
}

fn changes(plan: &Plan, target: &[&str]) -> Vec<SchemaChange> {
    outcome(plan, target, TypeFit::Fits).unwrap()
}

fn suggested_sql(outcome: Checked<Vec<SchemaChange>>) -> String {
    outcome.unwrap_err().first().sql.unwrap().text
}

fn drop_column(name: &str) -> SchemaChange {
    SchemaChange::DropColumn { name: name.into() }
}

fn rename(from: &str, to: &str) -> SchemaChange {
    SchemaChange::RenameColumn { from: from.into(), to: to.into() }
}

#[test]
fn a_table_that_fits_needs_no_change_and_keeps_its_own_columns() {
    let columns = [ID, (2, "note", "text")];
    let plan = plan_after(&cursor_for(&columns), &columns);
    assert_eq!(changes(&plan, &["id!", "note", "own"]), []);
}

#[test]
fn drops_come_before_renames_and_renames_before_additions() {
    let cursor = cursor_for(&[ID, (2, "old", "text"), (3, "z", "text"), (4, "y", "text")]);
    let plan = plan_after(&cursor, &[ID, (5, "old", "text"), (2, "new", "text")]);
    assert_eq!(
        changes(&plan, &["id", "old", "z!", "y"]),
        [
            drop_column("y"),
            drop_column("z"),
            rename("old", "new"),
            SchemaChange::AddColumn { column: 1 }
        ]
    );
}

#[test]
fn an_alteration_that_was_cut_short_goes_on_from_any_step() {
    let mut cursor = cursor_for(&[ID, (2, "a", "text"), (3, "b", "text"), (4, "gone", "text")]);
    let columns = [ID, (2, "b", "text"), (3, "c", "text"), (5, "new", "text")];
    let plan = plan_after(&cursor, &columns);
    let mut target = vec!["id", "a", "b", "gone"];
    let all = changes(&plan, &target);
    assert_eq!(all.len(), 5);

    // The engine stores this before the first alteration, and a restarted worker plans from it.
    cursor.fed = plan.owned_columns_while_altering();
    let restarted = plan_after(&cursor, &columns);
    for (done, change) in all.iter().enumerate() {
        assert_eq!(changes(&restarted, &target), all[done..]);
        match change {
            SchemaChange::DropColumn { name } => target.retain(|column| column != name),
            SchemaChange::RenameColumn { from, to } => {
                target.retain(|column| column != from);
                target.push(to);
            }
            SchemaChange::AddColumn { column } => target.push(columns[*column].1),
            other => panic!("unexpected {other:?}"),
        }
    }
    assert_eq!(changes(&restarted, &target), []);
}

#[test]
fn a_type_change_that_was_cut_short_is_made_again_even_if_the_source_changed_back() {
    let before = [ID, (2, "n", "int")];
    let mut cursor = cursor_for(&before);
    cursor.fed = plan_after(&cursor, &[ID, (2, "n", "text")]).owned_columns_while_altering();
    assert_eq!(
        changes(&plan_after(&cursor, &before), &["id", "n"]),
        [SchemaChange::ChangeType { column: 1, optional: true }]
    );
}

#[test]
fn swapped_names_are_left_to_the_resync() {
    let cursor = cursor_for(&[ID, (2, "a", "text"), (3, "b", "text")]);
    let plan = plan_after(&cursor, &[ID, (2, "b", "text"), (3, "a", "text")]);
    assert_eq!(changes(&plan, &["id", "a", "b"]), []);
}

#[test]
fn a_change_of_letter_case_is_a_rename_only_where_case_matters() {
    let plan = plan_after(&cursor_for(&[ID, (2, "note", "text")]), &[ID, (2, "Note", "text")]);
    assert_eq!(changes(&plan, &["id", "note"]), [rename("note", "Note")]);

    let table = observe(&["id", "note"], NameCase::Insensitive);
    assert_eq!(diff_with(&plan, table, fit(TypeFit::Fits)).0, []);
}

#[test]
fn a_table_that_was_never_written_to_only_gets_suggestions() {
    let (plan, _) = first_plan(&[ID, (2, "note", "text")]);
    assert_eq!(suggested_sql(outcome(&plan, &["id"], TypeFit::Fits)), "AddColumn { column: 1 };");

    let labels = missing_labels(&enum_type(&["a", "b"]), &enum_type(&["a"])).unwrap();
    let sql = suggested_sql(outcome(&plan, &["id", "note"], TypeFit::LacksLabels(labels)));
    assert!(sql.starts_with("AddEnumLabels"), "{sql}");
}

#[test]
fn a_required_column_that_is_not_replicated_is_never_altered() {
    let plan = plan_after(&cursor_for(&[ID]), &[ID]);
    assert_eq!(
        suggested_sql(outcome(&plan, &["id", "own!"], TypeFit::Fits)),
        r#"DropNotNull { name: "own" };"#
    );
}

#[test]
fn a_type_that_does_not_fit_is_changed_only_after_the_source_changed() {
    let before = [ID, (2, "n", "int")];
    let cursor = cursor_for(&before);
    let unfit = |plan| outcome(&plan, &["id", "n"], TypeFit::Unfit(problem()));

    assert_eq!(unfit(plan_after(&cursor, &before)), Err(problem().into()));
    assert_eq!(
        unfit(plan_after(&cursor, &[ID, (2, "n", "bigint")])),
        Ok(vec![SchemaChange::ChangeType { column: 1, optional: false }])
    );
}

#[test]
fn a_type_that_still_fits_follows_the_source_only_in_a_table_that_the_pipeline_created() {
    let mut cursor = cursor_for(&[ID, (2, "n", "bigint")]);
    let columns = [ID, (2, "n", "int")];
    let found = changes(&plan_after(&cursor, &columns), &["id", "n"]);
    assert_eq!(found, [SchemaChange::ChangeType { column: 1, optional: true }]);
    assert!(found[0].is_optional() && !found[0].keeps_rows());

    cursor.created = false;
    assert_eq!(changes(&plan_after(&cursor, &columns), &["id", "n"]), []);
}

#[test]
fn new_enum_labels_keep_the_sources_order_and_the_targets_rows() {
    let labels = missing_labels(&enum_type(&["a", "b", "c"]), &enum_type(&["b"])).unwrap();
    let first = NewLabel { label: "a".into(), before: Some("b".into()) };
    assert_eq!(labels.labels, [first, NewLabel { label: "c".into(), before: None }]);

    let columns = [ID, (2, "mood", "mood")];
    let plan = plan_after(&cursor_for(&columns), &columns);
    let found = outcome(&plan, &["id", "mood"], TypeFit::LacksLabels(labels.clone())).unwrap();
    assert_eq!(found, [SchemaChange::AddEnumLabels(labels)]);
    assert!(found[0].keeps_rows() && !found[0].is_optional());
}

#[test]
fn an_obstacle_is_reported_even_if_the_type_may_be_changed() {
    let plan = plan_after(&cursor_for(&[ID, (2, "n", "int")]), &[ID, (2, "n", "bigint")]);
    let check = ColumnCheck { obstacle: Some(problem()), type_fit: TypeFit::Unchecked };
    let diff = diff_with(&plan, observe(&["id", "n"], NameCase::Sensitive), check);
    assert_eq!(diff.0, [Difference::Problem(problem())]);
}

#[test]
fn a_new_source_column_adopts_the_targets_column_of_the_same_name() {
    let plan = plan_after(&cursor_for(&[ID]), &[ID, (2, "own", "text")]);
    assert_eq!(changes(&plan, &["id", "own"]), []);
    let matched = MatchedColumns::new(&plan, observe(&["id", "own"], NameCase::Sensitive));
    assert_eq!(matched.adopted(&plan), ["own"]);
}
