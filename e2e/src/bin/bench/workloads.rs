//! The workloads that `make bench` runs, by name.

use std::process::Command;

use penstock_e2e::{Database, Engine, Store, output, tool};

use crate::variants::Variant::{
    Distant, Filtered, Followed, Hashed, History, Logged, Masked, Viewed,
};
use crate::workload::Entrant::{
    Debezium, Decoding, Kafka, Native, Penstock, Pgcopydb, Pgloader, Resync, Webhook, Writes,
};
use crate::workload::{Work, Workload, WriteSteps};

pub fn all() -> Vec<Workload> {
    let accounts = "UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid IN (SELECT aid FROM pgbench_history)";
    let pgbench_writes = Writes(WriteSteps { loaded: "pgbench_history", update: accounts });
    let event_writes = |update| Writes(WriteSteps { loaded: "events", update });
    let half = "UPDATE events SET amount = amount + 1 WHERE id <= 500000";
    vec![
        pgbench("pgbench", 100_000, "DEFAULT").with(&[
            Native,
            Penstock(Filtered),
            Penstock(Distant),
            Penstock(Viewed),
            Penstock(Logged),
            Webhook,
            Kafka,
            Decoding,
            pgbench_writes,
            Debezium,
        ]),
        pgbench("history", 100_000, "FULL").with(&[Penstock(History)]),
        bulk().with(&[Native, Decoding, event_writes(half)]),
        copy("copy", 4_000_000).with(&[
            Native,
            Penstock(Hashed),
            event_writes(""),
            Pgcopydb,
            Resync,
        ]),
        uuid_copy().with(&[Native]),
        references().with(&[Penstock(Followed)]),
        people().with(&[Penstock(Masked)]),
        copy("copy", 4_000_000).with_indexes("indexed", &INDEXES).with(&[Native, Pgcopydb]),
        Workload::postgres(
            "latency",
            &["events"],
            |source| source.run(EVENTS),
            Work::Latency(1000),
        )
        .with(&[Native]),
        pages("gigabyte", 1_050_000, "repeat(md5(n::text), 32)").with(&[Native]),
        pages("megabytes", 500, MEGABYTE).with(&[Native]),
        mysql_backlog(),
        mysql_copy(),
        mysql_copy().with_indexes("mysql-indexed", &INDEXES).with(&[Pgloader]),
        mysql_gigabyte(),
        copy("small-copy", 400_000),
        pgbench("small-backlog", 10_000, "DEFAULT"),
        tables("hundred-tables", 100),
        tables("thousand-tables", 1000),
    ]
}

const EVENTS: &str = "CREATE TABLE events (id bigint PRIMARY KEY, account int, kind text, amount numeric(12, 2), at timestamptz, note text)";

const INDEXES: [&str; 3] = [
    "CREATE INDEX by_account ON events (account)",
    "CREATE INDEX by_kind_and_time ON events (kind, at)",
    "CREATE INDEX by_note ON events (note)",
];

/// A megabyte of text that does not compress.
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
    let populate = move |source: &dyn Store| {
        run(source, "--initialize --quiet --scale=5");
        source.run("ALTER TABLE pgbench_history ADD id bigserial PRIMARY KEY");
        for table in TABLES {
            source.run(&format!("ALTER TABLE {table} REPLICA IDENTITY {identity}"));
        }
    };
    let load =
        format!("--no-vacuum --protocol=prepared --client=2 --transactions={}", transactions / 2);
    Workload::postgres(
        name,
        &TABLES,
        populate,
        Work::backlog(transactions * 4, move |source| run(source, &load)),
    )
}

fn bulk() -> Workload {
    let write = |source: &dyn Store| {
        let ranges = |count| (0..count).map(|batch| (batch * 10_000 + 1, (batch + 1) * 10_000));
        for (from, to) in ranges(100) {
            source.run(&events("events", from, to));
        }
        for (from, to) in ranges(50) {
            source.run(&format!(
                "UPDATE events SET amount = amount + 1 WHERE id BETWEEN {from} AND {to}"
            ));
        }
    };
    Workload::postgres(
        "bulk",
        &["events"],
        |source| source.run(EVENTS),
        Work::backlog(1_500_000, write),
    )
}

fn copy(name: &'static str, rows: u32) -> Workload {
    let populate =
        move |source: &dyn Store| source.run(&format!("{EVENTS}; {}", events("events", 1, rows)));
    Workload::postgres(name, &["events"], populate, Work::Copy(rows))
}

/// The rows are stored in another order than that of their key.
fn uuid_copy() -> Workload {
    const ROWS: u32 = 2_000_000;
    let populate = |source: &dyn Store| {
        source.run(&EVENTS.replace("id bigint", "id uuid"));
        source.run(&events("events", 1, ROWS).replace("SELECT n,", "SELECT gen_random_uuid(),"));
    };
    Workload::postgres("uuid-copy", &["events"], populate, Work::Copy(ROWS))
}

