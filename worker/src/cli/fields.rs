//! Finds the fields of a document that deserializing would silently ignore.

use serde_json::Value;

/// Returns the path, such as `spec.tables[0].name`, of a field that `original` has and `round_trip`
/// lacks. `round_trip` is the same document after being deserialized and serialized again.
///
/// Ignoring such a field is unsafe: a misspelled `excludeColumns` would replicate those columns.
pub fn unknown_field(original: &Value, round_trip: &Value) -> Option<String> {
    let mut original = original.clone();
    // A manifest saved from a cluster has a status, which is not an instruction.
    if let Some(fields) = original.as_object_mut() {
        fields.remove("status");
    }
    let path = unknown_field_below(&original, round_trip)?;
    Some(path.trim_start_matches('.').to_owned())
}

fn unknown_field_below(original: &Value, round_trip: &Value) -> Option<String> {
    match original {
        Value::Object(fields) => {
            for (name, value) in fields {
                if value.is_null() {
                    continue;
                }
                let Some(known) = round_trip.get(name) else { return Some(format!(".{name}")) };
                if let Some(rest) = unknown_field_below(value, known) {
                    return Some(format!(".{name}{rest}"));
                }
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                if let Some(rest) = unknown_field_below(item, &round_trip[index]) {
                    return Some(format!("[{index}]{rest}"));
                }
            }
        }
        _ => {}
    }
    None
}

/// Returns the path of the first null inside `value`, relative to `value`, such as `[0].where`.
pub fn blank_field(value: &Value) -> Option<String> {
    match value {
        Value::Null => return Some(String::new()),
        Value::Object(fields) => {
            for (name, field) in fields {
                if let Some(rest) = blank_field(field) {
                    return Some(format!(".{name}{rest}"));
                }
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                if let Some(rest) = blank_field(item) {
                    return Some(format!("[{index}]{rest}"));
                }
            }
        }
        _ => {}
    }
    None
}
