//! Schema changes that every source supports. Each is followed or stalls, and none passes unnoticed.

use penstock_e2e::{Engine, Link, Store, await_that, await_value};

use crate::support::{AnyPair, MYSQL_ENGINES, TABLE_T};

for_each_pairing!([
    a_running_worker_follows_each_change,
    a_worker_that_is_far_behind_follows_them_all_at_once,
    a_change_during_the_copy_is_followed,
    under_stall_nothing_of_the_new_shape_arrives_until_a_resync,
    a_renamed_excluded_column_never_leaks,
    a_change_that_cannot_be_followed_stalls_until_its_fix_is_applied,
    what_is_the_users_own_on_the_target_is_not_taken_over,
]);

const SWAP: &str = "ALTER TABLE t RENAME COLUMN name TO x; ALTER TABLE t RENAME COLUMN secret TO name; ALTER TABLE t RENAME COLUMN x TO secret";

fn fill(pair: &AnyPair) {
    pair.source.run(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, n int, name varchar(20), secret varchar(20));
         INSERT INTO t SELECT n, n, concat('name ', n), 'canary' FROM {}",
        pair.source.series(1, 200)
    ));
}

fn changes(source: &dyn Store) -> [&'static str; 10] {
    [
        "ALTER TABLE t ADD extra int DEFAULT 5",
        "ALTER TABLE t RENAME COLUMN name TO title",
        "ALTER TABLE t DROP COLUMN secret",
        source.dialect("ALTER TABLE t ALTER extra TYPE int USING extra + id", "ALTER TABLE t MODIFY extra int FIRST"),
        "ALTER TABLE t DROP COLUMN extra; ALTER TABLE t ADD extra int DEFAULT 7",
        source.dialect("ALTER TABLE t ALTER id TYPE bigint, ALTER title TYPE text", "ALTER TABLE t MODIFY id bigint, MODIFY title text"),
        source.dialect(
            "ALTER TABLE t ALTER title TYPE varchar(3) USING left(title, 3)",
            "SET sql_mode = ''; ALTER TABLE t MODIFY title varchar(3)",
        ),
        source.dialect("ALTER TABLE t ALTER title TYPE int USING id", "SET sql_mode = ''; ALTER TABLE t MODIFY title int"),
        source.dialect(
            "CREATE TABLE ghost (LIKE t INCLUDING ALL); INSERT INTO ghost SELECT * FROM t WHERE id > 20; ALTER TABLE ghost ADD swapped int DEFAULT 1;
             ALTER TABLE t RENAME TO old; ALTER TABLE ghost RENAME TO t",
            "CREATE TABLE ghost LIKE t; INSERT INTO ghost SELECT * FROM t WHERE id > 20; ALTER TABLE ghost ADD swapped int DEFAULT 1;
             RENAME TABLE t TO old, ghost TO t",
        ),
        "DROP TABLE t; CREATE TABLE t (n int, id int PRIMARY KEY, fresh text); INSERT INTO t VALUES (1, 30, 'a'), (2, 1000, 'b')",
    ]
}

fn difference(pair: &AnyPair) -> Result<(), String> {
    let [wanted, found] = [&pair.source, &pair.target].map(|store| store.columns("t"));
    if wanted != found {
        return Err(format!("the columns are {found}, not {wanted}"));
    }
    pair.difference("t", &wanted.replace(' ', ", "), "true")
}

fn a_running_worker_follows_each_change(pair: AnyPair) {
    fill(&pair);
    let worker = pair.streaming();
    for change in changes(&pair.source) {
        pair.source.run(&format!("UPDATE t SET n = n + 1 WHERE id % 3 = 0; {change}; UPDATE t SET n = n + 1 WHERE id % 5 = 0"));
        await_value(change, || difference(&pair));
    }
    worker.terminate().expect(0, &["column name was renamed to title"]);
}

