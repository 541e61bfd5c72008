//! What the target must contain, worked out from the source's log alone.

use std::collections::BTreeSet;

use penstock_crds::PipelineSpec;
use penstock_crds::state::{Cursors, Sweep};

use super::world::{
    BODY, CODE, COLUMNS, EXTRA, HISTORY_TARGET, HistoryRow, ID, KEYLESS, Logged, RECORDED,
    RESHAPED, SourceRow, SourceRows, TargetRow, World, ZONE, filter_of, passes, table_index,
};
use crate::model::Plan;

/// Runs after every commit.
pub fn check_commit(world: &World) {
    check_unique_codes(world);
    let cursors = &world.target.checkpoint.as_ref().unwrap().cursors;
    for plan in &world.streamed {
        let cursor = &cursors.tables[plan.id.cursor_key()];
        if plan.is_history() {
            check_history(world, cursor.since.parse().unwrap(), position(&cursors.position));
        } else if cursor.sweep == Sweep::Synced {
            check_synced_mirror(world, cursors, plan);
        }
    }
}

/// Runs when the pipeline reports that it is synced and caught up.
pub fn check_end(world: &World, spec: &PipelineSpec) {
    for entry in spec.tables.iter().filter(|entry| entry.history.is_none()) {
        let table = table_index(&entry.name);
        let excluded = entry.exclude_columns.as_ref().unwrap();
        let is_replicated = |name: &str| {
            let lacks_extra = table != RESHAPED || world.layout.extra.is_none();
            let is_hidden = (table == KEYLESS && COLUMNS[..ZONE].contains(&name))
                || (lacks_extra && name == COLUMNS[EXTRA]);
            !is_hidden && !excluded.iter().any(|other| other == name)
        };
        let expected = selected(world.source_rows(table), entry.filter.as_deref(), is_replicated);
        let rows = &world.target.mirrors[table].as_ref().unwrap().rows;
        assert_eq!(*rows, expected, "seed {}, table {}", world.seed, entry.name);
    }

    let cursors = &world.target.checkpoint.as_ref().unwrap().cursors;
    let (_, history) = cursors.tables.iter().find(|(key, _)| key.contains(HISTORY_TARGET)).unwrap();
    let since = history.since.parse().unwrap();
    check_history(world, since, world.log_end());
    check_gaps(world);
}

fn position(text: &Option<String>) -> usize {
    text.as_ref().map_or(0, |text| text.parse().unwrap())
}

fn check_unique_codes(world: &World) {
    if !world.is_code_unique_on_target {
        return;
    }
    for mirror in world.target.mirrors[..KEYLESS].iter().flatten() {
        let codes = BTreeSet::from_iter(mirror.rows.iter().map(|row| row[CODE]));
        assert_eq!(codes.len(), mirror.rows.len(), "seed {}: a code is there twice", world.seed);
    }
}

/// Unless a refetched row is ahead of the stream, a synced table is the source's at the checkpoint.
fn check_synced_mirror(world: &World, cursors: &Cursors, plan: &Plan) {
    let table = table_index(&plan.target.name);
    let mirror = world.target.mirrors[table].as_ref().unwrap();
    let at = position(&cursors.position);
    if at < position(&cursors.horizon) || mirror.is_excused {
        return;
    }
    let stored = &cursors.tables[plan.id.cursor_key()].stamps;
    // The worker cannot know of DDL that the log does not have until it next reads the catalog.
    let layout = world.log[at].layout;
    let has_layout = layout.extra.map(|(id, _)| id)
        == stored.columns.get(EXTRA).map(|column| column.id)
        && stored
            .definition
            .iter()
            .flat_map(|it| &it.parts)
            .map(|part| part.id)
            .eq(layout.partitions);
    if table == RESHAPED && !has_layout {
        return;
    }
    let is_replicated =
        |name: &str| stored.columns.iter().any(|column| column.name == name && column.replicated);
    let expected = selected(&world.log[at].rows_after[table], filter_of(plan), is_replicated);
    assert_eq!(mirror.rows, expected, "seed {}, {:?} at position {at}", world.seed, plan.id);
}

