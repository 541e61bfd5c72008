//! `scope`: several pipelines, or a pipeline and an application, share a target table.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::scope;

use penstock_e2e::{Engine, Link, Pair, Store, await_that};

use crate::support::{AnyPair, write_through_kills};

for_each_pairing!(with_mysql, [a_tenant_moves_into_a_live_table,]);

type Shard<'a> = Link<Box<dyn Store>, Box<dyn Store + 'a>>;

/// The ids and the codes of all shards overlap.
fn shard<'a>(number: usize, engine: Engine, target: &'a dyn Store) -> Shard<'a> {
    let source = engine.source();
    let schema = format!(
        "CREATE TABLE t (id int PRIMARY KEY, code int, note varchar(20)); INSERT INTO t SELECT n, n, 'shard {number}' FROM {}",
        source.series(1, 300)
    );
    let spec = format!(
        "id: shard{number}, onPositionLost: Resync, tables: [{{name: t, scope: {{column: shard, value: {number}}}}}]"
    );
    Link::join(source, target.another(), &schema, &spec)
}

#[track_caller]
fn assert_merged(shards: &[Shard]) {
    for (number, shard) in shards.iter().enumerate() {
        let wanted = shard.source.value("SELECT id, code, note FROM t ORDER BY id");
        let found = shard
            .target
            .value(&format!("SELECT id, code, note FROM t WHERE shard = {number} ORDER BY id"));
        assert_eq!(wanted, found, "shard {number}");
    }
}

#[test]
fn three_shards_feed_one_postgres_table() {
    three_shards_feed_one_table(&Engine::Postgres.target());
}

#[test]
fn three_shards_feed_one_mysql_table() {
    three_shards_feed_one_table(&Engine::Mysql.target());
}

fn three_shards_feed_one_table(target: &dyn Store) {
    let engines = [Engine::Postgres, Engine::Mysql, Engine::Postgres];
    let shards = Vec::from_iter(
        engines.iter().enumerate().map(|(number, engine)| shard(number, *engine, target)),
    );
    let workers = Vec::from_iter(shards.iter().map(Link::start));
    await_that("every row", || target.holds("count(*) = 900 FROM t"));
    drop(workers);
    target.run("CREATE UNIQUE INDEX by_code ON t (shard, code)");

    for (seed, shard) in (0..).zip(&shards[..2]) {
        shard.source.run("CREATE UNIQUE INDEX by_code ON t (code)");
        let mut random = fastrand::Rng::with_seed(seed);
        for _ in 0..2 {
            let worker = shard.start();
            worker.await_log("streaming");
            for _ in 0..150 {
                let [id, other] = [(); 2].map(|()| random.u32(1..350));
                let _ = shard.source.try_rows(&match random.u32(..3) {
                    0 => format!("DELETE FROM t WHERE id = {id}"),
                    1 => format!("INSERT INTO t VALUES ({id}, {other}, 'new')"),
                    _ => format!("UPDATE t SET code = NULL WHERE code = {other}; UPDATE t SET code = {other} WHERE id = {id}"),
                });
            }
            worker.kill();
        }
        shard.sync();
    }
    assert_merged(&shards);

    let [first, second, third] = &shards[..] else { unreachable!() };
    first.source.run("TRUNCATE t; INSERT INTO t VALUES (1, 1, 'again')");
    first.sync();
    assert_merged(&shards);
    target.run(
        "INSERT INTO t (shard, id) VALUES (1, 999); DELETE FROM t WHERE shard = 1 AND id < 50",
    );
    second.penstock("verify").finish().expect(1, &["1 extra"]);
    second.penstock("run --until-synced --resync").finish().expect(0, &[]);
    assert_merged(&shards);
    third.source.release();
    third.source.run("DELETE FROM t WHERE id > 200");
    assert!(third.sync().read_a_table());
    assert_merged(&shards);

    // A column comes to the table, and never leaves it.
    first.source.run("ALTER TABLE t ADD extra int DEFAULT 7");
    first.sync();
    assert_eq!(target.value("SELECT DISTINCT shard, extra FROM t WHERE extra IS NOT NULL"), "0|7");
    second.edit("{name: t,", "{name: t, excludeColumns: [note],");
    second.sync();
    assert_eq!(target.value("SELECT DISTINCT shard FROM t WHERE note IS NULL"), "1");

    let before = target.value("SELECT * FROM t ORDER BY shard, id");
    first.edit("value: 0", "value: 2");
    first.assert_stalls(&[
        "TargetConflict",
        "pipeline shard2 already writes rows that may be in the scope shard=2",
    ]);
    first.edit(", scope: {column: shard, value: 2}", "");
    first.assert_stalls(&["TargetConflict", "give each pipeline's entry a scope"]);
    first.penstock("cleanup").finish().expect(0, &[]);
    assert_eq!(target.value("SELECT * FROM t ORDER BY shard, id"), before);
    third.penstock("verify").finish().expect(0, &["matches"]);

    if target.engine() == Engine::Postgres {
        third.edit("tables:", "views: [{name: v, query: SELECT count(*) FROM t}], tables:");
        third
            .penstock("check")
            .finish()
            .expect(1, &["InvalidView", "view public.v", "owns only a scope"]);
    }
}