fn a_worker_that_is_far_behind_follows_them_all_at_once(pair: AnyPair) {
    fill(&pair);
    pair.source.run("CREATE TABLE u (id int PRIMARY KEY)");
    pair.set_spec("tables: [{name: t}, {name: u}]");
    pair.sync();
    for (at, changes) in changes(&pair.source).chunks(8).enumerate() {
        for change in changes {
            pair.source.run(&format!(
                "DELETE FROM t WHERE id = n % 7 + 50; {change}; UPDATE t SET n = n + 1"
            ));
        }
        pair.source.run(&format!("INSERT INTO u VALUES ({at})"));
        let printed = pair.sync().expect(0, &[".t, because"]).printed;
        assert!(!printed.contains(".u, because"), "{printed}");
        difference(&pair).unwrap();
        pair.difference("u", "id", "true").unwrap();
    }
}

fn a_change_during_the_copy_is_followed(pair: AnyPair) {
    fill(&pair);
    pair.set_spec(&format!("{TABLE_T}, copy: {{chunkRows: 5, maxRowsPerSecond: 200}}"));
    let worker = pair.penstock("run --until-synced");
    await_that("the copy", || pair.target.holds("count(*) > 0 FROM t"));
    worker.freeze();
    assert!(!pair.is_synced(), "the copy ended before it was interrupted");
    worker.wake();
    pair.source.run(pair.source.dialect(
        "ALTER TABLE t ALTER n TYPE int USING n + 1000, ALTER id TYPE bigint, DROP secret, ADD extra int DEFAULT 5",
        "ALTER TABLE t CHANGE name secret varchar(20), CHANGE secret name varchar(20), MODIFY id bigint, ADD extra int DEFAULT 5 FIRST",
    ));
    worker.finish().expect(0, &[]);
    difference(&pair).unwrap();
}

fn under_stall_nothing_of_the_new_shape_arrives_until_a_resync(pair: AnyPair) {
    fill(&pair);
    pair.set_spec(&format!("{TABLE_T}, onSchemaChange: Stall"));
    let worker = pair.streaming();
    pair.source.run("ALTER TABLE t ADD extra int DEFAULT 5; UPDATE t SET n = 0");
    worker.finish().expect(1, &["SchemaChanged", ".t: ", "--resync"]);
    pair.assert_stalls(&["SchemaChanged", "column extra was added"]);
    assert_eq!(
        (pair.target.columns("t"), pair.target.number("SELECT min(n) FROM t")),
        ("id n name secret".into(), 1)
    );
    pair.penstock("run --until-synced --resync").finish().expect(0, &[]);
    difference(&pair).unwrap();
}

fn a_renamed_excluded_column_never_leaks(pair: AnyPair) {
    let assert_sealed = || assert!(!pair.target.value("SELECT * FROM t").contains("canary"));
    fill(&pair);
    for list in ["includeColumns: [n, name]", "excludeColumns: [secret]"] {
        pair.set_spec(&format!("tables: [{{name: t, {list}}}]"));
        let worker = pair.streaming();
        pair.source.run(&format!("{SWAP}; UPDATE t SET n = n + 1"));
        assert!(!worker.finish().printed.contains("canary"));
        pair.assert_stalls(&["ExcludedColumnRenamed", "column name", "its old name, secret"]);
        pair.penstock("run --resync").finish().expect(1, &["ExcludedColumnRenamed"]);
        assert_sealed();

        // The source's log still has rows under the old names.
        pair.source.run(&format!("UPDATE t SET id = id + 1000 WHERE id % 50 = 0; {SWAP}"));
        pair.sync();
        pair.difference("t", "id, n, name", "true").unwrap();
    }

    pair.source.run("ALTER TABLE t RENAME COLUMN secret TO private; UPDATE t SET n = 0");
    pair.assert_stalls(&["ColumnNotFound", "column secret"]);
    pair.set_spec(TABLE_T);
    pair.assert_stalls(&["ExcludedColumnRenamed", "column private"]);
    pair.set_spec("tables: [{name: t, excludeColumns: [private]}]");
    pair.sync();
    pair.difference("t", "id, n, name", "true").unwrap();
    assert_sealed();
}

