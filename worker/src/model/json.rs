//! Rows as JSON, with every number exact. `docs/history.md` follows this.

use serde_json::value::RawValue;

use super::{Column, Kind};

impl Column {
    /// A value's text as a history writes it, and as a hash reads it.
    pub fn text<'v>(&self, value: &'v [u8]) -> &'v [u8] {
        match (self.kind, value) {
            (Kind::Boolean, b"t") => b"true",
            (Kind::Boolean, b"f") => b"false",
            // PostgreSQL pads a char(n), and MySQL does not.
            (Kind::Text { .. }, _) if self.value_type.base().name.name == "bpchar" => {
                &value[..value.iter().rposition(|byte| *byte != b' ').map_or(0, |last| last + 1)]
            }
            _ => value,
        }
    }
}

/// `None` stands for NULL.
pub fn put_object<'a>(
    members: impl Iterator<Item = (&'a Column, Option<&'a [u8]>)>,
    out: &mut Vec<u8>,
) {
    out.push(b'{');
    for (at, (column, value)) in members.enumerate() {
        out.extend((at > 0).then_some(b','));
        put_string(column.name.as_bytes(), out);
        out.push(b':');
        match value.map(|value| column.text(value)) {
            None => out.extend(b"null"),
            Some(text) if is_bare(column.kind, text) => out.extend(text),
            Some(text) => put_string(text, out),
        }
    }
    out.push(b'}');
}

/// NaN is no JSON, and nor may a value be that was logged while its column had another type.
fn is_bare(kind: Kind, text: &[u8]) -> bool {
    use Kind::*;
    matches!(kind, Boolean | Integer { .. } | Float { .. } | Decimal { .. } | Number | Json)
        && serde_json::from_slice::<&RawValue>(text).is_ok()
}

fn put_string(text: &[u8], out: &mut Vec<u8>) {
    serde_json::to_writer(out, &String::from_utf8_lossy(text)).expect("a vector takes any bytes");
}
