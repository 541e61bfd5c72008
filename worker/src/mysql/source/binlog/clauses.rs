//! Works out what the clauses of an ALTER TABLE do.

use crate::model::{Column, Plan};
use crate::mysql::lexer::{Token, outside_brackets};

/// A clause that starts with one of these words changes no row and no column.
pub const HARMLESS_CLAUSES: &[&str] = &[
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
    "row_format",
    "stats_auto_recalc",
    "stats_persistent",
    "stats_sample_pages",
];
pub const INDEX_WORDS: &[&str] =
    &["check", "constraint", "foreign", "fulltext", "index", "key", "primary", "spatial", "unique"];

/// Whether the clauses leave the rows, the columns in use and the set of replicated columns unchanged.
pub fn are_harmless(clauses: &[Token], plan: &Plan) -> bool {
    !add_cascade(clauses)
        && keep_engine(clauses)
        && each(clauses).all(|clause| is_harmless(clause, plan))
}

pub fn is_harmless(clause: &[Token], plan: &Plan) -> bool {
    let is_among = |columns: &[Column], name: &str| {
        columns.iter().any(|column| column.name.to_lowercase() == name.to_lowercase())
    };
    let in_use = |name: &str| is_among(&plan.carried, name);
    let would_be_used = |name: &str| {
        in_use(name) || (plan.takes_new_columns && !is_among(&plan.source.columns, name))
    };
    // A generated column changes with the columns that it is computed from, even unused ones.
    let has_generated = plan.carried.iter().any(|column| column.generated);

    let [verb, rest @ ..] = clause else { return true };
    let next_is = |keywords: &[&str]| rest.first().is_some_and(|next| next.is_keyword(keywords));
    if verb.is_keyword(&["reorganize"]) {
        has_ranges(clause)
    } else if verb.is_keyword(HARMLESS_CLAUSES) {
        true
    } else if next_is(&["partition"]) {
        verb.is_keyword(&["add"])
    } else if verb.is_keyword(&["add", "drop", "rename"]) && next_is(INDEX_WORDS) {
        !next_is(&["primary"])
    } else if let Some((old, new)) = rename(clause) {
        !would_be_used(old) && !would_be_used(new) && !has_generated
    } else if verb.is_keyword(&["alter"]) {
        // A minimal row image leaves out a key column that took its default, so that default must stay.
        !subjects(rest).any(|name| is_among(plan.key(), name))
    } else if verb.is_keyword(&["add"]) {
        !subjects(rest).any(would_be_used)
    } else if verb.is_keyword(&["drop"]) || (verb.is_keyword(&["modify"]) && !has_generated) {
        // A column that the plan does not know may have been added a moment ago.
        !subjects(rest).any(would_be_used)
    } else {
        false
    }
}

/// Whether the table has the same rows afterwards, even if their columns change.
pub fn keep_rows(clauses: &[Token]) -> bool {
    keep_engine(clauses)
        && each(clauses).all(|clause| match clause {
            [verb, ..] if verb.is_keyword(&["reorganize"]) => has_ranges(clause),
            [verb, what, ..] if what.is_keyword(&["partition", "tablespace"]) => {
                verb.is_keyword(&["add"]) || verb.is_keyword(HARMLESS_CLAUSES)
            }
            [verb, what, ..] if verb.is_keyword(&["rename"]) => {
                what.is_keyword(&["column", "index", "key"])
            }
            _ => true,
        })
}

/// The server refuses to reorganise RANGE partitions into a smaller range. It allows that for LIST
/// partitions, and drops the rows that no new partition accepts.
fn has_ranges(clause: &[Token]) -> bool {
    clause.windows(2).any(|pair| pair[0].is_keyword(&["less"]) && pair[1].is_keyword(&["than"]))
}

/// Changing the engine to BLACKHOLE and back empties the table. ENGINE can be anywhere among the options.
pub fn keep_engine(clauses: &[Token]) -> bool {
    for clause in each(clauses) {
        let is_about_column = clause.first().is_some_and(|verb| {
            verb.is_keyword(&["add", "change", "drop", "modify", "rename", "alter"])
        });
        if is_about_column {
            continue;
        }
        let mut words = clause.iter().filter(|token| **token != Token::Symbol('='));
        while let Some(word) = words.next() {
            if word.is_keyword(&["engine"]) {
                let engine = words.next().and_then(Token::name);
                if !engine.is_some_and(|name| name.eq_ignore_ascii_case("innodb")) {
                    return false;
                }
            }
        }
    }
    true
}

/// Whether the clauses add a foreign key with CASCADE or SET NULL.
pub fn add_cascade(clauses: &[Token]) -> bool {
    clauses.windows(2).any(|pair| {
        pair[0].is_keyword(&["delete", "update"]) && pair[1].is_keyword(&["cascade", "set"])
    })
}

/// Returns the old and the new name of each renamed column.
pub fn renames(clauses: &[Token]) -> Vec<(String, String)> {
    each(clauses).filter_map(rename).map(|(old, new)| (old.into(), new.into())).collect()
}

pub fn each(clauses: &[Token]) -> impl Iterator<Item = &[Token]> {
    // REORGANIZE PARTITION is one clause, although its list of partitions has commas.
    let is_one = clauses.first().is_some_and(|verb| verb.is_keyword(&["reorganize"]));
    clauses.split(outside_brackets(move |token| !is_one && *token == Token::Symbol(',')))
}

pub fn rename(clause: &[Token]) -> Option<(&str, &str)> {
    match (clause, skip_optional_words(clause.get(1..)?)) {
        ([verb, ..], [old, new, ..]) if verb.is_keyword(&["change"]) => old.name().zip(new.name()),
        ([verb, what, ..], [old, _, new])
            if verb.is_keyword(&["rename"]) && what.is_keyword(&["column"]) =>
        {
            old.name().zip(new.name())
        }
        _ => None,
    }
}

/// Returns the column that a clause is about or, for a list in brackets, every word from there on.
fn subjects(rest: &[Token]) -> impl Iterator<Item = &str> {
    let rest = skip_optional_words(rest);
    let is_list = rest.first() == Some(&Token::Symbol('('));
    let count = if is_list { rest.len() } else { 1 };
    rest.iter().take(count).filter_map(Token::name)
}

pub fn skip_optional_words(tokens: &[Token]) -> &[Token] {
    let is_optional = |token: &&Token| token.is_keyword(&["column", "if", "not", "exists"]);
    &tokens[tokens.iter().take_while(is_optional).count()..]
}

/// Whether one of these keywords is among the tokens, outside any brackets.
pub fn has_word(tokens: &[Token], words: &[&str]) -> bool {
    tokens.iter().any(outside_brackets(|token| token.is_keyword(words)))
}
