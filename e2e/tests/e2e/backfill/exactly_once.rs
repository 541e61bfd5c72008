//! Crashes, frozen workers, locks, lag, and every kind of key.

use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use penstock_e2e::{Backfill, Database, Engine, Server, Store, Worker, await_that, tool};

use crate::support::backfills::{ENGINES, INCREMENT, assert_exactly_once, changed, create};

#[test]
fn each_row_is_changed_once_through_kills_and_frozen_workers_while_the_application_writes() {
    for engine in ENGINES {
        let database = engine.target();
        create(&database, 4000);
        let backfill = Backfill::new(
            &database,
            &format!("{INCREMENT}, chunkRows: 20, maxRowsPerSecond: 1500"),
        );
        let start = || {
            let (worker, before) = (backfill.start(), changed(&database));
            await_that("progress", || changed(&database) > before + 100);
            worker
        };
        assert_exactly_once(&database, 4000, || {
            (0..3).for_each(|_| start().kill());
            let frozen = start();
            frozen.freeze();
            let successor = start();
            successor.kill();
            let before = changed(&database);
            frozen.wake();
            // It is fenced, or else has lost its connection and takes over properly.
            let woken = frozen.finish();
            assert!(
                woken.printed.contains("Fenced")
                    || (engine != Engine::Postgres && woken.status == Some(0)),
                "{}",
                woken.printed
            );
            assert!(woken.status == Some(0) || changed(&database) <= before + 20);
            backfill.run().expect(0, &["Rows changed: 4,000"]);
        });
        database.run("INSERT INTO t VALUES (-1, 0, 0)");
        backfill.run().expect(0, &["had nothing to do"]);
        backfill.check().expect(0, &["change nothing"]);
        assert_eq!(changed(&database), 4000);
        backfill.set_spec(INCREMENT);
        backfill.penstock("backfill --restart").finish().expect(0, &["Rows changed: 4,001"]);
    }
}

#[test]
fn it_resumes_at_every_kind_of_key() {
    let shared = [
        ("k bigint", "9007199254740992 + n"),
        ("k decimal(30, 10)", "12345678901234567890 + n * 0.0000000001"),
        (
            "k varchar(20), j int",
            "concat(CASE n % 3 WHEN 0 THEN 'é\u{27}\u{27}' WHEN 1 THEN 'Z' ELSE '😀' END), n",
        ),
    ];
    let postgres = [
        ("k bytea", r"'\xff00'::bytea || int4send(n * 7919)"),
        ("k uuid", "md5(n::text)::uuid"),
        (
            r#"k text COLLATE "und-x-icu""#,
            "CASE n % 3 WHEN 0 THEN 'ä' WHEN 1 THEN 'B' ELSE 'z' END || n",
        ),
        (
            "k timestamptz",
            "'2025-03-30 00:59:59.99999+00'::timestamptz + n * interval '1 microsecond'",
        ),
        ("k float8", "1 + n * 2.3e-16"),
        ("k size, j int", "(enum_range(NULL::size))[1 + n % 3], n"),
    ];
    let mysql = [
        ("k bigint unsigned", "18446744073709551615 - n"),
        ("k varbinary(8)", "UNHEX(CONCAT('FF00', HEX(n * 7919 + 1048576)))"),
        (
            "k varchar(20) CHARSET latin1 COLLATE latin1_german1_ci",
            "CONCAT(ELT(1 + n % 3, 'ä', 'B', 'z'), n)",
        ),
        ("k datetime(6)", "'2025-01-31 23:59:59.99999' + INTERVAL n MICROSECOND"),
        ("k time(6)", "SEC_TO_TIME((n - 15) * 0.000001)"),
        ("k enum('small', 'medium', 'large'), j int", "1 + n % 3, n"),
    ];
    for engine in ENGINES {
        let database = engine.target();
        database
            .run(database.dialect("CREATE TYPE size AS ENUM ('small', 'medium', 'large')", "DO 0"));
        let backfill = Backfill::new(&database, "table: t, set: {n: n + step}, chunkRows: 4");
        for (columns, values) in
            shared.iter().chain(if engine == Engine::Postgres { &postgres } else { &mysql })
        {
            let key = if columns.ends_with("j int") { "k, j" } else { "k" };
            // The rows whose step is NULL stop a run, and the next run resumes from the stored key.
            database.run(&format!(
                "DROP TABLE IF EXISTS t, _penstock_backfills; CREATE TABLE t ({columns}, step int, n int NOT NULL, PRIMARY KEY ({key})){};
                 INSERT INTO t SELECT {values}, 1, 0 FROM {}",
                database.dialect("", " CHARSET utf8mb4 COLLATE utf8mb4_bin"),
                database.series(1, 30),
            ));
            database.run(&format!("UPDATE t SET step = NULL WHERE ({key}) IN (SELECT * FROM (SELECT {key} FROM t ORDER BY {key} LIMIT 1 OFFSET 17) AS one)"));
            backfill.run().expect(1, &["RowFailed"]);
            assert_eq!(changed(&database), 17, "{engine:?}: {columns}");
            let printed = backfill.check().expect(0, &[]).printed;
            database.run(&format!(
                "UPDATE t SET step = 1 {}",
                printed.split_once("go on with the row ").unwrap().1.trim()
            ));
            backfill.run().expect(0, &[]);
            assert_eq!(
                database.value("SELECT n, count(*) FROM t GROUP BY 1"),
                "1|30",
                "{engine:?}: {columns}"
            );
        }
    }
}

