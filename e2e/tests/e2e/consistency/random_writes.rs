//! Seeded random writes and kills between PostgreSQL databases, during the initial copy and after it.

use penstock_e2e::{Pair, Store};

use crate::support::{TABLE_T, assert_books_always_balance, assert_converges};

#[test]
fn a_created_table_converges() {
    assert_converges(&Pair::new("", TABLE_T), 1);
}

#[test]
fn a_table_with_another_unique_key_converges() {
    for seed in 3..=4 {
        let pair = Pair::new("", TABLE_T);
        pair.target.run("CREATE TABLE t (id int PRIMARY KEY, code int UNIQUE, body text)");
        assert_converges(&pair, seed);
    }
}

#[test]
fn the_books_balance_at_every_read_of_a_synced_target() {
    assert_books_always_balance(&Pair::new("", TABLE_T));
}
