//! The TPC-H tables, with data from `tpchgen-cli`, and its queries as views.

use std::fs::File;
use std::process::Command;

use tempfile::TempDir;

use crate::host::{installed, output};
use crate::postgres::Database;
use crate::store::Store;
use crate::views::View;

/// Each table, with its key, and an update of columns that the queries use.
pub const TABLES: [(&str, &str, &str); 8] = [
    (
        "region",
        "r_regionkey",
        "r_name = CASE r_name WHEN 'ASIA' THEN 'EUROPE' WHEN 'EUROPE' THEN 'AMERICA' ELSE 'ASIA' END",
    ),
    ("nation", "n_nationkey", "n_regionkey = (n_regionkey + 1) % 5"),
    ("supplier", "s_suppkey", "s_acctbal = s_acctbal + 1, s_nationkey = (s_nationkey + 1) % 25"),
    ("customer", "c_custkey", "c_acctbal = c_acctbal + 100, c_nationkey = (c_nationkey + 1) % 25"),
    (
        "part",
        "p_partkey",
        "p_size = p_size % 50 + 1, p_brand = 'Brand#' || (p_size % 5 + 1) || (p_partkey % 5 + 1)",
    ),
    (
        "partsupp",
        "ps_partkey, ps_suppkey",
        "ps_availqty = ps_availqty + 1, ps_supplycost = ps_supplycost + 1",
    ),
    ("orders", "o_orderkey", "o_orderdate = o_orderdate + 30, o_totalprice = o_totalprice + 1"),
    (
        "lineitem",
        "l_orderkey, l_linenumber",
        "l_quantity = l_quantity + 1, l_extendedprice = l_extendedprice + 1, l_shipdate = l_shipdate + 10",
    ),
];

pub fn views() -> Vec<View> {
    let queries = include_str!("queries.sql").split_terminator(";\n");
    (1..).zip(queries).map(|(number, query)| View::new(&format!("q{number}"), query)).collect()
}

/// Creates and fills the tables, and for each an empty one named `gone_TABLE`.
pub fn load(source: &Database, scale: f64) {
    let folder = TempDir::new().unwrap();
    let mut generate = Command::new(installed("tpchgen/bin/tpchgen-cli"));
    output(
        generate
            .args(["csv", "--scale-factor", &scale.to_string(), "--output-dir"])
            .arg(folder.path()),
    );
    source.run(include_str!("schema.sql"));
    let mut client = source.server.connect(&source.name);
    for (table, ..) in TABLES {
        let mut rows =
            client.copy_in(&format!("COPY {table} FROM STDIN (FORMAT csv, HEADER)")).unwrap();
        std::io::copy(
            &mut File::open(folder.path().join(format!("{table}.csv"))).unwrap(),
            &mut rows,
        )
        .unwrap();
        rows.finish().unwrap();
        source.run(&format!("CREATE TABLE gone_{table} (LIKE {table}); ANALYZE {table}"));
    }
}

/// Statements that update about half of `share` of a table's rows, delete a quarter of it, and insert the rows
/// that the last such change deleted. Each `seed` picks other rows.
pub fn change(table: &str, share: f64, seed: u64) -> String {
    let (_, key, update) = TABLES.iter().find(|(name, ..)| *name == table).unwrap();
    let chance = format!("(hashtextextended(concat_ws(',', {key}), {seed}) & 1048575) / 1048576.0");
    let (deleted, updated) = (share / 4.0, share * 3.0 / 4.0);
    format!(
        "UPDATE {table} SET {update} WHERE {chance} BETWEEN {deleted} AND {updated};
         WITH returned AS (DELETE FROM gone_{table} RETURNING *),
              inserted AS (INSERT INTO {table} TABLE returned),
              deleted AS (DELETE FROM {table} WHERE {chance} < {deleted} RETURNING *)
         INSERT INTO gone_{table} TABLE deleted;"
    )
}

/// The spec's entries for the tables.
pub fn tables_spec() -> String {
    format!("tables: [{}]", TABLES.map(|(name, ..)| format!("{{name: {name}}}")).join(", "))
}
