//! Maps PostgreSQL types to the database-independent [`Kind`], and decodes their type modifiers.

use crate::model::{Kind, Limit, Shape, ValueType};

/// A type modifier is a length or a precision plus this, the size of a value's header.
const HEADER: i32 = 4;
/// The greatest length of an enum label.
const MAX_LABEL: u32 = 63;

/// Returns the kind of the values that a column of this type produces. Any unknown type is text.
pub fn kind(value_type: &ValueType) -> Kind {
    let ValueType { name, modifier, shape, .. } = value_type.base();
    if name.schema != "pg_catalog" {
        return Kind::Text { max_chars: matches!(shape, Shape::Enum(_)).then_some(MAX_LABEL) };
    }
    // The modifier is -1 where the column declares no length or precision.
    let declared = u32::try_from(*modifier).ok();
    let digits = declared.unwrap_or(6);
    match (name.name.as_str(), declared) {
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
    }
}

/// Returns the kind of values, from any database, that a column of this type stores unchanged. `None`
/// means that the column would pad, round or parse them into something else.
pub fn stored_unchanged(value_type: &ValueType) -> Option<Kind> {
    let ValueType { name, modifier, .. } = value_type.base();
    match (kind(value_type), name.name.as_str()) {
        (_, "interval") if *modifier < 0 => Some(Kind::Duration { digits: 6 }),
        // The scale is negative, or greater than the precision.
        (Kind::Decimal { precision, scale }, _)
            if numeric_digits(*modifier) != ((precision - scale) as i32, scale as i32) =>
        {
            None
        }
        (Kind::Text { .. }, name) if name != "text" && name != "varchar" => None,
        (kind, _) => Some(kind),
    }
}

/// The limit of a type that stores text of a declared length.
pub fn length_limit(value_type: &ValueType) -> Option<Limit> {
    match kind(value_type) {
        Kind::Text { max_chars } => max_chars.map(Limit::Chars),
        _ => None,
    }
}

/// Returns a numeric's digits before and after the decimal point. Either can be negative.
pub fn numeric_digits(modifier: i32) -> (i32, i32) {
    let packed = modifier - HEADER;
    let precision = packed >> 16;
    // The scale is a signed number in the low 11 bits.
    let scale = ((packed & 0x7ff) ^ 1024) - 1024;
    (precision - scale, scale)
}
