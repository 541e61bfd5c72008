//! Compares rows that a Feed or a Sink has delivered with those in a PostgreSQL database.

use serde_json::Value;

use crate::store::Store;

/// What differs between `found` and the rows of `query`.
pub fn difference<'a>(
    found: impl Iterator<Item = &'a Value>,
    database: &dyn Store,
    query: &str,
) -> Result<(), String> {
    let wanted = database.try_rows(&format!("SELECT to_jsonb(r) FROM ({query}) AS r"))?;
    let wanted = sorted(wanted.iter().map(|row| serde_json::from_str(row).unwrap()).collect());
    let found = sorted(found.cloned().collect());
    if wanted == found {
        return Ok(());
    }
    let first = wanted.iter().zip(&found).find(|(wanted, found)| wanted != found);
    Err(format!("{} and {} rows of {query}; {first:?}", wanted.len(), found.len()))
}

fn sorted(mut rows: Vec<Value>) -> Vec<Value> {
    rows.iter_mut().for_each(Value::sort_all_objects);
    rows.sort_by_cached_key(Value::to_string);
    rows
}
