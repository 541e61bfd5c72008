//! `followForeignKeys`: a filter on one table restricts every table that refers to it.

use penstock_e2e::{Engine, Link, Pair, Store, await_that, await_value};

use crate::support::tenants::{self, EU_TABLES};
use crate::support::{AnyPair, seeds, write_through_kills};

for_each_pairing!([a_tenants_rows_follow_it_through_writes_and_kills,]);

mod moves {
    use super::a_move_or_a_cascade_reads_no_table_again;

    for_each_pairing!(with_mysql, [a_move_or_a_cascade_reads_no_table_again,]);
}

const EU: &str = "region = 'eu'";

fn a_tenants_rows_follow_it_through_writes_and_kills(pair: AnyPair) {
    tenants::create(&pair.source);
    pair.set_spec(&format!("{EU_TABLES}, copy: {{chunkRows: 20, maxRowsPerSecond: 600}}"));
    for seed in seeds(&pair) {
        write_through_kills(&pair, seed, 7, |random| tenants::random_write(&pair.source, random));
        pair.sync();
        tenants::difference(&pair, EU).unwrap();
    }

    pair.source.run("UPDATE tenants SET region = CASE id WHEN 1 THEN 'us' ELSE 'eu' END");
    pair.set_spec(EU_TABLES);
    pair.edit("'eu'", "'us'");
    pair.sync();
    tenants::difference(&pair, "region = 'us'").unwrap();
}

fn a_move_or_a_cascade_reads_no_table_again(pair: AnyPair) {
    tenants::create(&pair.source);
    pair.set_spec(EU_TABLES);
    let worker = pair.streaming();
    let under_customer_3 = "SELECT count(*) FROM notes JOIN items ON items.id = item_id JOIN orders ON orders.id = order_id WHERE customer_id = 3";
    assert!(pair.target.number(under_customer_3) > 0);

    for change in [
        "UPDATE customers SET tenant_id = 3 WHERE id = 3",
        "UPDATE customers SET tenant_id = 1 WHERE id IN (3, 5)",
        "DELETE FROM customers WHERE id IN (4, 6)",
        "INSERT INTO notes VALUES (900, 900, 0)",
        "INSERT INTO items VALUES (900, 2, NULL, NULL)",
        // The table is held while its target is altered, and follows its parents afterwards.
        "ALTER TABLE orders ADD extra int; UPDATE tenants SET region = 'us' WHERE id = 2",
    ] {
        pair.source.run(change);
        await_value(change, || tenants::difference(&pair, EU));
    }
    assert!(!worker.read_a_table(), "{}", worker.log());
    worker.terminate();
    pair.sync();
    pair.assert_verified();

    pair.target.run("INSERT INTO orders (id, customer_id, n) VALUES (1, 2, 0); DELETE FROM notes WHERE id = 900");
    pair.penstock("verify").finish().expect(1, &["1 extra", "1 missing"]);
}

#[test]
fn every_followed_foreign_key_is_valid_after_a_cutover() {
    for engine in [Engine::Postgres, Engine::Mysql] {
        let pair = Link::join(engine.source(), Engine::Postgres.target(), "", "tables: []");
        tenants::create(&pair.source);
        pair.set_spec(&format!(
            "{EU_TABLES}, createTables: Complete, cutover: true, cutoverQuietPeriod: 1ms"
        ));
        let said = ["reference", "customers (referrer_id) ->", "leads back to its own table"];
        let paths = [
            "items (order_id) -> ",
            "orders (customer_id) -> ",
            "countries, which refers to no filtered table",
        ];
        pair.penstock("check").finish().expect(0, &said).expect(0, &paths);
        pair.sync();
        tenants::difference(&pair, EU).unwrap();
        let valid = pair.target.value(
            "SELECT conrelid::regclass || '>' || confrelid::regclass FROM pg_constraint WHERE contype = 'f' AND convalidated ORDER BY 1",
        );
        let wanted = "coupons>tenants customers>countries customers>tenants items>orders items>products orders>coupons orders>customers products>tenants";
        // MySQL's `code` ignores case, which a reference on PostgreSQL cannot.
        let wanted = wanted.replace(pair.source.dialect("nothing", " orders>coupons"), "");
        assert_eq!(valid, wanted);
    }
}

const TWO_LEVELS: &str = "
    CREATE TABLE parent (id int PRIMARY KEY, is_ours boolean);
    CREATE TABLE child (id int PRIMARY KEY, parent_id int CONSTRAINT link REFERENCES parent);
    INSERT INTO parent VALUES (1, true), (2, false);
    INSERT INTO child SELECT n, n % 2 + 1 FROM generate_series(1, 4000) AS n";
const OURS: &str = "followForeignKeys: true, tables: [{name: parent, where: is_ours}, {name: child, excludeColumns: [parent_id]}]";

