//! How many rows a sweep would delete, estimated from a sample before anything is touched.

use std::rc::Rc;

use penstock_crds::{Problem, Reason};

use super::compare::{Table, piece};
use super::survey::{Survey, Surveyed};
use super::{Job, Reader, Snapshot, Source, Target, View};
use crate::model::{Encoding, Mirror, Name, Result};

const DEFAULT_MAX_PERCENT: i32 = 90;

/// Deleting this many is no cause to stall, whatever share of the table they are.
const FEW_ROWS: u64 = 1000;

/// It puts a share within about a percent. A smaller table is read whole.
const SAMPLE_ROWS: f64 = 10_000.0;

pub struct Forecast {
    pub table: Name,
    pub rows: u64,
    pub pruned: u64,
}

/// One for each table that is due and has rows.
pub async fn forecast<S: Source>(
    source: &S,
    target: &impl Target,
    survey: &Survey,
) -> Result<Vec<Forecast>> {
    let mirror = |Surveyed { plan, target, due, .. }: &Surveyed| {
        due.as_ref().filter(|due| due.has_rows && !plan.is_keyless())?;
        Some(Mirror { plan: plan.clone(), target: target.clone()? })
    };
    let mirrors: Rc<[Mirror]> = survey.tables.iter().filter_map(mirror).collect();
    if mirrors.is_empty() {
        return Ok(Vec::new());
    }
    // The target's key may be about to change its type, and text is what any two types share.
    let encoding = Encoding::Text;
    let (mut reader, mut view) =
        tokio::try_join!(source.reader(encoding), target.view(mirrors.clone(), encoding))?;
    let mut forecasts = Vec::new();
    for (at, mirror) in mirrors.iter().enumerate() {
        let share = (SAMPLE_ROWS / mirror.target.estimated_rows.max(1) as f64).min(1.0);
        let (mut sample, mut rows, mut pruned) = (view.sample(at, share).await?, 0, 0);
        while let Some(keys) = piece(&mut sample).await? {
            rows += keys.len();
            let mut snapshot = reader.snapshot(&mirror.plan).await?;
            pruned +=
                Table { at, mirror, encoding }.strays(&mut snapshot, keys).await?.unselected.len();
            snapshot.close().await?;
        }
        let [rows, pruned] = [rows, pruned].map(|count| (count as f64 / share).round() as u64);
        forecasts.push(Forecast { table: mirror.plan.target.clone(), rows, pruned });
    }
    Ok(forecasts)
}

impl Forecast {
    /// The problem if it is more than the spec allows. The message has no figure that a new sample changes.
    pub fn objection(&self, job: Job) -> Option<Problem> {
        let max = job.spec.max_prune_percent.unwrap_or(DEFAULT_MAX_PERCENT);
        let detail = format!(
            "a sweep would delete over {max}% of its rows, which the source does not select"
        );
        (self.pruned > FEW_ROWS && self.pruned * 100 > self.rows * max as u64)
            .then(|| Reason::PruneLimitExceeded.at(format!("target table {}", self.table), detail))
    }
}
