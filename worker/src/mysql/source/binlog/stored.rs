//! The formats in which a row image stores a column's value.

use super::bytes::{number, sized, take};
use super::packed::decimal_size;
use crate::model::Kind;
use crate::mysql::types::Type;

/// A `width` is in bytes. For `Sized`, `Json` and `Compressed`, it is the width of the value's length.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stored {
    Integer { width: usize },
    Year,
    Float { width: usize },
    Decimal { precision: u32, scale: u32 },
    Bits { length: u32 },
    Date,
    Time { digits: u32 },
    Datetime { digits: u32 },
    Timestamp { digits: u32 },
    Enum { width: usize },
    Set { width: usize },
    Sized { width: usize },
    Json { width: usize },
    Compressed { width: usize },
}

impl Stored {
    /// Whether this is an integer with fewer bytes than the declared type has.
    pub fn is_narrower(self, declared: &Type) -> bool {
        matches!((self, declared.kind), (Self::Integer { width }, Kind::Integer { bits, .. }) if width < bits as usize / 8)
    }

    /// Whether a value in this format is still readable after its column was widened to `declared`.
    pub fn widens_to(self, declared: &Type) -> bool {
        self.is_narrower(declared)
            || matches!(
                (self, declared.kind),
                (Self::Decimal { .. }, Kind::Decimal { .. })
                    | (Self::Datetime { .. }, Kind::Timestamp { zoned: false, .. })
                    | (Self::Timestamp { .. }, Kind::Timestamp { zoned: true, .. })
            )
    }

    /// Finds the format for a type code of a table map, and consumes that type's `metadata`.
    pub fn read(code: u8, metadata: &mut &[u8]) -> Option<Self> {
        let mut byte = || number(metadata, 1).map(|byte| byte as u32);
        let length_width = |max: u32| if max > 255 { 2 } else { 1 };
        Some(match code {
            1 | 2 => Self::Integer { width: code.into() },
            9 => Self::Integer { width: 3 },
            3 => Self::Integer { width: 4 },
            8 => Self::Integer { width: 8 },
            13 => Self::Year,
            4 | 5 => Self::Float { width: byte()? as usize },
            246 => Self::Decimal { precision: byte()?, scale: byte()? },
            16 => Self::Bits { length: byte()? + byte()? * 8 },
            10 | 14 => Self::Date,
            17 => Self::Timestamp { digits: byte()? },
            18 => Self::Datetime { digits: byte()? },
            19 => Self::Time { digits: byte()? },
            15 => Self::Sized { width: length_width(byte()? | byte()? << 8) },
            242 | 252 | 255 => Self::Sized { width: byte()? as usize },
            245 => Self::Json { width: byte()? as usize },
            140 => Self::Compressed { width: byte()? as usize },
            141 => Self::Compressed { width: length_width(byte()? | byte()? << 8) },
            254 => match (byte()?, byte()?) {
                (247, width) => Self::Enum { width: width as usize },
                (248, width) => Self::Set { width: width as usize },
                // Two bits of a CHAR's length are kept, inverted, in its type.
                (code, low) => Self::Sized { width: length_width((!code & 0x30) << 4 | low) },
            },
            _ => return None,
        })
    }

    /// Whether a server could have such a column. Any other size could overflow a shift in a decoder.
    pub fn is_possible(&self) -> bool {
        match *self {
            Self::Time { digits } | Self::Datetime { digits } | Self::Timestamp { digits } => {
                digits <= 6
            }
            Self::Decimal { precision, scale } => {
                (1..=65).contains(&precision) && scale <= precision
            }
            Self::Bits { length } => (1..=64).contains(&length),
            Self::Integer { width }
            | Self::Float { width }
            | Self::Enum { width }
            | Self::Set { width } => (1..=8).contains(&width),
            Self::Sized { width } | Self::Json { width } | Self::Compressed { width } => {
                (1..=4).contains(&width)
            }
            Self::Year | Self::Date => true,
        }
    }

    /// Takes one value off the front of a row, without its length.
    pub fn split<'a>(self, row: &mut &'a [u8]) -> Option<&'a [u8]> {
        let fraction = |digits: u32| digits.div_ceil(2) as usize;
        let size = match self {
            Self::Sized { width } | Self::Json { width } | Self::Compressed { width } => {
                return sized(row, width);
            }
            Self::Integer { width }
            | Self::Float { width }
            | Self::Enum { width }
            | Self::Set { width } => width,
            Self::Year => 1,
            Self::Decimal { precision, scale } => {
                decimal_size(precision.checked_sub(scale)?) + decimal_size(scale)
            }
            Self::Bits { length } => length.div_ceil(8) as usize,
            Self::Date => 3,
            Self::Time { digits } => 3 + fraction(digits),
            Self::Timestamp { digits } => 4 + fraction(digits),
            Self::Datetime { digits } => 5 + fraction(digits),
        };
        take(row, size)
    }

    /// Whether a column of the declared type is logged in this format.
    pub fn matches(self, declared: &Type) -> bool {
        match (&*declared.name, declared.kind) {
            ("year", _) => self == Self::Year,
            ("enum", _) => matches!(self, Self::Enum { .. }),
            ("set", _) => matches!(self, Self::Set { .. }),
            (_, Kind::Integer { bits, .. }) => self == Self::Integer { width: bits as usize / 8 },
            (_, Kind::Float { bits }) => self == Self::Float { width: bits as usize / 8 },
            (_, Kind::Decimal { precision, scale }) => self == Self::Decimal { precision, scale },
            (_, Kind::Bits { length }) => self == Self::Bits { length },
            (_, Kind::Date) => self == Self::Date,
            (_, Kind::Duration { digits }) => self == Self::Time { digits },
            (_, Kind::Timestamp { digits, zoned: false }) => self == Self::Datetime { digits },
            (_, Kind::Timestamp { digits, zoned: true }) => self == Self::Timestamp { digits },
            (_, Kind::Json) => matches!(self, Self::Json { .. }),
            _ => matches!(self, Self::Sized { .. }),
        }
    }
}
