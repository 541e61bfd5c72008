//! Compares every row of the target with the source, while both are in use.
//!
//! Both sides are read with plain queries, so a fault of the stream or its decoder shows as a difference.

mod checksum;
mod recheck;
mod report;
mod scan;
mod stream_wait;

pub use report::{Comparison, Keys, TableComparison};

use penstock_crds::Reason;
use penstock_crds::state::Cursors;

use crate::config::PipelineConfig;
use crate::connector::{Source, Target};
use crate::model::{Result, Tables};
use crate::plan::{PlanInputs, Purpose, audit_coverage, plan_pipeline};
use crate::status::Coverage;
use report::Tally;
use scan::Scanner;
use stream_wait::StreamWait;

/// `progress` is told how many rows of either side have been read, and about how many there are.
pub async fn verify<S: Source, T: Target>(
    config: PipelineConfig<'_>,
    progress: &dyn Fn(u64, u64),
) -> Result<Comparison> {
    let (source, target) = tokio::try_join!(S::connect(config), T::connect(config))?;
    let stored = target.load_checkpoint().await?.map(|checkpoint| checkpoint.cursors);
    let (mirrors, coverage) = plan_mirrors(config, &source, &target, stored.as_ref()).await?;

    let mut tally = Tally::new(&mirrors);
    let mut stream = StreamWait::new(&source, &target);
    let mut scanner = Scanner::open(config, &source, &target, &mirrors).await?;
    scanner.compare_keyed_tables(&mut stream, &mut tally, progress).await?;
    for table in mirrors.iter().filter(|table| table.plan.is_keyless()) {
        checksum::compare(table, scanner.readers(), &mut stream, &mut tally).await?;
    }

    let tables = tally.finish();
    let equal = tables.iter().all(TableComparison::is_equal);
    Ok(Comparison {
        equal,
        worker_stopped: stream.is_worker_stopped() && !equal,
        cut_over: stored.is_some_and(|cursors| cursors.cutover.is_some()),
        tables,
        skipped: coverage.skipped.iter().map(|skipped| skipped.table.to_string()).collect(),
        coverage,
    })
}

/// A history has no rows on the source to be compared with, so it is left out.
async fn plan_mirrors(
    config: PipelineConfig<'_>,
    source: &impl Source,
    target: &impl Target,
    stored: Option<&Cursors>,
) -> Result<(Tables, Coverage)> {
    let purpose = Purpose::Verify;
    let inputs =
        PlanInputs { config, source, target, stored, remembered: None, purpose, only: None };
    let plan = plan_pipeline(inputs).await?.require_no_problems()?;
    let mut mirrors = Vec::new();
    for table in plan.tables.iter().filter(|table| !table.plan.is_history()) {
        mirrors.push(table.ready().ok_or_else(|| {
            Reason::TargetIncompatible
                .at(table.plan.target_table(), "the table has yet to be created or altered")
                .fix("Run the pipeline first.")
        })?);
    }
    Ok((Tables::new(mirrors), audit_coverage(config, source, target, &plan).await?))
}
