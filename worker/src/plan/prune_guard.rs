//! Keeps a mistaken filter from emptying a target table.
//!
//! Before anything is touched, a sample of the target's keys shows how many rows a resync would delete.

use penstock_crds::{PipelineSpec, Problem, Reason};

use super::pipeline_plan::PlannedTable;
use crate::apply::find_strays;
use crate::connector::{Snapshot, Source, SourceReader, Target, TargetReader, next_piece};
use crate::model::{Encoding, Result, Table, TableId};

const DEFAULT_MAX_PERCENT: i32 = 90;

/// Deleting this many rows is no cause to stall, whatever share of the table they are.
const FEW_ROWS: u64 = 1000;

/// A sample of this size gives the share within about a percent. A smaller table is read whole.
const SAMPLE_ROWS: f64 = 10_000.0;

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
    let share = (SAMPLE_ROWS / table.target.estimated_rows.max(1) as f64).min(1.0);
    let mut sample = target.sample_keys(table, share).await?;
    let mut sampled = 0;
    let mut unselected = 0;
    while let Some(keys) = next_piece(&mut sample).await? {
        sampled += keys.len();
        let mut snapshot = source.snapshot(&table.plan).await?;
        unselected += find_strays(table, &mut snapshot, keys).await?.unselected.len();
        snapshot.close().await?;
    }
    let scale = |count: usize| (count as f64 / share).round() as u64;
    Ok(PruneEstimate { table: table.id().clone(), rows: scale(sampled), pruned: scale(unselected) })
}
