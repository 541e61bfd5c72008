//! Compares every row of the target with the source, while both are in use.
//!
//! Both sides are read with plain queries, so a fault of the stream or its decoder shows as a difference.

mod checksum;
mod recheck;
mod report;
mod scan;
mod stream_wait;
mod views;

use foldhash::HashSet;
use penstock_crds::Reason;
use penstock_crds::state::{Cursors, Sweep};
use report::Tally;
pub use report::{Comparison, Keys, TableComparison};
use scan::Scanner;
use stream_wait::StreamWait;
pub use views::ViewComparison;

use crate::config::PipelineConfig;
use crate::connector::{Source, Target};
use crate::model::{Result, Table, Tables};
use crate::plan::{PlanInputs, PlannedTable, Purpose, audit_coverage, plan_pipeline};
use crate::status::Coverage;

/// `progress` is told how many rows of either side have been read, and about how many there are.
pub async fn verify<S: Source, T: Target>(
    config: PipelineConfig<'_>,
    progress: &dyn Fn(u64, u64),
) -> Result<Comparison> {
    let (source, target) = tokio::try_join!(S::connect(config), T::connect(config))?;
    let stored = target.load_checkpoint().await?.map(|checkpoint| checkpoint.cursors);
    let Mirrors { ready: mirrors, not_ready, coverage } =
        plan_mirrors(config, &source, &target, stored.as_ref()).await?;

    let mut tally = Tally::new(&mirrors);
    let mut stream = StreamWait::new(&source, &target);
    let mut scanner = Scanner::open(config, &source, &target, &mirrors).await?;
    scanner.compare_keyed_tables(&mut stream, &mut tally, progress).await?;
    for table in mirrors.iter().filter(|table| table.plan.is_keyless()) {
        checksum::compare(table, scanner.readers(), &mut stream, &mut tally).await?;
    }

    let tables = tally.finish();
    let mut views_not_ready = Vec::new();
    let views = views::compare_views(config, &target, &mirrors, &mut views_not_ready).await?;
    let equal = not_ready.is_empty()
        && views_not_ready.is_empty()
        && tables.iter().all(TableComparison::is_equal)
        && views.iter().all(ViewComparison::is_equal);
    let is_behind = |table: &Table| {
        let cursor =
            stored.as_ref().and_then(|cursors| cursors.tables.get(table.id().cursor_key()));
        cursor.is_some_and(|cursor| cursor.sweep != Sweep::Synced)
    };
    let not_synced = mirrors
        .iter()
        .zip(&tables)
        .filter(|(table, result)| !result.is_equal() && is_behind(table));
    let not_synced = not_synced.map(|(_, result)| result.target.clone()).collect();
    Ok(Comparison {
        equal,
        worker_stopped: stream.is_worker_stopped() && !equal,
        cut_over: stored.is_some_and(|cursors| cursors.cutover.is_some()),
        tables,
        views,
        views_not_ready,
        not_ready,
        not_synced,
        skipped: coverage.skipped.iter().map(|skipped| skipped.table.to_string()).collect(),
        coverage,
    })
}

struct Mirrors {
    ready: Tables,
    not_ready: Vec<String>,
    coverage: Coverage,
}

/// A history has no rows on the source to be compared with, so it is left out.
async fn plan_mirrors(
    config: PipelineConfig<'_>,
    source: &impl Source,
    target: &impl Target,
    stored: Option<&Cursors>,
) -> Result<Mirrors> {
    let purpose = Purpose::Verify;
    let inputs =
        PlanInputs { config, source, target, stored, remembered: None, purpose, only: None };
    let plan = plan_pipeline(inputs).await?.require_no_problems()?;
    let (mut ready, mut not_ready) = (Vec::new(), Vec::new());
    let is_ready =
        |table: &PlannedTable| table.ready().is_some_and(|(_, target)| !target.lacks_key());
    // A row is compared by whether the target has its parents, and those are compared in their turn.
    let mut parents_first = Vec::from_iter(plan.tables.iter().filter(|table| is_ready(table)));
    parents_first.sort_by_key(|table| table.plan.depth);
    let mut comparable = HashSet::default();
    for table in parents_first {
        if table.plan.references.iter().all(|reference| comparable.contains(&reference.parent.id)) {
            comparable.insert(table.id());
        }
    }
    for table in plan.tables.iter().filter(|table| !table.plan.is_history()) {
        match table.ready().filter(|_| comparable.contains(table.id())) {
            Some(mirror) => ready.push(mirror),
            None => not_ready.push(&table.plan),
        }
    }
    if let Some(first) = not_ready.first().filter(|_| ready.is_empty()) {
        return Err(Reason::TargetIncompatible
            .at(first.target_table(), "the table has yet to be created or altered, or to get its key")
            .fix("Run the pipeline first. If it is running, its status or its log says what the table waits for."));
    }
    let mut coverage = audit_coverage(config, source, target, &plan).await?;
    coverage.warnings.retain(|warning| !warning.reason.is_note());
    Ok(Mirrors {
        ready: Tables::new(ready),
        not_ready: not_ready.iter().map(|plan| plan.target.to_string()).collect(),
        coverage,
    })
}