/// The rows that pass the filter, with only the replicated columns, sorted.
fn selected(
    rows: &SourceRows,
    filter: Option<&str>,
    is_replicated: impl Fn(&str) -> bool,
) -> Vec<TargetRow> {
    let is_replicated = COLUMNS.map(is_replicated);
    let project = |row: &SourceRow| {
        std::array::from_fn(|column| is_replicated[column].then_some(row[column]))
    };
    let mut rows =
        Vec::from_iter(rows.values().filter(|row| passes(filter, row[ZONE])).map(project));
    rows.sort();
    rows
}

/// After the position where it last started, the history has each change exactly once and in order.
fn check_history(world: &World, since: usize, until: usize) {
    let rows = world.target.history.as_ref().unwrap().iter();
    let recorded = rows.filter(|row| row.action != "gap" && row.position > Some(since));
    let expected = expected_history(world, since + 1..=until);
    let recorded = Vec::from_iter(recorded.cloned());
    // A history that rejoins a running stream begins wherever the stream then is, after its gap row.
    let skipped =
        if world.may_have_gap { expected.len().saturating_sub(recorded.len()) } else { 0 };
    assert_eq!(recorded, expected[skipped..], "seed {} at {until}", world.seed);
}

/// Wherever the history skips a change it has a gap row, and it has none without a cause.
fn check_gaps(world: &World) {
    let expected = expected_history(world, 0..=world.log_end());
    let mut remaining = &expected[..];
    let mut may_skip = true;
    for row in world.target.history.as_ref().unwrap() {
        if row.action == "gap" {
            assert!(world.may_have_gap, "seed {}: a gap row has no cause", world.seed);
            may_skip = true;
            continue;
        }
        let skipped = remaining.iter().position(|expected| expected == row);
        let skipped = skipped.unwrap_or_else(|| panic!("seed {}: {row:?} is wrong", world.seed));
        assert!(skipped == 0 || may_skip, "seed {}: no gap row before {row:?}", world.seed);
        remaining = &remaining[skipped + 1..];
        may_skip = false;
    }
    assert!(remaining.is_empty() || may_skip, "seed {}: no gap row at the end", world.seed);
}

fn expected_history(world: &World, positions: impl Iterator<Item = usize>) -> Vec<HistoryRow> {
    let is_selected = |row: &Option<SourceRow>| {
        row.is_some_and(|row| passes(world.history_filter.as_deref(), row[ZONE]))
    };
    let mut rows = Vec::new();
    for position in positions.filter(|&position| world.log[position].table == RECORDED) {
        for change in &world.log[position].changes {
            let (action, record, changes) = match change {
                Logged::Truncate => ("truncate", None, None),
                Logged::Row { old, new } if is_selected(old) || is_selected(new) => {
                    match (old, new) {
                        (Some(old), Some(new)) => {
                            let changed = json(old, |column| old[column] != new[column]);
                            ("update", Some(json(new, |_| true)), Some(changed))
                        }
                        (None, Some(new)) => ("insert", Some(json(new, |_| true)), None),
                        (old, None) => ("delete", old.map(|old| json(&old, |_| true)), None),
                    }
                }
                _ => continue,
            };
            rows.push(HistoryRow {
                position: Some(position),
                action: action.into(),
                record,
                changes,
            });
        }
    }
    rows
}

/// The history has the columns `id` and `body`, as text of one character.
fn json(row: &SourceRow, is_wanted: impl Fn(usize) -> bool) -> String {
    let member = |column: usize| {
        let value = serde_json::to_string(&char::from(row[column])).unwrap();
        format!("\"{}\":{value}", COLUMNS[column])
    };
    let members = Vec::from_iter([ID, BODY].into_iter().filter(|&c| is_wanted(c)).map(member));
    format!("{{{}}}", members.join(","))
}
