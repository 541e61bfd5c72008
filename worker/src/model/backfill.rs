//! What a Backfill needs to know of its table, and the checks on its SQL that are the same for every database.

use penstock_crds::{BackfillSpec, Problem, Reason};
use sqlparser::dialect::Dialect;
use sqlparser::tokenizer::Token;

use super::{Column, Name, Result, filter_text};

/// The control table. It is in the schema of the table that is changed.
pub const CONTROL_TABLE: &str = "_penstock_backfills";

pub struct BackfillTable {
    pub name: Name,
    pub columns: Vec<Column>,
    /// In the order of its index. It is empty if the table has no key.
    pub key: Vec<Column>,
    pub estimated_rows: i64,
}

/// A Backfill's row in the control table.
pub struct StoredBackfill {
    pub cursor: String,
    pub rows_changed: i64,
}

/// One table's cursor, as a Pipeline has stored it in the same database.
pub struct PipelineCursor {
    pub pipeline: String,
    pub key: String,
    pub cursor: String,
}

pub enum ChunkOutcome {
    /// With the number of rows that all chunks have changed so far.
    Committed(i64),
    /// Nothing was changed, because another session holds a lock.
    GaveWay,
}

/// How far one replica or replication slot has got, in bytes of the WAL.
pub struct Follower {
    pub name: String,
    pub position: i64,
}

pub fn refuse(object: impl std::fmt::Display, detail: impl std::fmt::Display) -> Problem {
    Reason::InvalidBackfill.at(object, detail)
}

/// No row has been read yet, so the server's `message` can quote only the spec.
pub fn rejected(table: &Name, message: &str) -> Problem {
    refuse(format!("the UPDATE of {table}"), format!("the server rejects it: {message}"))
        .fix(r#"Correct set or where, which are SQL. Text needs its own quotes inside YAML's, as in "'new'". In a cluster, delete the Backfill and apply the corrected one."#)
}

pub fn denied_elsewhere(problem: Problem) -> Problem {
    problem.fix("Grant the user the privilege that the message names, such as SELECT on each table that a subquery reads.")
}

pub fn fenced(id: &str) -> Problem {
    Reason::Fenced
        .at(format!("Backfill {id}"), "another worker has taken it over")
        .fix("No action is needed. That worker goes on from here.")
}

/// Returns the tokens of `text`, unless it is more than one expression or could affect the SQL around it.
pub fn expression(dialect: &dyn Dialect, object: &str, text: &str) -> Result<Vec<Token>> {
    let invalid = |detail: &str| {
        refuse(object, detail).fix("Write one SQL expression, with no comment and no semicolon.")
    };
    let tokens = filter_text::tokenize(dialect, "it", text).map_err(|detail| invalid(&detail))?;
    let mut depth = 0;
    for token in &tokens {
        match token {
            Token::LParen | Token::LBracket => depth += 1,
            Token::RParen | Token::RBracket => depth -= 1,
            Token::Comma if depth == 0 => return Err(invalid("it is more than one expression")),
            _ => {}
        }
    }
    Ok(tokens)
}

/// Each of the spec's expressions, with what a message calls it.
pub fn expressions(spec: &BackfillSpec) -> impl Iterator<Item = (String, &String)> {
    let set = spec.set.iter().map(|(column, text)| (format!("spec.set.{column}"), text));
    set.chain(spec.filter.iter().map(|text| ("spec.where".into(), text)))
}

/// The SET clause's assignments, and the condition.
pub fn clauses(spec: &BackfillSpec, identifier: fn(&str) -> String) -> (String, String) {
    let assignments =
        spec.set.iter().map(|(column, text)| format!("{} = ({})", identifier(column), text.trim()));
    (
        Vec::from_iter(assignments).join(", "),
        format!("({})", spec.filter.as_deref().map_or("TRUE", str::trim)),
    )
}
