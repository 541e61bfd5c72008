//! What is replicated, and by whom.

use std::process::Command;

use penstock_e2e::{Database, Engine, Store, output, tool};

use crate::limits::Steps;
use crate::variants::Variant::{self, Distant, Filtered, Hashed, History, Plain};
use Entrant::{Debezium, Decoding, Native, Penstock, Pgcopydb, Sweeps, Writes};

/// Written last, so that its arrival ends a run.
pub const MARKS: &str = "marks";

type Script = Box<dyn Fn(&dyn Store)>;

pub struct Workload {
    pub name: &'static str,
    pub source: Engine,
    pub target: Engine,
    pub tables: Vec<Table>,
    pub work: Work,
    /// Fills the source before any contender is set up.
    fill: Script,
    entrants: Vec<Entrant>,
}

pub struct Table {
    pub name: String,
    /// As they are compared: they print alike at both ends.
    columns: String,
}

pub enum Work {
    /// The first copy, of this many rows.
    Copy(u32),
    /// This many changes, written while the contenders are stopped.
    Backlog(u32, Script),
    /// From commit to visible, for this many single-row transactions on an idle stream.
    Latency(u32),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Entrant {
    Penstock(Variant),
    Native,
    Decoding,
    Writes(Steps),
    Pgcopydb,
    Debezium,
    Sweeps,
}

impl Workload {
    fn new(
        name: &'static str,
        tables: &[&str],
        fill: impl Fn(&dyn Store) + 'static,
        work: Work,
    ) -> Self {
        // In PostgreSQL a table's name stands for its whole row.
        let tables = Vec::from_iter(tables.iter().map(|&name| (name, name)));
        Self {
            source: Engine::Postgres,
            target: Engine::Postgres,
            ..Self::mysql(name, &tables, fill, work)
        }
    }

    fn mysql(
        name: &'static str,
        tables: &[(&str, &str)],
        fill: impl Fn(&dyn Store) + 'static,
        work: Work,
    ) -> Self {
        let table =
            |&(name, columns): &(&str, &str)| Table { name: name.into(), columns: columns.into() };
        let tables = tables.iter().chain(&[(MARKS, "id")]).map(table).collect();
        let (fill, entrants) = (Box::new(fill), vec![Penstock(Plain)]);
        Self { name, source: Engine::Mysql, target: Engine::Mysql, tables, work, fill, entrants }
    }

    fn with(mut self, entrants: &[Entrant]) -> Self {
        self.entrants.extend(entrants);
        self
    }

    /// `ALONE=1` leaves out all that is not Penstock, for quick rounds of tuning.
    pub fn entrants(&self) -> impl Iterator<Item = Entrant> {
        let alone = std::env::var_os("ALONE").is_some();
        self.entrants
            .iter()
            .copied()
            .filter(move |entrant| !alone || matches!(entrant, Penstock(_)))
    }

    pub fn prepare(&self, source: &dyn Store) {
        source.run(&format!("CREATE TABLE {MARKS} (id int PRIMARY KEY)"));
        (self.fill)(source);
    }

    /// For a target of the source's own kind.
    pub fn checks(&self, target: &dyn Store) -> Vec<[String; 2]> {
        self.tables.iter().map(|table| table.check(target, target)).collect()
    }
}

impl Table {
    pub fn check(&self, source: &dyn Store, target: &dyn Store) -> [String; 2] {
        [source, target].map(|store| digest(store, &self.columns, &self.name))
    }
}

/// A query for the count and a checksum of some rows, which every database computes alike.
pub fn digest(store: &dyn Store, columns: &str, rows: &str) -> String {
    let hex = format!("left(md5(concat_ws(',', {columns})), 7)");
    let number = match store.engine() {
        Engine::Postgres => format!("('x' || {hex})::bit(28)::int"),
        _ => format!("CAST(conv({hex}, 16, 10) AS UNSIGNED)"),
    };
    format!("SELECT count(*), sum({number}) FROM {rows}")
}

impl Work {
    fn backlog(changes: u32, write: impl Fn(&dyn Store) + 'static) -> Self {
        Self::Backlog(changes, Box::new(write))
    }

