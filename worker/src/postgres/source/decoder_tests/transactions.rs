//! Tests how transactions become segments and positions.

use super::fixture::*;
use super::messages::*;

#[test]
fn a_small_transaction_is_handed_over_only_at_its_commit() {
    let mut stream = Stream::of(&[KEYED]);
    let (segments, transactions) = stream.decode(&[
        begin(LIVE, 41),
        relation(ORDERS, COLUMNS),
        insert(ORDERS, &["1", "a", "b"]),
    ]);
    assert!(segments.is_empty() && transactions.is_empty());

    let (segments, transactions) = stream.decode(&[commit(LIVE + 8)]);
    assert_eq!(ends(&segments), [Some(position(LIVE + 8))]);
    assert_eq!(changes(&segments[0]), ["0: insert 1,a,b"]);
    assert!(segments[0].committed_at.is_some());
    assert_eq!(transactions, [41]);
}

#[test]
fn whole_transactions_share_a_segment_that_ends_at_the_last_commit() {
    let mut stream = Stream::of(&[KEYED]);
    stream.push(&[relation(ORDERS, COLUMNS)]).unwrap();
    stream.push(&[begin(2000, 41), insert(ORDERS, &["1", "a", "b"]), commit(2008)]).unwrap();
    stream.push(&[begin(2100, 42), insert(ORDERS, &["2", "a", "b"]), commit(2108)]).unwrap();
    stream.push(&[begin(2200, 43), commit(2208)]).unwrap();
    let (segments, transactions) =
        stream.decode(&[begin(2300, 44), insert(ORDERS, &["3", "a", "b"])]);
    assert_eq!(ends(&segments), [Some(position(2208))]);
    assert_eq!(changes(&segments[0]), ["0: insert 1,a,b", "0: insert 2,a,b"]);
    assert_eq!(transactions, [41, 42]);
}

#[test]
fn a_keepalive_moves_the_position_only_forwards_and_only_between_transactions() {
    let mut stream = Stream::of(&[KEYED]);
    assert!(stream.decode(&[keepalive(START - 1), keepalive(START)]).0.is_empty());
    assert_eq!(ends(&stream.decode(&[keepalive(150)]).0), [Some(position(150))]);
    assert!(stream.decode(&[begin(LIVE, 41), keepalive(LIVE + 100)]).0.is_empty());
    assert_eq!(ends(&stream.decode(&[commit(LIVE + 8)]).0), [Some(position(LIVE + 8))]);
}

#[test]
fn a_large_transaction_comes_in_parts_and_only_the_last_has_a_position() {
    let mut stream = Stream::of(&[KEYED]);
    let large = "x".repeat(1 << 20);
    stream.push(&[relation(ORDERS, COLUMNS)]).unwrap();
    stream.push(&[begin(2000, 41), insert(ORDERS, &["1", "a", "b"]), commit(2008)]).unwrap();

    let (segments, transactions) =
        stream.decode(&[begin(2100, 42), insert(ORDERS, &["2", "a", &large])]);
    assert_eq!(ends(&segments), [Some(position(2008)), None]);
    assert_eq!(segments[1].changes.len(), 1);
    assert_eq!(transactions, [41, 42]);

    // An empty part keeps the target's open transaction alive.
    let (segments, _) = stream.decode(&[keepalive(3000)]);
    assert_eq!(ends(&segments), [None]);
    assert!(segments[0].changes.is_empty());

    let (segments, transactions) = stream.decode(&[insert(ORDERS, &["3", "a", "b"]), commit(2108)]);
    assert_eq!(ends(&segments), [Some(position(2108))]);
    assert_eq!(changes(&segments[0]), ["0: insert 3,a,b"]);
    assert_eq!(transactions, [42]);
}

#[test]
fn changes_name_their_transaction_for_a_history_and_not_for_a_mirror_with_a_key() {
    let messages = [
        begin(0x7D0, 41),
        relation(ORDERS, COLUMNS),
        insert(ORDERS, &["1", "a", "b"]),
        commit(0x7D8),
    ];
    let (segments, _) = Stream::of(&[KEYED]).decode(&messages);
    assert_eq!(segments[0].changes[0].origin, None);

    let (segments, _) = Stream::of(&[AUDITED]).decode(&messages);
    let origin = segments[0].changes[0].origin.as_ref().unwrap();
    assert_eq!(origin.id, "41");
    assert_eq!(origin.position, "0/7D0");
    assert_eq!(origin.committed_at.to_string(), "2000-01-01T00:00:01Z");
}

#[test]
fn type_and_replication_origin_messages_are_ignored() {
    let messages =
        [wal_data(b'O', &[&[0; 8], b"node\0"]), wal_data(b'Y', &[&[0; 4], b"public\0mood\0"])];
    assert!(live(KEYED, &messages).unwrap().is_empty());
}
