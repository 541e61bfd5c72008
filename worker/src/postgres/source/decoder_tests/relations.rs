//! Tests relations and columns that differ from the plan, and each table's start position.

use penstock_crds::Reason;

use super::fixture::*;
use super::messages::*;

#[test]
fn a_relation_that_was_added_after_planning_makes_the_worker_plan_again() {
    let problem = live(PARTITIONED, &[relation(13, COLUMNS), insert(13, &["1", "a", "b"])])
        .unwrap_err()
        .problem;
    assert_eq!(problem.reason, Reason::CatalogChanged);
}

#[test]
fn the_other_tables_of_an_external_publication_are_ignored() {
    let mut stream = Stream::with_published(&[KEYED], &[ORDERS, 99]);
    let changes = stream.transaction(LIVE, &[relation(99, &["id"]), insert(99, &["1"])]);
    assert!(changes.unwrap().is_empty());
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
fn columns_that_change_after_planning_make_the_worker_plan_again() {
    for altered in [
        relation(ORDERS, &["id", "name", "note", "added"]),
        relation(ORDERS, &["id", "name"]),
        relation(ORDERS, &["id", "note", "name"]),
        typed_relation(ORDERS, &[("id", TEXT), ("name", TEXT), ("note", INTEGER)]),
    ] {
        let mut stream = Stream::of(&[KEYED]);
        let row = insert(ORDERS, &["1", "a", "b"]);
        stream.transaction(BACKLOG, &[relation(ORDERS, COLUMNS), row.clone()]).unwrap();
        let problem = stream.transaction(PLANNED_AT, &[altered, row]).unwrap_err().problem;
        assert_eq!(problem.reason, Reason::CatalogChanged);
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
            ["0: refetch 1", "0: refetch 1", "0: refetch 2", "0: delete 2"]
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
