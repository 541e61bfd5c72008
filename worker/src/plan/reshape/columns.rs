//! Traces each column in use back to the stored definition, and proves what existing rows have in it.
//!
//! PostgreSQL's catalog tells: columns have ids, and no value changes without a new data file. MySQL's
//! does not, so there the proof follows the statements in the binlog.

use penstock_crds::state::{ColumnDefinition, Definition, TableCursor, TableEdit};

use super::partitions::same_part;
use super::{constants, widening};
use crate::model::{Column, Plan, is_subsequence};

#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    /// The column has the values that it had.
    Kept { former_name: String, is_widened: bool },
    /// The column is new, and existing rows all have this value in it. `None` is NULL.
    Added(Option<String>),
}

enum Origin {
    Stored { name: String, may_be_retyped: bool },
    New(Option<String>),
}

/// Returns the fate of each carried column.
pub fn trace(
    plan: &Plan,
    cursor: &TableCursor,
    stored: &Definition,
    current: &Definition,
    edits: &[TableEdit],
) -> Option<Vec<Fate>> {
    let is_rewritten = current
        .parts
        .iter()
        .any(|part| same_part(stored, part).is_some_and(|old| old.file != part.file));
    // A generated column changes with the columns that it is computed from, even unused ones.
    let is_modification = |edit: &TableEdit| matches!(edit, TableEdit::ModifyColumn { .. });
    if plan.carried.iter().any(|column| column.generated) && edits.iter().any(is_modification) {
        return None;
    }
    let mut fates = Vec::new();
    for (position, (column, now)) in plan.carried.iter().zip(&current.columns).enumerate() {
        let origin = match column.id {
            0 => origin_in_log(column, edits)?,
            _ => origin_in_catalog(plan, column, cursor, stored, current)?,
        };
        let in_key = position < plan.key_width;
        let in_filter = plan.is_input(position);
        let fate = match origin {
            Origin::New(value) if !in_key && !in_filter && !is_rewritten && !column.generated => {
                Fate::Added(value)
            }
            Origin::New(_) => return None,
            Origin::Stored { name, may_be_retyped } => {
                // A column that an expression replaces may be there a second time, as an input.
                let mut namesakes = (0..stored.columns.len())
                    .filter(|&index| is_same_name(column, &stored.columns[index].name, &name));
                let index =
                    if position < plan.width { namesakes.next() } else { namesakes.next_back() }?;
                let old = &stored.columns[index];
                let is_widened = old.declaration != now.declaration;
                let was_replicated =
                    cursor.stamps.columns.iter().any(|c| c.name == old.name && c.replicated);
                let is_sound = keeps_values(column, old, now)
                    && !(is_rewritten && old.revision != now.revision)
                    && (!is_widened || (may_be_retyped && !in_key && !in_filter))
                    && (was_replicated || position >= plan.width)
                    && (!in_key || keeps_key(cursor, index == position, old, now));
                is_sound.then(|| Fate::Kept { former_name: old.name.clone(), is_widened })?
            }
        };
        // A name that passes from one column to another would mislead both the target and the stream.
        let keeps_name =
            matches!(&fate, Fate::Kept { former_name, .. } if *former_name == column.name);
        let was_taken = cursor
            .stamps
            .columns
            .iter()
            .any(|old| old.name.to_lowercase() == column.name.to_lowercase());
        if !keeps_name && was_taken {
            return None;
        }
        fates.push(fate);
    }
    Some(fates)
}

/// A source without column ids also ignores case in column names.
fn is_same_name(column: &Column, one: &str, other: &str) -> bool {
    one == other || (column.id == 0 && one.to_lowercase() == other.to_lowercase())
}

fn keeps_values(column: &Column, old: &ColumnDefinition, now: &ColumnDefinition) -> bool {
    // Outside strict mode, MySQL's NOT NULL replaces the NULLs that there are.
    let may_replace_nulls = column.id == 0 && old.nullable && !now.nullable;
    old.traits == now.traits
        && is_subsequence(&old.labels, &now.labels)
        && !may_replace_nulls
        && (old.declaration == now.declaration
            || widening::widens(&old.declaration, &now.declaration))
}

/// The stream finds an old row's key by its name, or by its place if only that name differs. That holds
/// for one change, so a key is not renamed while the backlog of an earlier change is left.
fn keeps_key(
    cursor: &TableCursor,
    keeps_place: bool,
    old: &ColumnDefinition,
    now: &ColumnDefinition,
) -> bool {
    keeps_place
        && old.labels == now.labels
        && (old.name == now.name || cursor.refetch_until.is_none())
}

fn origin_in_catalog(
    plan: &Plan,
    column: &Column,
    cursor: &TableCursor,
    stored: &Definition,
    current: &Definition,
) -> Option<Origin> {
    if let Some(old) = cursor.stamps.columns.iter().find(|old| old.id == column.id) {
        return Some(Origin::Stored { name: old.name.clone(), may_be_retyped: true });
    }
    // A new partition is copied, so only the others have to agree on the value.
    let parts = plan.source.parts.iter().zip(&current.parts);
    let mut values = parts.filter(|(_, now)| same_part(stored, now).is_some()).map(|(part, _)| {
        part.added_values.iter().find(|(name, _)| *name == column.name).map(|(_, value)| value)
    });
    let first = values.next().flatten();
    let is_usable = values.all(|value| value == first)
        && first.is_none_or(|value| constants::is_portable(column, value));
    is_usable.then(|| Origin::New(first.cloned()))
}

/// Follows a column backwards through the edits. After two modifications, its values may have passed
/// through a narrower type.
fn origin_in_log(column: &Column, edits: &[TableEdit]) -> Option<Origin> {
    let mut name = &column.name;
    let mut modifications = 0;
    for edit in edits.iter().rev() {
        let is_it = |other: &String| is_same_name(column, other, name);
        match edit {
            TableEdit::AddColumn { name, default } if is_it(name) && modifications == 0 => {
                return constants::of_statement(column, default.as_deref()).map(Origin::New);
            }
            TableEdit::AddColumn { name, .. } | TableEdit::DropColumn { name } if is_it(name) => {
                return None;
            }
            TableEdit::ModifyColumn { name } if is_it(name) => modifications += 1,
            TableEdit::RenameColumns(pairs) => match pairs.iter().find(|(_, new)| is_it(new)) {
                Some((old, _)) => name = old,
                None if pairs.iter().any(|(old, _)| is_it(old)) => return None,
                None => {}
            },
            _ => {}
        }
    }
    (modifications <= 1)
        .then(|| Origin::Stored { name: name.clone(), may_be_retyped: modifications == 1 })
}
