//! What a logged statement does to a replicated table. The log has only its text.
//!
//! A statement is harmless if it does not name the table, or is known to leave its rows alone.

use std::cell::OnceCell;

use sqlparser::tokenizer::Token;

use super::event::Query;
use crate::model::{Column, Plan};
use crate::mysql::source::tokens::{is_keyword, statement_tokens};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Nothing,
    Truncated,
    /// By DML in statement format.
    Written,
    /// It is another table now, or its rows or the columns in use may have changed.
    Altered,
}

/// The first words of the clauses of an ALTER TABLE that change no row and no column.
const IDLE_CLAUSES: &[&str] = &[
    "algorithm",
    "analyze",
    "auto_increment",
    "avg_row_length",
    "character",
    "charset",
    "check",
    "coalesce",
    "collate",
    "comment",
    "compression",
    "default",
    "disable",
    "enable",
    "encryption",
    "engine",
    "force",
    "key_block_size",
    "lock",
    "optimize",
    "order",
    "partition",
    "rebuild",
    "remove",
    "reorganize",
    "row_format",
    "stats_auto_recalc",
    "stats_persistent",
    "stats_sample_pages",
];
const INDEX_WORDS: &[&str] =
    &["check", "constraint", "foreign", "fulltext", "index", "key", "primary", "spatial", "unique"];
const MODIFIERS: &[&str] = &[
    "concurrent",
    "delayed",
    "exists",
    "high_priority",
    "if",
    "ignore",
    "into",
    "low_priority",
    "not",
    "online",
    "or",
    "replace",
    "table",
    "tables",
];

pub struct Statement<'a> {
    query: Query<'a>,
    database: String,
    lower_case: String,
    /// `None` if the text is not UTF-8, or cannot be cut into words.
    tokens: OnceCell<Option<Vec<Token>>>,
    folds_names: bool,
}

impl<'a> Statement<'a> {
    pub fn new(query: Query<'a>, folds_names: bool) -> Self {
        Self {
            database: String::from_utf8_lossy(query.database).into(),
            lower_case: String::from_utf8_lossy(&query.sql).to_ascii_lowercase(),
            tokens: OnceCell::new(),
            query,
            folds_names,
        }
    }

    pub fn effect(&self, plan: &Plan) -> Effect {
        let table = &plan.source.name;
        let may_name = |name: &str| {
            let parts = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            parts.map(str::to_ascii_lowercase).all(|part| self.lower_case.contains(&part))
        };
        if !may_name(&table.name) && !may_name(&table.schema) {
            return Effect::Nothing;
        }
        let in_reach = may_name(&table.schema) || self.is_same(&self.database, &table.schema);
        match self.tokens.get_or_init(|| statement_tokens(str::from_utf8(&self.query.sql).ok()?)) {
            Some(tokens) => self.effect_of(tokens, plan),
            None if may_name(&table.name) && in_reach => Effect::Altered,
            None => Effect::Nothing,
        }
    }

    fn effect_of(&self, tokens: &[Token], plan: &Plan) -> Effect {
        let Some((Token::Word(verb), rest)) = tokens.split_first() else { return Effect::Nothing };
        let subject = &rest[rest.iter().take_while(|token| is_keyword(token, MODIFIERS)).count()..];
        let modifiers = &rest[..rest.len() - subject.len()];
        let has = |word: &str| modifiers.iter().any(|token| is_keyword(token, &[word]));
        let before =
            |words: &[&str]| rest.split(|token| is_keyword(token, words)).next().unwrap_or(rest);
        let (is_subject, anywhere) =
            (self.after_name(subject, plan), |tokens| self.names(tokens, plan));
        let when = |holds: bool, effect| if holds { effect } else { Effect::Nothing };

        match verb.value.to_ascii_lowercase().as_str() {
            "truncate" => when(
                is_subject.is_some(),
                if self.query.temporary { Effect::Altered } else { Effect::Truncated },
            ),
            "insert" | "replace" => when(is_subject.is_some(), Effect::Written),
            "update" => when(anywhere(before(&["set"])), Effect::Written),
            "delete" => when(anywhere(before(&["where"])), Effect::Written),
            "load" | "with" => when(anywhere(rest), Effect::Written),
            "create" | "drop" if self.is_database(subject, plan) => {
                when(is_keyword(&tokens[0], &["drop"]) || has("replace"), Effect::Altered)
            }
            "create" => {
                when(has("table") && !has("exists") && is_subject.is_some(), Effect::Altered)
            }
            "drop" | "rename" => {
                when((has("table") || has("tables")) && anywhere(rest), Effect::Altered)
            }
            "alter" if has("table") => match is_subject {
                Some(clauses) => when(has("ignore") || !is_idle(clauses, plan), Effect::Altered),
                // Another table can take its name, or swap a partition with it.
                None => {
                    let takes =
                        |at: usize| is_keyword(&subject[at], &["rename", "to", "as", "table"]);
                    let named = (0..subject.len())
                        .any(|at| takes(at) && self.after_name(&subject[at + 1..], plan).is_some());
                    when(named, Effect::Altered)
                }
            },
            // MariaDB's SET STATEMENT ... FOR.
            "set" => rest
                .iter()
                .position(|token| is_keyword(token, &["for"]))
                .map_or(Effect::Nothing, |at| self.effect_of(&rest[at + 1..], plan)),
            "alter" | "analyze" | "flush" | "grant" | "optimize" | "release" | "revoke"
            | "savepoint" => Effect::Nothing,
            _ => when(anywhere(rest), Effect::Altered),
        }
    }

