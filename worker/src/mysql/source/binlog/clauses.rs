//! What the clauses of an ALTER TABLE do.

use sqlparser::tokenizer::Token;

use crate::model::{Column, Plan};
use crate::mysql::source::tokens::{is_keyword, name, outside_brackets};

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
        && each(clauses).all(|clause| match clause {
            [] => true,
            [verb, ..] if is_keyword(verb, IDLE_CLAUSES) => true,
            [verb, what, ..] if is_keyword(what, &["partition"]) => is_keyword(verb, &["add"]),
            [verb, what, ..]
                if is_keyword(verb, &["add", "drop", "rename"])
                    && is_keyword(what, INDEX_WORDS) =>
            {
                !is_keyword(what, &["primary"])
            }
            _ if let Some((old, new)) = rename(clause) => {
                !in_use(old) && !is_taken_up(new) && !derives
            }
            // A minimal image leaves out a key that took its default, so the default must stay.
            [verb, rest @ ..] if is_keyword(verb, &["alter"]) => {
                !subjects(rest).any(|word| among(plan.key(), word))
            }
            [verb, rest @ ..] if is_keyword(verb, &["add"]) => !subjects(rest).any(is_taken_up),
            [verb, rest @ ..] => {
                (is_keyword(verb, &["drop"]) || is_keyword(verb, &["modify"]) && !derives)
                    && !subjects(rest).any(in_use)
            }
        })
}

/// Whether the table has the same rows afterwards, whatever became of their columns.
pub fn keep_rows(clauses: &[Token]) -> bool {
    each(clauses).all(|clause| match clause {
        [verb, what, ..] if is_keyword(what, &["partition", "tablespace"]) => {
            is_keyword(verb, &["add"]) || is_keyword(verb, IDLE_CLAUSES)
        }
        [verb, what, ..] if is_keyword(verb, &["rename"]) => {
            is_keyword(what, &["column", "index", "key"])
        }
        _ => true,
    })
}

/// Whether they add a foreign key that does more than restrict.
pub fn add_cascade(clauses: &[Token]) -> bool {
    clauses.windows(2).any(|pair| {
        is_keyword(&pair[0], &["delete", "update"]) && is_keyword(&pair[1], &["cascade", "set"])
    })
}

/// Each renamed column's old name and new.
pub fn renames(clauses: &[Token]) -> Vec<(String, String)> {
    each(clauses).filter_map(rename).map(|(old, new)| (old.into(), new.into())).collect()
}

fn each(clauses: &[Token]) -> impl Iterator<Item = &[Token]> {
    clauses.split(outside_brackets(|token| *token == Token::Comma))
}

fn rename(clause: &[Token]) -> Option<(&str, &str)> {
    match (clause, without_noise(clause.get(1..)?)) {
        ([verb, ..], [old, new, ..]) if is_keyword(verb, &["change"]) => name(old).zip(name(new)),
        ([verb, what, ..], [old, _, new])
            if is_keyword(verb, &["rename"]) && is_keyword(what, &["column"]) =>
        {
            name(old).zip(name(new))
        }
        _ => None,
    }
}

/// The column that a clause is about, or every word of its list of columns.
fn subjects(rest: &[Token]) -> impl Iterator<Item = &str> {
    let rest = without_noise(rest);
    rest.iter()
        .take(if rest.first() == Some(&Token::LParen) { usize::MAX } else { 1 })
        .filter_map(name)
}

fn without_noise(tokens: &[Token]) -> &[Token] {
    &tokens[tokens
        .iter()
        .take_while(|token| is_keyword(token, &["column", "if", "not", "exists"]))
        .count()..]
}
