//! Tells a real difference from a change that is on its way to the target.
//!
//! A suspect row is cleared as soon as both sides agree on it. It is a difference only if neither side
//! changes it while the stream passes that moment. A row can also change and change back between two
//! reads, so it has to stay unchanged over many of them.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};
use std::time::Duration;

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};
use futures::TryStreamExt;
use tokio::time::sleep;

use super::report::Difference;
use super::stream_wait::StreamWait;
use crate::apply::{Presence, is_possible_key, look_up, sort_by_parents};
use crate::connector::{Snapshot, Source, SourceReader, Target, TargetReader, next_piece};
use crate::model::{Result, Row, Table, Tables};
use crate::stream::WINDOW_INTERVAL;
use crate::transform::RowValidator;

/// A row that changes in each of this many rounds is reported as unsettled.
const ROUNDS: usize = 3;
const READS_PER_ROUND: usize = 12;

/// If this many rows all stay unchanged between two reads, that is no coincidence.
const CONVINCING_ROWS: usize = 1000;

/// A stream that commits nothing for this long is bringing no change between two reads.
const IDLE_STREAM: Duration = Duration::from_millis(150);

/// Few keys are read at a time, so that the two sides are read at nearly the same moment.
const KEYS_PER_READ: usize = 1024;

/// A connection to each side.
pub struct Readers<S: Source, T: Target> {
    pub source: S::Reader,
    pub target: T::Reader,
}

struct Suspect {
    key: Row,
    /// A hash of both sides' rows when they were last read.
    last_seen: Option<u64>,
    /// Whether that hash has changed in this round.
    has_changed: bool,
    /// `None` once both sides agree.
    difference: Option<Difference>,
}

type Suspects<'a> = Vec<(&'a Table, Vec<Suspect>)>;

/// Returns the keys that are not cleared, by table and kind of difference.
pub async fn confirm<'a, S: Source, T: Target>(
    tables: &Tables,
    keys: Vec<(&'a Table, Vec<Row>)>,
    readers: &mut Readers<S, T>,
    stream: &mut StreamWait<'_, S, T>,
) -> Result<Vec<(&'a Table, Difference, Vec<Row>)>> {
    let mut open = Suspects::new();
    for (table, keys) in keys {
        let distinct = HashSet::from_iter(keys).into_iter();
        let suspect = |key| Suspect { key, last_seen: None, has_changed: false, difference: None };
        open.push((table, distinct.map(suspect).collect()));
    }

    let mut confirmed = BTreeMap::<(usize, Difference), Vec<Row>>::new();
    for round in 1..=ROUNDS {
        watch(tables, &mut open, readers, stream).await?;
        for (index, (_, suspects)) in open.iter_mut().enumerate() {
            for suspect in std::mem::take(suspects) {
                if suspect.has_changed && round < ROUNDS {
                    suspects.push(Suspect { last_seen: None, has_changed: false, ..suspect });
                    continue;
                }
                let difference = match suspect.difference {
                    Some(difference) if !suspect.has_changed => difference,
                    _ => Difference::Unsettled,
                };
                confirmed.entry((index, difference)).or_default().push(suspect.key);
            }
        }
    }
    let confirmed = confirmed.into_iter();
    Ok(confirmed.map(|((index, difference), keys)| (open[index].0, difference, keys)).collect())
}

