//! Refuses a pipeline that would close a loop, in which a write echoes for ever and overwrites newer ones.
//!
//! A pipeline reaches only its own two databases. So each announces in its target which tables are
//! upstream of every table that it feeds, and reads the same in its source. It is in a loop when its
//! target table is upstream of its source table.
//!
//! Pipelines that start together would miss each other. So a new link is first announced as tentative,
//! and confirmed only when the news has had time to come round. A running pipeline passes tentative
//! links on, and stops only for a confirmed loop.

use std::time::Duration;

use penstock_crds::Reason;
use penstock_crds::state::{Sweep, TableCursor};
use tokio::time::{Instant, sleep};

use super::survey::{Survey, Surveyed};
use super::{POLL, Source, Target};
use crate::model::{Links, Name, Plan, Result, Upstream, digest};

const LOOK: Duration = Duration::from_millis(500);

/// Added to a poll's period, for the time that the poll itself takes.
const SLACK: Duration = Duration::from_secs(2);

/// The way from one source table to its target table.
#[derive(Clone, PartialEq)]
pub struct Link {
    source: String,
    target: String,
    /// The target table, as its server stores the name.
    target_name: String,
    /// The pipelines that feed the source table.
    feeders: Vec<(String, Upstream)>,
    /// Whether the pipeline has not been feeding the target table from this source table.
    pub is_new: bool,
}

pub fn link(
    (source, target): (&impl Source, &impl Target),
    plan: &Plan,
    cursor: Option<&TableCursor>,
    announced: &[Links],
) -> Link {
    let (from, to) =
        (plan.source.name.stored(source.folds_names()), plan.target.stored(target.folds_names()));
    // Two copies of one server share their ids, and only their running instances differ.
    let (source_id, target_id) = match source.database_id() == target.database_id()
        && source.identity() != target.identity()
    {
        true => (source.identity(), target.identity()),
        false => (source.database_id(), target.database_id()),
    };
    let is_fed = |cursor: &TableCursor| {
        cursor.sweep != Sweep::Retired && cursor.stamps.source == plan.source.name.to_string()
    };
    Link {
        source: digest(&(source_id, from.to_string())),
        target: digest(&(target_id, to.to_string())),
        target_name: to.to_string(),
        feeders: feeders(&from, announced),
        is_new: !cursor.is_some_and(is_fed),
    }
}

fn feeders(table: &Name, announced: &[Links]) -> Vec<(String, Upstream)> {
    let feeder = |links: &Links| {
        Some((links.pipeline.clone(), links.tables.get(&table.to_string())?.clone()))
    };
    announced.iter().filter_map(feeder).collect()
}

impl Link {
    pub fn check(&self, plan: &Plan) -> Result<()> {
        let leads_back = |(_, upstream): &&(String, Upstream)| {
            upstream.get(&self.target).is_some_and(|is_confirmed| *is_confirmed || self.is_new)
        };
        let Some((pipeline, _)) = self.feeders.iter().find(leads_back) else { return Ok(()) };
        let detail = format!(
            "its changes already reach its source table through pipeline {pipeline}, so feeding it would close a loop"
        );
        Err(Reason::ReplicationLoop.at(plan.target_table(), detail))
    }

    fn announce(&self, is_confirmed: bool, links: &mut Links) {
        let own = [(&self.source, &true), (&self.target, &true)];
        let inherited = self.feeders.iter().flat_map(|(_, upstream)| upstream);
        let upstream = links.tables.entry(self.target_name.clone()).or_default();
        for (table, confirmed_so_far) in inherited.chain(own) {
            *upstream.entry(table.clone()).or_default() |= *confirmed_so_far && is_confirmed;
        }
    }

    /// How long it takes the pipelines upstream to pass news on, one poll after another.
    fn time_to_hear(&self) -> Duration {
        let hops = self.feeders.iter().map(|(_, upstream)| upstream.len().saturating_sub(1));
        (POLL + SLACK) * hops.max().unwrap_or(0) as u32
    }
}

/// `stance` says whether to announce a table's link as confirmed, as tentative, or not at all.
fn announcement(id: &str, survey: &Survey, stance: impl Fn(&Link) -> Option<bool>) -> Links {
    let mut links = Links { pipeline: id.into(), ..Links::default() };
    for Surveyed { link, .. } in &survey.tables {
        if let Some(is_confirmed) = stance(link) {
            link.announce(is_confirmed, &mut links);
        }
    }
    links
}

/// What a running pipeline announces.
pub fn confirmed(id: &str, survey: &Survey) -> Links {
    announcement(id, survey, |_| Some(true))
}

/// Announces the survey's links, and fails if a new one closes a loop.
pub async fn claim<S: Source, T: Target>(
    id: &str,
    (source, target, fence): (&S, &T, &T::Fence),
    survey: &mut Survey,
) -> Result<()> {
    // No pipeline reads a table that does not exist yet.
    let may_close = |table: &Surveyed| table.link.is_new && table.target.is_some();
    let mut has_news = survey.tables.iter().any(may_close);
    let mut quiet_until = Instant::now();
    while has_news || Instant::now() < quiet_until {
        if has_news {
            target.announce(fence, &announcement(id, survey, |link| Some(!link.is_new))).await?;
            let closing = survey.tables.iter().filter(|table| may_close(table));
            let wait = closing.map(|table| table.link.time_to_hear()).max().unwrap_or_default();
            if !wait.is_zero() {
                tracing::info!(
                    "another pipeline feeds the source; waiting {wait:?} to rule out a loop"
                );
            }
            quiet_until = Instant::now() + wait;
        } else {
            sleep(LOOK).await;
        }
        has_news = listen(source, survey).await?;
        if let Err(problem) = survey.tables.iter().try_for_each(|t| t.link.check(&t.plan)) {
            let established = announcement(id, survey, |link| (!link.is_new).then_some(true));
            return target.announce(fence, &established).await.and(Err(problem));
        }
    }
    target.announce(fence, &confirmed(id, survey)).await
}

/// Reads the source's announcements again, and returns whether any has changed.
async fn listen(source: &impl Source, survey: &mut Survey) -> Result<bool> {
    let names = Vec::from_iter(survey.tables.iter().map(|table| &table.plan.source.name));
    let announced = source.links(&names).await?;
    let mut has_news = false;
    for Surveyed { plan, link, .. } in &mut survey.tables {
        let now = feeders(&plan.source.name.stored(source.folds_names()), &announced);
        has_news |= now != link.feeders;
        link.feeders = now;
    }
    Ok(has_news)
}
