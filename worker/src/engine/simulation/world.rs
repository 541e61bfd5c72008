//! Both simulated databases, and what happens to them.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use penstock_crds::{PipelineSpec, Reason};
use tokio::sync::watch;

use crate::engine::Record;
use crate::model::{Cell, Column, Result, Row, RowBuffer};

pub const TABLES: [&str; 2] = ["a", "b"];
pub const COLUMNS: [&str; 5] = ["id", "code", "zone", "body", "parent"];
const KEYS: usize = 24;

/// A row of the target, with a place for each of [`COLUMNS`]. Every value is one byte.
pub type Values = [Option<u8>; 5];
pub type Table = BTreeMap<u8, [u8; 5]>;

#[derive(Clone)]
pub enum Logged {
    Row {
        old: Option<[u8; 5]>,
        new: Option<[u8; 5]>,
    },
    Truncate,
    /// The rows with this parent are gone.
    Cascade(u8),
    /// A statement that changed rows and logged none.
    Statement,
}

#[derive(Clone, Default)]
pub struct Held {
    pub columns: BTreeSet<String>,
    pub rows: BTreeMap<u8, Values>,
    /// Whether it differs in a way that the worker cannot know of yet.
    pub excused: bool,
}

#[derive(Clone, Default)]
pub struct TargetData {
    pub tables: [Option<Held>; 2],
    pub record: Option<Record>,
}

pub struct World {
    pub seed: u64,
    /// Each transaction's table and changes, and the tables after it. A position indexes this.
    pub log: Vec<(usize, Vec<Logged>, [Table; 2])>,
    pub grown: watch::Sender<()>,
    /// The oldest position that can be streamed from.
    pub slot: Option<usize>,
    /// Each table's identity in the catalog.
    pub ids: [u32; 2],
    pub target: TargetData,
    /// Whether `code` is unique on the target, and whether the source fails to keep it so.
    pub unique: bool,
    pub lax: bool,
    faulty: bool,
}

thread_local! {
    static WORLD: RefCell<Option<World>> = const { RefCell::new(None) };
}

pub fn world<T>(act: impl FnOnce(&mut World) -> T) -> T {
    WORLD.with_borrow_mut(|world| act(world.as_mut().unwrap()))
}

pub fn pick(choices: usize) -> usize {
    fastrand::usize(..choices)
}

pub fn chance(one_in: usize) -> bool {
    pick(one_in) == 0
}

/// A trip to a database, during which anything may happen.
pub async fn trip() -> Result<()> {
    if chance(2) {
        tokio::time::sleep(Duration::from_millis(pick(if chance(30) { 300 } else { 15 }) as u64))
            .await;
    }
    match world(|world| world.faulty) && chance(400) {
        true => Err(Reason::SourceUnavailable.at("a database", "it failed")),
        false => Ok(()),
    }
}

/// A filter is the remainder that `zone` must not leave.
pub fn passes(filter: Option<&str>, zone: u8) -> bool {
    filter.is_none_or(|filter| filter.as_bytes()[0] - b'0' != zone % 3)
}

pub fn table_at(name: &str) -> usize {
    TABLES.iter().position(|table| *table == name).unwrap()
}

pub fn column_at(name: &str) -> usize {
    COLUMNS.iter().position(|column| *column == name).unwrap()
}

/// `value` gives the cell of the column at a place in [`COLUMNS`].
pub fn pack<'a>(columns: &[Column], value: impl Fn(usize) -> Cell<'a>) -> Row {
    RowBuffer::default().row(columns.iter().map(|column| value(column_at(&column.name))))
}

pub fn first_byte(row: &Row) -> u8 {
    row.packed()[4]
}

pub fn selected(
    table: &Table,
    filter: Option<&str>,
    has: impl Fn(&str) -> bool,
) -> BTreeMap<u8, Values> {
    let has = COLUMNS.map(has);
    let project = |row: &[u8; 5]| std::array::from_fn(|at| has[at].then_some(row[at]));
    table
        .iter()
        .filter(|(_, row)| passes(filter, row[2]))
        .map(|(key, row)| (*key, project(row)))
        .collect()
}

impl World {
    pub fn begin(seed: u64) {
        fastrand::seed(seed);
        let table = |_| {
            (0..KEYS as u8)
                .filter(|_| !chance(4))
                .map(|key| (key, [key, key, key, 0, key % 4]))
                .collect()
        };
        let unique = chance(2);
        WORLD.set(Some(Self {
            seed,
            log: vec![(0, Vec::new(), [(); 2].map(table))],
            grown: watch::Sender::new(()),
            slot: None,
            ids: [1, 2],
            target: TargetData::default(),
            unique,
            lax: unique && chance(4),
            faulty: true,
        }));
    }

    pub fn head(&self) -> usize {
        self.log.len() - 1
    }