fn a_tenant_moves_into_a_live_table(pair: AnyPair) {
    let (source, target) = (&pair.source, &pair.target);
    let create = |database: &dyn Store| {
        let id = database.dialect("bigserial", "bigint AUTO_INCREMENT");
        database.run(&format!(
            "CREATE TABLE t (id {id} PRIMARY KEY, tenant varchar(9) NOT NULL, n int)"
        ));
    };
    create(source);
    create(target);
    source.run(&format!("INSERT INTO t (tenant, n) SELECT CASE n % 2 WHEN 0 THEN 'acme' ELSE 'other' END, 0 FROM {}", source.series(1, 600)));
    target.run(
        target.dialect("SELECT setval('t_id_seq', 5000)", "ALTER TABLE t AUTO_INCREMENT = 5001"),
    );
    target.run("INSERT INTO t VALUES (2, 'local', 0)");
    pair.set_spec("tables: [{name: t, scope: {column: tenant, value: acme}}]");

    pair.penstock("run --until-synced").finish().expect(1, &["ScopeConflict"]);
    pair.penstock("check").finish().expect(1, &["ScopeConflict", "the row has id = 2"]);
    assert_eq!(target.value("SELECT * FROM t WHERE id = 2"), "2|local|0");
    target.run("UPDATE t SET id = 1 WHERE id = 2");
    write_through_kills(&pair, 4, 2, |random| {
        let id = random.u32(2..600);
        match random.u32(..3) {
            0 => format!("UPDATE t SET n = n + 1 WHERE id IN (1, {id})"),
            1 => format!(
                "UPDATE t SET tenant = CASE tenant WHEN 'acme' THEN 'other' ELSE 'acme' END WHERE id = {id}"
            ),
            _ => "INSERT INTO t (tenant) VALUES ('acme')".into(),
        }
    });

    // Other tenants go on writing to both databases.
    source.run(
        source.dialect("SELECT setval('t_id_seq', 9000)", "ALTER TABLE t AUTO_INCREMENT = 9001"),
    );
    pair.edit("tables:", "cutover: true, cutoverQuietPeriod: 500ms, tables:");
    let is_done = AtomicBool::new(false);
    let (old, new) = (source.another(), target.another());
    let drawn = scope(|threads| {
        let is_done = &is_done;
        let application = threads.spawn(move || {
            let mut count = 0;
            await_that("the cutover", || {
                count += 1;
                old.run("UPDATE t SET n = n + 1 WHERE id = 1");
                new.run(&format!("INSERT INTO t (tenant, n) VALUES ('local', {count})"));
                is_done.load(Ordering::Relaxed)
            });
            count
        });
        let finished = pair.penstock("run --until-synced").finish();
        is_done.store(true, Ordering::Relaxed);
        finished.expect(0, &[]);
        application.join().unwrap()
    });

    let acme = "SELECT id, n FROM t WHERE tenant = 'acme' ORDER BY id";
    assert_eq!(source.value(acme), target.value(acme));
    let in_order_of_id = target.value("SELECT n FROM t WHERE tenant <> 'acme' ORDER BY id");
    assert_eq!(in_order_of_id, Vec::from_iter((0..=drawn).map(|n| n.to_string())).join(" "));
    target.run("INSERT INTO t (tenant) VALUES ('next')");
    assert!(target.number("SELECT id FROM t WHERE tenant = 'next'") > 9000);
}

