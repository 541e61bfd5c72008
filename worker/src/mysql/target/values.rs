//! How one column's values go to the server, and how they come back spelt as the source spells them.

use std::borrow::Cow;

use super::mapping::is_text;
use crate::model::{Kind, ValueType};

#[derive(Clone, Copy, Debug)]
pub struct Codec {
    /// `Text` if the column keeps the source's spelling, whatever the source's kind.
    kind: Kind,
    /// The characters of a VARCHAR, or the bytes of a VARBINARY.
    limit: Option<usize>,
}

impl Codec {
    pub fn new(kind: Kind, column: &ValueType) -> Self {
        let data_type = column.name.name.as_str();
        let limit = usize::try_from(column.modifier).ok().filter(|_| data_type.starts_with("var"));
        Self { kind: if is_text(data_type) { Kind::Text { max_chars: None } } else { kind }, limit }
    }

    /// The text to send for a value, or why the column cannot hold it.
    pub fn encode(self, value: &[u8]) -> Result<Cow<'_, [u8]>, &'static str> {
        let within = |length: usize| self.limit.is_none_or(|limit| length <= limit);
        let is_finite = || value.last().is_some_and(u8::is_ascii_digit);
        let has_plain_year = || value.get(4) == Some(&b'-') && is_finite();
        Ok(Cow::Borrowed(match self.kind {
            Kind::Boolean => {
                if value == b"t" {
                    b"1"
                } else {
                    b"0"
                }
            }
            Kind::Float { .. } | Kind::Decimal { .. } if !is_finite() => {
                return Err("is NaN or infinite");
            }
            // The server reads text as a double and then rounds again, so it gets the exact double.
            Kind::Float { bits: 32 } => {
                let single = str::from_utf8(value).ok().and_then(|text| text.parse::<f32>().ok());
                return Ok(format!("{:e}", f64::from(single.ok_or("is not a number")?))
                    .into_bytes()
                    .into());
            }
            Kind::Date | Kind::Timestamp { .. } if !has_plain_year() => {
                return Err("is infinite, or outside the years 1 to 9999");
            }
            Kind::Timestamp { zoned: true, .. } => {
                value.strip_suffix(b"+00").ok_or("is not in UTC")?
            }
            Kind::Bytes => value
                .strip_prefix(b"\\x")
                .filter(|hex| within(hex.len() / 2))
                .ok_or("is too long")?,
            Kind::Text { .. }
                if !within(value.len())
                    && !within(String::from_utf8_lossy(value).chars().count()) =>
            {
                return Err("is too long");
            }
            _ => value,
        }))
    }

    /// Gives the text in `argument` its type. Compared as text, a number would pass through a double.
    pub fn typed(self, argument: &str) -> String {
        // Without CONCAT, MySQL converts a parameter by rules of its own, which turn 24:00 into 00:00.
        let cast = |to: &str| format!("CAST(CONCAT({argument}) AS {to})");
        match self.kind {
            Kind::Boolean | Kind::Integer { .. } => cast("SIGNED"),
            Kind::Decimal { precision, scale } => cast(&format!("DECIMAL({precision},{scale})")),
            Kind::Bytes => format!("UNHEX({argument})"),
            Kind::Bits { .. } => format!("CAST(CONV({argument}, 2, 10) AS UNSIGNED)"),
            Kind::Date => cast("DATE"),
            Kind::Time { digits } => cast(&format!("TIME({digits})")),
            Kind::Timestamp { digits, .. } => cast(&format!("DATETIME({digits})")),
            Kind::Float { .. } | Kind::Uuid | Kind::Text { .. } => argument.into(),
        }
    }

    /// Selects a key column as the source would print it.
    pub fn spelt(self, column: &str) -> String {
        let trimmed = |as_type| {
            format!(
                "TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM CAST(CAST({column} AS {as_type}(6)) AS CHAR)))"
            )
        };
        match self.kind {
            Kind::Boolean => format!("IF({column}, 't', 'f')"),
            Kind::Bytes => format!(r"CONCAT('\\x', LOWER(HEX({column})))"),
            Kind::Bits { length } => format!("LPAD(BIN({column} + 0), {length}, '0')"),
            Kind::Time { .. } => trimmed("TIME"),
            Kind::Timestamp { zoned: false, .. } => trimmed("DATETIME"),
            Kind::Timestamp { zoned: true, .. } => {
                format!("CONCAT({}, '+00')", trimmed("DATETIME"))
            }
            _ => format!("CAST({column} AS CHAR)"),
        }
    }
}