/// One round. It drops the suspects that are cleared, and marks those that change.
async fn watch<S: Source, T: Target>(
    tables: &Tables,
    open: &mut Suspects<'_>,
    readers: &mut Readers<S, T>,
    stream: &mut StreamWait<'_, S, T>,
) -> Result<()> {
    let mut unchanged_before = 0;
    for read in 0..READS_PER_ROUND {
        for (table, suspects) in &mut *open {
            for suspects in suspects.chunks_mut(KEYS_PER_READ) {
                read_again(tables, table, suspects, readers).await?;
            }
            suspects.retain(|suspect| suspect.difference.is_some());
        }

        let remaining = Vec::from_iter(open.iter().flat_map(|(_, suspects)| suspects));
        let unchanged = remaining.iter().filter(|suspect| !suspect.has_changed).count();
        let is_conclusive = unchanged == unchanged_before
            && (unchanged >= CONVINCING_ROWS || stream.is_worker_stopped());
        if remaining.is_empty() || is_conclusive {
            break;
        }
        unchanged_before = unchanged;
        stream.wait(if read == 0 { Duration::MAX } else { IDLE_STREAM }).await?;
        let may_be_expiring = open
            .iter()
            .any(|(table, suspects)| table.plan.window.is_some() && !suspects.is_empty());
        if read == 0 && may_be_expiring && !stream.is_worker_stopped() {
            sleep(WINDOW_INTERVAL * 3).await;
        }
    }
    Ok(())
}

/// Reads the suspects from both sides once more.
async fn read_again<S: Source, T: Target>(
    tables: &Tables,
    table: &Table,
    suspects: &mut [Suspect],
    readers: &mut Readers<S, T>,
) -> Result<()> {
    let keys = Vec::from_iter(suspects.iter().map(|suspect| suspect.key.clone()));
    let on_source = read_source(tables, table, &keys, readers).await?;
    let on_target = read_target(table, &keys, &mut readers.target).await?;
    for suspect in suspects {
        let source_row = on_source.get(&suspect.key);
        let target_row = on_target.get(&suspect.key);
        let seen = hash((source_row, target_row));
        suspect.has_changed |= suspect.last_seen.is_some_and(|last_seen| last_seen != seen);
        suspect.last_seen = Some(seen);
        suspect.difference = match (source_row, target_row) {
            (Some((_, Presence::Same)), _) | (None, None) => None,
            (Some((_, Presence::Different)), _) => Some(Difference::Different),
            (Some((_, Presence::Missing)), _) => Some(Difference::Missing),
            (None, Some(_)) => Some(Difference::Extra),
        };
    }
    Ok(())
}

/// Returns, by key, a hash of each row that the source selects, and what the target has for it.
async fn read_source<S: Source, T: Target>(
    tables: &Tables,
    table: &Table,
    keys: &[Row],
    readers: &mut Readers<S, T>,
) -> Result<HashMap<Row, (u64, Presence)>> {
    let mut validator = RowValidator::new(table);
    let mut keys = keys.to_vec();
    keys.retain(is_possible_key(table.plan.key(), table.encoding));
    let mut found = HashMap::default();
    let mut snapshot = readers.source.snapshot(&table.plan).await?;
    let mut rows = snapshot.rows_by_key(&keys).await?;
    while let Some(piece) = next_piece(&mut rows).await? {
        let mut piece = sort_by_parents(tables, table, &mut readers.target, piece, None)
            .await?
            .unwrap_or_default()
            .selected;
        for row in validator.prepare_for_comparison(&mut piece) {
            found.insert(table.key_of(&row).detached(), (hash(&row), Presence::Missing));
        }
        let presences = look_up(table, &mut readers.target, &piece).await?;
        for (row, presence) in piece.iter().zip(presences) {
            found.insert(table.key_of(row).detached(), (hash(row), presence));
        }
    }
    drop(rows);
    snapshot.close().await?;
    Ok(found)
}

/// Returns, by key, a hash of each row that the target has.
async fn read_target(
    table: &Table,
    keys: &[Row],
    target: &mut impl TargetReader,
) -> Result<HashMap<Row, u64>> {
    let validator = RowValidator::new(table);
    let keys = Vec::from_iter(keys.iter().filter(|key| validator.key_fits(key)).cloned());
    let rows = target.rows_by_key(table, &keys).await?;
    rows.map_ok(|row| (table.key_of(&row).detached(), hash(&row))).try_collect().await
}

fn hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}
