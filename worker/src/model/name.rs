//! Schema-qualified names, as a manifest writes them and as messages show them.

use std::borrow::Cow;
use std::fmt;

use penstock_crds::{Problem, Reason};
use serde::Serialize;

use super::{Pattern, Result};

#[derive(Serialize, Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(test, derive(Default))]
pub struct Name {
    pub schema: String,
    pub name: String,
}

impl Name {
    /// The problem with this target table's cursor, if its keys cannot be compared with the table's.
    pub fn foreign_cursor(&self) -> Problem {
        Reason::StateUnreadable
            .at(format!("cursor of {self}"), "its types are not those of the key")
            .fix(
                "Ask for a resync: change the penstock.dev/resync annotation, or use run --resync.",
            )
    }

    pub fn new(schema: impl Into<String>, name: impl Into<String>) -> Self {
        Self { schema: schema.into(), name: name.into() }
    }

    /// The name as a server keeps it, which may fold names to lower case.
    pub fn stored(&self, folds_names: bool) -> Self {
        match folds_names {
            true => Self::new(self.schema.to_lowercase(), self.name.to_lowercase()),
            false => self.clone(),
        }
    }

    /// Whether it is of the kind that Penstock gives its own tables.
    pub fn is_reserved(&self) -> bool {
        self.name.starts_with("_penstock_")
    }

    /// Parses `name` or `schema.name`, with no wildcard.
    pub fn parse(text: &str, default_schema: &str) -> Result<Self> {
        Pattern::parse(text, default_schema)?.name().ok_or_else(|| {
            Reason::InvalidSpec
                .at(format!("table name {text:?}"), "it has a wildcard")
                .fix("Name one table, with double quotes around a part that holds a *.")
        })
    }
}

/// Prints what [`Name::parse`] reads back, so no two names print alike.
impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn protect(part: &str) -> Cow<'_, str> {
            if part.contains(|c: char| matches!(c, '.' | '"' | '*') || c.is_whitespace()) {
                format!("\"{}\"", part.replace('"', "\"\"")).into()
            } else {
                part.into()
            }
        }
        write!(f, "{}.{}", protect(&self.schema), protect(&self.name))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_bare_name_keeps_its_case_and_takes_the_default_schema() {
        assert_eq!(Name::parse("Orders", "public"), Ok(Name::new("public", "Orders")));
        assert_eq!(Name::parse(r#""a.b"."c""*""#, "public"), Ok(Name::new("a.b", "c\"*")));
    }

    #[test]
    fn malformed_names_are_refused() {
        for text in ["", "a.", "a.b.c", "\"a", "a\0", "app.*"] {
            assert_eq!(Name::parse(text, "public").unwrap_err().reason, Reason::InvalidSpec);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn every_name_reads_back(schema in "[aB.\"* é]{1,6}", name in "[aB.\"* é]{1,6}") {
            let name = Name::new(schema, name);
            prop_assert_eq!(Name::parse(&name.to_string(), "public"), Ok(name));
        }
    }
}
