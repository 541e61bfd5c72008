use std::rc::Rc;

use penstock_crds::state::PartitionBounds;
use serde_json::json;

use super::widening::widens;
use super::*;
use crate::model::fixtures::{self, source_table, table_spec, text_column};
use crate::model::{Kind, Part, SourceTable};

/// A table with the columns `id`, `a`, `b` and `secret`, of which the last is excluded.
struct Case {
    cursor: TableCursor,
    source: SourceTable,
}

impl Case {
    fn with_column_ids() -> Self {
        Self::of(source_table(&["id", "a", "b", "secret"]))
    }

    fn without_column_ids() -> Self {
        let mut source = Self::with_column_ids().source;
        source.parts.clear();
        source.columns.iter_mut().for_each(|column| column.id = 0);
        Self::of(source)
    }

    fn of(source: SourceTable) -> Self {
        let spec = table_spec(json!({"excludeColumns": ["secret"]}));
        let plan = fixtures::plan(&spec, source.clone());
        let stamps = fingerprint::take(&plan, &fixtures::entry(&spec, &source), None);
        Self { cursor: TableCursor { stamps, ..TableCursor::default() }, source }
    }

    fn prove(&self, edits: &[TableEdit]) -> Option<Reshape> {
        let has_secret = self.source.columns.iter().any(|column| column.name == "secret");
        let spec =
            table_spec(json!({"excludeColumns": Vec::from_iter(has_secret.then_some("secret"))}));
        prove(&fixtures::plan(&spec, self.source.clone()), &self.cursor, edits)
    }

    fn retype(&mut self, column: usize, declaration: &str) {
        Rc::make_mut(&mut self.source.columns[column].value_type).declaration = declaration.into();
    }
}

fn added(name: &str, default: &str) -> TableEdit {
    TableEdit::AddColumn { name: name.into(), default: Some(default.into()) }
}

fn modified(name: &str) -> TableEdit {
    TableEdit::ModifyColumn { name: name.into() }
}

#[test]
fn a_dropped_a_renamed_and_an_added_column_need_no_row() {
    let mut case = Case::with_column_ids();
    case.source.columns[1] = text_column(5, "c");
    case.source.columns[2].name = "renamed".into();
    case.source.parts[0].added_values = vec![("c".into(), "x".into())];
    let reshape = case.prove(&[]).unwrap();
    assert_eq!(reshape.added_values(), BTreeMap::from([(1, "x".into())]));
    assert!(reshape.fills.is_empty() && reshape.prunes.is_empty());
}

#[test]
fn a_rewrite_may_have_changed_a_new_or_altered_column_and_no_other() {
    let mut case = Case::with_column_ids();
    case.source.parts[0].file += 1;
    assert!(case.prove(&[]).is_some());
    case.source.columns[1].revision = "altered".into();
    assert_eq!(case.prove(&[]), None);
    case.source.columns[1] = text_column(5, "c");
    assert_eq!(case.prove(&[]), None);
}

#[test]
fn a_name_that_passes_to_another_column_needs_a_resync() {
    let mut case = Case::with_column_ids();
    case.source.columns[1] = text_column(5, "a");
    assert_eq!(case.prove(&[]), None);
}

#[test]
fn a_column_that_was_left_out_has_values_that_the_target_lacks() {
    let mut case = Case::with_column_ids();
    case.source.columns[3].name = "public".into();
    assert_eq!(case.prove(&[]), None);
}

#[test]
fn a_key_is_not_renamed_twice_within_one_backlog() {
    let mut case = Case::with_column_ids();
    case.source.columns[0].name = "number".into();
    assert!(case.prove(&[]).is_some());
    case.cursor.refetch_until = Some("1".into());
    assert_eq!(case.prove(&[]), None);
}

#[test]
fn a_new_partition_is_filled_and_one_that_is_gone_is_pruned() {
    let bounds =
        |value: &str| Some(PartitionBounds::List { column: 0, values: vec![value.into()] });
    let part = |id, bounds| Part { id, bounds, ..Part::default() };
    let range = |partition| KeyRange { partition, ..KeyRange::default() };
    let mut source = Case::with_column_ids().source;
    source.parts = vec![part(1, bounds("a")), part(2, bounds("b")), part(3, None)];
    let mut case = Case::of(source);
    case.source.parts[0] = part(4, bounds("d"));
    let reshape = case.prove(&[TableEdit::RemoveRows { partition: Some(2) }]).unwrap();
    assert_eq!(reshape.fills, [range(bounds("d"))]);
    assert_eq!(reshape.prunes, [range(bounds("a")), range(bounds("b"))]);

    case.source.parts.pop();
    assert_eq!(case.prove(&[]).unwrap().prunes, [range(None)]);
    case.source.parts.push(part(5, None));
    assert_eq!(case.prove(&[]), None);
}

#[test]
fn without_ids_a_new_column_needs_its_statement() {
    let mut case = Case::without_column_ids();
    case.source.columns.push(text_column(0, "c"));
    case.source.columns[4].kind = Kind::Decimal { precision: 5, scale: 2 };
    assert_eq!(case.prove(&[]), None);
    assert_eq!(case.prove(&[added("C", "1.5")]).unwrap().added_values()[&3], "1.50");
    assert_eq!(case.prove(&[added("c", "1.555")]), None);
    assert_eq!(case.prove(&[added("c", "1"), modified("c")]), None);
    let renamed = TableEdit::RenameColumns(vec![("x".into(), "c".into())]);
    assert_eq!(case.prove(&[added("x", "2"), renamed]).unwrap().added_values()[&3], "2.00");
}

#[test]
fn without_ids_a_type_is_widened_by_exactly_one_statement() {
    let mut case = Case::without_column_ids();
    case.retype(1, "longtext");
    assert_eq!(case.prove(&[]), None);
    assert!(case.prove(&[modified("a")]).is_some());
    assert_eq!(case.prove(&[modified("a"), modified("a")]), None);
    case.source.columns[1].nullable = false;
    assert_eq!(case.prove(&[modified("a")]), None);
}

#[test]
fn a_type_widens_only_if_every_value_reads_as_before() {
    for (old, new, expected) in [
        ("character varying(10)", "character varying(20)", true),
        ("character varying(10)", "text", true),
        ("numeric(8,2)", "numeric(10,2)", true),
        ("int unsigned", "bigint unsigned", true),
        ("int(11)", "bigint(20)", true),
        ("enum('a')", "enum('a','b')", true),
        ("varchar(20)", "varchar(10)", false),
        ("character varying", "character varying(10)", false),
        ("numeric(8,2)", "numeric(10,3)", false),
        ("int", "bigint unsigned", false),
        ("enum('a','b')", "enum('a','c','b')", false),
        ("character(3)", "character(5)", false),
        ("timestamp without time zone", "timestamp with time zone", false),
    ] {
        assert_eq!(widens(old, new), expected, "{old} to {new}");
    }
}
