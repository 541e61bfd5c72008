//! Compares a table that has no key, by counting and summing its rows on both sides.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::quality::FixedState;

use super::compare::{Table, piece};
use super::recheck::{Finding, Recheck};
use super::screen::Screen;
use super::{Reader, Rows, Snapshot, Source, Target, View};
use crate::model::Result;

const ROUNDS: usize = 3;

#[derive(Clone, Copy, Default, PartialEq)]
struct Census {
    rows: u64,
    sum: u64,
}

/// Returns how many rows the source selects, and what is wrong with at least how many.
pub async fn compare<S: Source, T: Target>(
    table: Table<'_>,
    (reader, view): &mut (S::Reader, T::View),
    recheck: &mut Recheck<'_, S, T>,
) -> Result<(u64, Option<(Finding, u64)>)> {
    let mut before = None;
    for _ in 0..ROUNDS {
        let mut snapshot = reader.snapshot(&table.mirror.plan).await?;
        let source =
            take(table, snapshot.all_rows().await?, Some(Screen::new(table.mirror))).await?;
        snapshot.close().await?;
        let target = take(table, view.all_rows(table.at).await?, None).await?;
        if source == target {
            return Ok((source.rows, None));
        }
        if before.replace((source, target)) == Some((source, target)) {
            let finding = match source.rows.cmp(&target.rows) {
                std::cmp::Ordering::Greater => Finding::Missing,
                std::cmp::Ordering::Less => Finding::Extra,
                std::cmp::Ordering::Equal => Finding::Different,
            };
            return Ok((source.rows, Some((finding, source.rows.abs_diff(target.rows).max(1)))));
        }
        recheck.await_stream(std::time::Duration::MAX).await?;
    }
    let rows = before.unwrap_or_default().0.rows;
    Ok((rows, Some((Finding::Unsettled, rows))))
}

async fn take(
    table: Table<'_>,
    mut rows: Rows<'_>,
    mut screen: Option<Screen<'_>>,
) -> Result<Census> {
    let mut census = Census::default();
    while let Some(mut rows) = piece(&mut rows).await? {
        screen.as_mut().map(|screen| screen.as_written(&mut rows));
        for row in rows {
            let mut hasher = FixedState::default().build_hasher();
            row.cells().enumerate().for_each(|(at, cell)| {
                table.mirror.meaning(table.encoding, at, cell).hash(&mut hasher)
            });
            census =
                Census { rows: census.rows + 1, sum: census.sum.wrapping_add(hasher.finish()) };
        }
    }
    Ok(census)
}