#[test]
fn it_waits_for_a_locked_row_without_holding_any_other_and_stops_at_the_first_greatest_key() {
    for engine in ENGINES {
        let database = engine.target();
        create(&database, 100);
        let holder = database.another();
        holder.run("BEGIN; UPDATE t SET writes = 1 WHERE id = 50");
        let backfill = Backfill::new(&database, INCREMENT);
        let worker = backfill.start();
        worker.await_log("locked");
        // MySQL also looks at the row after a range.
        assert!((48..50).contains(&changed(&database)));
        holder.run("UPDATE t SET writes = 1; INSERT INTO t VALUES (101, 0, 0); COMMIT");
        worker.finish().expect(0, &["Rows changed: 100"]);
        backfill.set_spec(&format!("{INCREMENT}, where: n = 0"));
        backfill.penstock("backfill --verify").finish().expect(1, &["where: 1"]);
        database.run("DELETE FROM t WHERE n = 0");
        backfill.penstock("backfill --verify").finish().expect(0, &["where: 0"]);
    }
}

#[test]
fn it_pauses_for_a_replica_and_for_a_slot() {
    let server = Server::start("");
    let database = Database::target(&server);
    create(&database, 3000);
    let (standby, admin) = (server.standby(), database.admin());
    let backfill = Backfill::new(
        &database,
        &format!("{INCREMENT}, maxRowsPerSecond: 500, maxReplicationLag: 1s"),
    );
    await_that("the replica", || admin.holds("count(replay_lsn) = 1 FROM pg_stat_replication"));
    admin.run(backfill.check().expect(0, &["LagUnknown"]).fix());
    let worker = backfill.start();
    let replica = database.on(&standby);
    for (store, stop, said, resume) in [
        (
            &replica,
            "SELECT pg_wal_replay_pause()",
            "until replica ",
            "SELECT pg_wal_replay_resume()",
        ),
        (
            &admin,
            "SELECT pg_create_logical_replication_slot('idle', 'pgoutput')",
            "until replication slot idle",
            "SELECT pg_drop_replication_slot('idle')",
        ),
    ] {
        store.run(stop);
        worker.await_log(said);
        let before = changed(&database);
        sleep(Duration::from_secs(1));
        assert_eq!(changed(&database), before);
        store.run(resume);
    }
    worker.finish().expect(0, &["Rows changed: 3,000"]);
}

#[test]
fn a_logical_client_that_is_not_streaming_is_not_taken_for_a_replica() {
    let server = Server::start("");
    let (database, neighbour) = (Database::target(&server), Database::source(&server));
    create(&database, 1);
    let mut psql = Command::new(tool("psql"));
    psql.arg(format!("{}?replication=database", neighbour.url()));
    let _client = Worker::start(
        psql.args(["--command", "SELECT pg_sleep(600)"]).env("PGPASSWORD", Database::PASSWORD),
    );
    let admin = database.admin();
    await_that("the client", || admin.holds("count(*) = 1 FROM pg_stat_replication"));
    let printed = Backfill::new(&database, INCREMENT).check().expect(0, &[]).printed;
    assert!(!printed.contains("LagUnknown"), "{printed}");
}
