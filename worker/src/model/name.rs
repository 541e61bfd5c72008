//! Schema-qualified table names, and how messages show them.

use std::borrow::Cow;
use std::fmt;

use penstock_crds::{Problem, Reason};
use serde::Serialize;

#[derive(Serialize, Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(test, derive(Default))]
pub struct Name {
    pub schema: String,
    pub name: String,
}

impl Name {
    pub fn new(schema: impl Into<String>, name: impl Into<String>) -> Self {
        Self { schema: schema.into(), name: name.into() }
    }

    /// Returns the name as a server stores it. A server that folds names stores them in lower case.
    pub fn stored(&self, folds_names: bool) -> Self {
        if folds_names {
            Self::new(self.schema.to_lowercase(), self.name.to_lowercase())
        } else {
            self.clone()
        }
    }

    /// Whether the name has the prefix that Penstock reserves for its own tables.
    pub fn is_reserved(&self) -> bool {
        self.name.starts_with("_penstock_")
    }

    /// Builds the problem for a target table whose cursor has key values that cannot be compared
    /// with the table's key.
    pub fn cursor_type_mismatch(&self) -> Problem {
        Reason::StateUnreadable
            .at(
                format!("saved progress of target table {self}"),
                "the saved key values do not have the types of the table's key columns",
            )
            .fix("Start a resync: change the Pipeline's penstock.dev/resync annotation, or use `penstock run --resync`.")
    }
}

/// [`Name::parse`] reads this form back, so two different names never print the same.
impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", quote_if_needed(&self.schema), quote_if_needed(&self.name))
    }
}

fn quote_if_needed(part: &str) -> Cow<'_, str> {
    if part.contains(|c: char| matches!(c, '.' | '"' | '*') || c.is_whitespace()) {
        format!("\"{}\"", part.replace('"', "\"\"")).into()
    } else {
        part.into()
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
