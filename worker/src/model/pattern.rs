//! Table names as a manifest writes them, in which `*` matches any text.

use penstock_crds::Reason;

use super::{Name, Result};

#[derive(Debug)]
pub struct Pattern {
    schema: Glob,
    name: Glob,
}

/// The texts before, between and after its stars.
#[derive(Debug)]
struct Glob(Vec<String>);

impl Pattern {
    /// Parses `name` or `schema.name`. Case is kept, and double quotes protect any character.
    pub fn parse(text: &str, default_schema: &str) -> Result<Self> {
        let invalid = |detail: &str| {
            let fix = "Write schema.table, with double quotes around a part that holds a dot.";
            Reason::InvalidSpec.at(format!("table name {text:?}"), detail).fix(fix)
        };
        let (mut parts, mut pieces, mut piece) = (Vec::new(), Vec::new(), String::new());
        let (mut chars, mut quoted) = (text.trim().chars().chain(['.']).peekable(), false);
        while let Some(c) = chars.next() {
            match c {
                '"' if quoted && chars.next_if_eq(&'"').is_some() => piece.push('"'),
                '"' => quoted = !quoted,
                '*' | '.' if !quoted => {
                    pieces.push(std::mem::take(&mut piece));
                    parts.extend((c == '.').then(|| Glob(std::mem::take(&mut pieces))));
                }
                '\0' => return Err(invalid("it holds a NUL character")),
                c => piece.push(c),
            }
        }
        let is_empty = parts.iter().any(|part| part.literal() == Some(""));
        match (parts.pop(), parts.pop()) {
            _ if is_empty => Err(invalid("a part of it is empty")),
            _ if !parts.is_empty() => Err(invalid("it has more than two parts")),
            (Some(name), schema) if !quoted => {
                Ok(Self { schema: schema.unwrap_or(Glob(vec![default_schema.into()])), name })
            }
            _ => Err(invalid("a double quote is not closed")),
        }
    }

    /// The one name that it matches, if it has no wildcard.
    pub fn name(&self) -> Option<Name> {
        Some(Name::new(self.schema()?, self.name.literal()?))
    }

    /// The one schema that it matches in, if that has no wildcard.
    pub fn schema(&self) -> Option<&str> {
        self.schema.literal()
    }

    pub fn matches_schema(&self, schema: &str) -> bool {
        self.schema.matches(schema)
    }

    /// Whether it matches a table of this name in any schema, if case is ignored.
    pub fn resembles(&self, table: &Name) -> bool {
        self.name.to_lowercase().matches(&table.name.to_lowercase())
    }

    pub fn to_lowercase(&self) -> Self {
        Self { schema: self.schema.to_lowercase(), name: self.name.to_lowercase() }
    }

    pub fn matches(&self, table: &Name) -> bool {
        self.schema.matches(&table.schema) && self.name.matches(&table.name)
    }

    /// Whether both would match some table, be there one or not.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.schema.overlaps(&other.schema) && self.name.overlaps(&other.name)
    }
}

impl Glob {
    fn to_lowercase(&self) -> Self {
        Self(self.0.iter().map(|piece| piece.to_lowercase()).collect())
    }

    fn literal(&self) -> Option<&str> {
        if let [only] = &self.0[..] { Some(only) } else { None }
    }

    fn matches(&self, text: &str) -> bool {
        let [first, middle @ .., last] = &self.0[..] else { return self.literal() == Some(text) };
        let skip = |rest: &'_ str, piece: &String| Some(rest.find(piece)? + piece.len());
        let inner = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
        inner.is_some_and(|inner| {
            middle.iter().try_fold(0, |at, piece| Some(at + skip(&inner[at..], piece)?)).is_some()
        })
    }

    fn overlaps(&self, other: &Self) -> bool {
        match (&self.0[..], &other.0[..]) {
            // The stars take whatever either needs in the middle.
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

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn two_patterns_overlap_if_and_only_if_a_name_matches_both(a in "[ab*]{1,4}", b in "[ab*]{1,4}") {
            let (a, b) = (pattern(&a), pattern(&b));
            let spell = |n: u32| format!("{n:b}")[1..].replace('0', "a").replace('1', "b");
            let shared = (2..256).map(|n| Name::new("public", spell(n))).any(|name| a.matches(&name) && b.matches(&name));
            prop_assert_eq!(a.overlaps(&b), shared);
        }
    }
}
