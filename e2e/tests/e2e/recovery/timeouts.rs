//! No wait lasts for ever, no deadline ends healthy work, and no repeated failure stays unseen.

use std::time::Duration;

use penstock_e2e::{Database, Engine, Link, Pair, Relay, Server, Store, await_that, await_value};

use crate::support::{AnyPair, TABLE_T};

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a')";

/// Puts a relay between the worker and a database.
fn relay_to(pair: &Link<impl Store, impl Store>, database: &dyn Store) -> std::sync::Arc<Relay> {
    let url = database.url();
    let port = url.rsplit([':', '/']).nth(1).unwrap();
    let relay = Relay::to(port.parse().unwrap(), Duration::ZERO);
    pair.edit(&url, &url.replace(&format!(":{port}/"), &format!(":{}/", relay.port)));
    relay
}

/// They share their waits, to keep the suite short.
#[test]
fn a_writer_whose_connection_alone_goes_silent_is_replaced() {
    let silenced = [Engine::Postgres, Engine::Mysql, Engine::Mariadb].map(|engine| {
        let pair: AnyPair = Link::join(Engine::Postgres.source(), engine.target(), TABLE, TABLE_T);
        let relay = relay_to(&pair, &pair.target);
        let worker = pair.streaming();
        pair.source.run("INSERT INTO t VALUES (2, 'b')");
        await_that("the stream", || pair.target.holds("count(*) = 2 FROM t"));
        let held = relay.hold_newest();
        pair.source.run("INSERT INTO t VALUES (3, 'c')");
        (pair, worker, held)
    });
    for (pair, worker, _held) in silenced {
        worker.await_log("the connection has gone silent");
        await_value("the row", || pair.difference("t", "id, v", "true"));
    }
}

#[test]
fn a_stream_whose_connection_alone_goes_silent_is_opened_again() {
    let pair = Pair::new(TABLE, TABLE_T);
    let relay = relay_to(&pair, &pair.source);
    let worker = pair.streaming();
    let _held = relay.hold_streams();
    pair.source.run("INSERT INTO t VALUES (2, 'b')");
    worker.await_log("the connection has gone silent");
    pair.await_mirrored("t");
}

/// Each of the three waits outlasts every deadline that a connection has.
#[test]
fn healthy_work_may_take_as_long_as_it_needs() {
    let (old, busy) = (Server::of_version(14, ""), Server::start(""));
    let creating = Pair::on(&busy, Server::shared_target(), TABLE, TABLE_T);
    let writer = creating.source.admin();
    writer.run("BEGIN; INSERT INTO t VALUES (2, 'b')");

    let with_default = "CREATE TABLE t (id int PRIMARY KEY, v text DEFAULT 'a')";
    let decoding = Pair::on(&old, Server::shared_target(), with_default, TABLE_T);
    let writing = Pair::new(TABLE, TABLE_T);
    let workers = [creating.start(), decoding.streaming(), writing.streaming()];
    writing.target.admin().run(
        "CREATE FUNCTION slowly() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN PERFORM pg_sleep(95); RETURN new; END$$;
         CREATE TRIGGER slowly AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION slowly(); ALTER TABLE t ENABLE ALWAYS TRIGGER slowly",
    );
    writing.source.run("INSERT INTO t VALUES (2, 'b')");
    // The WAL sender reads this catalog for a table's first change, and sends nothing while it waits.
    let blocker = decoding.source.admin();
    decoding.source.run("SELECT FROM t; PREPARE add AS INSERT INTO t VALUES (1)");
    blocker.run("BEGIN; LOCK pg_attrdef");
    decoding.source.run("EXECUTE add");

    await_that("the slow write", || writing.target.holds("count(*) = 2 FROM t"));
    assert!(
        blocker.holds(
            "count(*) = 1 FROM pg_locks WHERE waitstart < clock_timestamp() - interval '90 s'"
        )
    );
    blocker.run("COMMIT");
    writer.run("COMMIT");
    for (pair, worker) in [&creating, &decoding, &writing].into_iter().zip(workers) {
        pair.await_mirrored("t");
        assert!(!worker.log().contains("Trying again"), "{}", worker.log());
    }
}

#[test]
fn text_that_is_not_utf8_stalls_by_name_also_in_the_streams_first_read() {
    let pair = Pair::new(TABLE, TABLE_T);
    pair.source.admin().run("UPDATE pg_database SET encoding = pg_char_to_encoding('SQL_ASCII') WHERE datname = current_database()");
    pair.source.reconnect();
    pair.sync();
    relay_to(&pair, &pair.source).gather_stream_start();
    pair.source.run(r"INSERT INTO t VALUES (2, E'\xff')");
    for command in ["run", "run --until-synced --resync"] {
        let printed = pair
            .penstock(command)
            .finish()
            .expect(1, &["ValueDoesNotFit", "UTF-8", "Correct the text"])
            .printed;
        assert!(!printed.contains("Trying again"), "{printed}");
    }
    pair.source.run("UPDATE t SET v = 'b' WHERE id = 2");
    pair.penstock("run --until-synced --resync").finish().expect(0, &[]);
    pair.assert_mirrored("t");
}

