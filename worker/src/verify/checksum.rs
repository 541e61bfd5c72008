//! Compares a table without a key, by counting its rows and summing their hashes on both sides.

use std::cmp::Ordering;
use std::hash::{BuildHasher, Hash, Hasher};
use std::time::Duration;

use foldhash::quality::FixedState;

use super::recheck::Readers;
use super::report::{Difference, Tally};
use super::stream_wait::StreamWait;
use crate::connector::{Snapshot, Source, SourceReader, Target, TargetReader, next_piece};
use crate::model::{Result, Row, Table};
use crate::transform::RowValidator;

/// A table whose checksums differ, and change in each of this many rounds, is reported as unsettled.
const ROUNDS: usize = 3;

/// A sum does not depend on the order of the rows.
#[derive(Clone, Copy, Default, PartialEq)]
struct Checksum {
    rows: u64,
    sum: u64,
}

impl Checksum {
    fn add(&mut self, table: &Table, rows: &[Row]) {
        for row in rows {
            let mut hasher = FixedState::default().build_hasher();
            for (column, cell) in row.cells().enumerate() {
                table.canonical_value(column, cell).hash(&mut hasher);
            }
            self.rows += 1;
            self.sum = self.sum.wrapping_add(hasher.finish());
        }
    }
}

/// A checksum cannot say which rows differ, so the count that is reported is a lower bound.
pub async fn compare<S: Source, T: Target>(
    table: &Table,
    readers: &mut Readers<S, T>,
    stream: &mut StreamWait<'_, S, T>,
    tally: &mut Tally,
) -> Result<()> {
    let mut last_round = None;
    let mut source = Checksum::default();
    for _ in 0..ROUNDS {
        source = of_source(table, &mut readers.source).await?;
        let target = of_target(table, &mut readers.target).await?;
        if source == target {
            tally.add_source_rows(table, source.rows);
            return Ok(());
        }
        // Neither side has changed while the stream caught up, so the difference is real.
        if last_round == Some((source, target)) {
            let difference = match source.rows.cmp(&target.rows) {
                Ordering::Greater => Difference::Missing,
                Ordering::Less => Difference::Extra,
                Ordering::Equal => Difference::Different,
            };
            tally.add_source_rows(table, source.rows);
            tally.add(table, difference, source.rows.abs_diff(target.rows).max(1), &[]);
            return Ok(());
        }
        last_round = Some((source, target));
        stream.wait(Duration::MAX).await?;
    }
    tally.add_source_rows(table, source.rows);
    tally.add(table, Difference::Unsettled, source.rows, &[]);
    Ok(())
}

async fn of_source(table: &Table, source: &mut impl SourceReader) -> Result<Checksum> {
    let mut checksum = Checksum::default();
    let mut validator = RowValidator::new(table);
    let mut snapshot = source.snapshot(&table.plan).await?;
    let mut rows = snapshot.all_rows().await?;
    while let Some(mut piece) = next_piece(&mut rows).await? {
        validator.prepare_for_comparison(&mut piece);
        checksum.add(table, &piece);
    }
    drop(rows);
    snapshot.close().await?;
    Ok(checksum)
}

async fn of_target(table: &Table, target: &mut impl TargetReader) -> Result<Checksum> {
    let mut checksum = Checksum::default();
    let mut rows = target.all_rows(table).await?;
    while let Some(piece) = next_piece(&mut rows).await? {
        checksum.add(table, &piece);
    }
    Ok(checksum)
}
