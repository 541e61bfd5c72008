//! At a cutover, advances the target's AUTO_INCREMENT columns and MariaDB sequences to where the source's
//! id generators stopped.

use crate::connector::{Counter, FreeSequence};
use crate::model::{Generator, Kind, Plan, Result, Sequence, Side, Table, TargetTable};
use crate::mysql::catalog::{self, Attribute};
use crate::mysql::error::explain;
use crate::mysql::sequences::{self, ComputedDefault};
use crate::mysql::session::Session;
use crate::mysql::sql::{identifier, qualified};

/// Whether the column has AUTO_INCREMENT or can be given it, which only the first column of an index can.
/// `table` is `None` if the target table has yet to be created.
fn can_auto_increment(plan: &Plan, table: Option<&TargetTable>, column: usize) -> bool {
    let is_integer = |kind| matches!(kind, Kind::Integer { .. });
    match table {
        Some(TargetTable { auto_increment: Some(existing), .. }) => *existing == column,
        Some(table) => {
            plan.created()
                && table.key_order.first() == Some(&column)
                && is_integer(table.columns[column].kind)
        }
        None => column == 0 && plan.key_width > 0 && is_integer(plan.written()[column].kind),
    }
}

/// Whether the target column will generate ids after a cutover. AUTO_INCREMENT can replace only a
/// sequence that belongs to one table, counts up by one and does not cycle.
pub fn carries(plan: &Plan, table: Option<&TargetTable>, generator: &Generator) -> bool {
    let has_default = table.is_some_and(|table| table.defaulted.contains(&generator.column));
    let is_like_auto_increment =
        generator.plain_sequence().is_some_and(Sequence::is_like_auto_increment);
    has_default || (is_like_auto_increment && can_auto_increment(plan, table, generator.column))
}

pub async fn advance(session: &mut Session, table: &Table, counters: &[Counter]) -> Result<()> {
    if counters.is_empty() {
        return Ok(());
    }
    let plan = &table.plan;
    let defaults = sequences::computed_defaults(session, &[&plan.target]).await?.concat();
    for counter in counters {
        if let Some(sql) = advance_statement(session, table, counter, &defaults).await? {
            let advanced = session.execute(&sql).await;
            advanced.map_err(|error| explain(Side::Target, plan.target_table(), &error))?;
        }
    }
    Ok(())
}

pub async fn advance_free(
    session: &mut Session,
    free: &FreeSequence,
    may_create: bool,
) -> Result<()> {
    let name = qualified(&free.name);
    if catalog::tables(session, &[&free.name]).await?.pop().flatten().is_none() {
        if !may_create {
            return Ok(());
        }
        session
            .command(&format!("CREATE SEQUENCE {name} {}", sequences::clauses(&free.sequence)))
            .await?;
    }
    session.command(&format!("DO SETVAL({name}, {}, 0)", free.next)).await
}

/// Returns the statement that advances one id generator, or `None` if there is nothing to advance.
async fn advance_statement(
    session: &mut Session,
    Table { plan, target, .. }: &Table,
    Counter { generator, next }: &Counter,
    defaults: &[ComputedDefault],
) -> Result<Option<String>> {
    let Some(next) = *next else { return Ok(None) };
    let column = &target.columns[generator.column].name;
    if let Some(default) = defaults.iter().find(|default| default.column == *column) {
        // SETVAL never moves a sequence back.
        let call = default.nextval_call();
        return Ok(call.map(|call| format!("DO SETVAL({}, {next}, 0)", qualified(&call.sequence))));
    }
    let ascends = generator.plain_sequence().is_some_and(|sequence| sequence.increment > 0);
    if !ascends || !can_auto_increment(plan, Some(target), generator.column) {
        return Ok(None);
    }
    auto_increment_statement(session, plan, column, next.max(1)).await
}

/// Returns the statement that makes the column count on from `next`, and adds AUTO_INCREMENT if needed.
/// The server itself keeps the counter above the ids that the table already has.
async fn auto_increment_statement(
    session: &mut Session,
    plan: &Plan,
    column: &str,
    next: i128,
) -> Result<Option<String>> {
    let Some(mut table) = catalog::tables(session, &[&plan.target]).await?.pop().flatten() else {
        return Ok(None);
    };
    let alter = format!("ALTER TABLE {}", qualified(&plan.target));
    if table.columns.iter().any(|found| found.is_auto_increment) {
        let is_behind = sequences::auto_increment(session, &plan.target).await? < next;
        let is_this_column = table.column(column).is_some_and(|found| found.is_auto_increment);
        return Ok(
            (is_behind && is_this_column).then(|| format!("{alter} AUTO_INCREMENT = {next}"))
        );
    }
    table.load_definitions(session, &plan.target).await?;
    let Some(Attribute { has_default: false, definition: Some(definition), .. }) =
        table.column(column)
    else {
        return Ok(None);
    };
    let name = identifier(column);
    let definition = definition.changed(None, false);
    Ok(Some(format!("{alter} MODIFY {name} {definition} AUTO_INCREMENT, AUTO_INCREMENT = {next}")))
}
