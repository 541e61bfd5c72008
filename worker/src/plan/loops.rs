//! Refuses a pipeline that would close a loop, in which a write echoes for ever and overwrites newer ones.
//!
//! A pipeline reaches only its own two databases. So each writes to its target which tables are upstream
//! of every table that it replicates, and reads the same from its source. It is in a loop when its target
//! table is upstream of its source table.
//!
//! Pipelines that start together would miss each other. So a new link is first written as tentative, and
//! confirmed only when the news has had time to come round. A running pipeline passes tentative links on,
//! and stops only for a confirmed loop.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::link::writers_of;
use super::pipeline_plan::{PipelinePlan, PlannedTable};
use crate::config::POLL_INTERVAL;
use crate::connector::{CheckpointStore, SourceCatalog};
use crate::model::{Links, Result};

const REREAD_INTERVAL: Duration = Duration::from_millis(500);

/// How long a running pipeline may take to pass a link on: the wait for its poll, and the poll itself.
const HOP_TIME: Duration = POLL_INTERVAL.saturating_add(Duration::from_secs(2));

/// What becomes of a link that the pipeline has not used before.
#[derive(Clone, Copy, PartialEq)]
enum NewLinks {
    Omitted,
    Tentative,
    Confirmed,
}

/// The links of a pipeline that is running.
pub fn confirmed_links(pipeline: &str, plan: &PipelinePlan) -> Links {
    links(pipeline, plan, NewLinks::Confirmed)
}

/// Writes the plan's links to the target, and fails if a new one closes a loop.
pub async fn establish_links<T: CheckpointStore>(
    pipeline: &str,
    source: &impl SourceCatalog,
    target: &T,
    fence: &T::Fence,
    plan: &mut PipelinePlan,
) -> Result<()> {
    let mut has_news = plan.tables.iter().any(may_close_loop);
    let mut wait_until = Instant::now();
    while has_news || Instant::now() < wait_until {
        if has_news {
            target.write_links(fence, &links(pipeline, plan, NewLinks::Tentative)).await?;
            wait_until = Instant::now() + time_to_come_round(plan);
        } else {
            sleep(REREAD_INTERVAL).await;
        }
        has_news = reread_upstream(source, plan).await?;

        for table in &plan.tables {
            if let Err(problem) = table.link.check_for_loop(&table.plan) {
                target.write_links(fence, &links(pipeline, plan, NewLinks::Omitted)).await?;
                return Err(problem);
            }
        }
    }
    target.write_links(fence, &confirmed_links(pipeline, plan)).await
}

/// No pipeline reads a target table that does not exist yet.
pub fn may_close_loop(table: &PlannedTable) -> bool {
    table.link.is_new && table.target.is_some()
}

fn time_to_come_round(plan: &PipelinePlan) -> Duration {
    let closing = plan.tables.iter().filter(|table| may_close_loop(table));
    let hops = closing.map(|table| table.link.upstream_hops()).max().unwrap_or(0);
    let wait = HOP_TIME * hops as u32;
    if hops > 0 {
        tracing::info!(
            "another pipeline writes to the source; waiting {wait:?} to rule out a loop"
        );
    }
    wait
}

fn links(pipeline: &str, plan: &PipelinePlan, new_links: NewLinks) -> Links {
    let mut links = Links { pipeline: pipeline.into(), ..Links::default() };
    for PlannedTable { link, .. } in &plan.tables {
        if !link.is_new || new_links == NewLinks::Confirmed {
            link.add_to(&mut links, true);
        } else if new_links == NewLinks::Tentative {
            link.add_to(&mut links, false);
        }
    }
    links
}

/// Reads the links in the source again, and returns whether any has changed.
async fn reread_upstream(source: &impl SourceCatalog, plan: &mut PipelinePlan) -> Result<bool> {
    let names = Vec::from_iter(plan.tables.iter().map(|table| &table.plan.source.name));
    let upstream_links = source.read_links(&names).await?;
    let mut has_changed = false;
    for PlannedTable { plan, link, .. } in &mut plan.tables {
        let writers = writers_of(&plan.source.name.stored(source.folds_names()), &upstream_links);
        has_changed |= writers != link.writers;
        link.writers = writers;
    }
    Ok(has_changed)
}
