//! The statements that keep a target table in the shape of its source.

use penstock_crds::Reason;
use tokio_postgres::error::SqlState;

use crate::model::{Alteration, Name, Result, Shape, Side, ValueType};
use crate::postgres::connect::Session;
use crate::postgres::error::explain;
use crate::postgres::sql::{identifier, join, literal, qualified};

pub fn drop_column(table: &Name, name: &str) -> Alteration {
    Alteration::of_column([format!(
        "ALTER TABLE {} DROP COLUMN {}",
        qualified(table),
        identifier(name)
    )])
}

pub fn rename_column(table: &Name, old: &str, new: &str) -> Alteration {
    let (table, old, new) = (qualified(table), identifier(old), identifier(new));
    Alteration::of_column([format!("ALTER TABLE {table} RENAME COLUMN {old} TO {new}")])
}

/// It has no default: the sweep brings the values, which the source may have computed row by row.
pub fn add_column(table: &Name, name: &str, declaration: &str) -> Alteration {
    Alteration::of_column([format!(
        "ALTER TABLE {} ADD COLUMN {} {declaration}",
        qualified(table),
        identifier(name)
    )])
}

/// The sweep rewrites whatever a conversion gets wrong, so the last resort is to keep no value.
pub fn retype_column(table: &Name, name: &str, declaration: &str, in_key: bool) -> Alteration {
    let (table, name) = (qualified(table), identifier(name));
    let plain = format!("ALTER TABLE {table} ALTER COLUMN {name} TYPE {declaration}");
    let through_text = format!("{plain} USING {name}::text::{declaration}");
    let emptied = (!in_key).then(|| format!("{plain} USING NULL"));
    Alteration::of_column([plain, through_text].into_iter().chain(emptied))
}

/// Gives the target's enum the labels that it lacks, where the source has them.
pub fn add_labels(source: &ValueType, target: &ValueType) -> Vec<String> {
    let target = target.base();
    match (&source.base().shape, &target.shape) {
        (Shape::Array(source), Shape::Array(target)) => add_labels(source, target),
        (Shape::Enum(needed), Shape::Enum(has)) => {
            let add = |(at, label): (usize, &String)| {
                let next = needed[at..].iter().find(|next| has.contains(next));
                let place = join(next.map(|next| format!(" BEFORE {}", literal(next))), "");
                format!(
                    "ALTER TYPE {} ADD VALUE IF NOT EXISTS {}{place}",
                    qualified(&target.name),
                    literal(label)
                )
            };
            needed.iter().enumerate().filter(|(_, label)| !has.contains(label)).map(add).collect()
        }
        _ => Vec::new(),
    }
}

pub async fn run(session: &Session, table: &Name, change: &Alteration) -> Result<()> {
    let mut failure = None;
    for statement in &change.attempts {
        let Err(error) = session.execute(statement).await else { return Ok(()) };
        let problem = explain(Side::Target, format!("target table {table}"), &error);
        // Another table that needs the same type may have made it since the survey.
        let is_made = error.code() == Some(&SqlState::DUPLICATE_OBJECT);
        if is_made || matches!(problem.reason, Reason::Blocked | Reason::TargetUnavailable) {
            return Err(problem);
        }
        failure = Some(change.refusal(problem));
    }
    failure.map_or(Ok(()), Err)
}
