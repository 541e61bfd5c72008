//! Wildcards in table names: which tables they select, and which they skip.

use penstock_e2e::{Pair, Store, await_that, await_value};

use crate::support::AnyPair;

for_each_pairing!([a_wildcard_selects_new_tables_and_skips_those_that_are_unsafe,]);

fn a_wildcard_selects_new_tables_and_skips_those_that_are_unsafe(pair: AnyPair) {
    let create = |table: &str, key: &str| {
        pair.source.run(&format!(
            "CREATE TABLE {table} (id int {key}, n int); INSERT INTO {table} VALUES (1, 1), (2, 2)"
        ))
    };
    let exists = |table: &str| !pair.target.columns(table).is_empty();
    ["a", "named", "tmp_a"].iter().for_each(|table| create(table, "PRIMARY KEY"));
    pair.set_spec("tables: [{name: '*'}, {name: named, where: n > 1}], excludeTables: ['tmp_*']");
    let worker = pair.streaming();
    assert_eq!(pair.target.value("SELECT id FROM named"), "2");

    create("keyless", "NOT NULL");
    ["tmp_b", "b"].iter().for_each(|table| create(table, "PRIMARY KEY"));
    await_value("the new table", || pair.difference("b", "id, n", "true"));
    worker.await_log("keyless is not replicated. NoUsableKey");
    pair.penstock("check").finish().expect(0, &["keyless is skipped"]);
    pair.penstock("verify").finish().expect(0, &["keyless is not replicated"]);
    assert_eq!(["tmp_a", "tmp_b", "keyless"].map(exists), [false; 3]);

    // PostgreSQL would refuse this update if the table had been published.
    pair.source.run("UPDATE keyless SET n = 0; DROP TABLE b; ALTER TABLE keyless ADD PRIMARY KEY (id); UPDATE a SET n = 9");
    for table in ["keyless", "a"] {
        await_value(table, || pair.difference(table, "id, n", "true"));
    }
    await_that("the tables to be synced", || pair.is_synced());
    assert_eq!(pair.target.number("SELECT count(*) FROM b"), 2);
    worker.terminate().expect(0, &[]);
}

#[test]
fn a_wildcard_does_not_select_a_copy_of_a_restricted_table() {
    let schema = "CREATE TABLE users (id int PRIMARY KEY, name text, ssn text); CREATE TABLE orders (id int PRIMARY KEY, zone int);
                  CREATE TABLE zones (LIKE orders INCLUDING ALL)";
    let pair = Pair::new(
        schema,
        "tables: [{name: '*'}, {name: users, excludeColumns: [ssn]}, {name: orders, where: zone = 1}]",
    );
    pair.sync();
    pair.source.run("ALTER TABLE users RENAME TO old; CREATE TABLE users (LIKE old INCLUDING ALL); CREATE TABLE orders_copy (LIKE orders INCLUDING ALL)");
    pair.sync()
        .expect(0, &["old is not replicated. LooksRestricted", "orders_copy is not replicated"]);
    assert_eq!(Vec::from_iter(pair.cursors().into_keys()), ["orders", "users", "zones"]);
}

#[test]
fn a_wildcard_spans_schemas_and_leaves_out_partitions_and_its_own_copies() {
    let schema = r#"CREATE SCHEMA s1; CREATE SCHEMA s2; CREATE TABLE s1."*" (id int PRIMARY KEY); CREATE VIEW s1.v AS SELECT 1;
                    CREATE TABLE s2.p (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE s2.leaf PARTITION OF s2.p DEFAULT;
                    CREATE TABLE s2.other (id int PRIMARY KEY); INSERT INTO s2.p VALUES (1)"#;
    let pair = Pair::new(schema, r#"tables: [{name: '*.*'}], excludeTables: ['*."*"']"#);
    pair.sync();
    let tables = "SELECT concat(schemaname, '.', tablename) FROM pg_tables WHERE schemaname LIKE 's_' AND tablename !~ '^_penstock' ORDER BY 1";
    assert_eq!(pair.target.value(tables), "s2.other s2.p");
    pair.assert_mirrored("s2.p");

    let within = Pair::new(
        "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)",
        "tables: [{name: '*.*'}]",
    );
    within.edit(
        &format!("{}',", within.target.url()),
        &format!("{}', schema: copies,", within.source.url()),
    );
    within.sync();
    within.sync();
    assert_eq!(
        within.source.admin().value(
            "SELECT tablename FROM pg_publication_tables UNION ALL SELECT id::text FROM copies.t"
        ),
        "t 1"
    );
}

#[test]
fn a_wildcard_does_not_select_a_restricted_table_under_a_new_name() {
    let pair = Pair::new(
        "CREATE TABLE users (id int PRIMARY KEY, secret text); INSERT INTO users VALUES (1, 'hush'); CREATE TABLE other (n int PRIMARY KEY)",
        "tables: [{name: users, excludeColumns: [secret]}, {name: '*'}], onTableError: SuspendTable",
    );
    pair.sync();
    pair.source.run("ALTER TABLE users RENAME TO people");
    pair.penstock("run --until-synced").finish().expect(1, &["LooksRestricted", "TableNotFound"]);
    assert!(pair.target.holds("to_regclass('people') IS NULL"));
}
