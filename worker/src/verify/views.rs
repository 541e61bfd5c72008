//! Compares each view's table with the result of its query over the target's tables.

use penstock_crds::ViewMode;
use serde::Serialize;

use crate::config::PipelineConfig;
use crate::connector::{Target, ViewDifference, ViewStore};
use crate::model::{Result, Tables};
use crate::plan::plan_views;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ViewComparison {
    pub name: String,
    pub mode: ViewMode,
    /// How many rows the query gives.
    pub rows: u64,
    pub missing: u64,
    pub extra: u64,
}

impl ViewComparison {
    pub fn is_equal(&self) -> bool {
        self.missing + self.extra == 0
    }
}

/// Adds the views that have a problem, or whose tables do not have their queries' columns yet, to `not_ready`.
pub async fn compare_views(
    config: PipelineConfig<'_>,
    target: &impl Target,
    mirrors: &Tables,
    not_ready: &mut Vec<String>,
) -> Result<Vec<ViewComparison>> {
    let mut store = target.views(None);
    let plans = Vec::from_iter(mirrors.iter().map(|table| &table.plan));
    let mut comparisons = Vec::new();
    for view in plan_views(store.as_mut(), config.spec, &plans, &[]).await? {
        let name = view.name.to_string();
        let compared = match (view.outline, &mut store) {
            (Ok(outline), Some(store)) => {
                store.compare(&view.name).await.map(|found| Some(outline.mode).zip(found))
            }
            (outline, _) => outline.map(|_| None),
        };
        let compared = match compared {
            Ok(compared) => compared,
            Err(problem) if problem.reason.is_transient() => return Err(problem),
            Err(problem) => {
                tracing::error!("{problem}");
                None
            }
        };
        match compared {
            Some((mode, ViewDifference { rows, missing, extra })) => {
                comparisons.push(ViewComparison { name, mode, rows, missing, extra })
            }
            None => not_ready.push(name),
        }
    }
    Ok(comparisons)
}
