//! Writes a change as the messages that Debezium's JSON converter gives without schemas.

use jiff::Timestamp;
use serde_json::json;

use super::change::{Action, Change, Members, canonical};
use crate::model::Name;

pub struct Message {
    /// `None` for a table without a key.
    pub key: Option<String>,
    /// `None` for a tombstone.
    pub value: Option<String>,
}

/// A truncate has the key `{}`, because a compacted topic refuses a message without one.
pub fn messages(change: &Change, prefix: &str, table: &Name) -> Vec<Message> {
    let source = json!({
        "connector": "penstock",
        "name": prefix,
        "ts_ms": change.committed_at / 1000,
        "snapshot": (change.action == Action::Read).to_string(),
        "schema": table.schema,
        "table": table.name,
        "id": change.id,
    });
    let now = Timestamp::now().as_millisecond();
    let message = |key: &Option<String>,
                   operation: char,
                   before: Option<&str>,
                   after: Option<&str>| {
        let (before, after) = (before.unwrap_or("null"), after.unwrap_or("null"));
        let value = format!(
            r#"{{"before":{before},"after":{after},"source":{source},"op":"{operation}","ts_ms":{now}}}"#
        );
        Message { key: key.clone(), value: Some(value) }
    };
    let deletion = |key: &Option<String>, before| {
        let tombstone = key.is_some().then(|| Message { key: key.clone(), value: None });
        Vec::from_iter([message(key, 'd', before, None)].into_iter().chain(tombstone))
    };
    let (key, record) = (&change.key.clone().filter(|key| key != "{}"), change.record.as_deref());
    match change.action {
        Action::Read => vec![message(key, 'r', None, record)],
        Action::Insert => vec![message(key, 'c', None, record)],
        Action::Delete => deletion(key, record),
        Action::Truncate => vec![message(&Some("{}".into()), 't', None, None)],
        Action::Update => {
            let before = old_row(change);
            if change.old_key.is_none() {
                return vec![message(key, 'u', before.as_deref(), record)];
            }
            let mut messages = deletion(&change.old_key, before.as_deref());
            messages.push(message(key, 'c', None, record));
            messages
        }
    }
}

fn old_row(Change { record, changes, .. }: &Change) -> Option<String> {
    let mut row: Members = serde_json::from_str(record.as_ref()?).ok()?;
    row.extend(serde_json::from_str::<Members>(changes.as_ref()?).ok()?);
    Some(canonical(&row))
}

/// Each character that a topic's name may not have becomes an underscore.
pub fn topic(prefix: &str, Name { schema, name }: &Name) -> String {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    format!("{prefix}.{schema}.{name}").replace(|c| !is_allowed(c), "_")
}

/// The partition that the Java client picks for a key: its MurmurHash2, without the sign.
pub fn partition(key: &[u8], partitions: usize) -> usize {
    const MULTIPLIER: u32 = 0x5bd1_e995;
    let (words, tail) = key.as_chunks::<4>();
    let mut hash = 0x9747_b28c ^ key.len() as u32;
    for word in words {
        let mixed = u32::from_le_bytes(*word).wrapping_mul(MULTIPLIER);
        hash = hash.wrapping_mul(MULTIPLIER) ^ (mixed ^ (mixed >> 24)).wrapping_mul(MULTIPLIER);
    }
    if !tail.is_empty() {
        hash = (hash ^ tail.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte)))
            .wrapping_mul(MULTIPLIER);
    }
    hash = (hash ^ (hash >> 13)).wrapping_mul(MULTIPLIER);
    ((hash ^ (hash >> 15)) & 0x7fff_ffff) as usize % partitions
}
