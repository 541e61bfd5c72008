//! Digests that released workers have stored.
//!
//! A digest is taken of JSON, so it depends on the names and the order of fields and variants. If
//! one of these values changes, an upgrade sweeps every user's tables.

use penstock_crds::TableSpec;
use serde_json::json;

use super::*;

fn column(id: i16, name: &str, shape: Shape) -> Column {
    let value_type = ValueType {
        id: 25,
        name: Name::new("pg_catalog", "text"),
        modifier: -1,
        declaration: "text".into(),
        shape,
        label_ids: vec![70, 71],
    };
    let collation = Some(Name::new("pg_catalog", "C"));
    let held = Column::held(name, value_type, Kind::Text { max_chars: None }, collation);
    Column { id, revision: "800".into(), ..held }
}

fn source_table() -> SourceTable {
    let text = || Shape::Base { portable: true };
    let field = ("street".into(), column(0, "", text()).value_type);
    SourceTable {
        name: Name::new("shop", "orders"),
        id: 16400,
        columns: vec![
            column(1, "id", Shape::Enum(vec!["a".into(), "b".into()])),
            column(2, "email", text()),
            column(3, "phone", text()),
            column(4, "note", text()),
            column(5, "address", Shape::Composite(vec![field])),
            column(6, "card", text()),
        ],
        key: vec![0],
        parts: vec![Part { id: 16401, link: " 790".into(), logged: Vec::new() }],
        cascades: vec![Cascade {
            name: "owner".into(),
            parent: Name::new("shop", "customers"),
            on_delete: true,
            on_update: false,
            referenced: vec!["id".into()],
            referring: Some(vec!["email".into()]),
            sets_null: false,
        }],
        capture: Some("16500 801 16501".into()),
        storage: "16402".into(),
        ..SourceTable::default()
    }
}

#[test]
fn the_digests_of_format_version_1_stay_as_they_were_stored() {
    let spec: TableSpec = serde_json::from_value(json!({
        "name": "orders",
        "excludeColumns": ["card"],
        "history": {},
        "columns": [
            {"name": "email", "mask": "Hash"},
            {"name": "phone", "mask": "Redact"},
            {"name": "note", "mask": "Nullify", "onInvalid": "SetNull"},
        ],
    }))
    .unwrap();
    let (source, target) = (Name::new("shop", "orders"), Name::new("audit", "a log"));
    let entry = Entry { source, target, spec: &spec, matched: false };
    let filter = Filter { text: "card <> ''".into(), columns: vec!["card".into()] };
    let text = |_| column(0, "", Shape::Base { portable: true }).value_type;
    let key = MaskKey::new(b"key");
    let mut plan = Plan::new(&entry, source_table(), Some(filter), Some(&key), text).unwrap();
    plan.settings[1].target_type = Some("varchar(64)".into());
    let table =
        TargetTable { id: 900, record_id: Some(901), storage: "902".into(), ..Default::default() };

    let stamps = plan.stamps(&entry, Some(&table));
    for (digest, stored) in [
        (&stamps.entry, "e62f25d8c614"),
        (&stamps.lists, "59f7795b0197"),
        (&stamps.source_table, "2ab0e1123d39"),
        (&stamps.structure, "d154a75353c7"),
        (&stamps.schema, "cac9c5f22105"),
        (&stamps.capture, "4121d1b3d541"),
        (&stamps.storage, "8ca380cb02db"),
        (&stamps.catalog, "14628425abcd"),
        (&stamps.target_table, "bdc5d8a48c23"),
        (&stamps.target_storage, "d3bddf4d36ec"),
        (&stamps.target_record, "fa88d374b9cf"),
        (&plan.fed()["id"], "9c75de20ba72"),
        (&plan.fed()["email"], "7cc596255757"),
        (&plan.fed()["phone"], "030bafdb2ba8"),
    ] {
        assert_eq!(digest, stored);
    }
    assert_eq!(stamps.parts, ["6e7b02e728bb", "4ba619646e83"]);
    assert_eq!(stamps.labels, ["70 a", "71 b"]);
    assert_eq!(plan.cursor_name(), r#"audit."a log" < shop.orders"#);
}
