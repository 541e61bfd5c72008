//! Rows that MySQL's foreign keys change are missing from the binlog, and still reach the target.

use penstock_e2e::{Engine, Link, Store, await_value};

use crate::support::{MYSQL_ENGINES, TABLE_T, from_mysql};

const SCHEMA: &str = "
    CREATE TABLE shops (id int PRIMARY KEY, code varchar(9) UNIQUE);
    CREATE TABLE orders (id int PRIMARY KEY, shop int, FOREIGN KEY (shop) REFERENCES shops (id) ON DELETE CASCADE ON UPDATE CASCADE);
    CREATE TABLE items (id int PRIMARY KEY, ord int, FOREIGN KEY (ord) REFERENCES orders (id) ON DELETE CASCADE);
    CREATE TABLE staff (id int PRIMARY KEY, code varchar(9), boss int,
                        FOREIGN KEY (code) REFERENCES shops (code) ON DELETE SET NULL ON UPDATE CASCADE,
                        FOREIGN KEY (boss) REFERENCES staff (id) ON DELETE CASCADE);
    INSERT INTO shops VALUES (1, 'a'), (2, 'b'), (3, 'c');
    INSERT INTO orders VALUES (1, 1), (2, 1), (3, 2), (4, 3);
    INSERT INTO items VALUES (1, 1), (2, 2), (3, 3), (4, 4);
    INSERT INTO staff VALUES (1, 'A', NULL), (2, 'b', 1), (3, 'c', 2), (4, 'c', 3)";

#[test]
fn every_action_arrives_at_any_depth_though_the_parent_is_not_replicated() {
    for (source, target) in [(Engine::Mysql, Engine::Mariadb), (Engine::Mariadb, Engine::Postgres)]
    {
        let spec = "tables: [{name: orders}, {name: items}, {name: staff}]";
        let pair = Link::join(source.source(), target.target(), SCHEMA, spec);
        pair.penstock("check").finish().expect(0, &["resyncs all of", ".staff"]);
        let _worker = pair.streaming();
        for sql in [
            "DELETE FROM orders WHERE id = 2",
            "DELETE FROM shops WHERE id = 1",
            "UPDATE shops SET id = 20, code = 'z' WHERE id = 2",
            "DELETE FROM staff WHERE id = 2",
            "SET binlog_row_image = MINIMAL; UPDATE staff SET code = 'z'; DELETE FROM shops WHERE id = 20",
            "BEGIN; DELETE FROM shops; INSERT INTO shops VALUES (3, 'c'); INSERT INTO orders VALUES (9, 3); COMMIT",
        ] {
            pair.source.run(sql);
            for (table, columns) in
                [("orders", "id, shop"), ("items", "id, ord"), ("staff", "id, code, boss")]
            {
                await_value(sql, || pair.difference(table, columns, "true"));
            }
        }
    }
}

#[test]
fn a_delete_cascades_in_the_same_commit_and_without_a_resync() {
    for engine in MYSQL_ENGINES {
        let pair =
            from_mysql(engine, SCHEMA, "tables: [{name: shops, where: id > 1}, {name: orders}]");
        pair.sync();
        pair.source.run("INSERT INTO orders VALUES (5, 1); DELETE FROM shops WHERE id < 3; UPDATE shops SET code = 'x'");
        pair.sync();
        assert_eq!(
            (pair.target.value("TABLE orders"), pair.swept("orders")),
            ("4|3".into(), [4, 0])
        );
    }
}

#[test]
fn a_foreign_key_that_is_added_later_is_followed() {
    for engine in MYSQL_ENGINES {
        let schema = format!(
            "{SCHEMA}; CREATE TABLE t (id int PRIMARY KEY, shop int); INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)"
        );
        let pair = from_mysql(engine, &schema, TABLE_T);
        pair.sync();
        let add = "ALTER TABLE t ADD CONSTRAINT owner FOREIGN KEY (shop) REFERENCES shops (id) ON DELETE CASCADE";
        // The catalog ends as it began, so only the binlog shows the change.
        pair.source.run(&format!(
            "{add}; DELETE FROM shops WHERE id = 1; ALTER TABLE t DROP FOREIGN KEY owner"
        ));
        pair.sync();
        pair.difference("t", "id, shop", "true").unwrap();

        let _worker = pair.streaming();
        pair.source.run(&format!("{add}; DELETE FROM shops WHERE id = 2"));
        await_value("the cascade", || pair.difference("t", "id, shop", "true"));
    }
}

