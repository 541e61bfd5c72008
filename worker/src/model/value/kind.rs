//! Column types, in terms that are the same for every database.

/// What a column's values mean.
///
/// Each kind has one text form in [`Encoding::Text`](crate::model::Encoding::Text), which its variant
/// describes. In addition, a number may be `NaN`, `Infinity` or `-Infinity`. A date or a timestamp
/// may be `infinity` or `-infinity`, may end in ` BC`, or may be an invalid day such as `0000-00-00`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// The text is `t` or `f`.
    Boolean,
    Integer {
        bits: u32,
        signed: bool,
    },
    /// The text is the shortest that parses back to exactly the same value.
    Float {
        bits: u32,
    },
    /// The text has exactly `scale` digits after the decimal point.
    Decimal {
        precision: u32,
        scale: u32,
    },
    /// This is a decimal with no declared precision or scale.
    Number,
    /// The text is `\x` followed by lower-case hex digits.
    Bytes {
        max: Option<u32>,
    },
    /// The text looks like `0101`.
    Bits {
        length: u32,
    },
    /// The text looks like `2025-01-31`.
    Date,
    /// The text looks like `23:59:59.5`. The fraction has at most `digits` digits, and no trailing
    /// zeros.
    Time {
        digits: u32,
    },
    /// The text is like a time's, but the value may be negative or longer than a day.
    Duration {
        digits: u32,
    },
    /// The text is a date, a space and a time. If `zoned`, the time is in UTC and ends in `+00`.
    Timestamp {
        digits: u32,
        zoned: bool,
    },
    /// The text is in lower case, with hyphens.
    Uuid,
    /// The text is formatted by the database that the value came from.
    Json,
    /// This covers text, and every type that has no other kind. The value's own database formats it.
    Text {
        max_chars: Option<u32>,
    },
}

impl Kind {
    pub fn is_exact_number(self) -> bool {
        matches!(self, Self::Integer { .. } | Self::Decimal { .. } | Self::Number)
    }

    pub fn is_date_or_timestamp(self) -> bool {
        matches!(self, Self::Date | Self::Timestamp { .. })
    }

    /// Returns the maximum length of a value's text form, in characters, if the type declares one.
    pub fn max_chars(self) -> Option<u32> {
        match self {
            Self::Text { max_chars } => max_chars,
            Self::Uuid => Some(36),
            _ => None,
        }
    }
}
