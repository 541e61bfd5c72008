//! The reported health of a replication slot or binlog position, and the cause that is named.

use penstock_e2e::{
    Engine, Link, MysqlDatabase, MysqlServer, Pair, Server, Store, await_that, await_value,
};

use crate::support::{
    ClusterPipeline, MYSQL_ENGINES, SMALL_WAL_LIMIT, TABLE_T, await_health, fill_segments,
};

#[test]
fn an_open_transaction_is_named_until_it_ends() {
    let server = Server::start(SMALL_WAL_LIMIT).trusting();
    let pipeline = ClusterPipeline::with_source(&server, "retaining");
    let (admin, forgotten) = (pipeline.pair.source.admin(), pipeline.pair.source.admin());
    let begin = || {
        let pid = forgotten.value("SET application_name = 'batch'; BEGIN; INSERT INTO keyless VALUES (1) RETURNING pg_backend_pid()");
        format!("(pid {pid}, user postgres, database {}, application 'batch')", admin.name)
    };
    let await_message = |kind, wanted, text: &str| {
        await_value(text, || {
            Some(pipeline.await_condition(kind, wanted))
                .filter(|message| !message.contains(text))
                .map_or(Ok(()), Err)
        });
    };

    let named = begin();
    pipeline.apply(TABLE_T);
    let _worker = pipeline.start_worker("first");
    await_message("Ready", "False/Starting", &named);
    forgotten.run("COMMIT");
    pipeline.await_condition("SlotHealthy", "True/Healthy");

    begin();
    fill_segments(&admin, 5);
    await_message("SlotHealthy", "False/AtRisk", &named);
    pipeline.await_condition("Ready", "True/Running");
    let mebibytes = ["retainedLogBytes", "safeLogBytes"]
        .map(|field| pipeline.status()[field].as_i64().unwrap() >> 20);
    assert!(matches!(mebibytes, [64..=80, 48..=64]), "{mebibytes:?}");

    fill_segments(&admin, 3);
    forgotten.run("PREPARE TRANSACTION 'payroll'");
    await_message("SlotHealthy", "False/Critical", "the prepared transaction 'payroll'");
    pipeline.await_condition("Ready", "False/SlotCritical");

    forgotten.run("ROLLBACK PREPARED 'payroll'");
    await_that("the log to be released", || {
        admin.holds("pg_log_standby_snapshot() - restart_lsn < 1e7 FROM pg_replication_slots")
    });
    pipeline.await_condition("SlotHealthy", "True/Healthy");
    pipeline.await_condition("Ready", "True/Running");
}

#[test]
fn a_slow_target_is_named_and_lag_is_compared_with_the_specs_limit() {
    let schema = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)";
    let pair =
        Pair::new(schema, &format!("{TABLE_T}, health: {{maxLag: 1s, maxRetainedLog: 1Ki}}"));
    let _worker = pair.streaming();
    pair.target.run("BEGIN; SELECT FROM t FOR UPDATE");
    pair.source.run("DELETE FROM t");
    await_value("the cause", || {
        pair.source.run("SELECT pg_logical_emit_message(true, '', repeat('x', 2000000))");
        let report = pair.report();
        let is_named =
            report["slot"]["cause"].as_str().is_some_and(|cause| cause.contains("more slowly"));
        std::thread::sleep(std::time::Duration::from_millis(500));
        (is_named && report["caughtUp"] == false && report["lagSeconds"].as_i64() >= Some(1))
            .then_some(())
            .ok_or(report)
    });
    pair.target.run("ROLLBACK");
    await_that("the stream", || pair.report()["caughtUp"] == true);
}

#[test]
fn a_mysql_position_is_at_risk_as_its_next_change_nears_expiry() {
    std::thread::scope(|scope| {
        for engine in MYSQL_ENGINES {
            scope.spawn(move || {
                let server = MysqlServer::start(engine, &["--binlog-expire-logs-seconds=10000"]);
                let pair = Link::join(
                    MysqlDatabase::source(&server),
                    Engine::Postgres.target(),
                    "CREATE TABLE t (id int PRIMARY KEY)",
                    TABLE_T,
                );
                pair.sync();
                pair.set_spec(&format!("{TABLE_T}, suspend: true"));
                let _worker = pair.start();
                assert_eq!(await_health(&pair, "Healthy")["safeSeconds"], 10000);

                pair.source
                    .run("INSERT INTO t VALUES (1); SET GLOBAL binlog_expire_logs_seconds = 9");
                assert_eq!(await_health(&pair, "Critical")["cause"], "the pipeline is suspended");
                pair.source.run("FLUSH LOGS");
                await_that("the log to be purged", || {
                    pair.source.run("PURGE BINARY LOGS BEFORE now() + INTERVAL 1 DAY");
                    pair.report()["slot"]["health"] == "Lost"
                });
            });
        }
    });
}
