//! Whether a target's row holds a source's. Two types may print one value differently.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::{Cell, Encoding, Kind, Mirror, Row};

/// Deeper documents are equal only if their text is.
const MAX_JSON_DEPTH: usize = 128;

impl Mirror {
    pub fn alike(&self, encoding: Encoding, source: &Row, target: &Row) -> bool {
        let columns = self.plan.replicated().iter().zip(&self.target.columns);
        let mut cells = columns.zip(source.cells().zip(target.cells()));
        source == target
            || cells.all(|((column, held), cells)| match cells {
                (a, b) if a == b => true,
                // MariaDB stores -0 as 0, so floats are compared as numbers even within one type.
                (Cell::Value(a), Cell::Value(b))
                    if encoding == Encoding::Text
                        && (column.value_type.declaration != held.value_type.declaration
                            || matches!(held.kind, Kind::Float { .. })) =>
                {
                    let texts = str::from_utf8(a).ok().zip(str::from_utf8(b).ok());
                    texts.is_some_and(|(a, b)| same_value(column.kind, held.kind, a, b))
                }
                _ => false,
            })
    }
}

fn same_value(from: Kind, to: Kind, a: &str, b: &str) -> bool {
    fn by<'t, T: PartialEq>(read: impl Fn(&'t str) -> Option<T>, a: &'t str, b: &'t str) -> bool {
        read(a).is_some_and(|a| Some(a) == read(b))
    }
    match (from, to) {
        (_, Kind::Boolean) => [("0", "f"), ("1", "t")].contains(&(a, b)),
        (Kind::Float { bits: 32 }, Kind::Float { .. }) => by(|text| text.parse::<f32>().ok(), a, b),
        (_, Kind::Float { .. }) => by(|text| text.parse::<f64>().ok(), a, b),
        (_, Kind::Integer { .. } | Kind::Decimal { .. } | Kind::Number) => by(decimal, a, b),
        (_, Kind::Timestamp { .. }) => a.replace("+00", "") == b.replace("+00", ""),
        (_, Kind::Json) => same_json(a, b, MAX_JSON_DEPTH).unwrap_or(false),
        _ => false,
    }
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

/// Numbers are compared as decimals, where a JSON library would round them.
fn same_json(a: &str, b: &str, depth: usize) -> Option<bool> {
    fn both<'t, T: serde::Deserialize<'t>>(a: &'t str, b: &'t str) -> Option<(T, T)> {
        serde_json::from_str(a).ok().zip(serde_json::from_str(b).ok())
    }
    let (a, b, depth) = (a.trim(), b.trim(), depth.checked_sub(1)?);
    let same = |(a, b): (&&RawValue, &&RawValue)| same_json(a.get(), b.get(), depth) == Some(true);
    Some(match a.bytes().next()? {
        _ if a == b => true,
        b'{' => {
            let (a, b) = both::<BTreeMap<String, &RawValue>>(a, b)?;
            a.keys().eq(b.keys()) && a.values().zip(b.values()).all(same)
        }
        b'[' => {
            let (a, b) = both::<Vec<&RawValue>>(a, b)?;
            a.len() == b.len() && a.iter().zip(&b).all(same)
        }
        b'"' => both::<String>(a, b).map(|(a, b)| a == b)?,
        _ => decimal(a)? == decimal(b)?,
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
            assert!(same_value(kind, kind, value, same), "{value} and {same}");
            assert!(!same_value(kind, kind, value, other), "{value} and {other}");
        }
    }
}
