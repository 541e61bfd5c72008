//! Keeps a mistaken filter from emptying a target table.
//!
//! Before anything is touched, a sample of the target's keys shows how many rows a resync would delete.

use foldhash::HashSet;
use penstock_crds::{PipelineSpec, Problem, Reason};

use super::pipeline_plan::PlannedTable;
use crate::apply::{LOOKUP_KEYS, distinct_keys, find_strays, is_possible_key, parent_keys};
use crate::connector::{Snapshot, Source, SourceReader, Target, TargetReader, next_piece};
use crate::model::{Encoding, Plan, Result, Row, Table, TableId};

const DEFAULT_MAX_PERCENT: i32 = 90;

/// Deleting this many rows is no cause to stall, whatever share of the table they are.
const FEW_ROWS: u64 = 1000;

/// A sample of this size gives the share within about a percent. A smaller table is read whole.
const SAMPLE_ROWS: f64 = 10_000.0;
/// A sample that is too small to go by is taken again, this many times as large.
const GROWTH: f64 = 20.0;

pub struct PruneEstimate {
    pub table: TableId,
    /// How many rows the target table has, and how many of them would be deleted.
    pub rows: u64,
    pub pruned: u64,
}

impl PruneEstimate {
    /// Fails if more would be deleted than the spec allows. The message has no figure that a new sample
    /// would change.
    pub fn check(&self, spec: &PipelineSpec) -> Result<(), Problem> {
        let max_percent = spec.max_prune_percent.unwrap_or(DEFAULT_MAX_PERCENT);
        if self.pruned <= FEW_ROWS || self.pruned * 100 <= self.rows * max_percent as u64 {
            return Ok(());
        }
        let detail = format!(
            "a resync would delete over {max_percent}% of its rows, because the source does not select them"
        );
        Err(Reason::PruneLimitExceeded.at(self.table.target_table(), detail))
    }
}

/// Returns an estimate for each table with a key that is about to be resynced, unless the source's own
/// DDL is the cause.
pub async fn estimate_prunes(
    source: &impl Source,
    target: &impl Target,
    planned: impl IntoIterator<Item = &PlannedTable>,
) -> Result<Vec<PruneEstimate>> {
    // The target's key may be about to change its type, and text is what any two types share.
    let encoding = Encoding::Text;
    let mut tables = Vec::new();
    for table in planned {
        if let (Some(sweep), Some(target)) = (&table.sweep, &table.target)
            && sweep.target_has_rows
            && !sweep.follows_source
            && !table.plan.is_keyless()
            && table.plan.replaced_key().is_none()
        {
            tables.push(Table::new(table.plan.clone(), target.clone(), encoding));
        }
    }
    if tables.is_empty() {
        return Ok(Vec::new());
    }

    let (mut source, mut target) =
        tokio::try_join!(source.open_reader(encoding), target.open_reader())?;
    let mut estimates = Vec::new();
    for table in &tables {
        estimates.push(estimate(table, &mut source, &mut target).await?);
    }
    Ok(estimates)
}

async fn estimate(
    table: &Table,
    source: &mut impl SourceReader,
    target: &mut impl TargetReader,
) -> Result<PruneEstimate> {
    let mut share = (SAMPLE_ROWS / table.target.estimated_rows.max(1) as f64).min(1.0);
    loop {
        let (sampled, unselected) = sample(table, share, source, target).await?;
        // A scope may be a tiny part of its table.
        if table.plan.scope().is_some() && share < 1.0 && (sampled as f64) < SAMPLE_ROWS / GROWTH {
            share = (share * GROWTH).min(1.0);
            continue;
        }
        let scale = |count: usize| (count as f64 / share).round() as u64;
        return Ok(PruneEstimate {
            table: table.id().clone(),
            rows: scale(sampled),
            pruned: scale(unselected),
        });
    }
}

/// Returns how many rows a sample of this `share` of the table has, and how many of them are not selected.
async fn sample(
    table: &Table,
    share: f64,
    source: &mut impl SourceReader,
    target: &mut impl TargetReader,
) -> Result<(usize, usize)> {
    let mut sample = target.sample_keys(table, share).await?;
    let mut sampled = 0;
    let mut unselected = 0;
    while let Some(keys) = next_piece(&mut sample).await? {
        sampled += keys.len();
        if table.plan.references.is_empty() {
            let mut snapshot = source.snapshot(&table.plan).await?;
            unselected += find_strays(table, &mut snapshot, keys).await?.unselected.len();
            snapshot.close().await?;
        } else {
            let count = keys.len();
            unselected += count.saturating_sub(
                selected_keys(&table.plan, keys, source, &mut HashSet::default()).await?.len(),
            );
        }
    }
    Ok((sampled, unselected))
}

/// Returns those of `keys` whose rows the source selects, together with their parents. The target's parents
/// are about to change, so they are no guide. An estimate can do with one path to each ancestor.
async fn selected_keys(
    plan: &Plan,
    mut keys: Vec<Row>,
    source: &mut impl SourceReader,
    visited: &mut HashSet<TableId>,
) -> Result<HashSet<Row>> {
    keys.retain(is_possible_key(plan.key(), Encoding::Text));
    let references =
        Vec::from_iter(plan.references.iter().filter(|one| visited.insert(one.parent.id.clone())));
    let mut found = Vec::new();
    let mut parents = Vec::from_iter(references.iter().map(|_| Vec::new()));
    let mut snapshot = source.snapshot(plan).await?;
    for keys in keys.chunks(LOOKUP_KEYS) {
        let mut rows = snapshot.rows_by_key(keys).await?;
        while let Some(piece) = next_piece(&mut rows).await? {
            found.extend(piece.iter().map(|row| Some(row.prefix(plan.key_width).detached())));
            for (reference, parents) in references.iter().zip(&mut parents) {
                parents.extend(parent_keys(reference, Encoding::Text, &piece));
            }
        }
    }
    snapshot.close().await?;

    for (reference, parents) in references.iter().zip(parents) {
        let selected =
            Box::pin(selected_keys(&reference.parent, distinct_keys(&parents), source, visited))
                .await?;
        for (key, parent) in found.iter_mut().zip(parents) {
            key.take_if(|_| !parent.is_among(&selected));
        }
    }
    Ok(found.into_iter().flatten().collect())
}
