//! Compares a source row with a target row by value.
//!
//! Comparing bytes is not enough, because two column types may format the same value differently, as
//! with `1.5` and `1.500`. So values that differ are compared again in a canonical text form.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::{Cell, Encoding, Kind, Mirror, Row};

/// JSON documents that nest deeper than this are equal only if their text is identical.
const MAX_JSON_DEPTH: usize = 128;

impl Mirror {
    /// Whether the target row has the same values as the source row.
    pub fn alike(&self, encoding: Encoding, source: &Row, target: &Row) -> bool {
        if source == target {
            return true;
        }
        for (column, (source_cell, target_cell)) in source.cells().zip(target.cells()).enumerate() {
            if source_cell == target_cell {
                continue;
            }
            let source_value = self.meaning(encoding, column, source_cell);
            let target_value = self.meaning(encoding, column, target_cell);
            if source_value != target_value {
                return false;
            }
        }
        true
    }

    /// Returns a cell's canonical form, which is the same whether the source or the target formatted
    /// the value. NULL is returned as `None`.
    pub fn meaning<'v>(
        &self,
        encoding: Encoding,
        column: usize,
        cell: Cell<'v>,
    ) -> Option<Cow<'v, [u8]>> {
        let Cell::Value(value) = cell else { return None };
        let source = &self.plan.written()[column];
        let target = &self.target.columns[column];
        // MariaDB stores -0 as 0, so floats are compared as numbers even if both types are the same.
        let may_differ = source.value_type.declaration != target.value_type.declaration
            || matches!(target.kind, Kind::Float { .. });
        if encoding == Encoding::Text
            && may_differ
            && let Ok(text) = str::from_utf8(value)
            && let Some(canonical) = canonical_text(source.kind, target.kind, text)
        {
            return Some(canonical.into_bytes().into());
        }
        Some(value.into())
    }
}

/// Returns `None` if the text does not parse, or if its kind has only one text form anyway.
fn canonical_text(source: Kind, target: Kind, text: &str) -> Option<String> {
    let canonical = match (source, target) {
        (_, Kind::Boolean) => text.replace('0', "f").replace('1', "t"),
        // Adding zero turns -0 into 0.
        (Kind::Float { bits: 32 }, Kind::Float { .. }) => {
            format!("{:e}", text.parse::<f32>().ok()? + 0.0)
        }
        (_, Kind::Float { .. }) => format!("{:e}", text.parse::<f64>().ok()? + 0.0),
        (_, Kind::Integer { .. } | Kind::Decimal { .. } | Kind::Number) => canonical_decimal(text)?,
        (_, Kind::Timestamp { .. }) => text.replace("+00", ""),
        (_, Kind::Json) => canonical_json(text, MAX_JSON_DEPTH)?,
        _ => return None,
    };
    Some(canonical)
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
