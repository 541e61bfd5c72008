//! What a column's values mean, in terms that every database shares.

/// Each kind has one spelling in [`Encoding::Text`](super::Encoding::Text), shown here. Besides
/// those, a number may be `NaN`, `Infinity` or `-Infinity`, and a date or timestamp may be
/// `infinity` or `-infinity`, end in ` BC`, or name a day that no calendar has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// `t` or `f`.
    Boolean,
    Integer {
        bits: u32,
        signed: bool,
    },
    /// The shortest text that reads back exactly.
    Float {
        bits: u32,
    },
    /// With exactly `scale` digits after the point.
    Decimal {
        precision: u32,
        scale: u32,
    },
    /// A decimal of any size and scale.
    Number,
    /// `\x` and lower-case hex.
    Bytes {
        max: Option<u32>,
    },
    /// `0101`.
    Bits {
        length: u32,
    },
    /// `2025-01-31`.
    Date,
    /// `23:59:59.5`, with no trailing zeros.
    Time {
        digits: u32,
    },
    /// Like a time, but it may be negative or longer than a day.
    Duration {
        digits: u32,
    },
    /// A date, a space and a time. If `zoned` it is in UTC and ends in `+00`.
    Timestamp {
        digits: u32,
        zoned: bool,
    },
    /// Lower-case, with hyphens.
    Uuid,
    /// As its own database prints it.
    Json,
    /// Text, and whatever has no other kind, as its own database prints it.
    Text {
        max_chars: Option<u32>,
    },
}

impl Kind {
    pub fn is_exact_number(self) -> bool {
        matches!(self, Self::Integer { .. } | Self::Decimal { .. } | Self::Number)
    }

    /// The most characters that a value is spelt with, where that is declared.
    pub fn max_chars(self) -> Option<u32> {
        match self {
            Self::Text { max_chars } => max_chars,
            Self::Uuid => Some(36),
            _ => None,
        }
    }
}
