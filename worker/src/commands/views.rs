//! What `check` finds out about the views.

use penstock_crds::{Problem, Reason, ViewMode};

use crate::config::PipelineConfig;
use crate::connector::{Target, ViewOutline, ViewStore};
use crate::model::Result;
use crate::plan::{PipelinePlan, PlannedView, may_read, plan_views};

#[derive(Default)]
pub struct ViewFindings {
    pub problems: Vec<Problem>,
    /// Each completes "a run would".
    pub steps: Vec<String>,
}

pub async fn check_views(
    config: PipelineConfig<'_>,
    target: &impl Target,
    plan: &PipelinePlan,
) -> Result<ViewFindings> {
    let mut store = target.views(None);
    let mut findings = ViewFindings::default();
    for view in
        plan_views(store.as_mut(), config.spec, &plan.plans(), &plan.missing_targets()).await?
    {
        // The query can only be tried on the tables as they are now.
        let is_altered = plan.tables.iter().any(|table| {
            !table.alterations().is_empty() && may_read(&view.spec, &table.plan.target)
        });
        let outline = match &view.outline {
            Ok(outline) => outline,
            Err(problem)
                if is_altered
                    && problem.reason == Reason::InvalidView
                    && !loses_column(&view, plan) =>
            {
                findings.steps.push(format!(
                    "check the query of view {} once its tables are altered",
                    view.name
                ));
                continue;
            }
            Err(problem) => {
                findings.problems.push(problem.clone());
                continue;
            }
        };
        if let Some(store) = store.as_mut().filter(|_| outline.has_failed) {
            findings.problems.extend(store.try_query(&view.name).await.err());
        }
        for index in &outline.new_indexes {
            let step = format!("create an index on {index}, for the views");
            if !findings.steps.contains(&step) {
                findings.steps.push(step);
            }
        }
        findings.steps.push(describe(&view, outline));
    }
    Ok(findings)
}

/// Whether the query mentions a column that the source has, and that the spec leaves out.
fn loses_column(view: &PlannedView, plan: &PipelinePlan) -> bool {
    let mut plans = plan
        .tables
        .iter()
        .map(|table| &table.plan)
        .filter(|plan| may_read(&view.spec, &plan.target));
    plans.any(|plan| {
        let mut left_out = plan
            .source
            .columns
            .iter()
            .filter(|column| plan.source_position(&column.name).is_none());
        left_out.any(|column| view.spec.query.contains(&column.name))
    })
}

fn describe(view: &PlannedView, outline: &ViewOutline) -> String {
    let name = &view.name;
    let interval = view.spec.interval.as_deref().unwrap_or("1m");
    let start = if outline.is_built.get() {
        format!("keep view {name}")
    } else {
        format!("build view {name}, and keep it")
    };
    match outline.mode {
        ViewMode::Incremental => format!("{start} current in every commit (Incremental)"),
        ViewMode::Full => format!(
            "{start} current by computing it again every {interval} (Full), because {}",
            outline.mode_reason
        ),
    }
}