#[test]
fn a_cascade_through_text_keys_and_two_tables_reads_only_the_rows_that_it_hits() {
    for (source, target) in [(Engine::Mysql, Engine::Postgres), (Engine::Mariadb, Engine::Mariadb)]
    {
        let spec = "tables: [{name: items}, {name: orders}]";
        let pair = Link::join(source.source(), target.target(), "", spec);
        let rows = pair.source.series(1, 2000);
        pair.source.run(&format!(
            "CREATE TABLE shops (id char(36) PRIMARY KEY);
             CREATE TABLE orders (id int PRIMARY KEY, shop char(36), FOREIGN KEY (shop) REFERENCES shops (id) ON DELETE CASCADE);
             CREATE TABLE items (id int PRIMARY KEY, ord int, FOREIGN KEY (ord) REFERENCES orders (id) ON DELETE CASCADE);
             INSERT INTO shops SELECT concat('shop', n) FROM {rows};
             INSERT INTO orders SELECT n, concat('shop', n) FROM {rows};
             INSERT INTO orders VALUES (5001, 'SHOP1'), (5002, 'shöp1');
             INSERT INTO items SELECT id, id FROM orders"
        ));
        assert!(!pair.penstock("check").finish().expect(0, &[]).printed.contains("CostlyCascade"));
        pair.sync();
        // The order comes back under another shop, and its item does not.
        pair.source.run(
            "DELETE FROM shops WHERE id = 'shop1'; DELETE FROM shops WHERE id = 'shop2'; INSERT INTO orders VALUES (2, 'shop3')",
        );
        pair.sync();
        pair.difference("orders", "id, rtrim(shop)", "true").unwrap();
        pair.difference("items", "id, ord", "true").unwrap();
        assert_eq!([pair.swept("orders"), pair.swept("items")], [[2002, 0]; 2], "{source:?}");
        let indexes = pair.target.dialect(
            "SELECT count(*) FROM pg_indexes WHERE indexname LIKE 'penstock%'",
            "SELECT count(*) FROM information_schema.statistics WHERE table_schema = DATABASE() AND index_name LIKE 'penstock%'",
        );
        assert_eq!(pair.target.number(indexes), 2);
        if target == Engine::Postgres {
            await_value("both indexes to be used", || {
                let used = "SELECT count(*) FROM pg_stat_user_indexes WHERE indexrelname LIKE 'penstock%' AND idx_scan > 0";
                Some(pair.target.number(used))
                    .filter(|&count| count == 2)
                    .ok_or("an index was not used")
            });
        }
    }
}

#[test]
fn a_row_that_was_read_ahead_for_set_null_still_takes_its_children_with_it() {
    let pair = from_mysql(
        Engine::Mysql,
        "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY); CREATE TABLE filler (id int PRIMARY KEY, body text);
         CREATE TABLE mid (id int PRIMARY KEY, a int, b int,
                           FOREIGN KEY (a) REFERENCES a (id) ON DELETE SET NULL, FOREIGN KEY (b) REFERENCES b (id) ON DELETE CASCADE);
         CREATE TABLE leaf (id int PRIMARY KEY, mid int, FOREIGN KEY (mid) REFERENCES mid (id) ON DELETE CASCADE);
         INSERT INTO a VALUES (1); INSERT INTO b VALUES (1); INSERT INTO mid VALUES (1, 1, 1); INSERT INTO leaf VALUES (1, 1)",
        "tables: [{name: mid}, {name: leaf}, {name: filler}]",
    );
    pair.sync();
    // The filler puts the two deletes into different batches.
    pair.source.run("DELETE FROM a");
    for first in [1, 1001] {
        let numbers = pair.source.series(first, first + 999);
        pair.source.run(&format!("INSERT INTO filler SELECT n, repeat('x', 10000) FROM {numbers}"));
    }
    pair.source.run("DELETE FROM b");
    pair.sync();
    assert_eq!(pair.target.number("SELECT count(*) FROM leaf"), 0);
}
