//! The load, and what the target must contain. Each transaction moves money between `accounts`,
//! adds a numbered row to `transfers`, which has a history, changes `letters`, which has a filter,
//! and moves one of the `stamps`, which follow their letters and have a mask.

use std::time::Duration;

use fastrand::Rng;
use penstock_e2e::{Engine, Store, View};

use super::tally::{COUNT_TRANSFER, Tally};
use crate::support::{AnyPair, large_literal};

const KEYS: i64 = 200;
/// Every filter selects zone 1, and no filter selects zone 0.
const FILTERS: [&str; 3] = ["zone % 3 > 0", "zone % 2 = 1", "zone % 5 = 1 OR zone % 5 = 2"];
const VIEWS: [(&str, &str); 2] = [
    (
        "branches",
        "SELECT a.id % 7 AS branch, sum(balance), min(balance), count(t.id) FROM accounts a LEFT JOIN tally t USING (id) GROUP BY 1",
    ),
    ("mailboxes", "SELECT l.id, zone, balance FROM letters l JOIN accounts a ON a.id = l.zone"),
];
const STAMPS: i64 = 400;
/// The value of each excluded or masked column. No random text has it.
pub const SECRET: &str = "top-secret";
/// A letter that the load leaves alone.
pub const UNTOUCHED: i64 = 1_000_000;

#[derive(Default)]
pub struct Bank {
    filter: usize,
    hides_owners: bool,
    has_log: bool,
    /// The first reads no table that the soak drops.
    views: Vec<View>,
    /// The columns of `letters` that come and go.
    columns: Vec<String>,
    names: u32,
    pub tally: Tally,
    /// How often the books were read while they were synced.
    pub reads: u64,
}

impl Bank {
    pub fn open(source: &dyn Store, target: Engine) -> Self {
        let keys = source.series(1, KEYS);
        let body = large_literal(1);
        source.run(&format!(
            "CREATE TABLE accounts (id int PRIMARY KEY, balance int, owner varchar(20));
             CREATE TABLE transfers (id int PRIMARY KEY);
             CREATE TABLE letters (id int PRIMARY KEY, zone int, body text, secret text);
             INSERT INTO accounts SELECT n, 0, concat('owner ', n) FROM {keys};
             INSERT INTO letters SELECT n, n, concat(n, {body}), '{SECRET}' FROM {keys};
             INSERT INTO letters VALUES ({UNTOUCHED}, 0, {body}, '{SECRET}');
             CREATE TABLE stamps (id int PRIMARY KEY, letter_id int, sender varchar(20), fills int NOT NULL);
             CREATE INDEX by_letter ON stamps (letter_id);
             INSERT INTO stamps SELECT n, nullif(n % {KEYS}, 0), '{SECRET}', 0 FROM {};
             INSERT INTO stamps VALUES (0, {UNTOUCHED}, '{SECRET}', 0)",
            source.series(1, STAMPS)
        ));
        source.log_whole_rows("transfers");
        let has_log = target == Engine::Postgres;
        let views = VIEWS.iter().filter(|_| has_log).map(|(name, query)| View::new(name, query));
        Self { tally: Tally::create(source), views: views.collect(), has_log, ..Self::default() }
    }

