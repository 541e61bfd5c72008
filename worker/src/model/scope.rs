//! The part of a shared target table that one entry owns: the rows that have one value in one column.

use std::fmt;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use penstock_crds::{Problem, Reason, ScopeSpec};

use super::value::{Kind, Limit};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope {
    pub column: String,
    /// It has only characters that mean nothing in SQL text or in a cursor's key.
    pub value: String,
}

impl Scope {
    pub const MAX_CHARS: u32 = 63;

    /// `entry` is the name of the entry that has the scope.
    pub fn parse(spec: &ScopeSpec, entry: &str) -> Result<Self, Problem> {
        let value = match &spec.value {
            IntOrString::Int(number) => number.to_string(),
            IntOrString::String(text) => text.clone(),
        };
        let is_plain = value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c));
        if !is_plain || !(1..=Self::MAX_CHARS as usize).contains(&value.len()) {
            return Err(Reason::InvalidSpec
                .at(
                    format!("scope of {entry}"),
                    "the value is empty, is too long or has a character that is not allowed",
                )
                .fix("Use a whole number, or up to 63 letters, digits and - _ . : characters."));
        }
        Ok(Self { column: spec.column.clone(), value })
    }

    /// Reads back what `Display` prints.
    pub fn from_text(text: &str) -> Option<Self> {
        let (column, value) = text.rsplit_once('=')?;
        Some(Self { column: column.into(), value: value.into() })
    }

    /// Whether the value is a whole number, written as a database would print it.
    pub fn is_number(&self) -> bool {
        self.value.parse::<i64>().is_ok_and(|number| number.to_string() == self.value)
    }

    /// Whether a column of this kind stores the value as it is written. MySQL would take `eu` for the
    /// number 0, and so for another scope.
    pub fn fits(&self, kind: Kind) -> bool {
        let value = self.value.as_bytes();
        match kind {
            Kind::Integer { .. } => {
                self.is_number()
                    && kind.range().is_some_and(|range| Limit::Integer(range).admits(value))
            }
            Kind::Decimal { .. } | Kind::Number => self.is_number(),
            Kind::Uuid => Limit::Uuid.admits(value),
            Kind::Text { max_chars } => max_chars.is_none_or(|max| value.len() <= max as usize),
            _ => false,
        }
    }

    /// Whether no row can be in both scopes. A collation may ignore the case of letters.
    pub fn is_apart_from(&self, other: &Self) -> bool {
        self.column == other.column && !self.value.eq_ignore_ascii_case(&other.value)
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.column, self.value)
    }
}

/// Whether two claims to one table can both hold. `None` claims every row.
pub fn can_share(one: Option<&Scope>, other: Option<&Scope>) -> bool {
    one.zip(other).is_some_and(|(one, other)| one.is_apart_from(other))
}
