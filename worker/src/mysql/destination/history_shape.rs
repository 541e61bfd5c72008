//! The columns of a history table, and the statement that creates one.

use super::mapping::TABLE_OPTIONS;
use crate::model::{HISTORY_COLUMNS, Plan};
use crate::mysql::sql::{identifier, list, qualified};

/// A position may have the name of a binlog file in it.
pub const POSITION_TYPE: &str = "varchar(400)";
/// What the first release gave such a column.
pub const SHORT_POSITION_TYPE: &str = "varchar(100)";

/// The types of `HISTORY_COLUMNS`. JSON is stored as text, because the JSON type would round numbers.
pub const TYPES: [&str; 8] = [
    "varchar(16)",
    "varchar(300)",
    "longtext",
    "longtext",
    "longtext",
    "datetime(6)",
    POSITION_TYPE,
    POSITION_TYPE,
];

pub fn create(plan: &Plan) -> String {
    let columns = HISTORY_COLUMNS.iter().zip(TYPES);
    let columns =
        list(columns.map(|(name, type_name)| format!("{} {type_name}", identifier(name))));
    format!(
        "CREATE TABLE {} (seq bigint AUTO_INCREMENT PRIMARY KEY, {columns}) {TABLE_OPTIONS} COLLATE = utf8mb4_bin",
        qualified(&plan.target)
    )
}
