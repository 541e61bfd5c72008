//! Finds out which row the target rejects, by writing ever fewer of them in transactions that never commit.
//!
//! Only `check` does this. A key is a row's value, and so stays out of a worker's log and status.

use penstock_crds::{Problem, Reason};

use crate::apply::{TableWriter, Written, apply_writes, flush};
use crate::batch::{KeyedWrites, Writes};
use crate::connector::{Source, Target, TargetReader, TargetWriter};
use crate::context::Lane;
use crate::model::{Cell, Column, Result, Row, Table, Tables};

pub fn is_rejection(problem: &Problem) -> bool {
    matches!(
        problem.reason,
        Reason::TargetRejectedRow | Reason::ScopeConflict | Reason::ValueDoesNotFit
    )
}

/// Writes the source's rows with these keys. If one is rejected, the problem names its key.
pub async fn try_rows<S: Source, T: Target>(
    source: &S,
    target: &T,
    tables: &Tables,
    table: &Table,
    mut keys: &[Row],
) -> Result<()> {
    let mut problem = match write(source, target, tables, table, keys).await {
        Err(problem) if is_rejection(&problem) => problem,
        outcome => return outcome,
    };
    while keys.len() > 1 {
        let (first, second) = keys.split_at(keys.len() / 2);
        (keys, problem) = match write(source, target, tables, table, first).await {
            Err(found) => (first, found),
            Ok(()) => match write(source, target, tables, table, second).await {
                Err(found) => (second, found),
                // The rows are rejected only together.
                Ok(()) => return Err(problem),
            },
        };
        if !is_rejection(&problem) {
            return Err(problem);
        }
    }
    if let Some(key) = target.open_reader().await?.keys_as_text(table, keys).await?.first() {
        problem.detail += &format!("; the row has {}", describe_key(table, key));
    }
    Err(problem)
}

async fn write<S: Source, T: Target>(
    source: &S,
    target: &T,
    tables: &Tables,
    table: &Table,
    keys: &[Row],
) -> Result<()> {
    let Lane { mut reader, mut writer } = Lane::open(source, target, None, table.encoding).await?;
    let mut transaction = writer.begin().await?;
    let mut written = Written::default();
    let writes = Writes::Keyed(KeyedWrites { refetches: keys.into(), ..KeyedWrites::default() });
    apply_writes(
        &mut TableWriter::new(&mut transaction, tables, table, true, &mut written),
        writes,
        &mut reader,
    )
    .await?;
    flush(&mut transaction).await
}

fn describe_key(table: &Table, key: &Row) -> String {
    let part = |(column, cell): (&Column, Cell)| match cell {
        Cell::Value(value) => {
            format!("{} = {}", column.name, String::from_utf8_lossy(value).escape_debug())
        }
        Cell::Null | Cell::Absent => format!("{} = its default", column.name),
    };
    Vec::from_iter(table.plan.key().iter().zip(key.cells()).map(part)).join(", ")
}
