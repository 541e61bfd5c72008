//! The schema changes of the busy application, and the marks that show whether a table was read again.
//!
//! A mark is a wrong value in one row of a target table. The application never writes that row, so only
//! a resync would repair it.

use std::collections::BTreeSet;

use penstock_e2e::{Engine, Store, await_that};

/// The tables that are written and altered are the first so many of the small ones.
pub const ACTIVE_TABLES: usize = 40;
const PARTITION_ROWS: usize = 1000;

pub struct Migrations<'a> {
    source: &'a dyn Store,
    target: &'a dyn Store,
    pub count: usize,
    marked: BTreeSet<String>,
    has_obstacles: bool,
}

pub fn create_partitioned(source: &dyn Store) {
    let table = "CREATE TABLE partitioned (id int PRIMARY KEY, n int) PARTITION BY RANGE (id)";
    source.run(&match source.engine() {
        Engine::Postgres => format!("{table}; CREATE TABLE p0 PARTITION OF partitioned FOR VALUES FROM (0) TO ({PARTITION_ROWS})"),
        _ => format!("{table} (PARTITION p0 VALUES LESS THAN ({PARTITION_ROWS}))"),
    });
    fill_partition(source, 0);
}

fn fill_partition(source: &dyn Store, number: usize) {
    let first = (number * PARTITION_ROWS) as i64;
    source.run(&format!(
        "INSERT INTO partitioned SELECT n, 0 FROM {}",
        source.series(first, first + 99)
    ));
}

impl<'a> Migrations<'a> {
    pub fn new(source: &'a dyn Store, target: &'a dyn Store) -> Self {
        Self { source, target, count: 0, marked: BTreeSet::new(), has_obstacles: false }
    }

    /// Makes the next change. Every fourth round of column changes is of the large table.
    pub fn step(&mut self, reader: &dyn Store) {
        let round = self.count / 6;
        let table = match round % 4 {
            3 => "large".into(),
            _ => format!("small{}", round % ACTIVE_TABLES),
        };
        self.mark(&table);
        self.mark("partitioned");
        self.place_obstacles(reader);
        let source = self.source;
        match self.count % 6 {
            0 => source.run(&format!("ALTER TABLE {table} ADD a{round} int NOT NULL DEFAULT {round}, ADD b{round} varchar(9)")),
            1 => self.add_partition(round + 1),
            2 => source.run(&format!("ALTER TABLE {table} RENAME COLUMN a{round} TO c{round}")),
            3 => source.run(&format!("CREATE TABLE new{round} (id int PRIMARY KEY); INSERT INTO new{round} VALUES (1)")),
            4 => source.run(&format!("ALTER TABLE {table} DROP COLUMN b{round}")),
            _ => source.run(&format!("{} p{}", source.dialect("DROP TABLE", "ALTER TABLE partitioned DROP PARTITION"), round + 1)),
        }
        self.count += 1;
    }

    fn add_partition(&self, number: usize) {
        let [from, to] = [number, number + 1].map(|end| end * PARTITION_ROWS);
        self.source.run(&match self.source.engine() {
            Engine::Postgres => format!("CREATE TABLE p{number} PARTITION OF partitioned FOR VALUES FROM ({from}) TO ({to})"),
            _ => format!("ALTER TABLE partitioned ADD PARTITION (PARTITION p{number} VALUES LESS THAN ({to}))"),
        });
        fill_partition(self.source, number);
    }

    /// Once their tables are copied, writes the row that the target rejects, and starts the long reader.
    fn place_obstacles(&mut self, reader: &dyn Store) {
        if !self.has_obstacles && self.mark("locked") && self.mark("rejecting") {
            self.has_obstacles = true;
            reader.run("BEGIN; SELECT count(*) FROM locked");
            self.source.run("ALTER TABLE locked ADD extra int DEFAULT 1; UPDATE rejecting SET n = 2000000 WHERE id = 2");
        }
    }

    /// Marks a table as soon as its first row has been copied, and returns whether it is marked.
    fn mark(&mut self, table: &str) -> bool {
        if !self.marked.contains(table)
            && self.target.holds(&format!("n = 0 FROM {table} WHERE id = 1"))
        {
            self.target.run(&format!("UPDATE {table} SET n = -1 WHERE id = 1"));
            self.marked.insert(table.into());
        }
        self.marked.contains(table)
    }

    /// Waits for every table to be synced, counts the marks that are gone, and removes the others.
    pub fn count_tables_read_again(&self) -> usize {
        await_that("every table", || crate::penstock::is_synced(self.target));
        let mut count = 0;
        for table in &self.marked {
            count += usize::from(!self.target.holds(&format!("n = -1 FROM {table} WHERE id = 1")));
            self.target.run(&format!("UPDATE {table} SET n = 0 WHERE id = 1"));
        }
        count
    }

    pub fn tables(&self) -> Vec<String> {
        let sql = self.source.dialect(
            "SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p') AND NOT relispartition",
            "SHOW TABLES",
        );
        self.source.try_rows(sql).unwrap()
    }
}
