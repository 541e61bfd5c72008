//! Seeded spec edits, schema changes and kills under a steady load. `SEEDS=10..50` runs other seeds.

use std::time::{Duration, Instant};

use fastrand::Rng;
use penstock_e2e::{Engine, Store, Worker, await_value};

use crate::support::{AnyPair, large_literal, seeds};

for_pairing!(postgres_to_postgres, Postgres, Postgres, [the_target_ends_as_the_spec_selects,]);
for_each_mysql_pairing!([the_target_ends_as_the_spec_selects,]);

const KEYS: i64 = 200;
const TABLES: [&str; 2] = ["a", "b"];
const FILTERS: [&str; 4] = ["1 = 1", "zone % 3 > 0", "zone % 2 = 0", "id > 120 OR zone % 5 = 0"];

struct Table {
    name: &'static str,
    listed: bool,
    filter: &'static str,
    /// The columns that are added and dropped. Each has an integer type.
    columns: Vec<String>,
    body_excluded: bool,
}

struct History<'a> {
    pair: &'a AnyPair,
    random: Rng,
    tables: [Table; 2],
    names: u32,
}

fn the_target_ends_as_the_spec_selects(pair: AnyPair) {
    for table in TABLES {
        pair.source.run(&format!(
            "CREATE TABLE {table} (id int PRIMARY KEY, code int UNIQUE, zone int, body text, secret text);
             INSERT INTO {table} SELECT n, n, n, concat(n, {}), 'canary' FROM {} WHERE n % 4 > 0",
            large_literal(1),
            pair.source.series(0, KEYS)
        ));
    }
    pair.target.run("CREATE TABLE b (id int PRIMARY KEY, code int UNIQUE, zone int)");
    let table = |name| Table {
        name,
        listed: true,
        filter: FILTERS[0],
        columns: Vec::new(),
        body_excluded: true,
    };
    let mut history =
        History { pair: &pair, random: Rng::new(), tables: TABLES.map(table), names: 0 };
    history.write_spec();
    pair.sync();
    for seed in seeds(&pair) {
        eprintln!("seed {seed}");
        history.random = Rng::with_seed(seed);
        (0..2).for_each(|_| history.round());
    }
}

