//! The spec and the readers that the tests of history tables share.

use penstock_e2e::{Link, Store};
use serde_json::{Value, json};

/// The spec that records the changes of `t` in the history table `log`.
pub const LOG: &str = "tables: [{name: t, target: log, history: {}}]";

pub const SCHEMA: &str = "CREATE TABLE t (id int PRIMARY KEY, n int)";

/// Each row of a history table, as an array of its action, key, record and changes.
pub fn entries(target: &dyn Store, table: &str) -> Vec<Value> {
    let key = target.dialect("key", "`key`");
    let select = format!("SELECT action, {key}, record, changes FROM {table} ORDER BY seq");
    let cell =
        |text: &str| serde_json::from_str(&text.replace("NULL", "null")).unwrap_or(json!(text));
    target.try_rows(&select).unwrap().iter().map(|row| row.split('|').map(cell).collect()).collect()
}

/// The actions in `log`, in order, with a space between them.
pub fn actions(pair: &Link<impl Store, impl Store>) -> String {
    pair.target.value("SELECT action FROM log ORDER BY seq")
}
