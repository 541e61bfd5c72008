//! The ids of changes. Compared as text, a later change of a key has the greater id, and a redelivery has the same.

use ring::digest::{Context, SHA256};

/// For a row of the log.
pub fn of_row(began_at: i64, seq: i64) -> String {
    format!("{began_at}-{seq:016}")
}

/// For a truncate that comes before a snapshot. It sorts after the log's row `seq`, and before any row that is read there.
pub fn of_truncate(began_at: i64, seq: i64, table: &str) -> String {
    format!("{}-0{}", of_row(began_at, seq), hash(table, ""))
}

/// For a table's row as it was at `seq`.
pub fn of_read(began_at: i64, seq: i64, table: &str, record: &str) -> String {
    format!("{}-1{}", of_row(began_at, seq), hash(table, record))
}

/// A row that is read again has another `seq`, but is still the one that the user wants skipped.
pub fn is_same_change(one: &str, other: &str) -> bool {
    let content = |id| str::splitn(id, 3, '-').nth(2)?.strip_prefix('1');
    one == other || content(one).is_some_and(|own| Some(own) == content(other))
}

fn hash(table: &str, record: &str) -> String {
    let mut context = Context::new(&SHA256);
    [table, "\0", record].iter().for_each(|part| context.update(part.as_bytes()));
    hex::encode(&context.finish().as_ref()[..12])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_sort_in_the_order_of_delivery() {
        let at = 1_800_000_000;
        let ids = [
            of_row(at, 9),
            of_truncate(at, 9, "t"),
            of_read(at, 9, "t", "{}"),
            of_row(at, 10),
            of_truncate(at + 1, 0, "t"),
        ];
        assert!(ids.is_sorted(), "{ids:?}");
        assert!(is_same_change(&ids[2], &of_read(at, 12, "t", "{}")));
        assert!(!is_same_change(&ids[1], &ids[4]));
        assert!(!is_same_change(&ids[0], &ids[3]) && !is_same_change(&ids[1], &ids[2]));
    }
}