#[test]
fn a_dropped_foreign_key_or_a_mistaken_filter_stalls() {
    let pair = Pair::new(TWO_LEVELS, OURS);
    pair.penstock("check").finish().expect(0, &["ReferenceNotIndexed", "child (parent_id)"]);
    pair.source.run("CREATE INDEX ON child (parent_id)");
    assert!(!pair.penstock("check").finish().printed.contains("ReferenceNotIndexed"));
    pair.sync();

    pair.edit("where: is_ours", "where: id = 9");
    pair.assert_stalls(&["PruneLimitExceeded", "target table public.child"]);
    pair.set_spec(OURS);

    pair.source.run("ALTER TABLE child DROP CONSTRAINT link");
    pair.assert_stalls(&["RestrictionLost", "foreign key to public.parent is gone"]);
    pair.edit(
        "{name: child,",
        "{name: child, references: [{columns: [parent_id], table: parent}],",
    );
    assert!(!pair.sync().read_a_table());
    pair.difference("child", "id", "parent_id = 1").unwrap();
}

#[test]
fn a_child_waits_for_a_suspended_parent_and_never_gets_every_row() {
    let pair = Pair::new(TWO_LEVELS, &format!("{OURS}, onTableError: SuspendTable"));
    pair.target.run("CREATE TABLE parent (id int PRIMARY KEY, is_ours boolean CONSTRAINT refuses CHECK (NOT is_ours))");
    let worker = pair.start();
    worker.await_log("TargetRejectedRow");
    pair.source.run("INSERT INTO child VALUES (5000, 1), (5001, 2)");
    let commits = pair.commits();
    await_that("the stream to go on", || pair.commits() > commits);
    assert_eq!(pair.target.number("SELECT count(*) FROM child"), 0);

    pair.target.run("ALTER TABLE parent DROP CONSTRAINT refuses");
    await_value("the children", || pair.difference("child", "id", "parent_id = 1"));
}

#[test]
fn a_child_is_held_up_with_its_suspended_parent() {
    let pair = Pair::new(TWO_LEVELS, &format!("{OURS}, onTableError: SuspendTable"));
    let _worker = pair.streaming();
    pair.target.run("ALTER TABLE parent ADD CONSTRAINT refuses CHECK (id < 3)");
    pair.source.run(
        "INSERT INTO parent VALUES (3, true); UPDATE parent SET is_ours = false WHERE id = 1;
         INSERT INTO child VALUES (5000, 1); UPDATE child SET parent_id = 3 WHERE id = 2",
    );
    await_that("the child to leave Synced", || {
        pair.cursors()["child"]["sweep"]["phase"] != "synced"
    });
    await_that("the child to name its parent", || {
        pair.report().to_string().contains("It follows public.parent")
    });
    // These arrive while the parent is tried again.
    for id in 5001..5300 {
        pair.source.run(&format!("INSERT INTO child VALUES ({id}, 1); SELECT pg_sleep(0.005)"));
    }
    // By the frozen parents, the new rows would be copied, and the moved row would be deleted.
    assert_eq!(pair.target.value("SELECT id FROM child WHERE id = 2 OR id >= 5000"), "2");

    pair.target.run("ALTER TABLE parent DROP CONSTRAINT refuses");
    await_that("the child to be synced", || pair.cursors()["child"]["sweep"]["phase"] == "synced");
    await_value("the children", || pair.difference("child", "id", "parent_id = 3"));
}

#[test]
fn a_new_foreign_key_that_displaces_a_followed_one_stalls() {
    let pair =
        Pair::new(TWO_LEVELS, &OURS.replace("{name: child,", "{name: child, where: id > 0,"));
    pair.sync();
    pair.source.run("ALTER TABLE parent ADD favourite int NOT NULL DEFAULT 1 REFERENCES child");
    pair.assert_stalls(&["RestrictionLost", "part of a cycle"]);
}

#[test]
fn references_that_the_source_alters_obey_on_schema_change_and_edited_ones_do_not() {
    let pair = Pair::new(TWO_LEVELS, &format!("{OURS}, onSchemaChange: Stall"));
    pair.source.run(
        "ALTER TABLE child ADD sponsor int DEFAULT 1; UPDATE child SET sponsor = 2 WHERE id < 9",
    );
    pair.sync();
    pair.source.run("ALTER TABLE child ADD FOREIGN KEY (sponsor) REFERENCES parent");
    pair.assert_stalls(&["SchemaChanged", "the foreign keys that it follows"]);
    pair.difference("child", "id", "parent_id = 1").unwrap();

    pair.edit("{name: child,", "{name: child, resync: now,");
    pair.sync();
    pair.difference("child", "id", "parent_id = 1 AND sponsor = 1").unwrap();
    pair.edit("where: is_ours", "where: id > 0");
    pair.sync();
    pair.difference("child", "id", "true").unwrap();
}
