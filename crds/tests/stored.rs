//! The state that earlier releases wrote opens whole.

use std::fs;

use penstock_crds::Document;
use penstock_crds::state::State;
use serde_json::Value;

/// Fields may be added, and the version may rise.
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
fn every_version_of_the_configmap_and_of_the_folder_loses_no_field() {
    for version in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../e2e/fixtures")).unwrap() {
        let version = version.unwrap().path();
        let read = |file| fs::read_to_string(version.join(file)).unwrap();
        let configmap: Value = serde_yaml::from_str(&read("configmap.yaml")).unwrap();
        let in_cluster = configmap["data"][State::KEY].as_str().unwrap().to_owned();
        for old in [in_cluster, read("postgres/state.json"), read("mysql/state.json")] {
            let new = State::decode(&old).unwrap().encode();
            assert!(
                keeps(&serde_json::from_str(&new).unwrap(), &serde_json::from_str(&old).unwrap()),
                "{old}\n{new}"
            );
        }
    }
}
