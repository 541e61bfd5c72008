//! The kind of each PostgreSQL type, and what its modifier means.

use crate::model::{Kind, Shape, ValueType};

/// The header that the catalog adds to a length or a precision.
const HEADER: i32 = 4;
const MAX_LABEL: u32 = 63;

pub fn kind(value_type: &ValueType) -> Kind {
    let ValueType { name, modifier, shape, .. } = value_type.base();
    let given = u32::try_from(*modifier).ok();
    let digits = given.unwrap_or(6);
    match (name.schema.as_str(), name.name.as_str(), given) {
        ("pg_catalog", name, given) => match (name, given) {
            ("bool", _) => Kind::Boolean,
            ("int2", _) => Kind::Integer { bits: 16, signed: true },
            ("int4", _) => Kind::Integer { bits: 32, signed: true },
            ("int8", _) => Kind::Integer { bits: 64, signed: true },
            ("float4", _) => Kind::Float { bits: 32 },
            ("float8", _) => Kind::Float { bits: 64 },
            ("numeric", Some(_)) => {
                let (whole, scale) = numeric_digits(*modifier);
                Kind::Decimal {
                    precision: (whole.max(0) + scale.max(0)) as u32,
                    scale: scale.max(0) as u32,
                }
            }
            ("numeric", None) => Kind::Number,
            ("json" | "jsonb", _) => Kind::Json,
            ("bytea", _) => Kind::Bytes { max: None },
            ("bit", Some(length)) => Kind::Bits { length },
            ("date", _) => Kind::Date,
            ("time", _) => Kind::Time { digits },
            ("timestamp", _) => Kind::Timestamp { digits, zoned: false },
            ("timestamptz", _) => Kind::Timestamp { digits, zoned: true },
            ("uuid", _) => Kind::Uuid,
            ("varchar" | "bpchar", Some(length)) => {
                Kind::Text { max_chars: length.checked_sub(HEADER as u32) }
            }
            _ => Kind::Text { max_chars: None },
        },
        _ => Kind::Text { max_chars: matches!(shape, Shape::Enum(_)).then_some(MAX_LABEL) },
    }
}

/// The kind that a column of this type takes from any database, without padding or parsing it
/// into something else.
pub fn held(value_type: &ValueType) -> Option<Kind> {
    let ValueType { name, modifier, .. } = value_type.base();
    match (kind(value_type), name.name.as_str()) {
        (_, "interval") if *modifier < 0 => Some(Kind::Duration { digits: 6 }),
        (Kind::Decimal { precision, scale }, _)
            if numeric_digits(*modifier) != ((precision - scale) as i32, scale as i32) =>
        {
            None
        }
        (Kind::Text { .. }, name) if name != "text" && name != "varchar" => None,
        (kind, _) => Some(kind),
    }
}

/// A numeric's digits before and after the point. The scale is 11 bits, signed.
pub fn numeric_digits(modifier: i32) -> (i32, i32) {
    let (precision, scale) =
        ((modifier - HEADER) >> 16, (((modifier - HEADER) & 0x7ff) ^ 1024) - 1024);
    (precision - scale, scale)
}
