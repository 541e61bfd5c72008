//! What differs between versions of PostgreSQL. `make matrix` runs the shared tests on each.

use penstock_e2e::{Pair, Server, Store, await_that};

use crate::support::{SMALL_WAL_LIMIT, TABLE_T, await_health, fill_segments};

fn replicates_and_reports_its_slot(major: u32) {
    let server = Server::of_version(major, SMALL_WAL_LIMIT);
    let schema = "CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED); INSERT INTO t VALUES (1)";
    let pair = Pair::on(&server, &server, schema, "tables: [{name: t, where: id > 0}]");
    let (worker, admin, forgotten) = (pair.streaming(), pair.source.admin(), pair.source.admin());
    pair.source.run("INSERT INTO t VALUES (2), (-2)");
    pair.await_equal("SELECT * FROM t WHERE id > 0", "TABLE t");
    assert_eq!(admin.holds("failover FROM pg_replication_slots"), major >= 17);

    let id = forgotten.value("BEGIN; INSERT INTO t VALUES (3) RETURNING txid_current()");
    fill_segments(&admin, 5);
    await_that("the cause", || {
        await_health(&pair, "AtRisk")["cause"].to_string().contains(&format!("transaction {id} "))
    });

    worker.kill();
    pair.set_spec(&format!("{TABLE_T}, suspend: true"));
    let _worker = pair.start();
    fill_segments(&admin, 6);
    admin.run("CHECKPOINT");
    await_health(&pair, "Lost");
}

#[test]
fn postgres_12_is_upgraded_and_check_names_what_it_cannot_do() {
    let server = Server::of_version(12, "");
    let schema = "CREATE TABLE t (id int PRIMARY KEY, at timestamptz DEFAULT now()); INSERT INTO t VALUES (1);
                  CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF parted DEFAULT";
    let spec = "tables: [{name: t}, {name: parted}]";
    let pair = Pair::on(&server, Server::shared_target(), schema, spec);
    pair.assert_stalls(&["PostgreSQL 12 cannot add a partitioned table", "FOR ALL TABLES"]);

    let admin = pair.source.admin();
    admin.run("CREATE PUBLICATION everything FOR ALL TABLES");
    pair.edit("source: {", "source: {publication: everything, ");
    pair.penstock("check").finish().expect(0, &["cannot limit the WAL"]);
    pair.edit("tables:", "health: {maxRetainedLog: 32Mi}, tables:");
    pair.penstock("check --strict").finish().expect(0, &[]);
    let worker = pair.streaming();
    pair.source
        .run("INSERT INTO t VALUES (2); INSERT INTO parted VALUES (3); DELETE FROM t WHERE id = 1");
    ["t", "parted"].iter().for_each(|table| pair.await_mirrored(table));
    await_health(&pair, "Healthy");

    worker.kill();
    pair.edit("health:", "suspend: true, health:");
    let _worker = pair.start();
    fill_segments(&admin, 4);
    await_health(&pair, "AtRisk");
}

#[test]
fn postgres_13() {
    replicates_and_reports_its_slot(13);
}

#[test]
fn postgres_14() {
    replicates_and_reports_its_slot(14);
}

#[test]
fn postgres_15() {
    replicates_and_reports_its_slot(15);
}

#[test]
fn postgres_16() {
    replicates_and_reports_its_slot(16);
}

#[test]
fn postgres_17() {
    replicates_and_reports_its_slot(17);
}

#[test]
fn a_generated_key_is_refused_unless_the_server_logs_it() {
    let schema = "CREATE TABLE t (n int, id int GENERATED ALWAYS AS (n * 2) STORED PRIMARY KEY);
                  INSERT INTO t VALUES (1), (2)";
    let older = Server::of_version(17, "");
    let pair = Pair::on(&older, &older, schema, TABLE_T);
    pair.assert_stalls(&["NoUsableKey", "key column id is generated"]);
    assert_eq!(pair.source.replication_objects(), "");

    let pair = Pair::new(schema, TABLE_T);
    pair.sync();
    pair.source.run("DELETE FROM t WHERE n = 1; UPDATE t SET n = 3");
    pair.sync();
    pair.assert_mirrored("t");
}

#[test]
fn a_slot_that_was_synchronised_to_a_standby_outlives_its_primary() {
    let primary = Server::of_version(17, "");
    let pair = Pair::on(
        &primary,
        Server::shared_target(),
        "CREATE TABLE t (id int PRIMARY KEY)",
        "tables: [{name: t}], health: {maxRetainedLog: 1Ki}",
    );
    let (admin, standby) = (pair.source.admin(), primary.standby());
    admin.run("SELECT pg_create_physical_replication_slot('standby', true)");
    let connection = format!(
        "host={} port={} user=postgres dbname=postgres",
        primary.folder.display(),
        primary.port
    );
    standby.append("postgresql.auto.conf", &format!("primary_conninfo = '{connection}'\nprimary_slot_name = standby\nhot_standby_feedback = on"));
    primary.append("postgresql.conf", "synchronized_standby_slots = standby");
    standby.control(&["restart"]);
    primary.control(&["reload"]);
    pair.edit(
        &format!(":{}/", primary.port),
        &format!(":{},127.0.0.1:{}/", primary.port, standby.port),
    );
    let worker = pair.streaming();

    standby.control(&["stop"]);
    pair.source.run("INSERT INTO t SELECT generate_series(1, 100)");
    await_that("the cause", || {
        await_health(&pair, "AtRisk")["cause"].to_string().contains("synchronized_standby_slots")
    });
    standby.control(&["start"]);
    pair.await_mirrored("t");

    let promoted = pair.source.on(&standby);
    await_that("the slot to be synchronised", || {
        admin.run("SELECT pg_log_standby_snapshot()");
        let _ = promoted.try_rows("SELECT pg_sync_replication_slots()");
        promoted.holds("synced AND NOT temporary FROM pg_replication_slots")
    });
    primary.control(&["stop"]);
    standby.append("postgresql.auto.conf", "synchronized_standby_slots = ''");
    standby.control(&["promote"]);
    let promoted = pair.source.on(&standby);
    promoted.run("INSERT INTO t VALUES (0)");
    await_that("the new primary's row", || pair.target.holds("count(*) = 101 FROM t"));
    assert!(!worker.read_a_table());
}