    pub fn spec(&self) -> String {
        format!(
            "onTableError: SuspendTable, copy: {{chunkRows: 20, maxRowsPerSecond: 800}}, tables: [{{name: accounts, excludeColumns: [{}]}},
             {{name: tally}}, {{name: transfers}}, {{name: transfers, target: audit, history: {{}}}},
             {{name: letters, where: '{}', excludeColumns: [secret]}},
             {{name: stamps, references: [{{columns: [letter_id], table: letters}}], columns: [{{name: sender, mask: Redact}}]}}],
             followForeignKeys: true, {} {}",
            if self.hides_owners { "owner" } else { "" },
            FILTERS[self.filter],
            if self.has_log { "changelog: {table: changes, retention: 10m}," } else { "" },
            View::spec(&self.views, "Incremental"),
        )
    }

    pub fn edit(&mut self, random: &mut Rng) {
        match random.u8(..4) {
            0 => self.hides_owners ^= true,
            _ => self.filter = (self.filter + random.usize(1..FILTERS.len())) % FILTERS.len(),
        }
    }

    pub fn alter(&mut self, source: &dyn Store, random: &mut Rng) {
        self.names += 1;
        let new = format!("c{}", self.names);
        let change = match (random.usize(..4), self.columns.len()) {
            (0, 1..) | (_, 3..) => format!("DROP COLUMN {}", self.columns.remove(0)),
            (1, 1..) => format!(
                "RENAME COLUMN {} TO {new}",
                std::mem::replace(&mut self.columns[0], new.clone())
            ),
            _ => {
                self.columns.push(new.clone());
                format!("ADD {new} int DEFAULT {}", self.names)
            }
        };
        source.run(&format!("ALTER TABLE letters {change}"));
    }

    /// One transaction on the source, and one read of the books on the target.
    pub fn transfer(&mut self, pair: &AnyPair, random: &mut Rng) {
        let [from, to, letter, amount] = [(); 4].map(|()| random.i64(1..=KEYS));
        let either = |key: i64| format!("WHERE id IN ({key}, -{key})");
        let disturbance = match random.u8(..10) {
            0 => format!("UPDATE accounts SET id = -id {}", either(from)),
            1 | 2 => format!("UPDATE letters SET id = -id {}", either(letter)),
            3 => format!(
                "UPDATE letters SET body = {} {}",
                large_literal(random.u64(..)),
                either(letter)
            ),
            4 => format!(
                "DELETE FROM letters {}; INSERT INTO letters (id, zone, body, secret) VALUES ({letter}, {to}, {}, '{SECRET}')",
                either(letter),
                large_literal(random.u64(..))
            ),
            _ => format!("UPDATE letters SET zone = zone + 1 {}", either(letter)),
        };
        let stamp = random.i64(1..=STAMPS);
        pair.source.run(&format!(
            "BEGIN; UPDATE accounts SET balance = balance - {amount} {}; {disturbance};
             INSERT INTO transfers SELECT coalesce(max(id), 0) + 1 FROM transfers; {COUNT_TRANSFER};
             UPDATE stamps SET letter_id = {to} WHERE id = {stamp};
             UPDATE accounts SET balance = balance + {amount} {}; COMMIT",
            either(from),
            either(to),
        ));
        self.read_books(pair);
        self.read_view(pair);
        Tally::assert_not_behind(pair);
        std::thread::sleep(Duration::from_millis(10));
    }

    fn read_books(&mut self, pair: &AnyPair) {
        let sql = r#"SELECT count(*), sum(balance) FROM accounts, _penstock_tables AS t
            WHERE t.target LIKE '%.accounts' AND t.cursor LIKE '%"synced"%'"#;
        // The query fails until the tables exist, and on MySQL while a table is rebuilt.
        if let Ok([books]) = pair.target.try_rows(sql).as_deref()
            && books != "0|NULL"
        {
            assert_eq!(*books, format!("{KEYS}|0"), "the books do not balance");
            self.reads += 1;
        }
    }

    /// In any snapshot in which the view is on record as maintained, it equals its query.
    fn read_view(&self, pair: &AnyPair) {
        let Some(View { name, query }) = self.views.first() else { return };
        let sql = format!(
            "SELECT count(*) FROM ((TABLE {name} EXCEPT ALL ({query})) UNION ALL (({query}) EXCEPT ALL TABLE {name})) AS wrong,
             _penstock_views WHERE target = 'public.{name}' AND fingerprint IS NOT NULL"
        );
        // The query fails until the tables exist.
        if let Ok(wrong) = pair.target.try_rows(&sql) {
            assert_eq!(wrong, ["0"], "a view disagrees with its tables");
        }
    }

    /// The number of the latest transfer on the source.
    pub fn transfers(&self, pair: &AnyPair) -> i64 {
        pair.source.number("SELECT coalesce(max(id), 0) FROM transfers")
    }

    /// The number of the latest transfer on the target.
    pub fn recorded(&self, pair: &AnyPair) -> i64 {
        pair.target.number("SELECT coalesce(max(id), 0) FROM transfers")
    }

    /// Fails while the target is behind, and panics if the target's history table is wrong.
    pub fn audit(&self, pair: &AnyPair) -> Result<(), String> {
        let fixed = ["id", "zone", "md5(body)"].map(String::from);
        pair.difference("transfers", "id", "true")?;
        pair.difference("tally", "id, n", "true")?;
        pair.difference(
            "accounts",
            if self.hides_owners { "id, balance" } else { "id, balance, owner" },
            "true",
        )?;
        pair.difference(
            "letters",
            &[&fixed[..], &self.columns].concat().join(", "),
            FILTERS[self.filter],
        )?;
        let letters = format!("SELECT id FROM letters WHERE {}", FILTERS[self.filter]);
        let stamps = format!("letter_id IS NULL OR letter_id IN ({letters})");
        pair.difference("stamps", "id, letter_id, fills", &stamps)?;
        assert_eq!(pair.target.value("SELECT DISTINCT sender FROM stamps"), "[redacted]");
        assert!(!pair.target.columns("letters").contains("secret"));
        let id = pair.target.dialect("record ->> 'id'", "json_extract(record, '$.id')");
        let history = pair.target.try_rows(&format!("SELECT {id} FROM audit ORDER BY seq"))?;
        let wanted = (1..=self.transfers(pair)).map(|id| id.to_string());
        let fault = wanted.zip(&history).find(|(wanted, found)| wanted != *found);
        assert_eq!(
            (fault, history.len() as i64),
            (None, self.transfers(pair)),
            "the history is wrong"
        );
        self.views.iter().try_for_each(|view| view.difference(&pair.target))?;
        if pair.is_synced() { Ok(()) } else { Err("a copy or resync is under way".into()) }
    }
}
