//! Tests relations and columns that differ from the plan, and each table's start position.

use penstock_crds::Reason;

use super::fixture::*;
use super::messages::*;

#[test]
fn a_new_partition_redefines_a_mirror_and_ends_the_stream_of_a_history() {
    let messages = [relation(NEW_PARTITION, COLUMNS), insert(NEW_PARTITION, &["1", "a", "b"])];
    assert_eq!(live(PARTITIONED, &messages).unwrap(), ["0: redefined", "0: refetch 1"]);
    let history = TestTable { is_history: true, ..PARTITIONED };
    assert_eq!(live(history, &messages).unwrap_err().reason, Reason::CatalogChanged);
}

#[test]
fn the_other_tables_of_a_publication_are_ignored() {
    let history = TestTable { is_history: true, ..PARTITIONED };
    let changes = live(history, &[relation(OTHER_TABLE, &["id"]), insert(OTHER_TABLE, &["1"])]);
    assert!(changes.unwrap().is_empty());
}

#[test]
fn a_table_that_joins_gets_whole_transactions_only() {
    let mut stream = Stream::of(&[KEYED]);
    let row = || insert(ORDERS, &["1", "a", "b"]);
    stream.push(&[begin(LIVE, 1), relation(ORDERS, COLUMNS), row()]).unwrap();
    stream.put(1, &KEYED);
    let (segments, _) = stream.decode(&[row(), commit(LIVE + 1)]);
    assert_eq!(changes(&segments[0]), ["0: insert 1,a,b", "0: insert 1,a,b"]);
    assert_eq!(
        stream.transaction(LIVE + 2, &[row()]).unwrap(),
        ["0: insert 1,a,b", "1: insert 1,a,b"]
    );
}

#[test]
fn rows_from_before_a_reshape_are_refetched_however_alike_they_look() {
    let mut stream = Stream::of(&[TestTable { refetch_until: Some(LIVE), ..KEYED }]);
    let messages = [relation(ORDERS, COLUMNS), insert(ORDERS, &["1", "a", "b"])];
    assert_eq!(stream.transaction(LIVE - 1, &messages).unwrap(), ["0: refetch 1"]);
    assert_eq!(stream.transaction(LIVE, &messages).unwrap(), ["0: insert 1,a,b"]);
}

#[test]
fn an_unknown_relation_in_the_backlog_leaves_one_gap_in_each_partitioned_history() {
    let mut stream =
        Stream::of(&[AUDITED, PARTITIONED, TestTable { is_history: true, ..PARTITIONED }]);
    let messages = [relation(99, &["id"]), insert(99, &["1"]), insert(99, &["2"])];
    assert_eq!(stream.transaction(BACKLOG, &messages).unwrap(), ["2: gap"]);
}

#[test]
fn changes_before_a_tables_start_position_are_dropped_for_that_table_alone() {
    let mut stream = Stream::of(&[KEYED, TestTable { since: LIVE, ..KEYED }]);
    let messages =
        [relation(ORDERS, COLUMNS), insert(ORDERS, &["1", "a", "b"]), truncate(&[ORDERS])];
    assert_eq!(
        stream.transaction(LIVE - 1, &messages).unwrap(),
        ["0: insert 1,a,b", "0: truncate"]
    );
    assert_eq!(
        stream.transaction(LIVE, &messages).unwrap(),
        ["0: insert 1,a,b", "1: insert 1,a,b", "0: truncate", "1: truncate"]
    );
}

#[test]
fn columns_from_before_a_tables_start_position_cause_no_error() {
    let mut stream = Stream::of(&[TestTable { since: LIVE, ..KEYED }]);
    let changes =
        stream.transaction(LIVE - 1, &[relation(ORDERS, &["other"]), insert(ORDERS, &["x"])]);
    assert!(changes.unwrap().is_empty());
}

#[test]
fn after_its_columns_change_a_table_is_redefined_and_gives_only_keys() {
    for altered in [
        relation(ORDERS, &["renamed_key", "name", "note"]),
        relation(ORDERS, &["id", "name", "note", "added"]),
        relation(ORDERS, &["id", "name"]),
        relation(ORDERS, &["id", "note", "name"]),
        typed_relation(ORDERS, &[("id", TEXT), ("name", TEXT), ("note", INTEGER)]),
    ] {
        let mut stream = Stream::of(&[KEYED]);
        let row = insert(ORDERS, &["1", "a", "b"]);
        stream.transaction(BACKLOG, &[relation(ORDERS, COLUMNS), row.clone()]).unwrap();
        let changes = stream.transaction(PLANNED_AT, &[altered, row.clone(), row]);
        assert_eq!(changes.unwrap(), ["0: redefined", "0: refetch 1", "0: refetch 1"]);
    }
}

#[test]
fn a_column_that_was_dropped_since_is_skipped_in_the_backlog() {
    let messages = [
        relation(ORDERS, &["id", "dropped", "name", "note"]),
        insert(ORDERS, &["1", "x", "a", "b"]),
    ];
    assert_eq!(Stream::of(&[KEYED]).transaction(BACKLOG, &messages).unwrap(), ["0: insert 1,a,b"]);
}

#[test]
fn backlog_rows_with_renamed_reordered_or_retyped_columns_are_refetched_by_key() {
    for older in [
        relation(ORDERS, &["id", "name", "renamed"]),
        relation(ORDERS, &["id", "note", "name"]),
        typed_relation(ORDERS, &[("id", TEXT), ("name", TEXT), ("note", INTEGER)]),
    ] {
        let messages = [
            older,
            insert(ORDERS, &["1", "a", "b"]),
            update(ORDERS, old_key(&["1", NULL, NULL]), &["2", "a", "b"]),
            delete(ORDERS, old_key(&["2", NULL, NULL])),
        ];
        let changes = Stream::of(&[KEYED]).transaction(BACKLOG, &messages);
        assert_eq!(
            changes.unwrap(),
            ["0: refetch 1", "0: refetch 1", "0: refetch 2", "0: refetch 2"]
        );
    }
}

#[test]
fn a_backlog_row_with_reordered_columns_is_an_unlogged_change_in_a_table_without_a_key() {
    let messages = [relation(ORDERS, &["id", "note", "name"]), insert(ORDERS, &["1", "a", "b"])];
    assert_eq!(
        Stream::of(&[KEYLESS]).transaction(BACKLOG, &messages).unwrap(),
        ["0: unlogged change"]
    );
}

#[test]
fn a_history_keeps_a_backlog_row_from_before_a_column_was_added() {
    let messages = [relation(ORDERS, &["id", "name"]), insert(ORDERS, &["1", "a"])];
    assert_eq!(
        Stream::of(&[AUDITED]).transaction(BACKLOG, &messages).unwrap(),
        ["0: insert 1,a,?"]
    );
}
