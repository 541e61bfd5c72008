//! Writes rows as JSON for history tables, without rounding any number. The manual documents this
//! format, so keep the two in step.

use serde_json::value::RawValue;

use super::{Column, Kind};

impl Column {
    /// Returns a value's text in the form that history tables store and that hash masks take as
    /// input. The form is the same for PostgreSQL and MySQL.
    pub fn text<'v>(&self, value: &'v [u8]) -> &'v [u8] {
        match (self.kind, value) {
            (Kind::Boolean, b"t") => b"true",
            (Kind::Boolean, b"f") => b"false",
            // PostgreSQL pads a char(n) with spaces, and MySQL does not.
            (Kind::Text { .. }, _) if self.value_type.base().name.name == "bpchar" => {
                trim_trailing_spaces(value)
            }
            _ => value,
        }
    }
}

fn trim_trailing_spaces(value: &[u8]) -> &[u8] {
    match value.iter().rposition(|byte| *byte != b' ') {
        Some(last) => &value[..=last],
        None => &[],
    }
}

/// Appends a JSON object with one member for each column. A value of `None` is written as null.
pub fn put_object<'a>(
    members: impl Iterator<Item = (&'a Column, Option<&'a [u8]>)>,
    out: &mut Vec<u8>,
) {
    out.push(b'{');
    for (index, (column, value)) in members.enumerate() {
        if index > 0 {
            out.push(b',');
        }
        put_string(column.name.as_bytes(), out);
        out.push(b':');
        match value.map(|value| column.text(value)) {
            None => out.extend(b"null"),
            Some(text) if needs_no_quotes(column.kind, text) => out.extend(text),
            Some(text) => put_string(text, out),
        }
    }
    out.push(b'}');
}

/// The column's kind is not enough to decide this. NaN is not valid JSON, and a value that was logged
/// while its column had another type may not be valid JSON either.
fn needs_no_quotes(kind: Kind, text: &[u8]) -> bool {
    use Kind::*;
    matches!(kind, Boolean | Integer { .. } | Float { .. } | Decimal { .. } | Number | Json)
        && serde_json::from_slice::<&RawValue>(text).is_ok()
}

fn put_string(text: &[u8], out: &mut Vec<u8>) {
    serde_json::to_writer(out, &String::from_utf8_lossy(text))
        .expect("writing to a vector cannot fail");
}