#[test]
fn a_table_without_the_tenants_column_neither_leaks_nor_deletes_other_tenants_rows() {
    let tables = "CREATE TABLE t (id int PRIMARY KEY, tenant int); CREATE TABLE child (id int PRIMARY KEY, t_id int);";
    let scope = "scope: {column: tenant, value: 1}";
    let pair = Pair::new(
        &format!(
            "{tables} ALTER TABLE child ADD FOREIGN KEY (t_id) REFERENCES t; INSERT INTO t VALUES (1, 1), (2, 2); INSERT INTO child VALUES (1, 1), (2, 2)"
        ),
        &format!("tables: [{{name: t, {scope}}}, {{name: child, {scope}}}]"),
    );
    pair.target
        .run(&format!("{tables} INSERT INTO t VALUES (7, 7); INSERT INTO child VALUES (7, 7)"));
    pair.assert_stalls(&[
        "public.child: the source table has no column tenant",
        "followForeignKeys",
    ]);

    pair.set_spec(&format!("followForeignKeys: true, tables: [{{name: t, {scope}}}, {{name: child, existingRows: Replace}}]"));
    pair.assert_stalls(&["TargetNotEmpty", "the rows of other tenants would be deleted"]);

    pair.target.run("ALTER TABLE child ADD tenant int; UPDATE child SET tenant = 7; ALTER TABLE child DROP CONSTRAINT child_pkey, ADD PRIMARY KEY (tenant, id)");
    pair.edit("existingRows: Replace", scope);
    pair.sync();
    assert_eq!(pair.target.value("TABLE child ORDER BY id"), "1|1|1 7|7|7");
}

#[test]
fn a_shared_table_keeps_its_other_columns_and_loses_an_impossible_key() {
    fn exercise(pair: &Link<impl Store, impl Store>) {
        pair.sync();
        pair.source.run("ALTER TABLE t DROP note");
        pair.sync();
        assert!(pair.target.holds("note IS NULL AND hidden = 1 AND at = '2020-01-01' FROM t"));

        pair.target.run("INSERT INTO t (shard, id) VALUES (1, 3000000000)");
        pair.penstock("run --until-synced --resync").finish().expect(0, &[]);
        assert_eq!(pair.target.value("SELECT id FROM t"), "1");
    }
    let schema = "CREATE TABLE t (id int PRIMARY KEY, note int, hidden int, at timestamp); INSERT INTO t VALUES (1, 1, 1, '2020-01-01')";
    let spec = "tables: [{name: t, scope: {column: shard, value: 1}}]";

    let pair = Pair::new(schema, spec);
    pair.target.run(
        "CREATE TABLE t (shard bigint, id bigint, note int, hidden int, at timestamp, PRIMARY KEY (shard, id));
         CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.at = now(); RETURN NEW; END';
         CREATE TRIGGER touch BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION touch()",
    );
    pair.target
        .admin()
        .run(&format!("GRANT SET ON PARAMETER session_replication_role TO {}", pair.target.user));
    exercise(&pair);

    let pair = Link::join(Engine::Postgres.source(), Engine::Mysql.target(), schema, spec);
    pair.target.run(
        "CREATE TABLE t (shard bigint, id bigint, note int, hidden int INVISIBLE,
                         at datetime(6) ON UPDATE CURRENT_TIMESTAMP(6), PRIMARY KEY (shard, id))",
    );
    exercise(&pair);
}