const SHOP: &str = "
    CREATE TABLE tenants (id int PRIMARY KEY, name text);
    CREATE TABLE customers (id int PRIMARY KEY, tenant_id int NOT NULL REFERENCES tenants, spent int);
    CREATE TABLE orders (id int PRIMARY KEY, customer_id int NOT NULL REFERENCES customers, state text);
    CREATE TABLE items (id int PRIMARY KEY, order_id int NOT NULL REFERENCES orders, sku text);
    INSERT INTO tenants SELECT n, md5(n::text) FROM generate_series(1, 100) AS n;
    INSERT INTO customers SELECT n, n % 100 + 1, 0 FROM generate_series(1, 50000) AS n;
    INSERT INTO orders SELECT n, n % 50000 + 1, 'new' FROM generate_series(1, 100000) AS n;
    INSERT INTO items SELECT n, (n + 2) / 3, md5(n::text) FROM generate_series(1, 300000) AS n;
    CREATE INDEX ON customers (tenant_id); CREATE INDEX ON orders (customer_id); CREATE INDEX ON items (order_id)";

const PURCHASES: &str = "
    DO $$ DECLARE buyer int; BEGIN FOR new IN 100001..170000 LOOP
        buyer = ceil(random() * 50000);
        UPDATE customers SET spent = spent + 1 WHERE id = buyer;
        INSERT INTO orders VALUES (new, buyer, 'new');
        INSERT INTO items SELECT n, new, md5(n::text) FROM generate_series(new * 3 - 2, new * 3) AS n;
        UPDATE orders SET state = 'sent' WHERE id = new - 70000;
        COMMIT;
    END LOOP; END $$";

/// A backlog through three levels of references.
fn references() -> Workload {
    let write = |source: &dyn Store| {
        source.run("SET synchronous_commit = off");
        source.run(PURCHASES);
        source.run("RESET synchronous_commit");
    };
    let tables = ["tenants", "customers", "orders", "items"];
    Workload::postgres(
        "references",
        &tables,
        |source| source.run(SHOP),
        Work::backlog(420_000, write),
    )
}

fn people() -> Workload {
    const ROWS: u32 = 2_000_000;
    let populate = |source: &dyn Store| {
        source.run(&format!(
            "CREATE TABLE people (id bigint PRIMARY KEY, account int, name text, email text, phone text, at timestamptz);
             INSERT INTO people SELECT n, n % 100000, left(md5(n::text), 14), left(md5((-n)::text), 14) || '@mail.test', 2000000000 + n,
                 '2025-01-01'::timestamptz + n * interval '1 s' FROM generate_series(1, {ROWS}) AS n"
        ));
    };
    Workload::postgres("masks", &["people"], populate, Work::Copy(ROWS))
}

fn tables(name: &'static str, count: u32) -> Workload {
    let names = Vec::from_iter((0..count).map(|index| format!("events_{index}")));
    let create =
        |name: &String| format!("{}; {}", EVENTS.replace("events", name), events(name, 1, 1000));
    let script = Vec::from_iter(names.iter().map(create));
    let populate = move |source: &dyn Store| {
        for sql in &script {
            source.run(sql);
        }
    };
    Workload::postgres(
        name,
        &Vec::from_iter(names.iter().map(String::as_str)),
        populate,
        Work::Copy(count * 1000),
    )
}

const PAGES: &str = "CREATE TABLE pages (id bigint PRIMARY KEY, body text)";

/// A backlog of one large transaction.
fn pages(name: &'static str, rows: u32, body: &str) -> Workload {
    let insert = format!("INSERT INTO pages SELECT n, {body} FROM generate_series(1, {rows}) AS n");
    Workload::postgres(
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
    let populate = |source: &dyn Store| {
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
        populate,
        Work::backlog(90_000, |source| source.run("CALL transfers(30000)")),
    )
}

fn mysql_copy() -> Workload {
    let populate = |source: &dyn Store| {
        let table = EVENTS.replace("timestamptz", "datetime").replace("text", "varchar(64)");
        source.run(&format!("SET sql_log_bin = 0; {table}"));
        for first in (0..40).map(|batch| batch * 100_000 + 1) {
            source.run(&format!(
                "INSERT INTO events SELECT n, n % 100000, concat('kind ', n % 7), n % 100000 / 100,
                     '2025-01-01' + INTERVAL n SECOND, concat(md5(n), md5(-n)) FROM {} ORDER BY n",
                source.series(first, first + 99_999)
            ));
        }
    };
    let tables = [("events", "id, account, kind, amount, at, note")];
    let mut workload = Workload::mysql("mysql-copy", &tables, populate, Work::Copy(4_000_000));
    workload.target = Engine::Postgres;
    workload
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