    fn is_same(&self, a: &str, b: &str) -> bool {
        a == b || self.folds_names && a.to_lowercase() == b.to_lowercase()
    }

    fn is_database(&self, tokens: &[Token], plan: &Plan) -> bool {
        let Some((what, rest)) = tokens.split_first() else { return false };
        is_keyword(what, &["database", "schema"])
            && rest.iter().filter_map(name).any(|name| self.is_same(name, &plan.source.name.schema))
    }

    /// What follows the plan's table, if the tokens start with its name.
    fn after_name<'t>(&self, tokens: &'t [Token], plan: &Plan) -> Option<&'t [Token]> {
        let (schema, table, rest) = match tokens {
            [schema, Token::Period, table, rest @ ..] => (name(schema)?, name(table)?, rest),
            [table, rest @ ..] => (&*self.database, name(table)?, rest),
            [] => return None,
        };
        (self.is_same(schema, &plan.source.name.schema)
            && self.is_same(table, &plan.source.name.name))
        .then_some(rest)
    }

    fn names(&self, tokens: &[Token], plan: &Plan) -> bool {
        let starts_name = |at: &usize| *at == 0 || tokens[at - 1] != Token::Period;
        (0..tokens.len())
            .filter(starts_name)
            .any(|at| self.after_name(&tokens[at..], plan).is_some())
    }
}

/// Under ANSI_QUOTES a name may stand in double quotes.
fn name(token: &Token) -> Option<&str> {
    match token {
        Token::Word(word) => Some(&word.value),
        Token::DoubleQuotedString(name) => Some(name),
        _ => None,
    }
}

/// Whether the clauses of an ALTER TABLE leave the rows, and the columns in use, as they are.
fn is_idle(clauses: &[Token], plan: &Plan) -> bool {
    let mut depth = 0;
    let is_separator = |token: &Token| {
        depth += i32::from(*token == Token::LParen) - i32::from(*token == Token::RParen);
        depth == 0 && *token == Token::Comma
    };
    // The first `count` words of a clause, or any in a list, are the columns that it is about.
    let mentions = |clause: &[Token], count: usize, columns: &[Column]| {
        let noise = |token: &&Token| is_keyword(token, &["column", "if", "not", "exists"]);
        let mut words = clause.iter().skip_while(noise).peekable();
        let count = if words.peek() == Some(&&Token::LParen) { usize::MAX } else { count };
        let is_used =
            |word: &str| columns.iter().any(|c| c.name.to_lowercase() == word.to_lowercase());
        words.take(count).filter_map(name).any(is_used)
    };
    clauses.split(is_separator).all(|clause| match clause {
        [] => true,
        [verb, ..] if is_keyword(verb, IDLE_CLAUSES) => true,
        [verb, what, ..] if is_keyword(what, &["partition"]) => is_keyword(verb, &["add"]),
        [verb, what, ..]
            if is_keyword(verb, &["add", "drop", "rename"]) && is_keyword(what, INDEX_WORDS) =>
        {
            true
        }
        // A minimal image leaves out a key that took its default, so the default must stay.
        [verb, rest @ ..] if is_keyword(verb, &["alter"]) => !mentions(rest, 1, plan.key()),
        [verb, what, rest @ ..] if is_keyword(verb, &["rename"]) => {
            is_keyword(what, &["column"]) && !mentions(rest, 3, &plan.carried)
        }
        [verb, rest @ ..] if is_keyword(verb, &["change"]) => !mentions(rest, 2, &plan.carried),
        [verb, rest @ ..] => {
            is_keyword(verb, &["add", "drop", "modify"]) && !mentions(rest, 1, &plan.carried)
        }
    })
}
