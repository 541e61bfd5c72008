//! A partitioned table beside the bank's, which is suspended now and then. Its row 0 counts the transfers.

use fastrand::Rng;
use penstock_e2e::{Engine, Store};

use crate::support::AnyPair;

const PARTITION_WIDTH: u32 = 100;
/// Part of every transfer's transaction.
pub const COUNT_TRANSFER: &str = "UPDATE tally SET n = n + 1 WHERE id = 0";

#[derive(Default)]
pub struct Tally {
    /// The numbers of the partitions that come and go, oldest first.
    partitions: Vec<u32>,
    last_partition: u32,
    has_bad_row: bool,
}

impl Tally {
    pub fn create(source: &dyn Store) -> Self {
        let first = source.dialect(
            "; CREATE TABLE tally_0 PARTITION OF tally FOR VALUES FROM (0) TO (100)",
            "(PARTITION tally_0 VALUES LESS THAN (100))",
        );
        source.run(&format!(
            "CREATE TABLE tally (id int PRIMARY KEY, n int) PARTITION BY RANGE (id) {first};
             INSERT INTO tally VALUES (0, 0), (1, 0)"
        ));
        Self::default()
    }

    pub fn constrain(target: &dyn Store) {
        target.run("ALTER TABLE tally ADD CONSTRAINT not_negative CHECK (n >= 0)");
    }

    /// Writes a row that the target rejects, or corrects it if it is there.
    pub fn toggle_bad_row(&mut self, source: &dyn Store) {
        self.has_bad_row ^= true;
        source.run(&format!("UPDATE tally SET n = {} WHERE id = 1", -i32::from(self.has_bad_row)));
    }

    pub fn correct_bad_row(&mut self, source: &dyn Store) {
        if self.has_bad_row {
            self.toggle_bad_row(source);
        }
    }

    pub fn repartition(&mut self, source: &dyn Store, random: &mut Rng) {
        if random.usize(..3) < self.partitions.len() {
            let drop = source.dialect("DROP TABLE", "ALTER TABLE tally DROP PARTITION");
            source.run(&format!("{drop} tally_{}", self.partitions.remove(0)));
            return;
        }
        self.last_partition += 1;
        self.partitions.push(self.last_partition);
        let name = format!("tally_{}", self.last_partition);
        let from = self.last_partition * PARTITION_WIDTH;
        let to = from + PARTITION_WIDTH;
        let rows = format!("SELECT n, n FROM {}", source.series(from.into(), i64::from(to) - 1));
        source.run(&match source.engine() {
            // The log has none of these rows.
            Engine::Postgres => format!(
                "CREATE TABLE {name} (LIKE tally INCLUDING ALL); INSERT INTO {name} {rows};
                 ALTER TABLE tally ATTACH PARTITION {name} FOR VALUES FROM ({from}) TO ({to})"
            ),
            _ => format!(
                "ALTER TABLE tally ADD PARTITION (PARTITION {name} VALUES LESS THAN ({to}));
                 INSERT INTO tally {rows}"
            ),
        });
    }

    /// A refetched row may be ahead of the stream, but a synced table is never behind it.
    pub fn assert_not_behind(pair: &AnyPair) {
        let sql = r#"SELECT n FROM tally, _penstock_tables AS t
            WHERE id = 0 AND n < (SELECT max(id) FROM transfers)
            AND t.target LIKE '%.tally' AND t.cursor LIKE '%"synced"%'"#;
        let behind = pair.target.try_rows(sql).unwrap_or_default();
        assert!(behind.is_empty(), "a synced table lacks a part of a transaction");
    }
}
