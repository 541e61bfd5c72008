//! Parses and matches the table names in a manifest, in which the wildcard `*` matches any text.

use std::mem::take;

use penstock_crds::{Problem, Reason};

use super::{Name, Result};

#[derive(Debug)]
pub struct Pattern {
    schema: Glob,
    name: Glob,
}

/// One part of a pattern, stored as the literal pieces around its wildcards. For example, `log_*_v*`
/// is `["log_", "_v", ""]`.
#[derive(Debug)]
struct Glob(Vec<String>);

impl Name {
    /// Parses `name` or `schema.name`, and refuses a wildcard.
    pub fn parse(text: &str, default_schema: &str) -> Result<Self> {
        Pattern::parse(text, default_schema)?.name().ok_or_else(|| {
            invalid_name(text, "a wildcard is not allowed here")
                .fix("Name one table. If its name contains a *, put that part in double quotes.")
        })
    }
}

impl Pattern {
    /// Parses `name` or `schema.name`. Letter case is kept. Inside double quotes, `.` and `*` are
    /// ordinary characters, and `""` is a double quote.
    pub fn parse(text: &str, default_schema: &str) -> Result<Self> {
        let mut parts = Vec::new();
        let mut pieces = Vec::new();
        let mut piece = String::new();
        let mut in_quotes = false;
        // The added dot ends the last part.
        let mut chars = text.trim().chars().chain(['.']).peekable();
        while let Some(c) = chars.next() {
            match c {
                '"' if in_quotes && chars.peek() == Some(&'"') => {
                    chars.next();
                    piece.push('"');
                }
                '"' => in_quotes = !in_quotes,
                '*' if !in_quotes => pieces.push(take(&mut piece)),
                '.' if !in_quotes => {
                    pieces.push(take(&mut piece));
                    parts.push(Glob(take(&mut pieces)));
                }
                '\0' => return Err(invalid_name(text, "the name contains a NUL character")),
                c => piece.push(c),
            }
        }

        if parts.iter().any(|part| part.literal() == Some("")) {
            return Err(invalid_name(text, "the schema or the table part is empty"));
        }
        if parts.len() > 2 {
            return Err(invalid_name(text, "the name has more than two dot-separated parts"));
        }
        if in_quotes {
            return Err(invalid_name(text, "a double quote is not closed"));
        }
        let name = parts.pop().expect("the added dot ended a part");
        let schema = parts.pop().unwrap_or_else(|| Glob(vec![default_schema.into()]));
        Ok(Self { schema, name })
    }

    /// Like [`Self::parse`], but a name without a schema matches in every schema.
    pub fn in_any_schema(text: &str) -> Result<Self> {
        Self::parse(&format!("*.{text}"), "").or_else(|_| Self::parse(text, ""))
    }

    /// Returns the only name that the pattern matches, or `None` if the pattern has a wildcard.
    pub fn name(&self) -> Option<Name> {
        Some(Name::new(self.schema()?, self.name.literal()?))
    }

    /// Returns the only schema that the pattern matches, or `None` if that part has a wildcard.
    pub fn schema(&self) -> Option<&str> {
        self.schema.literal()
    }

    pub fn matches_schema(&self, schema: &str) -> bool {
        self.schema.matches(schema)
    }

    /// Whether the pattern would match the table if its schema and letter case were ignored.
    pub fn resembles(&self, table: &Name) -> bool {
        self.name.to_lowercase().matches(&table.name.to_lowercase())
    }

    pub fn to_lowercase(&self) -> Self {
        Self { schema: self.schema.to_lowercase(), name: self.name.to_lowercase() }
    }

    pub fn matches(&self, table: &Name) -> bool {
        self.schema.matches(&table.schema) && self.name.matches(&table.name)
    }

    /// Whether some name could match both patterns, even if no table has that name.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.schema.overlaps(&other.schema) && self.name.overlaps(&other.name)
    }
}

fn invalid_name(text: &str, detail: &str) -> Problem {
    Reason::InvalidSpec.at(format!("table name {text:?}"), detail).fix(
        "Write the name as table or schema.table. Put double quotes around a part that contains a dot.",
    )
}

impl Glob {
    fn to_lowercase(&self) -> Self {
        Self(self.0.iter().map(|piece| piece.to_lowercase()).collect())
    }

    /// Returns the text, if there is no wildcard.
    fn literal(&self) -> Option<&str> {
        if let [only] = &self.0[..] { Some(only) } else { None }
    }

    fn matches(&self, text: &str) -> bool {
        let [first, middle @ .., last] = &self.0[..] else { return self.literal() == Some(text) };
        let Some(mut rest) = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last))
        else {
            return false;
        };
        for piece in middle {
            let Some(offset) = rest.find(piece) else { return false };
            rest = &rest[offset + piece.len()..];
        }
        true
    }

    fn overlaps(&self, other: &Self) -> bool {
        match (&self.0[..], &other.0[..]) {
            // If both have a wildcard, only their ends can conflict, because each one's wildcard can
            // match the other's middle pieces.
            ([start, .., end], [other_start, .., other_end]) => {
                (start.starts_with(other_start) || other_start.starts_with(start))
                    && (end.ends_with(other_end) || other_end.ends_with(end))
            }
            ([literal], _) => other.matches(literal),
            _ => other.literal().is_some_and(|literal| self.matches(literal)),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn pattern(text: &str) -> Pattern {
        Pattern::parse(text, "public").unwrap()
    }

    #[test]
    fn a_star_matches_any_text_unless_it_is_quoted() {
        let matches = |text, schema, name| pattern(text).matches(&Name::new(schema, name));
        assert!(matches("*", "public", "t") && !matches("*", "app", "t"));
        assert!(matches("app_*.log_*_v*", "app_", "log_a_b_v2") && !matches("a*a", "public", "a"));
        assert!(matches(r#""a*"*"#, "public", "a*b") && !matches(r#""a*"*"#, "public", "ab"));
    }

    #[test]
    fn fuzzed_patterns() {
        let (other, name) = (pattern("app_*.*é*"), Name::new("app_é", "log_é"));
        crate::fuzz::text(&["app_*.log_*_v*", r#""a*""é".*"#], |text| {
            let Ok(parsed) = Pattern::parse(text, "public") else { return false };
            assert!(parsed.overlaps(&other) || !parsed.matches(&name));
            true
        });
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn two_patterns_overlap_if_and_only_if_a_name_matches_both(a in "[ab*]{1,4}", b in "[ab*]{1,4}") {
            let (a, b) = (pattern(&a), pattern(&b));
            let name_for = |n: u32| format!("{n:b}")[1..].replace('0', "a").replace('1', "b");
            let shared = (2..256).map(|n| Name::new("public", name_for(n))).any(|name| a.matches(&name) && b.matches(&name));
            prop_assert_eq!(a.overlaps(&b), shared);
        }
    }
}