    pub fn table(&self, at: usize) -> &Table {
        &self.log[self.head()].2[at]
    }

    pub fn commit(&mut self, at: usize, work: impl FnOnce(&mut Table, &mut Vec<Logged>)) {
        let (mut tables, mut changes) = (self.log[self.head()].2.clone(), Vec::new());
        work(&mut tables[at], &mut changes);
        self.log.push((at, changes, tables));
        self.grown.send_replace(());
    }

    /// One transaction of the application, or now and then a migration.
    pub fn write(&mut self) {
        let (at, lax) = (pick(2), self.lax && chance(10));
        if !chance(60) {
            return self
                .commit(at, |table, log| (0..1 + pick(3)).for_each(|_| change(table, log, lax)));
        }
        let is_logged = chance(2);
        self.ids[at] += if is_logged { 0 } else { 2 };
        self.target.tables[at].iter_mut().for_each(|held| held.excused = true);
        self.commit(at, |table, log| {
            // Every code moves to its neighbour, which makes the longest chain of evictions.
            let codes = Vec::from_iter(table.values().map(|row| row[1]));
            for (row, code) in table.values_mut().zip(codes.iter().cycle().skip(1)) {
                (row[1], row[2], row[3]) = (*code, pick(9) as u8, pick(99) as u8);
            }
            table.retain(|_, _| !chance(8));
            log.extend(is_logged.then_some(Logged::Statement));
        });
    }

    /// Somebody writes to the target.
    pub fn drift(&mut self) {
        for held in self.target.tables.iter_mut().flatten().filter(|held| !held.rows.is_empty()) {
            held.rows.retain(|_, row| row[1] != Some(200) && !chance(4));
            held.rows
                .values_mut()
                .filter(|_| chance(3))
                .for_each(|row| row[3] = row[3].and(Some(200)));
            let mut stray = COLUMNS.map(|name| held.columns.contains(name).then_some(200));
            let key = *stray[0].insert(pick(KEYS) as u8);
            held.rows.insert(key, stray);
            held.excused = true;
        }
    }

    /// Ends the faults, and leaves the source with no code twice.
    pub fn calm_down(&mut self) {
        self.faulty = false;
        for at in 0..2 {
            self.commit(at, |table, log| {
                let mut codes = BTreeSet::new();
                let doubles = table.extract_if(.., |_, row| !codes.insert(row[1]));
                log.extend(doubles.map(|(_, old)| Logged::Row { old: Some(old), new: None }));
            });
        }
    }

    pub fn assert_mirrored(&self, spec: &PipelineSpec) {
        for entry in &spec.tables {
            let (at, excluded) = (table_at(&entry.name), entry.exclude_columns.as_ref().unwrap());
            let wanted = selected(self.table(at), entry.filter.as_deref(), |name| {
                excluded.iter().all(|other| other != name)
            });
            assert_eq!(
                self.target.tables[at].as_ref().unwrap().rows,
                wanted,
                "history {}",
                self.seed
            );
        }
    }
}

fn change(table: &mut Table, log: &mut Vec<Logged>, lax: bool) {
    let [key, other] = [(); 2].map(|()| pick(KEYS) as u8);
    let code = (0..40)
        .cycle()
        .skip(pick(40))
        .find(|code| lax || table.values().all(|row| row[1] != *code))
        .unwrap();
    let (old, second) = (table.get(&key).copied(), table.get(&other).copied());
    let mut put = |old: Option<[u8; 5]>, new: Option<[u8; 5]>| {
        old.iter().for_each(|old| _ = table.remove(&old[0]));
        table.extend(new.map(|new| (new[0], new)));
        log.push(Logged::Row { old, new });
    };
    let with = |mut row: [u8; 5], at: usize, value: u8| {
        row[at] = value;
        Some(row)
    };
    match (old, second, pick(100)) {
        (.., 0) if chance(3) => {
            table.clear();
            log.push(Logged::Truncate);
        }
        (.., 1..3) => {
            table.retain(|_, row| row[4] != other % 4);
            log.push(Logged::Cascade(other % 4));
        }
        (None, ..) => put(None, Some([key, code, pick(9) as u8, pick(99) as u8, other % 4])),
        (Some(_), _, ..12) => put(old, None),
        (Some(row), None, ..40) => put(old, with(row, 0, other)),
        (Some(row), Some(theirs), ..30) if key != other => {
            put(old, with(row, 1, theirs[1]));
            put(second, with(theirs, 1, row[1]));
        }
        (Some(row), _, ..50) => put(old, with(row, 1, code)),
        (Some(row), _, ..80) => put(old, with(row, 2, pick(9) as u8)),
        (Some(row), _, ..93) => put(old, with(row, 3, pick(99) as u8)),
        (Some(row), ..) => put(old, with(row, 4, other % 4)),
    }
}