#[test]
fn a_row_that_only_the_source_takes_to_be_in_the_scope_stalls() {
    let pair = Link::join(
        Engine::Mysql.source(),
        Engine::Postgres.target(),
        "CREATE TABLE t (id int PRIMARY KEY, tenant varchar(9)); INSERT INTO t VALUES (1, 'acme'), (2, 'ACME')",
        "tables: [{name: t, scope: {column: tenant, value: acme}}]",
    );
    pair.penstock("run --until-synced")
        .finish()
        .expect(1, &["ValueDoesNotFit", "spell the value as acme"]);
    pair.source.run("UPDATE t SET tenant = 'acme'");
    pair.sync();
    assert_eq!(pair.target.value("TABLE t ORDER BY id"), "1|acme 2|acme");
}

#[test]
fn each_scope_of_a_child_follows_the_same_scope_of_its_parent() {
    let entries = ["t", "child"].map(|table| {
        [1, 2]
            .map(|tenant| format!("{{name: {table}, scope: {{column: tenant, value: {tenant}}}}}"))
    });
    let pair = Pair::new(
        "CREATE TABLE t (id int PRIMARY KEY, tenant int); CREATE TABLE child (id int PRIMARY KEY, t_id int REFERENCES t);
         INSERT INTO t VALUES (1, 1), (2, 2), (3, 3); INSERT INTO child SELECT id * 10, id FROM t",
        &format!("followForeignKeys: true, tables: [{}]", entries.as_flattened().join(", ")),
    );
    pair.sync();
    assert_eq!(pair.target.value("SELECT tenant, id FROM child ORDER BY 1"), "1|10 2|20");

    pair.source.run("ALTER TABLE child ADD tenant int");
    pair.assert_stalls(&["SchemaChanged", "has gained the scope's column"]);
}

#[test]
fn a_mistaken_filter_does_not_empty_a_small_scope_of_a_large_table() {
    let spec = "tables: [{name: t, scope: {column: shard, value: 1}}]";
    let pair = Pair::new(
        "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 2000)",
        spec,
    );
    pair.sync();
    let statistics = "ANALYZE t; UPDATE pg_class SET reltuples = 1e10 WHERE relname = 't'";
    pair.target
        .admin()
        .run(&format!("ALTER TABLE t SET (autovacuum_enabled = false); {statistics}"));
    pair.edit("{name: t,", "{name: t, where: id < 0,");
    pair.assert_stalls(&["PruneLimitExceeded"]);
}

#[test]
fn scopes_share_a_table_by_the_name_that_their_column_has_there() {
    let pair = Pair::new(
        "CREATE TABLE a (tenant int, id int, PRIMARY KEY (tenant, id)); INSERT INTO a VALUES (1, 1), (2, 1);
         CREATE TABLE b (org int, id int, PRIMARY KEY (org, id)); INSERT INTO b VALUES (1, 2), (2, 2)",
        "tables: [{name: a, scope: {column: tenant, value: 1}},
                  {name: b, target: a, scope: {column: org, value: 2}, columns: [{name: org, target: tenant}]}]",
    );
    pair.target.run("CREATE TABLE a (tenant int, id int, PRIMARY KEY (tenant, id))");
    pair.sync();
    pair.source.run("TRUNCATE b; INSERT INTO b VALUES (2, 3)");
    pair.sync();
    assert_eq!(pair.target.value("SELECT tenant, id FROM a ORDER BY 1"), "1|1 2|3");
}
