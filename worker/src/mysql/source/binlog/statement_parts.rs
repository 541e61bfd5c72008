//! Splits a logged statement into its verb, its modifiers and the name of what it acts on.

use crate::mysql::lexer::{Token, outside_brackets};

/// These words can come between a verb and its table. All are reserved, so none is a table's name.
const MODIFIERS: &[&str] = &[
    "delayed",
    "exists",
    "high_priority",
    "if",
    "ignore",
    "into",
    "low_priority",
    "not",
    "or",
    "replace",
    "table",
];

/// These words could be a table's name, so they are modifiers only in DDL, and only before TABLE.
const BEFORE_TABLE: &[&str] = &["online", "tables", "temporary"];

/// A statement split after its first words. In `DROP TEMPORARY TABLE a, b` the verb is `drop`, and the
/// subject is `a, b`.
pub struct Parts<'t> {
    pub verb: String,
    modifiers: &'t [Token],
    pub subject: &'t [Token],
    /// The modifiers and the subject together.
    pub rest: &'t [Token],
}

impl<'t> Parts<'t> {
    pub fn parse(tokens: &'t [Token]) -> Option<Self> {
        let (Token::Word(verb), rest) = tokens.split_first()? else { return None };
        let verb = verb.to_ascii_lowercase();
        // MariaDB runs the statement after SET STATEMENT ... FOR, and also the statement after ANALYZE.
        let inner_start = match (&*verb, rest.first()) {
            ("set", Some(next)) if next.is_keyword(&["statement"]) => Some(
                rest.iter().position(outside_brackets(|token| token.is_keyword(&["for"])))? + 1,
            ),
            ("analyze", _) => rest.iter().take(4).position(|token| {
                token.is_keyword(&["delete", "insert", "replace", "select", "update"])
            }),
            _ => None,
        };
        if let Some(start) = inner_start
            && start < rest.len()
        {
            return Self::parse(&rest[start..]);
        }
        let (modifiers, subject) = rest.split_at(count_modifiers(&verb, rest));
        Some(Self { verb, modifiers, subject, rest })
    }

    pub fn has(&self, modifier: &str) -> bool {
        self.modifiers.iter().any(|token| token.is_keyword(&[modifier]))
    }

    /// Returns the tokens after the verb, up to the first `keyword` outside brackets.
    pub fn before(&self, keyword: &str) -> &'t [Token] {
        let end = self.rest.iter().position(outside_brackets(|token| token.is_keyword(&[keyword])));
        &self.rest[..end.unwrap_or(self.rest.len())]
    }
}

fn count_modifiers(verb: &str, tokens: &[Token]) -> usize {
    let mut is_before_table = ["alter", "create", "drop", "rename"].contains(&verb);
    for (index, token) in tokens.iter().enumerate() {
        let is_modifier =
            token.is_keyword(MODIFIERS) || (is_before_table && token.is_keyword(BEFORE_TABLE));
        if !is_modifier {
            return index;
        }
        if token.is_keyword(&["table", "tables"]) {
            is_before_table = false;
        }
    }
    tokens.len()
}

/// Returns the database and the table name that `tokens` start with, and the tokens after that name.
pub fn split_name<'n, 't: 'n>(
    tokens: &'t [Token],
    default_database: &'n str,
) -> Option<(&'n str, &'n str, &'t [Token])> {
    match tokens {
        [schema, Token::Symbol('.'), bare, rest @ ..] => Some((schema.name()?, bare.name()?, rest)),
        [Token::Symbol('.'), bare, rest @ ..] | [bare, rest @ ..] => {
            Some((default_database, bare.name()?, rest))
        }
        [] => None,
    }
}