fn a_change_that_cannot_be_followed_stalls_until_its_fix_is_applied(pair: AnyPair) {
    fill(&pair);
    pair.set_spec("tables: [{name: t, where: n > 10}]");
    pair.sync();
    pair.source.run("ALTER TABLE t RENAME COLUMN n TO m; UPDATE t SET m = m - 5");
    pair.assert_stalls(&["InvalidFilter"]);
    pair.edit("n > 10", "m > 10");
    pair.sync();
    pair.difference("t", "id, m", "m > 10").unwrap();

    if pair.target.engine() == Engine::Postgres {
        pair.target.run("CREATE VIEW report AS SELECT name FROM t");
        pair.source.run("ALTER TABLE t DROP COLUMN name");
        pair.penstock("run").finish().expect(1, &["TargetIncompatible", "could not be altered"]);
        pair.target.run("DROP VIEW report");
        pair.sync();
    }

    let rows = pair.target.value("SELECT count(*) FROM t");
    pair.source.run("DROP TABLE t");
    pair.assert_stalls(&["TableNotFound"]);
    assert_eq!(pair.target.value("SELECT count(*) FROM t"), rows);
}

fn what_is_the_users_own_on_the_target_is_not_taken_over(pair: AnyPair) {
    fill(&pair);
    pair.source.run("CREATE TABLE u (id int PRIMARY KEY, n int)");
    let both = "tables: [{name: t}, {name: u}]";
    pair.set_spec(both);
    pair.sync();
    pair.target
        .run("ALTER TABLE t ADD note varchar(9), ADD awaited int; UPDATE t SET note = 'mine'");
    pair.source.run("ALTER TABLE t ADD note varchar(9), ADD awaited int DEFAULT 1");
    pair.assert_stalls(&["TargetNotEmpty", "column note"]);
    pair.target.run("ALTER TABLE t RENAME COLUMN note TO mine");
    pair.set_spec(TABLE_T);
    pair.sync();
    assert_eq!(pair.target.value("SELECT DISTINCT mine, note, awaited FROM t"), "mine|NULL|1");

    // MySQL tells tables apart only by the second in which they were made.
    pair.target.run(pair.target.dialect("", "DO SLEEP(1)"));
    pair.target.run(
        "DROP TABLE u; CREATE TABLE u (id int PRIMARY KEY, n int); INSERT INTO u VALUES (1, 1)",
    );
    pair.set_spec(both);
    pair.assert_stalls(&["TargetNotEmpty", "not the table of this name"]);
    pair.edit("name: u", "name: u, existingRows: Replace, excludeColumns: [n]");
    pair.sync();
    assert_eq!(pair.target.columns("u"), "id n");
}

#[test]
fn a_mysql_column_that_cannot_be_retyped_keeps_its_values() {
    let pair = Link::join(Engine::Mariadb.source(), Engine::Mysql.target(), "", TABLE_T);
    fill(&pair);
    pair.sync();
    pair.target.run("CREATE INDEX mine ON t (name)");
    pair.source.run("ALTER TABLE t MODIFY name text");
    pair.penstock("run").finish().expect(1, &["could not be altered"]);
    difference(&pair).unwrap();
}

#[test]
fn a_generated_column_is_resynced_when_its_inputs_change() {
    for engine in MYSQL_ENGINES {
        let schema = "CREATE TABLE t (id int PRIMARY KEY, price decimal(9, 2), total decimal(9, 2) GENERATED ALWAYS AS (price * 2) VIRTUAL);
                      INSERT INTO t (id, price) VALUES (1, 1.25)";
        let pair = Link::join(
            engine.source(),
            Engine::Postgres.target(),
            schema,
            "tables: [{name: t, includeColumns: [total]}]",
        );
        pair.sync();
        pair.source.run("ALTER TABLE t MODIFY price decimal(9, 0)");
        pair.sync();
        assert_eq!(pair.target.value("TABLE t"), "1|2.00", "{engine:?}");
    }
}

#[test]
fn a_mysql_column_that_is_retyped_keeps_its_counter() {
    let schema = "CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL); INSERT INTO t VALUES (1, 1)";
    let pair = Link::join(Engine::Mariadb.source(), Engine::Mysql.target(), schema, TABLE_T);
    pair.sync();
    pair.target.run("ALTER TABLE t ADD KEY (n), MODIFY n int NOT NULL AUTO_INCREMENT");
    pair.source.run("ALTER TABLE t MODIFY n bigint NOT NULL");
    pair.sync();
    assert!(
        pair.target.value("SHOW CREATE TABLE t").contains("`n` bigint NOT NULL AUTO_INCREMENT")
    );
}
