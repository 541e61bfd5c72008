//! Tests input that a correct server never sends.

use penstock_crds::Reason;

use super::fixture::*;
use super::messages::*;
use crate::postgres::source::pgoutput::{self, Malformed};

#[test]
fn a_message_out_of_order_is_an_error() {
    let row = insert(ORDERS, &["1", "a", "b"]);
    for messages in [
        vec![commit(LIVE)],
        vec![truncate(&[ORDERS])],
        vec![relation(ORDERS, COLUMNS), row.clone()],
        vec![begin(LIVE, 41), row],
    ] {
        let problem = Stream::of(&[KEYED]).push(&messages).unwrap_err();
        assert_eq!(problem.reason, Reason::UnexpectedError);
    }
}

#[test]
fn a_row_with_too_few_values_has_the_rest_left_out() {
    assert_eq!(live(KEYED, &[insert(ORDERS, &["1"])]).unwrap(), ["0: insert 1,?,?"]);
}

#[test]
fn a_message_that_is_cut_short_anywhere_is_malformed() {
    for message in [
        begin(LIVE, 41),
        relation(ORDERS, COLUMNS),
        insert(ORDERS, &["1", NULL, "b"]),
        update(ORDERS, old_row(&["1", "a", "b"]), &["1", "a", LEFT_OUT]),
        delete(ORDERS, old_key(&["1", NULL, NULL])),
        truncate(&[11, 12]),
    ] {
        for length in 0..message.len() {
            assert_eq!(pgoutput::parse(&message[..length]), Err(Malformed::Truncated));
        }
    }
}

#[test]
fn an_unexpected_tag_or_a_name_that_is_not_utf8_is_malformed() {
    let id = ORDERS.to_be_bytes();
    for (message, error) in [
        (b"x".to_vec(), Malformed::Tag(b'x')),
        (wal_data(b'M', &[]), Malformed::Tag(b'M')),
        (wal_data(b'I', &[&id, &old_key(&["1"])]), Malformed::Tag(b'K')),
        (wal_data(b'D', &[&id, b"N\0\0"]), Malformed::Tag(b'N')),
        (wal_data(b'I', &[&id, b"N\0\x01z"]), Malformed::Tag(b'z')),
        (wal_data(b'R', &[&id, b"\xff\0orders\0d\0\0"]), Malformed::Name),
    ] {
        assert_eq!(pgoutput::parse(&message), Err(error));
    }
}
