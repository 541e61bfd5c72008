//! Schemas that were not designed for Penstock: benchmarks', extensions' and random ones.
//! `SEEDS=10..50` tries other random schemas.

use std::process::Command;

use fastrand::Rng;
use penstock_e2e::{Database, Engine, Link, Pair, Store, installed, output};

use crate::support::{AnyPair, seeds};

for_each_engine!([sysbench_replicates_and_verifies,]);

mod random {
    use super::a_random_schema_replicates_or_is_refused_by_name;

    for_each_pairing!([a_random_schema_replicates_or_is_refused_by_name,]);
}

const EVERYTHING: &str = "tables: [{name: '*'}]";
const NAMES: [&str; 16] = [
    "select",
    "Order",
    "user",
    "a b",
    "a.b",
    "q\"q",
    "b`b",
    "it's",
    "back\\slash",
    "100%",
    "$1",
    "?",
    "é世",
    "-- x",
    "a < b",
    "*",
];
/// For PostgreSQL and for MySQL, and a value that both read.
const TYPES: [[&str; 3]; 10] = [
    ["smallint", "tinyint", "-7"],
    ["bigint", "bigint unsigned", "9007199254740993"],
    ["numeric(30, 10)", "decimal(30, 10)", "-0.0000000001"],
    ["real", "float", "1.1"],
    ["varchar(9)", "varchar(9)", "' é '"],
    ["text", "mediumtext", "'a''b'"],
    ["bytea", "blob", "'abc'"],
    ["timestamptz", "datetime(3)", "'2024-02-29 01:02:03.5'"],
    ["date", "date", "'1000-01-01'"],
    ["jsonb", "json", "'{\"a\": [1, null]}'"],
];

fn sysbench_replicates_and_verifies(pair: AnyPair) {
    let url = pair.source.url();
    let [.., user, host, port, database] = Vec::from_iter(url.split(['/', '@', ':']))[..] else {
        panic!("{url}")
    };
    let driver = pair.source.dialect("pgsql", "mysql");
    if pair.source.engine() != Engine::Postgres {
        pair.source.run(&format!("GRANT ALL ON {database}.* TO {user}"));
    }
    let sysbench = |step: &str| {
        let mut command = Command::new(installed("clients/usr/bin/sysbench"));
        let options = [
            ("host", host),
            ("port", port),
            ("user", user),
            ("password", Database::PASSWORD),
            ("db", database),
        ];
        command.args(options.map(|(name, value)| format!("--{driver}-{name}={value}")));
        command.args([
            &format!("--db-driver={driver}"),
            "--tables=2",
            "--table-size=500",
            "--events=200",
            "./oltp_write_only.lua",
            step,
        ]);
        let libraries = installed("clients/usr/lib/x86_64-linux-gnu");
        output(
            command
                .env("MARIADB_PLUGIN_DIR", libraries.join("libmariadb3/plugin"))
                .env("LD_LIBRARY_PATH", libraries)
                .current_dir(installed("clients/usr/share/sysbench")),
        );
    };
    sysbench("prepare");
    pair.set_spec(EVERYTHING);
    pair.sync();
    sysbench("run");
    pair.sync();
    pair.source.reconnect();
    ["sbtest1", "sbtest2"]
        .iter()
        .for_each(|table| pair.difference(table, "id, k, trim(c), trim(pad)", "true").unwrap());
    pair.assert_verified();
}

#[test]
fn pgbench_is_refused_for_its_table_without_a_key_until_that_logs_whole_rows() {
    let pair = Link::join(
        Database::source(penstock_e2e::Server::shared_source()),
        Engine::Mariadb.target(),
        "",
        "tables: [{name: pgbench_history}, {name: 'pgbench_*'}]",
    );
    output(&mut pair.source.pgbench("--initialize --foreign-keys"));
    pair.assert_stalls(&["NoUsableKey", "pgbench_history"]);
    pair.source.log_whole_rows("pgbench_history");
    pair.sync();
    output(&mut pair.source.pgbench("--no-vacuum --transactions=200"));
    pair.sync();
    pair.difference("pgbench_history", "aid, delta", "true").unwrap();
    pair.penstock("verify").finish().expect(0, &["matches"]);
}

