//! Ways in which a pipeline could break the application that uses one of its databases.

use penstock_e2e::{Pair, Pooler, Server, Store, await_that};

use crate::support::TABLE_T;

const SCHEMA: &str = "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1)";

#[test]
fn nothing_is_set_through_a_pooler_that_shares_its_processes() {
    let server = Server::start("").trusting();
    let pair = Pair::on(&server, &server, SCHEMA, TABLE_T);
    pair.target
        .admin()
        .run(&format!("GRANT SET ON PARAMETER session_replication_role TO {}", pair.target.user));
    let modes = ["transaction", "transaction\nserver_round_robin = 1", "statement"];
    for (database, mode) in
        [&pair.source, &pair.target].into_iter().flat_map(|one| modes.map(|mode| (one, mode)))
    {
        let pooler = Pooler::start(database, mode);
        let pooled = database.url().replace(&server.port.to_string(), &pooler.port.to_string());
        let connect = || postgres::Client::connect(&pooled, postgres::NoTls).unwrap();
        // Each of three clients at once has a process of the pool.
        let set_in_the_pool = || {
            let sql = "SELECT coalesce(string_agg(name, ' '), ''), pg_sleep(0.3) FROM pg_settings WHERE source = 'session' AND name <> 'application_name'";
            let ask = || match &connect().simple_query(sql).unwrap()[1] {
                postgres::SimpleQueryMessage::Row(row) => row.get(0).unwrap().to_owned(),
                other => panic!("{other:?}"),
            };
            std::thread::scope(|scope| {
                [(); 3].map(|()| scope.spawn(ask)).map(|asked| asked.join().unwrap())
            })
        };
        let before = set_in_the_pool();
        pair.set_spec(TABLE_T);
        pair.edit(&database.url(), &pooled);
        pair.assert_stalls(&["Unsupported", "pooler"]);
        assert_eq!(set_in_the_pool(), before, "{mode}");
    }
}

#[test]
fn a_source_behind_a_pooler_in_session_mode_is_told_to_connect_directly() {
    let server = Server::start("").trusting();
    let pair = Pair::on(&server, Server::shared_target(), SCHEMA, TABLE_T);
    let pooler = Pooler::start(&pair.source, "session");
    let url = pair.source.url();
    pair.edit(&url, &url.replace(&server.port.to_string(), &pooler.port.to_string()));
    pair.penstock("check").finish().expect(1, &["Connect to the server directly"]);
}

#[test]
fn a_table_whose_writes_start_to_fail_is_unpublished_and_later_resynced() {
    let pair = Pair::new(&format!("{SCHEMA}; ALTER TABLE t REPLICA IDENTITY FULL"), TABLE_T);
    for (harm, repair, suspended) in [
        ("ADD twice int GENERATED ALWAYS AS (n * 2) VIRTUAL", "DROP twice", false),
        ("REPLICA IDENTITY NOTHING", "REPLICA IDENTITY DEFAULT", true),
        ("DROP CONSTRAINT t_pkey", "ADD PRIMARY KEY (id)", false),
    ] {
        pair.set_spec(TABLE_T);
        pair.sync();
        pair.set_spec(&format!("{TABLE_T}, suspend: {suspended}"));
        let worker = pair.start();
        worker.await_log(if suspended { "suspended" } else { "streaming" });
        pair.source.run(&format!("ALTER TABLE t {harm}"));
        await_that("the application's update", || {
            pair.source.try_rows("UPDATE t SET n = n + 1").is_ok()
        });
        worker.await_log("no longer published");
        drop(worker);

        pair.set_spec(TABLE_T);
        pair.assert_stalls(&["NoUsableKey"]);
        pair.source.run(&format!("ALTER TABLE t {repair}"));
        assert!(pair.sync().read_a_table());
        pair.assert_mirrored("t");
    }

    // A run that is about to stall does it too.
    pair.source.run("ALTER TABLE t REPLICA IDENTITY NOTHING");
    pair.penstock("run").finish().expect(1, &["NoUsableKey"]);
    pair.source.run("UPDATE t SET n = 0");
}

#[test]
fn new_tables_fire_the_targets_event_triggers() {
    let secure = "
        CREATE FUNCTION secure() RETURNS event_trigger LANGUAGE plpgsql AS $$DECLARE made text; BEGIN
            FOR made IN SELECT object_identity FROM pg_event_trigger_ddl_commands() WHERE object_type = 'table' LOOP
                EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', made);
            END LOOP; END$$;
        CREATE EVENT TRIGGER secure ON ddl_command_end WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION secure()";
    let old = Server::of_version(14, "");
    for server in [Server::shared_target(), &old] {
        let pair = Pair::on(Server::shared_source(), server, SCHEMA, TABLE_T);
        let (dba, user) = (pair.target.admin(), &pair.target.user);
        dba.run(secure);
        if server.major == 14 {
            dba.run(&format!("ALTER ROLE {user} SET session_replication_role = replica"));
            dba.run(
                pair.penstock("check")
                    .finish()
                    .expect(0, &["event trigger \"secure\""])
                    .printed
                    .split("fix: ")
                    .find(|fix| fix.starts_with("ALTER EVENT"))
                    .unwrap()
                    .lines()
                    .next()
                    .unwrap(),
            );
        } else {
            dba.run(&format!("GRANT SET ON PARAMETER session_replication_role TO {user}"));
        }
        pair.sync();
        assert!(dba.holds("relrowsecurity FROM pg_class WHERE relname = 't'"));
        pair.assert_mirrored("t");
    }
}

#[test]
fn a_target_that_forbids_all_ddl_stops_neither_the_stream_nor_the_cutover() {
    let pair = Pair::new(SCHEMA, TABLE_T);
    pair.sync();
    pair.target.admin().run(
        "CREATE FUNCTION forbid() RETURNS event_trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'no DDL'; END$$;
         CREATE EVENT TRIGGER forbid ON ddl_command_start EXECUTE FUNCTION forbid()",
    );
    pair.source.run("INSERT INTO t VALUES (2, 2)");
    pair.set_spec(&format!("{TABLE_T}, cutover: true"));
    pair.start().finish().expect(0, &["may miss a replication loop", "the cutover is complete"]);
    pair.assert_mirrored("t");
    assert_eq!(pair.source.replication_objects(), "");
}