    pub fn size(&self) -> u32 {
        let (Self::Copy(size) | Self::Backlog(size, _) | Self::Latency(size)) = *self;
        size
    }

    /// How often a contender runs before the servers are saved.
    pub fn preparatory_runs(&self) -> u32 {
        matches!(self, Self::Backlog(..)).into()
    }
}

pub fn all() -> Vec<Workload> {
    let accounts = "UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid IN (SELECT aid FROM pgbench_history)";
    let pgbench_writes = Writes(Steps { loaded: "pgbench_history", update: accounts });
    let events = |update| Writes(Steps { loaded: "events", update });
    let half = "UPDATE events SET amount = amount + 1 WHERE id <= 500000";
    vec![
        pgbench("pgbench", 100_000, "DEFAULT").with(&[
            Native,
            Penstock(Filtered),
            Penstock(Distant),
            Decoding,
            pgbench_writes,
            Debezium,
        ]),
        pgbench("history", 100_000, "FULL").with(&[Penstock(History)]),
        bulk().with(&[Native, Decoding, events(half)]),
        copy("copy", 4_000_000).with(&[Native, Penstock(Hashed), events(""), Pgcopydb, Sweeps]),
        Workload::new("latency", &["events"], |source| source.run(EVENTS), Work::Latency(1000))
            .with(&[Native]),
        pages("gigabyte", 1_050_000, "repeat(md5(n::text), 32)").with(&[Native]),
        pages("megabytes", 500, MEGABYTE).with(&[Native]),
        mysql_backlog(),
        mysql_copy(),
        mysql_gigabyte(),
        copy("small-copy", 400_000),
        pgbench("small-backlog", 10_000, "DEFAULT"),
        tables("hundred-tables", 100),
        tables("thousand-tables", 1000),
    ]
}

const EVENTS: &str = "CREATE TABLE events (id bigint PRIMARY KEY, account int, kind text, amount numeric(12, 2), at timestamptz, note text)";

/// It does not compress.
const MEGABYTE: &str =
    "(SELECT string_agg(md5((n * 32768 + at)::text), '') FROM generate_series(1, 32768) AS at)";

fn events(table: &str, from: u32, to: u32) -> String {
    format!(
        "INSERT INTO {table} SELECT n, n % 100000, 'kind ' || n % 7, n % 100000 / 100.0,
             '2025-01-01'::timestamptz + n * interval '1 s', md5(n::text) || md5((-n)::text)
         FROM generate_series({from}, {to}) AS n"
    )
}

fn pgbench(name: &'static str, transactions: u32, identity: &'static str) -> Workload {
    const TABLES: [&str; 4] =
        ["pgbench_accounts", "pgbench_branches", "pgbench_tellers", "pgbench_history"];
    let run = |source: &dyn Store, arguments: &str| {
        let options =
            format!("-c role={} -c synchronous_commit=off", source.value("SELECT current_user"));
        let mut command = Command::new(tool("pgbench"));
        command.args(arguments.split(' ')).arg(source.url());
        output(command.env("PGPASSWORD", Database::PASSWORD).env("PGOPTIONS", options));
    };
    let fill = move |source: &dyn Store| {
        run(source, "--initialize --quiet --scale=5");
        source.run("ALTER TABLE pgbench_history ADD id bigserial PRIMARY KEY");
        for table in TABLES {
            source.run(&format!("ALTER TABLE {table} REPLICA IDENTITY {identity}"));
        }
    };
    let load =
        format!("--no-vacuum --protocol=prepared --client=2 --transactions={}", transactions / 2);
    Workload::new(
        name,
        &TABLES,
        fill,
        Work::backlog(transactions * 4, move |source| run(source, &load)),
    )
}

fn bulk() -> Workload {
    let write = |source: &dyn Store| {
        let ranges = |count| (0..count).map(|at| (at * 10_000 + 1, (at + 1) * 10_000));
        for (from, to) in ranges(100) {
            source.run(&events("events", from, to));
        }
        for (from, to) in ranges(50) {
            source.run(&format!(
                "UPDATE events SET amount = amount + 1 WHERE id BETWEEN {from} AND {to}"
            ));
        }
    };
    Workload::new("bulk", &["events"], |source| source.run(EVENTS), Work::backlog(1_500_000, write))
}

fn copy(name: &'static str, rows: u32) -> Workload {
    let fill =
        move |source: &dyn Store| source.run(&format!("{EVENTS}; {}", events("events", 1, rows)));
    Workload::new(name, &["events"], fill, Work::Copy(rows))
}

fn tables(name: &'static str, count: u32) -> Workload {
    let names = Vec::from_iter((0..count).map(|at| format!("events_{at}")));
    let script = Vec::from_iter(
        names
            .iter()
            .map(|name| format!("{}; {}", EVENTS.replace("events", name), events(name, 1, 1000))),
    );
    let fill = move |source: &dyn Store| script.iter().for_each(|sql| source.run(sql));
    Workload::new(
        name,
        &Vec::from_iter(names.iter().map(String::as_str)),
        fill,
        Work::Copy(count * 1000),
    )
}

const PAGES: &str = "CREATE TABLE pages (id bigint PRIMARY KEY, body text)";

/// One transaction.
fn pages(name: &'static str, rows: u32, body: &str) -> Workload {
    let insert = format!("INSERT INTO pages SELECT n, {body} FROM generate_series(1, {rows}) AS n");
    Workload::new(
        name,
        &["pages"],
        |source| source.run(PAGES),
        Work::backlog(rows, move |source| source.run(&insert)),
    )
}

const TRANSFERS: &str = "
    CREATE PROCEDURE transfers(remaining int) WHILE remaining > 0 DO
        SET remaining = remaining - 1, @account = floor(rand() * 100000), @teller = floor(rand() * 50), @delta = floor(rand() * 5000) + 1;
        START TRANSACTION;
        UPDATE accounts SET balance = balance + @delta WHERE id = CAST(@account AS SIGNED);
        UPDATE tellers SET balance = balance + @delta WHERE id = CAST(@teller AS SIGNED);
        INSERT INTO history VALUES (NULL, @teller, @account, @delta, now(6));
        COMMIT;
    END WHILE";

fn mysql_backlog() -> Workload {
    let fill = |source: &dyn Store| {
        source.run(&format!(
            "CREATE TABLE accounts (id int PRIMARY KEY, balance int, filler char(84)); CREATE TABLE tellers LIKE accounts;
             CREATE TABLE history (id bigint AUTO_INCREMENT PRIMARY KEY, teller int, account int, delta int, at datetime(6));
             INSERT INTO accounts SELECT n, 0, '' FROM {}; INSERT INTO tellers SELECT * FROM accounts WHERE id < 50; {TRANSFERS}",
            source.series(0, 99_999)
        ))
    };
    let balances = "id, balance, filler";
    let tables = [
        ("accounts", balances),
        ("tellers", balances),
        ("history", "id, teller, account, delta, at"),
    ];
    Workload::mysql(
        "mysql",
        &tables,
        fill,
        Work::backlog(90_000, |source| source.run("CALL transfers(30000)")),
    )
}

fn mysql_copy() -> Workload {
    let fill = |source: &dyn Store| {
        source.run(&format!("SET sql_log_bin = 0; {}", EVENTS.replace("timestamptz", "datetime")));
        for first in (0..40).map(|at| at * 100_000 + 1) {
            source.run(&format!(
                "INSERT INTO events SELECT n, n % 100000, concat('kind ', n % 7), n % 100000 / 100,
                     '2025-01-01' + INTERVAL n SECOND, concat(md5(n), md5(-n)) FROM {} ORDER BY n",
                source.series(first, first + 99_999)
            ));
        }
    };
    let tables = [("events", "id, account, kind, amount, at, note")];
    Workload {
        target: Engine::Postgres,
        ..Workload::mysql("mysql-copy", &tables, fill, Work::Copy(4_000_000))
    }
}

fn mysql_gigabyte() -> Workload {
    let write = |source: &dyn Store| {
        let series = source.series(1, 1_000_000);
        source.run(&format!(
            "INSERT INTO pages SELECT n, repeat(md5(n), 33) FROM {series} ORDER BY n"
        ));
    };
    let work = Work::backlog(1_000_000, write);
    Workload::mysql("mysql-gigabyte", &[("pages", "id, body")], |source| source.run(PAGES), work)
}