#[test]
fn extension_types_arrive_as_they_are_or_as_text() {
    let extensions = "CREATE EXTENSION citext; CREATE EXTENSION hstore; CREATE EXTENSION ltree; CREATE EXTENSION cube; CREATE EXTENSION isn";
    let columns = "id, a, b, c, d";
    let own = Pair::new("", EVERYTHING);
    [&own.source, &own.target].iter().for_each(|database| database.admin().run(extensions));
    let other = Link::join(own.source.admin(), Engine::Mysql.target(), "", EVERYTHING);
    own.source.run(
        "CREATE TABLE t (id citext PRIMARY KEY, a hstore, b ltree, c cube, d isbn13);
         INSERT INTO t VALUES ('Key', 'k => NULL, \"a b\" => 1', 'top.leaf', '(1, 2), (3, 4.5)', '978-0-393-04002-9')",
    );
    for sql in ["", "INSERT INTO t SELECT 'new', a, b, c, d FROM t; UPDATE t SET id = upper(id)"] {
        own.source.run(sql);
        own.sync();
        other.sync();
        own.difference("t", columns, "true").unwrap();
        other.difference("t", columns, "true").unwrap();
    }
    own.assert_verified();
    other.assert_verified();
}

fn quoted(store: &dyn Store, name: &str) -> String {
    let quote = store.dialect("\"", "`");
    format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2)))
}

/// `serial` keeps names apart, and some are as long as the source allows.
fn name(random: &mut Rng, serial: usize, longest: usize) -> String {
    let stem = NAMES[random.usize(..NAMES.len())];
    match random.u8(..8) {
        0 => format!("{:x<longest$}", format!("Long{serial} ")),
        _ if serial < NAMES.len() => NAMES[serial].into(),
        _ => format!("{stem}{serial}"),
    }
}

fn a_random_schema_replicates_or_is_refused_by_name(pair: AnyPair) {
    let (source, target) = (&pair.source, &pair.target);
    pair.set_spec(EVERYTHING);
    for seed in seeds(&pair) {
        eprintln!("seed {seed}");
        let (random, mut tables) = (&mut Rng::with_seed(seed), Vec::new());
        let longest = if source.engine() == Engine::Postgres { 63 } else { 64 };
        for (at, width) in [2, 9, 20, 150].into_iter().enumerate() {
            let table = name(random, (seed as usize + 4) * 4 + at, longest);
            // One name that is too long for the target would keep all of a wide table from being tried.
            let longest = if width < 10 { longest } else { 63 };
            let column = |at| {
                (quoted(source, &name(random, at, longest)), TYPES[random.usize(..TYPES.len())])
            };
            let columns = Vec::from_iter((0..width).map(column));
            let (own, key) = (quoted(source, &table), &columns[0].0);
            let list = |form: &dyn Fn(&String, &[&str; 3]) -> String| {
                Vec::from_iter(columns[1..].iter().map(|(name, kind)| form(name, kind))).join(", ")
            };
            let definitions =
                list(&|name, kind| format!("{name} {}", source.dialect(kind[0], kind[1])));
            let values = list(&|_, kind| kind[2].into());
            source.run(&format!("CREATE TABLE {own} ({key} int PRIMARY KEY, {definitions}); INSERT INTO {own} VALUES (1, {values}), (2, {values})"));
            let nulls = list(&|name, _| format!("{name} = NULL"));
            tables.push((table, format!("INSERT INTO {own} VALUES (3, {values}); UPDATE {own} SET {nulls}, {key} = 4 WHERE {key} = 1; DELETE FROM {own} WHERE {key} = 2")));
        }
        let first = pair.penstock("run --until-synced").finish();
        // A table that the target cannot store makes each command fail, after it has done its work.
        let status = i32::from(first.printed.contains("is not replicated"));
        let printed = first.expect(status, &[]).printed;
        tables.iter().for_each(|(_, changes)| source.run(changes));
        pair.penstock("run --until-synced").finish().expect(status, &[]);
        for (table, _) in &tables {
            if !target.holds(&format!("count(*) = 2 FROM {}", quoted(target, table))) {
                let is_refusal = |line: &str| {
                    line.contains("is not replicated")
                        && line.contains("63 bytes")
                        && line.contains(&table.replace('"', "\"\""))
                };
                assert!(printed.lines().any(is_refusal), "{table}\n{printed}");
            }
        }
        let compared = pair.penstock("verify").finish().expect(status, &["matches source table"]);
        assert!(!compared.printed.contains("differs"), "{}", compared.printed);
    }
}
