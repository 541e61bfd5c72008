//! Tells a real difference from a change that is on its way.
//!
//! A row is cleared as soon as both sides agree on it. It is a finding only if both stand still
//! while the stream passes that moment. A row can also change and change back between two looks, so
//! standing still takes many of them.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::time::Duration;

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};
use futures::TryStreamExt;
use tokio::time::{Instant, sleep};

use super::compare::{Held, Table, piece};
use super::screen::Screen;
use super::{POLL, Position, Reader, Snapshot, Source, Target, View};
use crate::model::{Result, Row};

const ROUNDS: usize = 3;
const LOOKS: usize = 12;

/// If this many rows all stand still between two looks, that is no coincidence.
const CROWD: usize = 1000;

/// A stream that commits nothing for this long is bringing no change between two looks.
const LULL: Duration = Duration::from_millis(150);

/// Few, so that the two sides are read at nearly the same moment.
const KEYS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Finding {
    Missing,
    Extra,
    Different,
    Unsettled,
}

struct Suspect {
    key: Row,
    /// A hash of both sides' rows when they were last seen.
    seen: Option<u64>,
    /// Whether that has changed in this round.
    moved: bool,
    finding: Option<Finding>,
}

pub struct Recheck<'a, S, T> {
    source: &'a S,
    target: &'a T,
    pub worker_stopped: bool,
}

impl<'a, S: Source, T: Target> Recheck<'a, S, T> {
    pub fn new(source: &'a S, target: &'a T) -> Self {
        Self { source, target, worker_stopped: false }
    }

    /// Returns the keys that are not cleared, by table and finding.
    pub async fn settle(
        &mut self,
        suspects: Vec<(Table<'_>, Vec<Row>)>,
        reader: &mut impl Reader,
        view: &mut impl View,
    ) -> Result<Vec<(usize, Finding, Vec<Row>)>> {
        let suspect = |key| Suspect { key, seen: None, moved: false, finding: None };
        let distinct =
            |keys| Vec::from_iter(HashSet::<Row>::from_iter(keys).into_iter().map(suspect));
        let mut open =
            Vec::from_iter(suspects.into_iter().map(|(table, keys)| (table, distinct(keys))));
        let mut found = BTreeMap::<(usize, Finding), Vec<Row>>::new();
        for round in 1..=ROUNDS {
            self.watch(&mut open, reader, view).await?;
            for (table, suspects) in &mut open {
                for suspect in suspects.extract_if(.., |suspect| !suspect.moved || round == ROUNDS)
                {
                    let finding =
                        suspect.finding.filter(|_| !suspect.moved).unwrap_or(Finding::Unsettled);
                    found.entry((table.at, finding)).or_default().push(suspect.key);
                }
                suspects
                    .iter_mut()
                    .for_each(|suspect| (suspect.seen, suspect.moved) = (None, false));
            }
        }
        Ok(found.into_iter().map(|((table, finding), keys)| (table, finding, keys)).collect())
    }

    /// One round. It drops the suspects that are cleared, and marks those that move.
    async fn watch(
        &mut self,
        open: &mut [(Table<'_>, Vec<Suspect>)],
        reader: &mut impl Reader,
        view: &mut impl View,
    ) -> Result<()> {
        let mut before = 0;
        for count in 1..=LOOKS {
            for (table, suspects) in &mut *open {
                for suspects in suspects.chunks_mut(KEYS) {
                    look(*table, suspects, reader, view).await?;
                }
                suspects.retain(|suspect| suspect.finding.is_some());
            }
            let all = || open.iter().flat_map(|(_, suspects)| suspects);
            let still = all().filter(|suspect| !suspect.moved).count();
            if all().next().is_none() || still == before && (still >= CROWD || self.worker_stopped)
            {
                break;
            }
            before = still;
            self.await_stream(if count == 1 { Duration::MAX } else { LULL }).await?;
        }
        Ok(())
    }

    /// Returns when the target has all that the source has now, when its position has stood still
    /// for `patience`, or when no worker is running.
    pub async fn await_stream(&mut self, patience: Duration) -> Result<()> {
        let mark = self.source.mark().await?;
        let (mut reached, mut beat) = (Stillness::new(), Stillness::new());
        while !self.worker_stopped {
            let record = self.target.record().await?;
            let progress = record.map(|record| (record.cursors.position, record.heartbeat));
            let Some((Some(position), heartbeat)) = progress else {
                self.worker_stopped = true;
                break;
            };
            if position.parse::<S::Position>()?.covers(&mark) || reached.of(position) > patience {
                break;
            }
            self.worker_stopped = beat.of(heartbeat) > POLL;
            sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    }
}

struct Stillness<V>(Option<V>, Instant);

impl<V: PartialEq> Stillness<V> {
    fn new() -> Self {
        Self(None, Instant::now())
    }

    /// For how long the value has been this.
    fn of(&mut self, value: V) -> Duration {
        if self.0.as_ref() != Some(&value) {
            *self = Self(Some(value), Instant::now());
        }
        self.1.elapsed()
    }
}

/// Reads both sides once more.
async fn look(
    table: Table<'_>,
    suspects: &mut [Suspect],
    reader: &mut impl Reader,
    view: &mut impl View,
) -> Result<()> {
    let mut screen = Screen::new(table.mirror);
    let keys = Vec::from_iter(suspects.iter().map(|suspect| suspect.key.clone()));
    let askable = Vec::from_iter(keys.clone().into_iter().filter(table.is_askable()));
    let mut selected = HashMap::default();
    let mut snapshot = reader.snapshot(&table.mirror.plan).await?;
    let mut rows = snapshot.rows_at(&askable).await?;
    while let Some(mut rows) = piece(&mut rows).await? {
        let unholdable = screen.as_written(&mut rows);
        let held =
            table.held(view, &rows).await?.into_iter().chain(std::iter::repeat(Held::Missing));
        for (row, held) in rows.iter().chain(&unholdable).zip(held) {
            selected.insert(table.key(row).detached(), (FixedState::default().hash_one(row), held));
        }
    }
    drop(rows);
    snapshot.close().await?;

    let hashed = |row: Row| (table.key(&row).detached(), FixedState::default().hash_one(&row));
    let holdable = Vec::from_iter(keys.into_iter().filter(|key| screen.could_hold(key)));
    let present: HashMap<Row, u64> =
        view.rows_at(table.at, &holdable).await?.map_ok(hashed).try_collect().await?;
    for suspect in suspects {
        let (hash, held) = selected.get(&suspect.key).copied().unzip();
        let seen = FixedState::default().hash_one((hash, present.get(&suspect.key), held));
        suspect.moved |= suspect.seen.replace(seen).is_some_and(|before| before != seen);
        suspect.finding = match held {
            Some(Held::Same) => None,
            Some(Held::Different) => Some(Finding::Different),
            Some(Held::Missing) => Some(Finding::Missing),
            None => present.contains_key(&suspect.key).then_some(Finding::Extra),
        };
    }
    Ok(())
}
