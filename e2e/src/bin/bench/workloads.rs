//! What is replicated.

use std::process::Command;

use penstock_e2e::{Database, Engine, Store, output, tool};

/// Written last, so that its arrival ends a run.
pub const MARKS: &str = "marks";

pub struct Workload {
    pub name: &'static str,
    pub engine: Engine,
    pub tables: &'static [&'static str],
    /// Fills the source before either contender is set up.
    pub prepare: fn(&dyn Store),
    pub work: Work,
}

impl Workload {
    pub fn all_tables(&self) -> Vec<&'static str> {
        [self.tables, &[MARKS]].concat()
    }
}

pub enum Work {
    /// The first copy, of this many rows.
    Copy(u32),
    /// This many changes, written while the contenders are stopped.
    Backlog(u32, fn(&dyn Store)),
    /// From commit to visible, for this many single-row transactions on an idle stream.
    Latency(u32),
}

const EVENTS: &str = "CREATE TABLE events (id bigint PRIMARY KEY, account int, kind text, amount numeric(12, 2), at timestamptz, note text)";

fn events(from: u32, to: u32) -> String {
    format!(
        "INSERT INTO events SELECT n, n % 100000, 'kind ' || n % 7, n % 100000 / 100.0,
             '2025-01-01'::timestamptz + n * interval '1 s', md5(n::text) || md5((-n)::text)
         FROM generate_series({from}, {to}) AS n"
    )
}

fn pgbench(source: &dyn Store, arguments: &str) {
    let options =
        format!("-c role={} -c synchronous_commit=off", source.value("SELECT current_user"));
    let mut command = Command::new(tool("pgbench"));
    command.args(arguments.split(' ')).arg(source.url());
    output(command.env("PGPASSWORD", Database::PASSWORD).env("PGOPTIONS", options));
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

pub const ALL: &[Workload] = &[
    Workload {
        name: "pgbench backlog",
        engine: Engine::Postgres,
        tables: &["pgbench_accounts", "pgbench_branches", "pgbench_tellers", "pgbench_history"],
        prepare: |source| {
            pgbench(source, "--initialize --quiet --scale=5");
            source.run("ALTER TABLE pgbench_history ADD id bigserial PRIMARY KEY");
        },
        work: Work::Backlog(400_000, |source| {
            pgbench(source, "--no-vacuum --protocol=prepared --client=2 --transactions=50000")
        }),
    },
    Workload {
        name: "bulk inserts, then updates",
        engine: Engine::Postgres,
        tables: &["events"],
        prepare: |source| source.run(EVENTS),
        work: Work::Backlog(1_500_000, |source| {
            let ranges = |count| (0..count).map(|at| (at * 10_000 + 1, (at + 1) * 10_000));
            ranges(100).for_each(|(from, to)| source.run(&events(from, to)));
            ranges(50).for_each(|(from, to)| {
                source.run(&format!(
                    "UPDATE events SET amount = amount + 1 WHERE id BETWEEN {from} AND {to}"
                ))
            });
        }),
    },
    Workload {
        name: "first copy",
        engine: Engine::Postgres,
        tables: &["events"],
        prepare: |source| {
            [EVENTS, &events(1, 4_000_000), "VACUUM ANALYZE events"]
                .into_iter()
                .for_each(|sql| source.run(sql))
        },
        work: Work::Copy(4_000_000),
    },
    Workload {
        name: "one transaction of 1 GB",
        engine: Engine::Postgres,
        tables: &["pages"],
        prepare: |source| source.run("CREATE TABLE pages (id bigint PRIMARY KEY, body text)"),
        work: Work::Backlog(1_050_000, |source| {
            source.run("INSERT INTO pages SELECT n, repeat(md5(n::text), 32) FROM generate_series(1, 1050000) AS n");
        }),
    },
    Workload {
        name: "commit to visible",
        engine: Engine::Postgres,
        tables: &["events"],
        prepare: |source| source.run(EVENTS),
        work: Work::Latency(500),
    },
    Workload {
        name: "MySQL backlog",
        engine: Engine::Mysql,
        tables: &["accounts", "tellers", "history"],
        prepare: |source| {
            source.run(&format!(
                "CREATE TABLE accounts (id int PRIMARY KEY, balance int, filler char(84)); CREATE TABLE tellers LIKE accounts;
                 CREATE TABLE history (id bigint AUTO_INCREMENT PRIMARY KEY, teller int, account int, delta int, at datetime(6));
                 INSERT INTO accounts SELECT n, 0, '' FROM {}; INSERT INTO tellers SELECT * FROM accounts WHERE id < 50; {TRANSFERS}",
                source.series(0, 99_999)
            ))
        },
        work: Work::Backlog(90_000, |source| source.run("CALL transfers(30000)")),
    },
    Workload {
        name: "one MySQL transaction of 1 GB",
        engine: Engine::Mysql,
        tables: &["pages"],
        prepare: |source| source.run("CREATE TABLE pages (id bigint PRIMARY KEY, body text)"),
        work: Work::Backlog(1_000_000, |source| {
            let series = source.series(1, 1_000_000);
            source.run(&format!(
                "INSERT INTO pages SELECT n, repeat(md5(n), 33) FROM {series} ORDER BY n"
            ));
        }),
    },
];
