//! Schema-qualified names, as a manifest writes them and as messages show them.

use std::borrow::Cow;
use std::fmt;

use penstock_crds::Reason;
use serde::Serialize;

use super::Result;

#[derive(Serialize, Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Name {
    pub schema: String,
    pub name: String,
}

impl Name {
    pub fn new(schema: impl Into<String>, name: impl Into<String>) -> Self {
        Self { schema: schema.into(), name: name.into() }
    }

    /// Parses `name` or `schema.name`. Case is kept, and double quotes protect any character.
    pub fn parse(text: &str, default_schema: &str) -> Result<Self> {
        let invalid = |detail: &str| {
            let fix = "Write schema.table, with double quotes around a part that holds a dot.";
            Reason::InvalidSpec.at(format!("table name {text:?}"), detail).fix(fix)
        };
        let (mut parts, mut part, mut quoted) = (Vec::new(), String::new(), false);
        let mut chars = text.trim().chars().peekable();
        while let Some(c) = chars.next() {
            match c {
                '"' if quoted && chars.next_if_eq(&'"').is_some() => part.push('"'),
                '"' => quoted = !quoted,
                '.' if !quoted => parts.push(std::mem::take(&mut part)),
                '*' if !quoted => {
                    let problem = Reason::Unsupported.at(text, "wildcards are not supported");
                    return Err(problem.fix("List each table by name."));
                }
                '\0' => return Err(invalid("it holds a NUL character")),
                c => part.push(c),
            }
        }
        parts.push(part);
        match parts.as_slice() {
            _ if quoted => Err(invalid("a double quote is not closed")),
            _ if parts.iter().any(String::is_empty) => Err(invalid("a part of it is empty")),
            [name] => Ok(Self::new(default_schema, name)),
            [schema, name] => Ok(Self::new(schema, name)),
            _ => Err(invalid("it has more than two parts")),
        }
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
        for text in ["", "a.", "a.b.c", "\"a", "a\0"] {
            assert_eq!(Name::parse(text, "public").unwrap_err().reason, Reason::InvalidSpec);
        }
        assert_eq!(Name::parse("app.*", "public").unwrap_err().reason, Reason::Unsupported);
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
