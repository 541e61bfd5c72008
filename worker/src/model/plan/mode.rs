//! The three ways in which a table is replicated.

use penstock_crds::HistorySpec;

#[derive(Clone, Debug, PartialEq)]
pub enum TableMode {
    /// A mirror whose rows are matched by their key. A row can always be read from the source again.
    Keyed,
    /// A mirror whose rows are told apart only by all of their values, and may be there several times.
    Keyless,
    /// A row is appended for each change. Existing rows are not copied.
    History(HistorySpec),
}

/// The cells of a history's row. Its table also has the column `seq`, which the target fills.
pub const HISTORY_COLUMNS: [&str; 8] = [
    "action",
    "source_table",
    "key",
    "record",
    "changes",
    "committed_at",
    "position",
    "transaction_id",
];
