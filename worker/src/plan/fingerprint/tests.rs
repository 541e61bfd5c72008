use std::rc::Rc;

use serde_json::{Value, json};

use super::DefinitionChange::*;
use super::*;
use crate::model::fixtures::{self, source_table, table_spec, text_column, text_type};
use crate::model::{Cascade, Column, MoneyLocale, Name, Part, Renames, Shape, SourceTable};

/// If one of these values changes, an upgrade resyncs every user's tables.
#[test]
fn the_fingerprints_of_format_version_1_stay_as_they_were_stored() {
    let column = |id, name: &str, shape| {
        let mut column = text_column(id, name);
        Rc::make_mut(&mut column.value_type).shape = shape;
        Rc::make_mut(&mut column.value_type).label_ids = vec![70, 71];
        Column { revision: "800".into(), collation: Some(Name::new("pg_catalog", "C")), ..column }
    };
    let text = || Shape::Base { portable: true, is_range: false };
    let source = SourceTable {
        columns: vec![
            column(1, "id", Shape::Enum(vec!["a".into(), "b".into()])),
            column(2, "email", text()),
            column(3, "phone", text()),
            column(4, "note", text()),
            column(5, "address", Shape::Composite(vec![("street".into(), text_type(0))])),
            column(6, "card", text()),
        ],
        parts: vec![Part { id: 16401, link: " 790".into(), logged: Vec::new(), ..Part::default() }],
        cascades: vec![cascade()],
        capture: Some("16500 801 16501".into()),
        storage: "16402".into(),
        ..source_table(&[])
    };
    let spec = table_spec(json!({
        "where": "card <> ''",
        "excludeColumns": ["card"],
        "history": {},
        "columns": [
            {"name": "email", "mask": "Hash"},
            {"name": "phone", "mask": "Redact"},
            {"name": "note", "mask": "Nullify", "onInvalid": "SetNull"},
        ],
    }));
    let entry = fixtures::entry(&spec, &source);
    let mut plan = fixtures::plan(&spec, source);
    plan.settings[1].target_type = Some("varchar(64)".into());

    let taken = take(&plan, &entry, Some(&target_table()));
    for (digest, stored) in [
        (&taken.entry, "e62f25d8c614"),
        (&taken.lists, "59f7795b0197"),
        (&taken.source_table, "2ab0e1123d39"),
        (&taken.structure, "d154a75353c7"),
        (&taken.schema, "cac9c5f22105"),
        (&taken.capture, "4121d1b3d541"),
        (&taken.storage, "8ca380cb02db"),
        (&taken.catalog, "14628425abcd"),
        (&taken.target_table, "bdc5d8a48c23"),
        (&taken.target_storage, "d3bddf4d36ec"),
        (&taken.target_record, "fa88d374b9cf"),
        (&plan.owned_columns()["id"], "9c75de20ba72"),
        (&plan.owned_columns()["email"], "7cc596255757"),
        (&plan.owned_columns()["phone"], "030bafdb2ba8"),
    ] {
        assert_eq!(digest, stored);
    }
    assert_eq!(taken.parts, ["6e7b02e728bb", "4ba619646e83"]);
    assert_eq!(taken.labels, ["70 a", "71 b"]);
}

fn cascade() -> Cascade {
    Cascade {
        name: "owner".into(),
        parent: Name::new("shop", "customers"),
        on_delete: true,
        on_update: false,
        referenced: vec!["id".into()],
        referring: Some(vec!["email".into()]),
        sets_null: false,
        referring_text: None,
        is_indirect: false,
    }
}

fn target_table() -> TargetTable {
    TargetTable {
        id: 900,
        control_table_id: Some(901),
        storage: "902".into(),
        ..TargetTable::default()
    }
}

/// Has the columns `id`, `state` (an enum), `price` (money) and `card`.
fn orders() -> SourceTable {
    let mut table = source_table(&["id", "state", "price", "card"]);
    set_labels(&mut table.columns[1], &[(70, "new"), (71, "paid")]);
    Rc::make_mut(&mut table.columns[2].value_type).name.name = "money".into();
    table
}

fn set_labels(column: &mut Column, labels: &[(u32, &str)]) {
    Rc::make_mut(&mut column.value_type).label_ids = labels.iter().map(|(id, _)| *id).collect();
    Rc::make_mut(&mut column.value_type).shape =
        Shape::Enum(labels.iter().map(|(_, name)| name.to_string()).collect());
}

fn without_card() -> Value {
    json!({"excludeColumns": ["card"]})
}

/// Copies `orders` without its card, and then compares that with the altered table under another entry.
fn change_after(entry: Value, alter: impl FnOnce(&mut SourceTable)) -> Option<DefinitionChange> {
    let spec = table_spec(without_card());
    let plan = fixtures::plan(&spec, orders());
    let cursor = TableCursor {
        stamps: take(&plan, &fixtures::entry(&spec, &plan.source), None),
        fed: plan.owned_columns(),
        ..TableCursor::default()
    };

    let mut source = orders();
    alter(&mut source);
    let spec = table_spec(entry);
    let mut plan = fixtures::plan(&spec, source);
    plan.map_columns(&cursor, &Renames::default()).unwrap();
    compare(&plan, &cursor.stamps, &take(&plan, &fixtures::entry(&spec, &plan.source), None))
}

fn after_ddl(alter: impl FnOnce(&mut SourceTable)) -> Option<DefinitionChange> {
    change_after(without_card(), alter)
}

