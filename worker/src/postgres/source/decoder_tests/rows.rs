//! Tests inserts, updates, deletes and truncates of tables that have the planned columns.

use super::fixture::*;
use super::messages::*;

#[test]
fn an_insert_carries_values_empty_text_and_nulls() {
    let changes = live(KEYED, &[insert(ORDERS, &["1", "", NULL])]);
    assert_eq!(changes.unwrap(), ["0: insert 1,,NULL"]);
}

#[test]
fn an_update_that_keeps_its_key_has_no_old_row() {
    let changes = live(KEYED, &[update(ORDERS, NO_OLD_ROW, &["1", "a", "b"])]);
    assert_eq!(changes.unwrap(), ["0: update 1,a,b"]);
}

#[test]
fn an_update_that_changes_its_key_carries_the_old_key() {
    let changes = live(KEYED, &[update(ORDERS, old_key(&["1", NULL, NULL]), &["2", "a", "b"])]);
    assert_eq!(changes.unwrap(), ["0: update 1 to 2,a,b"]);
}

#[test]
fn a_whole_old_row_is_kept_only_for_a_history_or_a_table_without_a_key() {
    let messages = [
        update(ORDERS, old_row(&["1", "a", NULL]), &["1", "b", "c"]),
        delete(ORDERS, old_row(&["1", "b", "c"])),
    ];
    assert_eq!(live(KEYED, &messages).unwrap(), ["0: update 1 to 1,b,c", "0: delete 1"]);
    for table in [KEYLESS, AUDITED] {
        assert_eq!(
            live(table, &messages).unwrap(),
            ["0: update 1,a,NULL to 1,b,c", "0: delete 1,b,c"]
        );
    }
}

#[test]
fn a_missing_old_row_is_an_unlogged_change_where_whole_rows_are_needed() {
    let messages =
        [update(ORDERS, NO_OLD_ROW, &["1", "a", "b"]), delete(ORDERS, old_key(&["1", NULL, NULL]))];
    for table in [KEYLESS, AUDITED] {
        assert_eq!(live(table, &messages).unwrap(), ["0: unlogged change"; 2]);
    }
}

#[test]
fn a_delete_carries_only_the_key() {
    let changes = live(KEYED, &[delete(ORDERS, old_key(&["1", NULL, NULL]))]);
    assert_eq!(changes.unwrap(), ["0: delete 1"]);
}

#[test]
fn a_change_without_its_key_needs_a_resync() {
    for message in [
        delete(ORDERS, old_key(&[NULL, "a", NULL])),
        update(ORDERS, NO_OLD_ROW, &[LEFT_OUT, "a", "b"]),
    ] {
        assert_eq!(live(KEYED, &[message]).unwrap(), ["0: resync"]);
    }
}

#[test]
fn an_unchanged_toast_value_stays_left_out_and_never_becomes_null() {
    let messages = [
        update(ORDERS, NO_OLD_ROW, &["1", "a", LEFT_OUT]),
        update(ORDERS, old_key(&["1", NULL, NULL]), &["2", "a", LEFT_OUT]),
    ];
    assert_eq!(live(KEYED, &messages).unwrap(), ["0: update 1,a,?", "0: update 1 to 2,a,?"]);
}

#[test]
fn an_unchanged_toast_value_is_taken_from_the_old_row_that_has_it() {
    let messages = [
        update(ORDERS, old_row(&["1", "a", "long"]), &["1", "b", LEFT_OUT]),
        update(ORDERS, old_key(&["long", NULL, NULL]), &[LEFT_OUT, "b", "c"]),
    ];
    assert_eq!(
        live(KEYED, &messages).unwrap(),
        ["0: update 1 to 1,b,long", "0: update long to long,b,c"]
    );
}

#[test]
fn the_key_comes_first_and_excluded_columns_are_dropped() {
    let table = TestTable {
        relations: &[(ORDERS, &["name", "secret", "id", "region"])],
        key: &[3, 2],
        excluded: &["secret"],
        ..KEYED
    };
    let messages = [
        insert(ORDERS, &["a", "hidden", "1", "eu"]),
        delete(ORDERS, old_key(&[NULL, NULL, "1", "eu"])),
    ];
    assert_eq!(live(table, &messages).unwrap(), ["0: insert eu,1,a", "0: delete eu,1"]);
}

#[test]
fn each_partition_has_its_own_column_order() {
    let messages = [insert(11, &["1", "a", "b"]), insert(12, &["d", "2", "c"])];
    assert_eq!(live(PARTITIONED, &messages).unwrap(), ["0: insert 1,a,b", "0: insert 2,c,d"]);
}

#[test]
fn a_truncate_reaches_each_replicated_table_once() {
    let changes =
        Stream::of(&[KEYED, PARTITIONED]).transaction(LIVE, &[truncate(&[12, 99, ORDERS, 11])]);
    assert_eq!(changes.unwrap(), ["0: truncate", "1: truncate"]);
}

#[test]
fn truncating_one_partition_removes_its_rows_or_a_gap_in_a_history() {
    assert_eq!(
        live(PARTITIONED, &[truncate(&[11])]).unwrap(),
        ["0: [RemoveRows { partition: Some(11) }]"]
    );
    let history = TestTable { is_history: true, ..PARTITIONED };
    assert_eq!(live(history, &[truncate(&[11])]).unwrap(), ["0: gap"]);
}
