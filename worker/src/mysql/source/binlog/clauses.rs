//! What the clauses of an ALTER TABLE do.

use crate::model::{Column, Plan};
use crate::mysql::lexer::{Token, outside_brackets};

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
    "row_format",
    "stats_auto_recalc",
    "stats_persistent",
    "stats_sample_pages",
];
const INDEX_WORDS: &[&str] =
    &["check", "constraint", "foreign", "fulltext", "index", "key", "primary", "spatial", "unique"];

/// Whether they leave the rows, the columns in use and the selection as they are.
pub fn are_idle(clauses: &[Token], plan: &Plan) -> bool {
    let among = |columns: &[Column], word: &str| {
        columns.iter().any(|c| c.name.to_lowercase() == word.to_lowercase())
    };
    let in_use = |word: &str| among(&plan.carried, word);
    let is_taken_up =
        |word: &str| in_use(word) || plan.takes_new_columns && !among(&plan.source.columns, word);
    // A generated column changes with the columns that it is made of.
    let derives = plan.carried.iter().any(|column| column.generated);
    !add_cascade(clauses)
        && keep_engine(clauses)
        && each(clauses).all(|clause| match clause {
            [] => true,
            [verb, ..] if verb.is_keyword(&["reorganize"]) => has_ranges(clause),
            [verb, ..] if verb.is_keyword(IDLE_CLAUSES) => true,
            [verb, what, ..] if what.is_keyword(&["partition"]) => verb.is_keyword(&["add"]),
            [verb, what, ..]
                if verb.is_keyword(&["add", "drop", "rename"]) && what.is_keyword(INDEX_WORDS) =>
            {
                !what.is_keyword(&["primary"])
            }
            _ if let Some((old, new)) = rename(clause) => {
                !in_use(old) && !is_taken_up(new) && !derives
            }
            // A minimal image leaves out a key that took its default, so the default must stay.
            [verb, rest @ ..] if verb.is_keyword(&["alter"]) => {
                !subjects(rest).any(|word| among(plan.key(), word))
            }
            [verb, rest @ ..] if verb.is_keyword(&["add"]) => !subjects(rest).any(is_taken_up),
            [verb, rest @ ..] => {
                (verb.is_keyword(&["drop"]) || verb.is_keyword(&["modify"]) && !derives)
                    && !subjects(rest).any(in_use)
            }
        })
}

/// Whether the table has the same rows afterwards, whatever became of their columns.
pub fn keep_rows(clauses: &[Token]) -> bool {
    keep_engine(clauses)
        && each(clauses).all(|clause| match clause {
            [verb, ..] if verb.is_keyword(&["reorganize"]) => has_ranges(clause),
            [verb, what, ..] if what.is_keyword(&["partition", "tablespace"]) => {
                verb.is_keyword(&["add"]) || verb.is_keyword(IDLE_CLAUSES)
            }
            [verb, what, ..] if verb.is_keyword(&["rename"]) => {
                what.is_keyword(&["column", "index", "key"])
            }
            _ => true,
        })
}

/// The server refuses to reorganise ranges into less than they covered. With lists it goes ahead, and
/// drops the rows that no new partition takes.
fn has_ranges(clause: &[Token]) -> bool {
    clause.windows(2).any(|pair| pair[0].is_keyword(&["less"]) && pair[1].is_keyword(&["than"]))
}

/// A way through BLACKHOLE and back empties the table. The option may stand anywhere among others.
fn keep_engine(clauses: &[Token]) -> bool {
    each(clauses).all(|clause| {
        let is_about_column = clause.first().is_some_and(|verb| {
            verb.is_keyword(&["add", "change", "drop", "modify", "rename", "alter"])
        });
        let mut words = clause.iter().filter(|token| **token != Token::Symbol('='));
        while !is_about_column && words.any(|token| token.is_keyword(&["engine"])) {
            if !words
                .next()
                .and_then(Token::name)
                .is_some_and(|name| name.eq_ignore_ascii_case("innodb"))
            {
                return false;
            }
        }
        true
    })
}

/// Whether they add a foreign key that does more than restrict.
pub fn add_cascade(clauses: &[Token]) -> bool {
    clauses.windows(2).any(|pair| {
        pair[0].is_keyword(&["delete", "update"]) && pair[1].is_keyword(&["cascade", "set"])
    })
}

/// Each renamed column's old name and new.
pub fn renames(clauses: &[Token]) -> Vec<(String, String)> {
    each(clauses).filter_map(rename).map(|(old, new)| (old.into(), new.into())).collect()
}

fn each(clauses: &[Token]) -> impl Iterator<Item = &[Token]> {
    // The partitions that are reorganised are a list with commas of its own.
    let is_one = clauses.first().is_some_and(|verb| verb.is_keyword(&["reorganize"]));
    clauses.split(outside_brackets(move |token| !is_one && *token == Token::Symbol(',')))
}

fn rename(clause: &[Token]) -> Option<(&str, &str)> {
    match (clause, without_noise(clause.get(1..)?)) {
        ([verb, ..], [old, new, ..]) if verb.is_keyword(&["change"]) => old.name().zip(new.name()),
        ([verb, what, ..], [old, _, new])
            if verb.is_keyword(&["rename"]) && what.is_keyword(&["column"]) =>
        {
            old.name().zip(new.name())
        }
        _ => None,
    }
}

/// The column that a clause is about, or every word of its list of columns.
fn subjects(rest: &[Token]) -> impl Iterator<Item = &str> {
    let rest = without_noise(rest);
    rest.iter()
        .take(if rest.first() == Some(&Token::Symbol('(')) { usize::MAX } else { 1 })
        .filter_map(Token::name)
}

fn without_noise(tokens: &[Token]) -> &[Token] {
    &tokens[tokens
        .iter()
        .take_while(|token| token.is_keyword(&["column", "if", "not", "exists"]))
        .count()..]
}