impl History<'_> {
    fn round(&mut self) {
        let mut worker = self.pair.start();
        for _ in 0..12 {
            let at = self.random.usize(..2);
            match self.random.u32(..10) {
                0..2 => worker = self.restart(worker, |_| {}),
                2..5 => worker = self.restart(worker, |history| history.edit(at)),
                _ => self.alter(at),
            }
            let until = Instant::now() + Duration::from_millis(self.random.u64(..700));
            // The time that this takes must not change what follows.
            let mut load = self.random.fork();
            while Instant::now() < until {
                self.write(&mut load);
                std::thread::sleep(Duration::from_millis(10));
            }
        }
        // A worker that has converged by itself needs no restart to stay so.
        await_value("the target", || self.difference());
        worker.kill();
        self.pair.sync();
        self.difference().unwrap();
    }

    fn restart(&mut self, worker: Worker, meanwhile: impl FnOnce(&mut Self)) -> Worker {
        worker.kill();
        meanwhile(self);
        self.pair.start()
    }

    fn edit(&mut self, at: usize) {
        let table = &mut self.tables[at];
        match self.random.u32(..5) {
            0 if at == 1 => table.listed ^= true,
            1 => table.body_excluded ^= true,
            _ => table.filter = self.random.choice(FILTERS).unwrap(),
        }
        self.write_spec();
    }

    fn write_spec(&self) {
        let entry = |Table { name, filter, body_excluded, .. }: &Table| {
            let body = if *body_excluded { ", body" } else { "" };
            format!("{{name: {name}, where: '{filter}', excludeColumns: [secret{body}]}}")
        };
        let entries =
            Vec::from_iter(self.tables.iter().filter(|table| table.listed).map(entry)).join(", ");
        eprintln!("{entries}");
        self.pair.set_spec(&format!(
            "tables: [{entries}], copy: {{chunkRows: 12, maxRowsPerSecond: 1200}}"
        ));
    }

    fn alter(&mut self, at: usize) {
        self.names += 1;
        let (Table { name, columns, .. }, new) = (&mut self.tables[at], format!("c{}", self.names));
        let is_postgres = self.pair.source.engine() == Engine::Postgres;
        let kind = self.random.choice(["int", "bigint", "varchar(20)", "decimal(12, 0)"]).unwrap();
        let old = (!columns.is_empty()).then(|| self.random.usize(..columns.len()));
        let sql = match (self.random.u32(..9), old) {
            (0, Some(old)) => format!("ALTER TABLE {name} DROP COLUMN {}", columns.remove(old)),
            (1 | 2, Some(old)) => {
                let old = std::mem::replace(&mut columns[old], new.clone());
                format!("ALTER TABLE {name} RENAME COLUMN {old} TO {new}")
            }
            (3 | 4, Some(old)) if is_postgres => {
                format!("ALTER TABLE {name} ALTER {0} DROP DEFAULT, ALTER {0} TYPE {kind} USING {0}::int + 1", columns[old])
            }
            (3 | 4, Some(old)) => format!("ALTER TABLE {name} MODIFY {} {kind} FIRST", columns[old]),
            (5, _) if is_postgres => format!(
                "CREATE TABLE {new} (LIKE {name} INCLUDING ALL); INSERT INTO {new} SELECT * FROM {name} WHERE id % 9 > 0;
                 DROP TABLE {name}; ALTER TABLE {new} RENAME TO {name}"
            ),
            (5, _) => format!(
                "CREATE TABLE {new} LIKE {name}; INSERT INTO {new} SELECT * FROM {name} WHERE id % 9 > 0;
                 RENAME TABLE {name} TO old, {new} TO {name}; DROP TABLE old"
            ),
            _ => {
                columns.push(new.clone());
                format!("ALTER TABLE {name} ADD {new} {kind} DEFAULT '{}'", self.names)
            }
        };
        eprintln!("{sql}");
        self.pair.source.run(&sql);
    }

    fn write(&self, random: &mut Rng) {
        let Table { name, columns, .. } = &self.tables[random.usize(..2)];
        let (key, other, body) =
            (random.i64(0..KEYS), random.i64(0..KEYS), large_literal(random.u64(..)));
        let set = |change: String| format!("UPDATE {name} SET {change} WHERE id = {key}");
        let sql = match (random.u32(..10), random.choice(columns)) {
            (0..3, _) => format!(
                "INSERT INTO {name} (id, code, zone, body, secret) VALUES ({key}, {other}, {other}, {body}, 'canary')"
            ),
            (3, _) => format!("DELETE FROM {name} WHERE id = {key}"),
            (4, _) => set(format!("id = {other}")),
            (5, _) => format!(
                "UPDATE {name} SET code = NULL WHERE code = {other}; {}",
                set(format!("code = {other}"))
            ),
            (6, _) => set(format!("body = {body}")),
            (7, Some(column)) => set(format!("{column} = '{other}'")),
            _ => format!("UPDATE {name} SET zone = zone + 1 WHERE id BETWEEN {key} AND {key} + 3"),
        };
        if let Err(error) = self.pair.source.try_rows(&sql) {
            assert!(error.contains("uplicate"), "{error}");
        }
    }

    fn difference(&self) -> Result<(), String> {
        for Table { name, filter, columns, body_excluded, .. } in
            self.tables.iter().filter(|table| table.listed)
        {
            let fixed =
                ["id", "code", "zone"].into_iter().chain((!body_excluded).then_some("body"));
            let mut wanted = Vec::from_iter(fixed.chain(columns.iter().map(String::as_str)));
            let held = self.pair.target.columns(name);
            let mut held = Vec::from_iter(held.split(' '));
            [&mut wanted, &mut held].into_iter().for_each(|names| names.sort_unstable());
            if held != wanted {
                return Err(format!("{name} has {held:?}, not {wanted:?}"));
            }
            self.pair.difference(name, &wanted.join(", ").replace("body", "md5(body)"), filter)?;
        }
        Ok(())
    }
}
