//! How a table map says that each column is laid out in a row.

use std::collections::HashMap;

use super::bytes::{number, packed, packed_sized, sized, take};
use crate::model::{Kind, Name};
use crate::mysql::types::Type;

/// The fields of a table map's optional metadata.
const COLUMN_NAMES: u64 = 4;
const SET_LABELS: u64 = 5;
const ENUM_LABELS: u64 = 6;

/// A table's columns as they were when its rows were logged.
#[derive(Default)]
pub struct Columns {
    pub layout: Vec<Stored>,
    /// Empty unless the server logged them.
    pub names: Vec<String>,
    /// By column, in its own character set.
    labels: HashMap<usize, Vec<Vec<u8>>>,
}

impl Columns {
    /// Whether the numbers in an ENUM or a SET still stand for the same labels, as far as ASCII can tell.
    pub fn has_labels_of(&self, at: usize, declared: &Type) -> bool {
        let logged = self.labels.get(&at).map_or(&[][..], Vec::as_slice);
        let agree = |(then, now): (&Vec<u8>, &String)| {
            then == now.as_bytes()
                || !now.is_ascii() && !then.is_ascii()
                || then.contains(&0)
                || now.contains('?')
        };
        logged.len() <= declared.labels.len() && logged.iter().zip(&declared.labels).all(agree)
    }
}

/// A width counts bytes, and that of `Sized`, `Json` and `Compressed` is the width of the length.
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

/// Reads the start of a table map.
pub fn table_name(body: &mut &[u8]) -> Option<Name> {
    let mut part = || {
        let (name, _nul) = (sized(body, 1)?, take(body, 1)?);
        String::from_utf8(name.into()).ok()
    };
    Some(Name { schema: part()?, name: part()? })
}

/// Reads the rest of it.
pub fn columns(mut body: &[u8]) -> Option<Columns> {
    let body = &mut body;
    let (types, mut metadata) = (packed_sized(body)?, packed_sized(body)?);
    let layout: Vec<Stored> = types
        .iter()
        .map(|&code| Stored::read(code, &mut metadata).filter(Stored::is_possible))
        .collect::<Option<_>>()?;
    take(body, types.len().div_ceil(8))?;
    let (mut names, mut labels) = (Vec::new(), HashMap::new());
    while let Some(field) = number(body, 1) {
        let value = &mut packed_sized(body)?;
        while field == COLUMN_NAMES && !value.is_empty() {
            names.push(String::from_utf8(packed_sized(value)?.into()).ok()?);
        }
        for (at, stored) in layout.iter().enumerate() {
            if let (SET_LABELS, Stored::Set { .. }) | (ENUM_LABELS, Stored::Enum { .. }) =
                (field, stored)
            {
                let own = (0..packed(value)?).map(|_| packed_sized(value).map(Vec::from));
                labels.insert(at, own.collect::<Option<_>>()?);
            }
        }
    }
    Some(Columns { layout, names, labels })
}

impl Stored {
    /// Whether it is an integer of fewer bytes than the type has.
    pub fn is_narrower(self, declared: &Type) -> bool {
        matches!((self, declared.kind), (Self::Integer { width }, Kind::Integer { bits, .. }) if width < bits as usize / 8)
    }

    /// Whether it can be read as it is, though the type has gained digits since.
    pub fn precedes(self, declared: &Type) -> bool {
        self.is_narrower(declared)
            || matches!(
                (self, declared.kind),
                (Self::Decimal { .. }, Kind::Decimal { .. })
                    | (Self::Datetime { .. }, Kind::Timestamp { zoned: false, .. })
                    | (Self::Timestamp { .. }, Kind::Timestamp { zoned: true, .. })
            )
    }

    fn read(code: u8, metadata: &mut &[u8]) -> Option<Self> {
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

    /// Whether a server could have such a column. The decoders shift by these sizes.
    fn is_possible(&self) -> bool {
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

    /// Whether a column of this type is logged this way.
    pub fn suits(self, declared: &Type) -> bool {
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

/// Nine digits take four bytes, and fewer take as few as they can.
pub fn decimal_size(digits: u32) -> usize {
    (digits / 9 * 4 + (digits % 9).div_ceil(2)) as usize
}
