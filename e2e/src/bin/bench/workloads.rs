//! What is replicated.

use penstock_e2e::{Database, output};

pub struct Workload {
    pub name: &'static str,
    pub tables: &'static [&'static str],
    /// Fills the source before either contender is set up.
    pub prepare: fn(&Database),
    pub work: Work,
}

pub enum Work {
    /// The first copy, of this many rows.
    Copy(u32),
    /// This many changes, written while the contenders are stopped.
    Backlog(u32, fn(&Database)),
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

pub const ALL: &[Workload] = &[
    Workload {
        name: "pgbench backlog",
        tables: &["pgbench_accounts", "pgbench_branches", "pgbench_tellers", "pgbench_history"],
        prepare: |source| {
            output(&mut source.pgbench("--initialize --quiet --scale=5"));
            source.run("ALTER TABLE pgbench_history ADD id bigserial PRIMARY KEY");
        },
        work: Work::Backlog(400_000, |source| {
            _ = output(
                &mut source
                    .pgbench("--no-vacuum --protocol=prepared --client=2 --transactions=50000"),
            )
        }),
    },
    Workload {
        name: "bulk inserts, then updates",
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
        tables: &["pages"],
        prepare: |source| source.run("CREATE TABLE pages (id bigint PRIMARY KEY, body text)"),
        work: Work::Backlog(1_050_000, |source| {
            source.run("INSERT INTO pages SELECT n, repeat(md5(n::text), 32) FROM generate_series(1, 1050000) AS n");
        }),
    },
    Workload {
        name: "commit to visible",
        tables: &["events"],
        prepare: |source| source.run(EVENTS),
        work: Work::Latency(500),
    },
];
