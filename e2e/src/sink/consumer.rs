//! Keeps a copy of some tables from a Sink's changes, in the way that the manual tells a receiver to.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::json_rows;
use crate::store::Store;

#[derive(Default)]
pub struct Consumer {
    tables: BTreeMap<String, Table>,
    /// Every change that it has been given, in order.
    pub changes: Vec<Value>,
    /// What a consumer must never see.
    faults: Vec<String>,
}

#[derive(Default)]
struct Table {
    truncated_by: String,
    /// By the text of the key.
    rows: BTreeMap<String, Row>,
}

#[derive(Default)]
struct Row {
    id: String,
    record: Option<Value>,
    /// The highest that the key's column `version` has been.
    version: Option<i64>,
}

impl Consumer {
    /// `change` has the form that a webhook gets.
    pub fn apply(&mut self, change: &Value) {
        self.changes.push(change.clone());
        let (id, action) = (change["id"].as_str().unwrap(), change["action"].as_str().unwrap());
        let table = self.tables.entry(change["table"].as_str().unwrap().into()).or_default();
        if id <= table.truncated_by.as_str() {
            return;
        }
        if action == "truncate" {
            table.truncated_by = id.into();
            // In Kafka, another partition may have brought later changes already.
            table
                .rows
                .values_mut()
                .filter(|row| row.id.as_str() < id)
                .for_each(|row| row.record = None);
            return;
        }
        let mut old_key = change["key"].clone();
        for (name, value) in old_key.as_object_mut().unwrap() {
            *value = change["changes"].get(name).unwrap_or(value).clone();
        }
        let record = (action != "delete").then_some(&change["record"]);
        for (key, record) in [(&change["key"], record), (&old_key, None)] {
            let row = table.rows.entry(key.to_string()).or_default();
            if id <= row.id.as_str() {
                continue;
            }
            let version = record.and_then(|record| record["version"].as_i64());
            if version.is_some() && version < row.version {
                self.faults.push(format!("{change} has gone back from version {:?}", row.version));
            }
            *row = Row { id: id.into(), record: record.cloned(), version: version.or(row.version) };
        }
    }

    pub fn count(&self, action: &str) -> usize {
        self.changes.iter().filter(|change| change["action"] == action).count()
    }

    /// What differs between its copy of `table` and a query's rows in a PostgreSQL database. It panics if it has seen a fault.
    pub fn difference(&self, table: &str, database: &dyn Store, query: &str) -> Result<(), String> {
        assert_eq!(self.faults, [""; 0]);
        let mut by_id = BTreeMap::new();
        for change in &self.changes {
            let content = [&change["table"], &change["key"], &change["record"]];
            assert_eq!(*by_id.entry(change["id"].as_str()).or_insert(content), content, "{change}");
        }
        let rows = self.tables.get(table).into_iter().flat_map(|table| table.rows.values());
        json_rows::difference(rows.filter_map(|row| row.record.as_ref()), database, query)
    }
}
