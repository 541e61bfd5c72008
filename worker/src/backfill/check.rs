//! Finds what makes a Backfill unsafe or impossible, without changing anything.

use indicatif::HumanCount;
use penstock_crds::state::{BackfillCursor, TableCursor};
use penstock_crds::{BackfillSpec, Document, Reason};

use crate::config::BackfillConfig;
use crate::connector::{Backfiller, Findings};
use crate::model::backfill::{
    BackfillTable, CONTROL_TABLE, PipelineCursor, StoredBackfill, refuse,
};
use crate::model::{Result, TableId, digest};

pub async fn check<B: Backfiller>(
    BackfillConfig { id, spec, database }: &BackfillConfig,
) -> Result<(Findings, Vec<String>)> {
    let mut database = B::open(database, id, spec).await?;
    let stored = database.load().await;
    let cursor = match &stored {
        Ok(Some(stored)) => resumable(id, spec, database.table(), stored)?,
        _ => None,
    };
    if cursor.as_ref().is_some_and(BackfillCursor::is_completed) {
        return Ok((
            Findings::default(),
            vec![format!("change nothing, because Backfill {id} is complete")],
        ));
    }
    let mut findings = inspect(&mut database, spec).await?;
    if findings.problems.is_empty() {
        findings.problems.extend(stored.err());
    }
    let mut next_row = None;
    if let Some(remaining) = cursor
        .as_ref()
        .and_then(|cursor| cursor.remaining.as_ref())
        .filter(|_| findings.problems.is_empty())
    {
        next_row = database
            .boundary(remaining, 1)
            .await?
            .map(|key| format!("go on with the row WHERE {}", database.condition_for(&key)));
    }
    let BackfillTable { name, key, estimated_rows, .. } = database.table();
    let key = Vec::from_iter(key.iter().map(|column| column.name.as_str())).join(", ");
    let start = cursor.map(|cursor| format!(", from {}% on", cursor.percent())).unwrap_or_default();
    let steps = [
        format!(
            "go through about {} rows of {name} in the order of {key}{start}",
            HumanCount(*estimated_rows as u64)
        ),
        format!("run this on each chunk of them: {}", database.statement()),
        format!("keep its place in the table {}.{CONTROL_TABLE}", name.schema),
    ];
    Ok((findings, steps.into_iter().chain(next_row).collect()))
}

pub async fn inspect(database: &mut impl Backfiller, spec: &BackfillSpec) -> Result<Findings> {
    check_columns(spec, database.table())?;
    let table = database.table().name.to_string();
    for PipelineCursor { pipeline, key, cursor } in database.pipelines().await? {
        if TableId::target_in(&key) != table {
            continue;
        }
        let cursor = TableCursor::decode(&cursor).map_err(|error| {
            Reason::StateUnreadable.at(format!("the cursor of pipeline {pipeline}"), error)
        })?;
        if let Some(column) = spec.set.keys().find(|column| cursor.fed.contains_key(*column)) {
            return Err(refuse(
                format!("column {column}"),
                format!("pipeline {pipeline} writes it, and would undo the change"),
            )
            .fix("Backfill the column on the Pipeline's source instead."));
        }
    }
    let mut findings = Findings::default();
    database.inspect(spec, &mut findings).await?;
    Ok(findings)
}

pub fn require_key(BackfillTable { name, key, .. }: &BackfillTable) -> Result<()> {
    if !key.is_empty() {
        return Ok(());
    }
    Err(refuse(
        format!("table {name}"),
        "it has no key, so nothing tells which rows have been changed",
    )
    .fix("Give the table a primary key, or a unique index on NOT NULL columns."))
}

fn check_columns(spec: &BackfillSpec, table: &BackfillTable) -> Result<()> {
    require_key(table)?;
    for name in spec.set.keys() {
        let invalid = |detail: &str| refuse(format!("column {name} of {}", table.name), detail);
        let Some(column) = table.columns.iter().find(|column| column.name == *name) else {
            if name == "true" || name == "false" {
                return Err(invalid("there is no such column. kubectl reads a bare y, n, yes, no, on or off as true or false")
                    .fix(r#"Put the column's name in quotes, as in "n": n + 1. In a cluster, delete the Backfill and apply the corrected one."#));
            }
            let settable = table
                .columns
                .iter()
                .filter(|column| !column.generated && !table.key.contains(column));
            let known = Vec::from_iter(settable.map(|column| column.name.as_str())).join(", ");
            return Err(invalid("there is no such column")
                .fix(format!("Add the column first, or use one of these: {known}.")));
        };
        if column.generated {
            return Err(invalid("it is a generated column")
                .fix("Set the columns that it is computed from."));
        }
        // A row whose key changed could be met again.
        if table.key.contains(column) {
            return Err(
                invalid("it is part of the key").fix("Add another column, and fill that one.")
            );
        }
    }
    if let Some(part) = table.key.iter().find(|part| part.generated) {
        return Err(refuse(
            format!("column {} of {}", part.name, table.name),
            "it is part of the key, and is generated, so the update could change it",
        )
        .fix("Give the table a primary key of ordinary columns."));
    }
    Ok(())
}

pub fn definition(spec: &BackfillSpec, table: &BackfillTable) -> String {
    let set = Vec::from_iter(spec.set.iter().map(|(column, text)| (column, text.trim())));
    digest(&(table.name.to_string(), set, spec.filter.as_deref().map(str::trim)))
}

pub fn describe_key(table: &BackfillTable) -> Vec<String> {
    let collation = |name: Option<_>| name.map(|name| format!(" {name}")).unwrap_or_default();
    table
        .key
        .iter()
        .map(|column| {
            format!(
                "{} {}{}",
                column.name,
                column.value_type.declaration,
                collation(column.collation.clone())
            )
        })
        .collect()
}

/// Returns the stored cursor, or `None` if it is that of another change which never changed a row.
pub fn resumable(
    id: &str,
    spec: &BackfillSpec,
    table: &BackfillTable,
    stored: &StoredBackfill,
) -> Result<Option<BackfillCursor>> {
    let start_over = "To start over from the first row, give the Backfill another name, or run penstock backfill --restart. Rows that still meet the where are then changed a second time.";
    let object = format!("the cursor of Backfill {id}");
    let cursor = BackfillCursor::decode(&stored.cursor)
        .map_err(|error| Reason::StateUnreadable.at(&object, error).fix(start_over))?;
    if cursor.definition != definition(spec, table) {
        let problem = refuse(
            format!("Backfill {id}"),
            "a Backfill of this name has already changed rows, with another table, set or where",
        );
        return if stored.rows_changed == 0 {
            Ok(None)
        } else {
            Err(problem.fix(format!("Undo the edit to go on. {start_over}")))
        };
    }
    if !cursor.is_completed() && cursor.key != describe_key(table) {
        let detail = format!(
            "the table's key has changed since the Backfill began, when it was {}",
            cursor.key.join(", ")
        );
        return Err(Reason::StateUnreadable
            .at(object, detail)
            .fix(format!("Change the key back. {start_over}")));
    }
    Ok(Some(cursor))
}
