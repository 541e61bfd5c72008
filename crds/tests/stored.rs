//! Checks that this release reads what earlier releases stored, without losing a field.

use std::fs;

use kube::CustomResourceExt;
use penstock_crds::state::{Activity, BackfillState, FeedState, SinkState, State, TableCursor};
use penstock_crds::{Assignment, Document, Pipeline, Reason};
use serde_json::Value;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../e2e/fixtures");

/// Whether `new` has every field and value of `old`. It may have more fields and a higher version.
fn keeps(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (_, Value::Object(old)) => {
            old.iter().all(|(name, old)| name == "version" || keeps(&new[name], old))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| keeps(new, old))
        }
        _ => new == old,
    }
}

#[test]
fn the_first_releases_configmap_and_folder_lose_no_field() {
    let configmap: Value = serde_yaml::from_str(&fixture("v1/configmap.yaml")).unwrap();
    assert_loses_no_field::<State>(configmap["data"][State::KEY].as_str().unwrap());
    assert_loses_no_field::<State>(&fixture("v1/postgres/state.json"));
    assert_loses_no_field::<State>(&fixture("v1/mysql/state.json"));
}

fn fixture(path: &str) -> String {
    fs::read_to_string(format!("{FIXTURES}/{path}")).unwrap()
}

fn assert_loses_no_field<D: Document>(old: &str) {
    let new = D::decode(old).unwrap().encode();
    let parse = |text| serde_json::from_str::<Value>(text).unwrap();
    assert!(keeps(&parse(&new), &parse(old)), "{old}\n{new}");
}

/// Together, the fixtures' lines have every field and every variant.
#[test]
fn every_version_of_a_cursor_and_of_a_report_keeps_its_names() {
    for version in fs::read_dir(FIXTURES).unwrap() {
        let version = version.unwrap().path();
        let read = |file| fs::read_to_string(version.join(file)).unwrap();
        read("cursors.jsonl").lines().for_each(assert_loses_no_field::<TableCursor>);
        read("states.jsonl").lines().for_each(assert_loses_no_field::<State>);
        for reason in read("reasons.txt").lines() {
            let known: Reason = serde_json::from_value(reason.into()).unwrap();
            assert_eq!(known.to_string(), reason);
        }
    }
}

#[test]
fn the_state_of_a_feed_a_sink_and_a_backfill_keeps_its_names() {
    fixture("v2/feeds.jsonl").lines().for_each(assert_loses_no_field::<FeedState>);
    fixture("v2/sinks.jsonl").lines().for_each(assert_loses_no_field::<SinkState>);
    fixture("v2/backfills.jsonl").lines().for_each(assert_loses_no_field::<BackfillState>);
}

#[test]
fn a_report_from_a_later_release_is_read_as_far_as_it_is_known() {
    let text = r#"{"version": 1, "lease": {"term": 1, "renewals": 0}, "report": {"novelty": 1, "activity":
                   {"blocked": {"reason": "Novel", "object": "t", "detail": "d", "fix": "f"}}}}"#;
    let activity = State::decode(text).unwrap().report.unwrap().activity;
    assert_eq!(activity, Activity::Blocked(Reason::Unknown.at("t", "d").fix("f")));
}

/// The paths of the fields and enum values in a schema.
fn paths(schema: &Value, path: &str, found: &mut Vec<String>) {
    found.push(path.into());
    let values = schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str);
    found.extend(values.map(|value| format!("{path}={value}")));
    let schema = schema.get("items").unwrap_or(schema);
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        paths(field, &format!("{path}.{name}"), found);
    }
}

#[test]
fn the_spec_keeps_its_fields_and_gains_none_that_a_released_worker_would_ignore() {
    let crd = serde_json::to_value(Pipeline::crd()).unwrap();
    let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    let mut today = Vec::new();
    paths(schema, "spec", &mut today);
    // Only the operator reads `spec.worker`, so an old worker can safely ignore its fields.
    today.retain(|path| !path.starts_with("spec.worker."));
    let released = fixture("v1/spec.txt");
    for path in released.lines() {
        assert!(today.iter().any(|kept| kept == path), "{path} is gone");
    }
    today.retain(|path| !released.lines().any(|known| known == path));
    assert!(
        today.is_empty() || Assignment::VERSION > 1,
        "the worker of format 1 drops fields that it does not know, so raise Assignment::VERSION for {today:?}"
    );
}
