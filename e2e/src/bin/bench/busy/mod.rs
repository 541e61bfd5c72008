//! A busy application: 2,000 tables under steady writes, with a schema change every second, a row that
//! the target rejects and a long reader on the target.

mod lag;
mod migrations;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use migrations::{ACTIVE_TABLES, Migrations};
use penstock_e2e::{Database, Engine, Link, MysqlDatabase, MysqlServer, Server, Store, await_that};

use crate::{mysql, postgres_setup};

const TABLES: usize = 2000;
const LARGE_ROWS: i64 = 5_000_000;
const WRITE_INTERVAL: Duration = Duration::from_millis(10);
/// The run goes on for this long after the first copy has finished.
const AFTER_THE_COPY: Duration = Duration::from_secs(60);
const COPY_LIMIT: Duration = Duration::from_secs(30 * 60);

pub fn run() -> String {
    let header = "| Busy application | First copy | Untouched table's lag | Schema changes | Streams opened | Tables read again | Peak memory |\n|---|---|---|---|---|---|---|";
    let rows = [on_postgres, on_mysql].map(|run| {
        let row = run();
        eprintln!("{row}");
        row
    });
    format!("{header}\n{}", rows.join("\n"))
}

fn on_postgres() -> String {
    let from = Server::start(postgres_setup::SETTINGS);
    let to = Server::durable(postgres_setup::SETTINGS);
    measure(Link::join(Database::source(&from), Database::target(&to), "", ""))
}

fn on_mysql() -> String {
    let [from, to] = [mysql::UNFLUSHED, mysql::DURABLE]
        .map(|own| MysqlServer::start(Engine::Mysql, &[&mysql::COMMON[..], &own].concat()));
    measure(Link::join(MysqlDatabase::source(&from), MysqlDatabase::target(&to), "", ""))
}

fn measure<S: Store, T: Store>(link: Link<S, T>) -> String {
    let Link { source, target, .. } = &link;
    eprintln!("A busy application on {:?}", source.engine());
    create_tables(source, target);
    link.set_spec("tables: [{name: '*'}], onTableError: SuspendTable");
    let started = Instant::now();
    let worker = link.start();
    let is_over = &AtomicBool::new(false);
    let (writer, prober, watcher) = (source.another(), source.another(), target.another());
    let mut migrations = Migrations::new(source, target);
    let mut streams = Vec::new();
    let reader = target.another();
    let (copy_time, lags) = scope(|threads| {
        threads.spawn(move || write_steadily(&*writer, is_over));
        let lags = threads.spawn(move || lag::measure(prober, watcher, is_over));
        let mut copy_time = None;
        while started.elapsed() < copy_time.map_or(COPY_LIMIT, |time| time + AFTER_THE_COPY) {
            let began = Instant::now();
            migrations.step(&*reader);
            streams.extend(stream_ids(source));
            if copy_time.is_none() && is_copied(target) {
                copy_time = Some(started.elapsed());
            }
            sleep(Duration::from_secs(1).saturating_sub(began.elapsed()));
        }
        is_over.store(true, Relaxed);
        (copy_time.expect("the first copy finishes"), lags.join().unwrap())
    });
    let log = worker.log();
    assert!(log.contains("rejecting is suspended") && log.contains("locked is waiting"), "{log}");
    reader.run("COMMIT");
    source.run("UPDATE rejecting SET n = 0 WHERE n > 1000000");
    let read_again = migrations.count_tables_read_again();
    assert_equal(&link, &migrations.tables());
    streams.extend(stream_ids(source));
    streams.dedup();
    let lag = |percent: usize| lags[(lags.len() - 1) * percent / 100].as_millis();
    format!(
        "| {:?} | {copy_time:.0?} | {} ms, p99 {}, worst {} | {} | {} | {read_again} | {:.0} MiB |",
        source.engine(),
        lag(50),
        lag(99),
        lag(100),
        migrations.count,
        streams.len(),
        worker.peak_mebibytes().unwrap(),
    )
}

fn create_tables(source: &dyn Store, target: &dyn Store) {
    let named = ["large", "untouched", "rejecting", "locked"].map(String::from);
    let small = (0..TABLES - named.len() - 1).map(|number| format!("small{number}"));
    for table in named.into_iter().chain(small) {
        let rows = source.series(1, if table == "large" { LARGE_ROWS } else { 10 });
        source.run(&format!(
            "CREATE TABLE {table} (id int PRIMARY KEY, n int, name varchar(40)); INSERT INTO {table} SELECT n, 0, concat('name ', n) FROM {rows}"
        ));
    }
    migrations::create_partitioned(source);
    source.run(source.dialect("VACUUM ANALYZE large", "ANALYZE TABLE large"));
    target.run(
        "CREATE TABLE rejecting (id int PRIMARY KEY, n int CHECK (n < 1000000), name varchar(40))",
    );
}

/// Each transaction changes the large table and one other. No write touches a row with the id 1.
fn write_steadily(source: &dyn Store, is_over: &AtomicBool) {
    let mut random = fastrand::Rng::with_seed(1);
    while !is_over.load(Relaxed) {
        let other = match random.usize(..ACTIVE_TABLES + 3) {
            0 => "rejecting".into(),
            1 => "locked".into(),
            2 => "partitioned".into(),
            number => format!("small{}", number - 3),
        };
        source.run(&format!(
            "BEGIN; UPDATE large SET n = n + 1 WHERE id = {}; UPDATE {other} SET n = n + 1 WHERE id = {}; COMMIT",
            random.i64(2..=LARGE_ROWS),
            random.i64(2..=10),
        ));
        sleep(WRITE_INTERVAL);
    }
}

/// The server's own ids of the sessions that are streaming.
fn stream_ids(source: &dyn Store) -> Vec<String> {
    let sql = source.dialect(
        "SELECT active_pid FROM pg_replication_slots WHERE active AND confirmed_flush_lsn IS NOT NULL",
        "SELECT id FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'",
    );
    source.try_rows(sql).unwrap()
}

/// Whether the large table and the small ones are synced, apart from a few that are being altered.
fn is_copied(target: &dyn Store) -> bool {
    let synced = r#"FROM _penstock_tables AS t WHERE t.cursor LIKE '%"synced"%'"#;
    target.holds(&format!("count(*) = 1 {synced} AND t.target LIKE '%.large'"))
        && target.holds(&format!("count(*) > {} {synced}", TABLES - 10))
}

fn assert_equal<S: Store, T: Store>(link: &Link<S, T>, tables: &[String]) {
    let Link { source, target, .. } = link;
    for table in tables {
        let columns = source.columns(table).replace(' ', ", ");
        let row = format!("concat_ws(',', {columns})");
        let hash = if source.engine() == Engine::Postgres { "hashtext" } else { "crc32" };
        let sql = format!("SELECT count(*), sum({hash}({row})) FROM {table}");
        let wanted = source.try_rows(&sql);
        await_that(table, || {
            target.try_rows(&sql) == wanted && target.columns(table) == source.columns(table)
        });
    }
}
