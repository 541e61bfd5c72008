//! No request, however damaged, makes a parser panic, and no row can forge an event.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::change::{Change, Movement};
use super::encode::{Protocol, parse_event_id};
use super::request::{Query, parse_body};
use super::shapes::Shapes;
use crate::model::changelog::{LogAction, LogEntry, LogPosition, LoggedColumn, LoggedTable};
use crate::model::{Cell, RowBuffer};

fn shapes() -> Shapes {
    let column = |name: &str, type_name: &str| LoggedColumn {
        name: name.into(),
        type_name: type_name.into(),
        is_key: name == "id",
        is_comparable: true,
    };
    let columns = vec![
        column("id", "int8"),
        column("room", "text"),
        column("body", "text"),
        column("secret", "text"),
    ];
    let table = LoggedTable { is_listed: true, columns, ..LoggedTable::default() };
    let shape =
        json!({"name": "s", "table": "t", "columns": ["id", "body"], "parameters": ["room"]});
    let spec = json!({"database": {}, "log": "log", "auth": {"public": true}, "shapes": [shape]});
    Shapes::compile(&serde_json::from_value(spec).unwrap(), &[("public.t".into(), table)].into())
}

fn update(record: Value, changes: Value) -> Option<Change> {
    let (record, changes) = (record.to_string(), Some(changes.to_string()));
    Change::route(
        LogEntry {
            position: LogPosition::default(),
            action: LogAction::Update,
            table: "public.t".into(),
            record,
            changes,
        },
        &shapes(),
    )
}

#[test]
fn an_update_moves_a_row_between_topics_and_a_hidden_column_moves_nothing() {
    let movements = |room: Value, changes: Value| {
        let change = update(json!({"id": 1, "room": room, "body": "", "secret": ""}), changes);
        Vec::from_iter(
            change.iter().flat_map(|change| &change.effects).map(|effect| effect.movement),
        )
    };
    assert_eq!(movements(json!("a"), json!({"room": "b"})), [Movement::Leaves, Movement::Enters]);
    assert_eq!(movements(json!("a"), json!({"room": null})), [Movement::Enters]);
    assert_eq!(movements(json!(null), json!({"room": "null"})), [Movement::Leaves]);
    assert_eq!(movements(json!("a"), json!({"body": "old"})), [Movement::Stays]);
    assert_eq!(movements(json!("a"), json!({"secret": "old"})), []);
}

fn config() -> ProptestConfig {
    let cases = std::env::var("CASES").map_or(500, |text| text.parse::<u32>().unwrap() / 10);
    ProptestConfig { cases, ..crate::seeded() }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn fuzzed_requests_are_read_or_refused(text in r#"(\{"shapes":\[|\{"name":"s","parameters":\{|[\]\[{}",:=&%_+-]|[0-9]{1,20}|%f[0-9a-f]|\\u[0d]{4}|e99|null|\PC){0,30}"#) {
        for refusal in [parse_body(text.as_bytes()).err(), Query::parse(&text).err()].into_iter().flatten() {
            prop_assert_eq!(refusal.status, 400);
        }
        prop_assert!(parse_event_id(&text).is_none() || text.matches('_').count() == 2);
    }

    #[test]
    fn fuzzed_text_is_one_event_and_the_same_in_a_snapshot(body in r#"(\r|\n|\n\nevent: revoked\n|data: |"|\\|\u{2028}|\x7f|\x01|\PC){0,12}"#, id: i64) {
        let change = update(json!({"id": id, "room": "a", "body": body, "secret": "hush"}), json!({"room": null})).unwrap();
        let (shape, id_text) = (&change.effects[0].shape, id.to_string());
        let row = RowBuffer::default().row([id_text.as_bytes(), body.as_bytes()].map(Cell::Value).into_iter());
        let [live, _] = [Protocol::Events, Protocol::Electric].map(|protocol| {
            let (mut live, mut snapshot) = (Vec::new(), Vec::new());
            protocol.put_change(shape, Movement::Enters, &change.fields(), &mut live);
            protocol.put_snapshot_row(shape, &row, &mut snapshot);
            assert_eq!(live, snapshot);
            String::from_utf8(live).unwrap()
        });
        let lines = Vec::from_iter(live.split(['\r', '\n']));
        prop_assert_eq!([lines[0], lines[2], lines[3]], ["event: upsert", "", ""]);
        let data: Value = serde_json::from_str(&lines[1]["data: ".len()..]).unwrap();
        prop_assert_eq!(data, json!({"shape": "s", "key": {"id": id}, "row": {"id": id, "body": body}}));
    }
}
