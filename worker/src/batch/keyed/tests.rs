use proptest::prelude::*;

use super::*;

/// Maps a key to a large value and a filter value. A row passes while the filter value is odd.
type Table = BTreeMap<u8, (u8, u8)>;

#[derive(Clone, Debug)]
enum Op {
    Write { key: u8, new_key: u8, large: Option<u8>, filter_value: Option<u8> },
    Delete(u8),
    Truncate,
}

fn op() -> impl Strategy<Value = Op> {
    let write = (
        0..4u8,
        prop::option::weighted(0.2, 0..4u8),
        any::<Option<u8>>(),
        prop::option::weighted(0.9, 0..4u8),
    );
    prop_oneof![
        30 => write.prop_map(|(key, moved, large, filter_value)| Op::Write { key, new_key: moved.unwrap_or(key), large, filter_value }),
        6 => (0..4u8).prop_map(Op::Delete),
        1 => Just(Op::Truncate),
    ]
}

fn row(cells: &[Option<u8>]) -> Row {
    let cells = cells
        .iter()
        .map(|c| c.as_ref().map_or(Cell::Absent, |c| Cell::Value(std::slice::from_ref(c))));
    RowBuffer::default().row(cells)
}

fn cell(row: &Row, column: usize) -> Option<u8> {
    match row.cells().nth(column) {
        Some(Cell::Value(value)) => Some(value[0]),
        _ => None,
    }
}

/// Runs `op` on the source, and returns what its log would carry.
fn run(source: &mut Table, op: Op) -> Option<(Action, FilterResult)> {
    let result = |filter_value: Option<u8>| match filter_value {
        None => FilterResult::Unknown,
        Some(filter_value) if filter_value % 2 == 1 => FilterResult::Selected,
        Some(_) => FilterResult::FilteredOut,
    };
    match op {
        Op::Truncate => {
            source.clear();
            Some((Action::Truncate, FilterResult::Selected))
        }
        Op::Delete(key) => source
            .remove(&key)
            .map(|_| (Action::Delete { old: row(&[Some(key)]) }, FilterResult::Selected)),
        Op::Write { key, new_key, .. } if key != new_key && source.contains_key(&new_key) => None,
        Op::Write { key, new_key, large, filter_value } => {
            let before = source.remove(&key);
            let base = before.unwrap_or_default();
            let after = (large.unwrap_or(base.0), filter_value.unwrap_or(base.1));
            source.insert(new_key, after);
            Some(match before {
                None => (
                    Action::Insert { new: row(&[new_key, after.0, after.1].map(Some)) },
                    result(Some(after.1)),
                ),
                Some(_) => {
                    let old = (key != new_key).then(|| row(&[Some(key)]));
                    (
                        Action::Update { old, new: row(&[Some(new_key), large, filter_value]) },
                        result(filter_value),
                    )
                }
            })
        }
    }
}

fn selected(source: &Table) -> BTreeMap<u8, u8> {
    source.iter().filter(|(_, row)| row.1 % 2 == 1).map(|(key, row)| (*key, row.0)).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, ..crate::seeded() })]
    #[test]
    fn a_merged_batch_leaves_what_the_source_selects(batches in prop::collection::vec(prop::collection::vec(op(), 0..12), 1..5)) {
        let layout = || Layout { key_width: 1, width: 2, needed: vec![], can_patch: true, has_cascades: false };
        let (mut source, mut target) = (Table::new(), BTreeMap::new());
        for batch in batches {
            let mut merged = KeyedBatch::new(layout());
            for (action, result) in batch.into_iter().filter_map(|op| run(&mut source, op)) {
                merged.push(&action, result);
            }
            let mut writes = merged.finish().unwrap_or_default();
            let key = |row: &Row| cell(row, 0).unwrap();
            if writes.truncate {
                target.clear();
            }
            target.retain(|k, _| writes.deletes.iter().all(|row| key(row) != *k));
            for row in writes.inserts.iter().chain(&writes.updates) {
                prop_assert_eq!(row.cells().count(), 2, "the filter's own column is projected away");
                target.insert(key(row), cell(row, 1).unwrap());
            }
            writes.refetches.extend(writes.patches.into_iter().filter(|row| !target.contains_key(&key(row))));
            for key in writes.refetches.iter().map(key) {
                target.remove(&key);
                target.extend(selected(&source).remove_entry(&key));
            }
            prop_assert_eq!(&target, &selected(&source));
        }
    }
}
