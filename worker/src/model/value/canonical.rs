//! A canonical text form of values, in which a source row is compared with a target row.
//!
//! Comparing bytes is not enough, because two column types may format the same value differently, as
//! with `1.5` and `1.500`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::value::RawValue;

use crate::model::Kind;

/// JSON documents that nest deeper than this are equal only if their text is identical.
const MAX_JSON_DEPTH: usize = 128;

/// Returns `None` if the text does not parse, or if its kind has only one text form anyway.
pub fn canonical_text(source: Kind, target: Kind, text: &str) -> Option<String> {
    let canonical = match (source, target) {
        (_, Kind::Boolean) => text.replace('0', "f").replace('1', "t"),
        // Adding zero turns -0 into 0.
        (Kind::Float { bits: 32 }, Kind::Float { .. }) => {
            format!("{:e}", text.parse::<f32>().ok()? + 0.0)
        }
        (_, Kind::Float { .. }) => format!("{:e}", text.parse::<f64>().ok()? + 0.0),
        (_, Kind::Integer { .. } | Kind::Decimal { .. } | Kind::Number) => canonical_decimal(text)?,
        (_, Kind::Timestamp { .. }) => text.replace("+00", ""),
        (Kind::Json, _) | (_, Kind::Json) => canonical_json(text, MAX_JSON_DEPTH)?,
        _ => return None,
    };
    Some(canonical)
}

/// MySQL stores a SET's members once each, in the order and the letter case of its declaration.
pub fn canonical_set(text: &str) -> String {
    let members = BTreeSet::from_iter(text.split(',').map(str::to_lowercase));
    Vec::from_iter(members).join(",")
}

/// Describes a number by whether it is negative, its digits without leading or trailing zeros, and
/// the power of ten of the last digit. For example, `-1.50` becomes `(true, "15", -1)`.
fn canonical_decimal(text: &str) -> Option<String> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{}{fraction}", whole.trim_start_matches('-'));
    let significant = digits.trim_matches('0');
    if significant.is_empty() {
        // Zero has neither a sign nor a scale.
        return Some(format!("{:?}", (false, "", 0)));
    }
    let trailing_zeros = digits.len() - digits.trim_end_matches('0').len();
    let shift = trailing_zeros as i64 - fraction.len() as i64;
    let power = exponent.parse::<i64>().ok()?.checked_add(shift)?;
    Some(format!("{:?}", (whole.starts_with('-'), significant, power)))
}

/// Sorts object members, drops white space and decodes escapes. Numbers are read as decimals,
/// because a JSON library would round them.
fn canonical_json(text: &str, max_depth: usize) -> Option<String> {
    let text = text.trim();
    let inner_depth = max_depth.checked_sub(1)?;
    match text.bytes().next()? {
        b'{' => {
            let members: BTreeMap<String, &RawValue> = serde_json::from_str(text).ok()?;
            let mut inner = String::new();
            for (name, value) in members {
                inner += &format!("{name:?}:{},", canonical_json(value.get(), inner_depth)?);
            }
            Some(format!("{{{inner}}}"))
        }
        b'[' => {
            let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
            let mut inner = Vec::with_capacity(items.len());
            for item in items {
                inner.push(canonical_json(item.get(), inner_depth)?);
            }
            Some(format!("[{}]", inner.join(",")))
        }
        b'"' => Some(format!("{:?}", serde_json::from_str::<String>(text).ok()?)),
        b't' | b'f' | b'n' => Some(text.into()),
        _ => canonical_decimal(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_have_the_same_canonical_text() {
        let number = Kind::Number;
        let single = Kind::Float { bits: 32 };
        let timestamp = Kind::Timestamp { digits: 6, zoned: true };
        for (kind, value, same, other) in [
            (number, "1.5", "1.500", "15"),
            (number, "-0.00", "0", "0.01"),
            (number, "100", "100.0", "-100"),
            (single, "0.1", "0.10000000149011612", "0.10000001"),
            (Kind::Boolean, "1", "t", "f"),
            (timestamp, "2025-01-01 10:00:00", "2025-01-01 10:00:00+00", "2025-01-01 10:00:01+00"),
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
            let canonical = |text| canonical_text(kind, kind, text).unwrap();
            assert_eq!(canonical(value), canonical(same));
            assert_ne!(canonical(value), canonical(other));
        }
    }
}