#[test]
fn what_leaves_every_replicated_value_alone_is_no_change() {
    assert_eq!(after_ddl(|_| {}), None);
    assert_eq!(after_ddl(|table| table.estimated_rows = 1000), None);
    assert_eq!(after_ddl(|table| table.storage = "vacuumed".into()), None);
    assert_eq!(after_ddl(|table| table.columns[1].revision = "new default".into()), None);
    assert_eq!(
        after_ddl(|table| Rc::make_mut(&mut table.columns[3].value_type).id = 23),
        None,
        "it is excluded"
    );
    let more_labels = [(70, "new"), (72, "held"), (71, "paid")];
    assert_eq!(after_ddl(|table| set_labels(&mut table.columns[1], &more_labels)), None);
    assert_eq!(change_after(json!({"includeColumns": ["price", "state"]}), |_| {}), None);
}

#[test]
fn each_kind_of_ddl_is_named() {
    let columns = |text: &str| Some(ColumnsAltered(text.into()));
    assert_eq!(
        after_ddl(|table| table.columns.push(text_column(5, "note"))),
        columns("column note was added")
    );
    assert_eq!(
        after_ddl(|table| table.columns[2].name = "total".into()),
        columns("column price was renamed to total")
    );
    assert_eq!(
        after_ddl(|table| Rc::make_mut(&mut table.columns[2].value_type).modifier = 10),
        columns("the type of column price changed")
    );
    assert_eq!(
        after_ddl(|table| table.key = vec![0, 1]),
        columns("the table's key or the columns in use changed")
    );
    assert_eq!(after_ddl(|table| table.id += 1), Some(SourceReplaced));
    assert_eq!(after_ddl(|table| table.parts[0].link = "again".into()), Some(StructureAltered));
    assert_eq!(after_ddl(|table| table.cascades.push(cascade())), Some(StructureAltered));
    let renamed = [(70, "new"), (71, "settled")];
    assert_eq!(
        after_ddl(|table| set_labels(&mut table.columns[1], &renamed)),
        Some(EnumLabelRenamed)
    );
}

#[test]
fn a_rewrite_counts_only_together_with_an_altered_column_that_is_in_use() {
    let rewrite = |column: usize| {
        after_ddl(|table| {
            table.storage = "rewritten".into();
            table.columns[column].revision = "altered".into();
        })
    };
    assert_eq!(rewrite(2), Some(Rewritten));
    assert_eq!(rewrite(3), None);
}

#[test]
fn leaving_the_capture_is_a_schema_change_only_if_the_worker_withdrew_the_table() {
    let leave = |withdrawn| {
        let change = after_ddl(|table| {
            table.capture = None;
            table.withdrawn = withdrawn;
        });
        change.unwrap().stall_reason()
    };
    assert_eq!(leave(true), Some(Reason::SchemaChanged));
    assert_eq!(leave(false), Some(Reason::PublicationChanged));
}

#[test]
fn the_money_locale_matters_only_to_a_table_that_replicates_money() {
    let yen = || Some(MoneyLocale { name: "ja_JP".into(), sample: "1".into() });
    assert_eq!(after_ddl(|table| table.money_locale = yen()), Some(MoneyFormat));

    let spec = table_spec(json!({"excludeColumns": ["price"]}));
    let plan = fixtures::plan(&spec, SourceTable { money_locale: yen(), ..orders() });
    assert_eq!(take(&plan, &fixtures::entry(&spec, &plan.source), None).money, "");
}

#[test]
fn an_edit_of_the_spec_never_stalls_and_answers_for_ddl_at_the_same_time() {
    let add_column = |table: &mut SourceTable| table.columns.push(text_column(5, "note"));
    let filtered = json!({"excludeColumns": ["card"], "where": "state = 'new'"});
    let masked =
        json!({"excludeColumns": ["card"], "columns": [{"name": "price", "mask": "Hash"}]});
    for (entry, expected) in [
        (filtered, SettingsEdited),
        (masked, SettingsEdited),
        (json!({}), ColumnListEdited("column card was added, column note was added".into())),
    ] {
        let change = change_after(entry, add_column).unwrap();
        assert_eq!(change, expected);
        assert_eq!(change.stall_reason(), None);
    }
    let other = after_ddl(|table| table.name.name = "archive".into());
    assert_eq!(other, Some(OtherSource("shop.orders".into())));
}

#[test]
fn a_target_table_is_known_by_its_id_or_after_a_restore_or_else_by_its_files() {
    let spec = table_spec(json!({}));
    let plan = fixtures::plan(&spec, orders());
    let cursor = |target: &TargetTable, sweep| TableCursor {
        stamps: take(&plan, &fixtures::entry(&spec, &plan.source), Some(target)),
        sweep,
        ..TableCursor::default()
    };

    let synced = cursor(&target_table(), Sweep::Synced);
    assert!(is_same_target(&synced, &target_table()));
    let recreated = TargetTable { id: 950, ..target_table() };
    assert!(!is_same_target(&synced, &recreated));
    assert!(is_same_target(&synced, &TargetTable { control_table_id: Some(951), ..recreated }));

    let without_id = TargetTable { id: 0, ..target_table() };
    let other_files = TargetTable { storage: "903".into(), ..without_id.clone() };
    assert!(is_same_target(&cursor(&without_id, Sweep::Synced), &other_files));
    assert!(is_same_target(&cursor(&without_id, Sweep::Retired), &without_id));
    assert!(!is_same_target(&cursor(&without_id, Sweep::Retired), &other_files));
}