#[test]
fn a_resync_that_cannot_start_stalls() {
    let pair = Pair::new(TABLE, &format!("{TABLE_T}, onPositionLost: Resync"));
    pair.sync();
    let other = Database::source(Server::shared_source());
    other.run(TABLE);
    pair.edit(&pair.source.url(), &other.url());
    pair.assert_stalls(&[
        "PositionLost",
        &format!("slot belongs to database {}", pair.source.name),
    ]);
    assert_eq!(pair.report()["activity"]["blocked"]["reason"], "PositionLost");
}

#[test]
fn a_failure_that_repeats_stays_in_status_during_the_next_attempt() {
    let pair = Pair::new(TABLE, TABLE_T);
    let worker = pair.streaming();
    let holder = pair.target.admin();
    holder.run("BEGIN; SELECT FROM t FOR UPDATE");
    pair.source.run("UPDATE t SET v = 'b'");
    let waiting =
        "FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))";
    let await_attempt = |after: usize| {
        await_that("an attempt", || {
            worker.log().matches("Trying again").count() == after
                && holder.holds(&format!("count(*) = 1 {waiting}"))
        })
    };
    for failures in 0..2 {
        await_attempt(failures);
        holder.run(&format!("SELECT pg_cancel_backend(pid) {waiting}"));
    }
    await_attempt(2);
    await_that("status", || pair.report()["activity"]["blocked"]["reason"] == "TargetUnavailable");
    holder.run("COMMIT");
    await_that("the recovery", || pair.report()["activity"] == "running");
}

#[test]
fn of_two_pipelines_that_both_claimed_a_history_table_one_goes_on() {
    let schema = "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE u (id int PRIMARY KEY)";
    for engine in [Engine::Postgres, Engine::Mysql] {
        let pair: AnyPair = Link::join(Engine::Postgres.source(), engine.target(), schema, "");
        ["t", "u"].iter().for_each(|table| pair.source.log_whole_rows(table));
        let run = |id: &str, table: &str, log: &str| {
            pair.set_spec(&format!(
                "id: {id}, tables: [{{name: {table}, target: {log}, history: {{}}}}]"
            ));
            pair.penstock(&format!("run --until-synced --state-dir {id}")).finish()
        };
        run("a", "t", "log").expect(0, &[]);
        run("b", "u", "other").expect(0, &[]);
        // This is what the two store when neither has seen the other's cursor.
        pair.target
            .run("UPDATE _penstock_tables SET target = replace(target, '.other <', '.log <')");
        pair.source.run("INSERT INTO t VALUES (1); INSERT INTO u VALUES (1)");
        run("b", "u", "log")
            .expect(1, &["TargetConflict", "pipeline a already writes to the table"]);
        run("a", "t", "log").expect(0, &[]);
        assert_eq!(pair.target.value("SELECT source_table FROM log"), "public.t");
    }
}

#[test]
fn retention_keeps_up_while_the_stream_has_a_backlog() {
    let schema = "CREATE TABLE t (id int PRIMARY KEY, v text); ALTER TABLE t REPLICA IDENTITY FULL; CREATE TABLE bulk (LIKE t INCLUDING ALL)";
    let pair = Pair::new(
        schema,
        "tables: [{name: bulk}, {name: t, target: log, history: {retention: 1h}}]",
    );
    pair.sync();
    // Each statement is slow, and each batch of deletions quick, on any machine.
    pair.target.admin().run(
        "INSERT INTO log (source_table, committed_at) SELECT 'public.t', '2000-01-01' FROM generate_series(1, 100000);
         CREATE FUNCTION slowly() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN PERFORM pg_sleep(3); RETURN NULL; END$$;
         CREATE TRIGGER slowly AFTER INSERT ON bulk EXECUTE FUNCTION slowly(); ALTER TABLE bulk ENABLE ALWAYS TRIGGER slowly",
    );
    (0..10).for_each(|at| pair.source.run(&format!("INSERT INTO bulk SELECT n, repeat('x', 1900) FROM generate_series({at}0000, {at}4999) AS n")));
    let _worker = pair.start();
    await_that("the old rows to go", || pair.target.holds("count(*) = 0 FROM log"));
    assert!(pair.target.holds("count(*) < 50000 FROM bulk"), "they went only after the backlog");
}
