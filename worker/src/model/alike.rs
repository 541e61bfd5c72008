//! Whether a target's row holds a source's. Two types may print one value differently.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::{Cell, Encoding, Kind, Mirror, Row};

/// Deeper documents are equal only if their text is.
const MAX_JSON_DEPTH: usize = 128;

impl Mirror {
    pub fn alike(&self, encoding: Encoding, source: &Row, target: &Row) -> bool {
        let mut cells = source.cells().zip(target.cells()).enumerate();
        source == target
            || cells.all(|(at, (a, b))| {
                a == b || self.meaning(encoding, at, a) == self.meaning(encoding, at, b)
            })
    }

    /// The same for the source's and the target's spelling of one value. `None` is NULL.
    pub fn meaning<'v>(
        &self,
        encoding: Encoding,
        at: usize,
        cell: Cell<'v>,
    ) -> Option<Cow<'v, [u8]>> {
        let Cell::Value(value) = cell else { return None };
        let (column, held) = (&self.plan.written()[at], &self.target.columns[at]);
        // MariaDB stores -0 as 0, so floats are compared as numbers even within one type.
        let may_differ = column.value_type.declaration != held.value_type.declaration
            || matches!(held.kind, Kind::Float { .. });
        let text = str::from_utf8(value).ok().filter(|_| encoding == Encoding::Text && may_differ);
        Some(
            text.and_then(|text| meaning(column.kind, held.kind, text))
                .map_or(value.into(), |text| text.into_bytes().into()),
        )
    }
}

fn meaning(from: Kind, to: Kind, text: &str) -> Option<String> {
    Some(match (from, to) {
        (_, Kind::Boolean) => text.replace('0', "f").replace('1', "t"),
        (Kind::Float { bits: 32 }, Kind::Float { .. }) => {
            format!("{:e}", text.parse::<f32>().ok()? + 0.0)
        }
        (_, Kind::Float { .. }) => format!("{:e}", text.parse::<f64>().ok()? + 0.0),
        (_, Kind::Integer { .. } | Kind::Decimal { .. } | Kind::Number) => {
            format!("{:?}", decimal(text)?)
        }
        (_, Kind::Timestamp { .. }) => text.replace("+00", ""),
        (_, Kind::Json) => json(text, MAX_JSON_DEPTH)?,
        _ => return None,
    })
}

/// Its sign, its digits without the zeros at either end, and the power of ten of the last.
fn decimal(text: &str) -> Option<(bool, String, i64)> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{}{fraction}", whole.trim_start_matches('-'));
    let kept = digits.trim_end_matches('0');
    let shift = (digits.len() - kept.len()) as i64 - fraction.len() as i64;
    match kept.trim_start_matches('0') {
        "" => Some((false, String::new(), 0)),
        kept => Some((
            whole.starts_with('-'),
            kept.into(),
            exponent.parse::<i64>().ok()?.checked_add(shift)?,
        )),
    }
}

/// Numbers are read as decimals, where a JSON library would round them.
fn json(text: &str, depth: usize) -> Option<String> {
    let (text, depth) = (text.trim(), depth.checked_sub(1)?);
    let inner = |value: &RawValue| json(value.get(), depth);
    Some(match text.bytes().next()? {
        b'{' => {
            let members: BTreeMap<String, &RawValue> = serde_json::from_str(text).ok()?;
            let members = members
                .into_iter()
                .map(|(name, value)| Some(format!("{name:?}:{},", inner(value)?)));
            format!("{{{}}}", members.collect::<Option<String>>()?)
        }
        b'[' => {
            let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
            format!("[{}]", items.into_iter().map(inner).collect::<Option<Vec<_>>>()?.join(","))
        }
        b'"' => format!("{:?}", serde_json::from_str::<String>(text).ok()?),
        b't' | b'f' | b'n' => text.into(),
        _ => format!("{:?}", decimal(text)?),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_spelling_may_differ() {
        let (number, single) = (Kind::Number, Kind::Float { bits: 32 });
        let stamp = Kind::Timestamp { digits: 6, zoned: true };
        for (kind, value, same, other) in [
            (number, "1.5", "1.500", "15"),
            (number, "-0.00", "0", "0.01"),
            (number, "100", "100.0", "-100"),
            (single, "0.1", "0.10000000149011612", "0.10000001"),
            (Kind::Boolean, "1", "t", "f"),
            (stamp, "2025-01-01 10:00:00", "2025-01-01 10:00:00+00", "2025-01-01 10:00:01+00"),
            (
                Kind::Json,
                r#"{"b":1e2,"a":["\u00e9"]}"#,
                r#"{"a": ["é"], "b": 100}"#,
                r#"{"a": ["é"], "b": "100"}"#,
            ),
            (
                Kind::Json,
                "[12345678901234567890.5]",
                " [1234567890123456789050e-2]",
                "[12345678901234567890.6]",
            ),
            (Kind::Json, "[true]", "[ true ]", "[false]"),
        ] {
            let meaning = |text| meaning(kind, kind, text).unwrap();
            assert_eq!(meaning(value), meaning(same));
            assert_ne!(meaning(value), meaning(other));
        }
    }
}
