//! One change, as a receiver gets it.

use std::borrow::Cow;
use std::collections::BTreeMap;

use jiff::Timestamp;
use penstock_crds::Reason;
use serde_json::value::RawValue;

use crate::model::changelog::LogRow;
use crate::model::{Result, put_json_string};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// A row of a snapshot.
    Read,
    Insert,
    Update,
    Delete,
    Truncate,
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Insert => "insert",
            Self::Update => "update",
            Self::Delete => "delete",
            Self::Truncate => "truncate",
        }
    }

    /// Returns `None` for a marker or a gap.
    pub fn of(row: &LogRow) -> Option<Self> {
        [Self::Insert, Self::Update, Self::Delete, Self::Truncate]
            .into_iter()
            .find(|action| action.name() == row.action)
    }
}

/// `key`, `record` and `changes` are JSON objects, which a truncate lacks.
pub struct Change {
    pub id: String,
    pub table: String,
    pub action: Action,
    /// It has the same text wherever it comes from, so that it always leads to the same partition.
    pub key: Option<String>,
    pub record: Option<String>,
    pub changes: Option<String>,
    /// The key before an update, if the update has changed it. Only a history has such updates.
    pub old_key: Option<String>,
    /// In Unix microseconds.
    pub committed_at: i64,
}

/// The JSON of each of an object's values, left as it is so that every number stays exact.
pub type Members<'a> = BTreeMap<Cow<'a, str>, &'a RawValue>;

impl Change {
    pub fn truncate(id: String, table: &str, committed_at: i64) -> Self {
        Self {
            id,
            table: table.into(),
            action: Action::Truncate,
            key: None,
            record: None,
            changes: None,
            old_key: None,
            committed_at,
        }
    }

    pub fn new(id: String, action: Action, row: LogRow) -> Result<Self> {
        let LogRow { position, table, key, record, changes, .. } = row;
        if action == Action::Truncate {
            return Ok(Self::truncate(id, &table, position.stamp));
        }
        let Some((key, old_key)) =
            keys(key.as_deref(), changes.as_deref()).filter(|_| record.is_some())
        else {
            return Err(Reason::StateUnreadable
                .at(
                    format!("row {} of the log", position.seq),
                    "it is not one that Penstock writes",
                )
                .fix(format!("Add {id} to the Sink's skip.")));
        };
        // In JSON, a raw line break can only be white space.
        let on_one_line = |json: String| {
            if json.contains(['\n', '\r']) { json.replace(['\n', '\r'], " ") } else { json }
        };
        let (record, changes) = (record.map(on_one_line), changes.map(on_one_line));
        Ok(Self {
            id,
            table,
            action,
            key: Some(key),
            record,
            changes,
            old_key,
            committed_at: position.stamp,
        })
    }

    /// Whether it has to be delivered after every earlier change, and before every later one.
    pub fn concerns_several_keys(&self) -> bool {
        self.action == Action::Truncate || self.old_key.is_some()
    }

    /// The JSON that a webhook gets.
    pub fn to_json(&self) -> Vec<u8> {
        let objects = [("key", &self.key), ("record", &self.record), ("changes", &self.changes)];
        let length: usize =
            objects.iter().map(|(_, json)| json.as_ref().map_or(0, String::len)).sum();
        let mut out = Vec::with_capacity(length + self.table.len() + 200);
        out.extend(format!(r#"{{"id":"{}","table":"#, self.id).as_bytes());
        put_json_string(self.table.as_bytes(), &mut out);
        out.extend(
            [r#","action":""#, self.action.name(), "\""].iter().flat_map(|part| part.as_bytes()),
        );
        for (name, json) in objects {
            [",\"", name, "\":", json.as_deref().unwrap_or("null")]
                .iter()
                .for_each(|part| out.extend(part.as_bytes()));
        }
        let time = Timestamp::from_microsecond(self.committed_at).unwrap_or_default();
        out.extend(format!(r#","committedAt":"{time:.6}"}}"#).as_bytes());
        out
    }
}

/// Returns the key, and the old key if that differs.
fn keys(key: Option<&str>, changes: Option<&str>) -> Option<(String, Option<String>)> {
    let mut key: Members = serde_json::from_str(key?).ok()?;
    let new = canonical(&key);
    let changes: Members = serde_json::from_str(changes.unwrap_or("{}")).ok()?;
    let mut is_changed = false;
    for (name, value) in &mut key {
        if let Some(old) = changes.get(name) {
            (*value, is_changed) = (old, true);
        }
    }
    Some((new, is_changed.then(|| canonical(&key))))
}

/// An object with its names in alphabetical order, no spaces, and one way to escape a string.
pub fn canonical(members: &Members) -> String {
    let mut out = vec![b'{'];
    for (index, (name, value)) in members.iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        put_json_string(name.as_bytes(), &mut out);
        out.push(b':');
        let is_string = value.get().starts_with('"');
        match is_string.then(|| serde_json::from_str::<String>(value.get()).ok()).flatten() {
            Some(text) => put_json_string(text.as_bytes(), &mut out),
            None => out.extend(value.get().as_bytes()),
        }
    }
    out.push(b'}');
    String::from_utf8_lossy(&out).into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::model::changelog::LogPosition;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_change_is_one_line_of_json_with_one_spelling_of_its_key(table: String, name: String, value: String, old: String) {
            let key = json!({"n": 9007199254740993_i64, format!("k{name}"): value});
            let change = |text: String| {
                let changes = Some(json!({format!("k{name}"): old}).to_string());
                let row = LogRow { position: LogPosition::default(), action: String::new(), table: table.clone(), key: Some(text.clone()), record: Some(text), changes };
                Change::new("1".into(), Action::Update, row).unwrap()
            };
            let (compact, pretty) = (change(key.to_string()), change(format!("{key:#}")));
            prop_assert_eq!(&compact.key, &pretty.key);
            prop_assert!(pretty.concerns_several_keys() && !pretty.to_json().contains(&b'\n'));
            let sent: Value = serde_json::from_slice(&pretty.to_json()).unwrap();
            prop_assert_eq!((&sent["table"], &sent["key"], &sent["record"]), (&json!(table), &key, &key));
        }
    }
}
