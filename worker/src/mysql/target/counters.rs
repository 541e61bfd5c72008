//! At a cutover, makes the target's AUTO_INCREMENT, and its MariaDB sequences, go on where the
//! source's counters left off.

use crate::engine::Counter;
use crate::model::{Generator, Kind, Mirror, Plan, Result, Side, TargetTable};
use crate::mysql::catalog;
use crate::mysql::error::explain;
use crate::mysql::session::Session;
use crate::mysql::sql::{identifier, qualified};

/// Whether the column has AUTO_INCREMENT, or can be given it. Only one that leads an index can.
fn counts(plan: &Plan, table: Option<&TargetTable>, at: usize) -> bool {
    let is_integer = |kind| matches!(kind, Kind::Integer { .. });
    match table {
        Some(TargetTable { auto_increment: Some(column), .. }) => *column == at,
        Some(table) => {
            plan.created()
                && table.key_order.first() == Some(&at)
                && is_integer(table.columns[at].kind)
        }
        None => at == 0 && plan.key_width > 0 && is_integer(plan.written()[at].kind),
    }
}

/// AUTO_INCREMENT is one table's, and goes up by one.
pub fn carries(plan: &Plan, table: Option<&TargetTable>, generator: &Generator) -> bool {
    let is_alike = generator
        .plain_sequence()
        .is_some_and(|one| one.increment == 1 && !one.is_shared && !one.cycles);
    table.is_some_and(|table| table.defaulted.contains(&generator.at))
        || is_alike && counts(plan, table, generator.at)
}

pub async fn advance(
    session: &mut Session,
    Mirror { plan, target }: &Mirror,
    counters: &[Counter],
) -> Result<()> {
    if counters.is_empty() {
        return Ok(());
    }
    let defaults = catalog::computed_defaults(session, &[&plan.target]).await?.concat();
    for Counter { generator, next } in counters {
        let (Some(next), column) = (*next, &target.columns[generator.at]) else { continue };
        let default = defaults.iter().find(|(name, _)| *name == column.name);
        let ascends = generator.plain_sequence().is_some_and(|sequence| sequence.increment > 0);
        let sql = if let Some((sequence, _)) =
            default.and_then(|(_, text)| catalog::drawn_sequence(text))
        {
            // It never moves a sequence back.
            format!("DO SETVAL({}, {next}, 0)", qualified(&sequence))
        } else if ascends && default.is_none() && counts(plan, Some(target), generator.at) {
            let Some(sql) = raise(session, plan, &column.name, next.max(1)).await? else {
                continue;
            };
            sql
        } else {
            continue;
        };
        session
            .execute(&sql)
            .await
            .map_err(|error| explain(Side::Target, plan.target_table(), &error))?;
    }
    Ok(())
}

/// The statement that has the column go on from `next`. The server keeps it past the table's own rows.
async fn raise(
    session: &mut Session,
    plan: &Plan,
    column: &str,
    next: i128,
) -> Result<Option<String>> {
    let Some(mut table) = catalog::tables(session, &[&plan.target]).await?.pop().flatten() else {
        return Ok(None);
    };
    let alter = format!("ALTER TABLE {}", qualified(&plan.target));
    if table.columns.iter().any(|found| found.is_counter) {
        let is_behind = catalog::auto_increment(session, &plan.target).await? < next;
        let is_ours = table.column(column).is_some_and(|found| found.is_counter);
        return Ok((is_behind && is_ours).then(|| format!("{alter} AUTO_INCREMENT = {next}")));
    }
    table.load_definitions(session, &plan.target).await?;
    let found = table.column(column).filter(|found| !found.has_default);
    Ok(found.and_then(|found| found.definition.as_ref()).map(|definition| {
        let (name, definition) = (identifier(column), definition.changed(None, false));
        format!("{alter} MODIFY {name} {definition} AUTO_INCREMENT, AUTO_INCREMENT = {next}")
    }))
}
