//! Describes a target table that exists, or says why the pipeline cannot write to it.

use penstock_crds::{Problem, Reason};

use super::columns::{self, Columns};
use super::history;
use super::mapping::Mapping;
use crate::model::schema::{MatchedColumns, find_key_order, is_source_key};
use crate::model::{Checked, Kind, Limit, Plan, Problems, Result, Side, TargetTable, UniqueKey};
use crate::mysql::catalog::Table;
use crate::mysql::error::RAISE_PACKET;
use crate::mysql::sql::{identifier, key_names, qualified};

/// `has_checks` says whether the table has CHECK constraints.
pub fn describe(
    plan: &Plan,
    table: &Table,
    has_checks: bool,
    mapping: &Mapping,
    max_packet: usize,
) -> Checked<TargetTable> {
    check_engine(plan, table)?;
    if plan.is_history() {
        return Ok(history::describe(plan, table)?);
    }

    let matched = MatchedColumns::new(plan, columns::observe(table));
    let mut problems = Problems::default();
    let indexes = table.unique_indexes.values().filter_map(|parts| positions(parts, &matched));
    let new_key = matched.needs_key(plan).then(|| (0..plan.key_width).collect());
    let key_order = new_key.or(find_key_order(plan, indexes));
    if key_order.is_none() {
        let name = qualified(&plan.target);
        let sql = format!("ALTER TABLE {name} ADD UNIQUE ({});", key_names(plan));
        problems.push(plan.missing_key(sql));
    }
    let unique_keys = other_unique_keys(plan, table, &matched, &mut problems);
    let columns = problems.note(Columns::describe(plan, table, &matched, &unique_keys, mapping));
    let (Some(mut columns), Some(key_order)) = (columns, key_order) else { return Err(problems) };

    for (column, limits) in columns.columns.iter().zip(&mut columns.limits) {
        if may_exceed_packet(column.kind, max_packet) {
            limits.push(Limit::Packet { bytes: max_packet, remedy: RAISE_PACKET });
        }
    }
    // A patch is an upsert that leaves cells out, and constraints see the row that it would insert.
    let needed = if has_checks { (0..plan.width).collect() } else { columns.needed };
    problems.or(TargetTable {
        storage: table.created.clone(),
        estimated_rows: table.estimated_rows,
        alterations: columns.alterations,
        adopted: matched.adopted(plan),
        columns: columns.columns,
        key_order,
        scope_column: matched.scope_column.and_then(|name| Some(table.column(name)?.to_column())),
        scope_extends_key: matched.scope_extends_key(plan),
        limits: columns.limits,
        unique_keys,
        needed,
        generated: columns.generated,
        defaulted: columns.defaulted,
        auto_increment: columns.auto_increment,
        folds_key: columns.folds_key,
        ..TargetTable::default()
    })
}

/// The problem with a target table as a whole.
pub fn unusable_table(plan: &Plan, detail: impl Into<String>) -> Problem {
    Reason::TargetIncompatible
        .at(plan.target_table(), detail.into())
        .fix("Choose another target table with tables[].target.")
}

fn check_engine(plan: &Plan, table: &Table) -> Result<()> {
    if table.engine.as_deref() == Some("InnoDB") {
        return Ok(());
    }
    let detail = "the target is not an InnoDB table, so its rows cannot be committed together with the checkpoint";
    let problem = unusable_table(plan, detail);
    let is_view = table.engine.is_none();
    if is_view {
        return Err(problem);
    }
    let sql = format!("ALTER TABLE {} ENGINE = InnoDB;", qualified(&plan.target));
    Err(problem.or_sql(Side::Target, sql))
}

/// The table's unique keys other than the source's key.
///
/// An upsert updates the row that collides on any unique key, so every collision has to be foreseen.
/// A key for which that is impossible is added to `problems`.
fn other_unique_keys(
    plan: &Plan,
    table: &Table,
    matched: &MatchedColumns,
    problems: &mut Problems,
) -> Vec<UniqueKey> {
    if plan.is_keyless() {
        return Vec::new();
    }
    let is_obsolete =
        |part: &Option<String>| part.as_ref().is_some_and(|name| matched.is_obsolete(name));
    let mut keys = Vec::new();
    let obsolete_key = matched.obsolete_key(plan).map(|index| index.name);
    for (index, parts) in &table.unique_indexes {
        if obsolete_key == Some(index) {
            continue;
        }
        if let Some(mut columns) = positions(parts, matched) {
            if !is_source_key(plan, &columns) && !columns.is_empty() {
                columns.sort_unstable();
                keys.push(UniqueKey { columns, ..UniqueKey::default() });
            }
            continue;
        }
        // An index goes away when all of its columns are dropped. In a table that is the application's own,
        // the source has the same key, so rows seldom collide, and an upsert then fails instead.
        if !parts.iter().all(is_obsolete)
            && !plan.follows_objects()
            && !plan.is_reverse
            && plan.scope().is_none()
        {
            problems.push(unforeseeable_key(plan, index));
        }
    }
    keys
}

fn unforeseeable_key(plan: &Plan, index: &str) -> Problem {
    let detail = format!(
        "unique key {index} uses an expression, a prefix or a column that is not replicated"
    );
    let sql = format!("ALTER TABLE {} DROP INDEX {};", qualified(&plan.target), identifier(index));
    unusable_table(plan, detail).or_risky_sql(Side::Target, "the key is then gone", sql)
}

/// The positions of an index's columns in the plan, if every part is a whole, replicated column.
fn positions(parts: &[Option<String>], matched: &MatchedColumns) -> Option<Vec<usize>> {
    matched.positions(parts.iter().map(Option::as_deref).collect::<Option<Vec<_>>>()?)
}

fn may_exceed_packet(kind: Kind, max_packet: usize) -> bool {
    match kind {
        // A character has up to four bytes, and a byte travels as two.
        Kind::Text { max_chars: max } | Kind::Bytes { max } => {
            max.is_none_or(|max| max as usize * 4 > max_packet)
        }
        Kind::Json => true,
        _ => false,
    }
}
