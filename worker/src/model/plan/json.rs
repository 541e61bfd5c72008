//! Writes a row as the JSON object of a history, with every number exact.
//!
//! `docs/guides/history.md` describes this format to users.

use serde_json::value::RawValue;

use crate::model::{Column, Kind};

/// Returns a value's text in the form that is the same from every source. A history writes that form,
/// and a mask hashes it.
pub fn portable_text<'v>(column: &Column, value: &'v [u8]) -> &'v [u8] {
    match (column.kind, value) {
        (Kind::Boolean, b"t") => b"true",
        (Kind::Boolean, b"f") => b"false",
        // PostgreSQL pads a char(n), and MySQL does not.
        (Kind::Text { .. }, _) if column.value_type.base().padded => {
            let length = value.iter().rposition(|byte| *byte != b' ').map_or(0, |last| last + 1);
            &value[..length]
        }
        _ => value,
    }
}

/// Appends an object to `out`. A value of `None` stands for NULL.
pub fn put_object<'a>(
    members: impl Iterator<Item = (&'a Column, Option<&'a [u8]>)>,
    out: &mut Vec<u8>,
) {
    out.push(b'{');
    for (index, (column, value)) in members.enumerate() {
        if index > 0 {
            out.push(b',');
        }
        put_json_string(column.name.as_bytes(), out);
        out.push(b':');
        match value.map(|value| portable_text(column, value)) {
            None => out.extend(b"null"),
            Some(text) if needs_no_quotes(column.kind, text) => out.extend(text),
            Some(text) => put_json_string(text, out),
        }
    }
    out.push(b'}');
}

/// The text is checked, because NaN is not JSON. Nor may a value be that was logged while its column had
/// another type.
fn needs_no_quotes(kind: Kind, text: &[u8]) -> bool {
    use Kind::*;
    matches!(kind, Boolean | Integer { .. } | Float { .. } | Decimal { .. } | Number | Json)
        && serde_json::from_slice::<&RawValue>(text).is_ok()
}

pub fn put_json_string(text: &[u8], out: &mut Vec<u8>) {
    serde_json::to_writer(out, &String::from_utf8_lossy(text)).expect("a vector takes any bytes");
}
