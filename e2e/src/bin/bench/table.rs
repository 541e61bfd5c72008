//! A workload's table, and the queries that show that it arrived intact.

use penstock_e2e::{Engine, Store};

/// A row is written to this table last, so its arrival on the target ends a run.
pub const MARKS: &str = "marks";

pub struct Table {
    pub name: String,
    /// The columns to compare, which must print alike on the source and the target.
    pub columns: String,
}

impl Table {
    /// A query for the source and one for the target, which must give the same result.
    pub fn check(&self, source: &dyn Store, target: &dyn Store) -> [String; 2] {
        [source, target].map(|store| checksum_query(store, &self.columns, &self.name))
    }
}

/// A query for the count and a checksum of some rows, which every database computes alike.
pub fn checksum_query(store: &dyn Store, columns: &str, rows: &str) -> String {
    let hex = format!("left(md5(concat_ws(',', {columns})), 7)");
    let number = match store.engine() {
        Engine::Postgres => format!("('x' || {hex})::bit(28)::int"),
        _ => format!("CAST(conv({hex}, 16, 10) AS UNSIGNED)"),
    };
    format!("SELECT count(*), sum({number}) FROM {rows}")
}
