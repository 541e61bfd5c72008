//! What a run would meet and do, found without changing anything.

use penstock_crds::state::{Cursors, Sweep};

use super::survey::{Survey, Surveyed};
use super::{Findings, Job, Source, Target};
use crate::model::Result;

#[derive(Default)]
pub struct Outlook {
    pub findings: Findings,
    /// What a run would do, in order.
    pub steps: Vec<String>,
}

pub async fn check<S: Source, T: Target>(job: Job<'_>, remembered: Option<&Cursors>) -> Outlook {
    let failed = |problems| Outlook {
        findings: Findings { problems, warnings: Vec::new() },
        steps: Vec::new(),
    };
    match tokio::join!(S::connect(&job.endpoints.source), T::connect(&job.endpoints.target, job.id))
    {
        (Ok(source), Ok(target)) => look(job, &source, &target, remembered)
            .await
            .unwrap_or_else(|problem| failed(vec![problem])),
        (source, target) => failed(source.err().into_iter().chain(target.err()).collect()),
    }
}

async fn look<S: Source>(
    job: Job<'_>,
    source: &S,
    target: &impl Target,
    remembered: Option<&Cursors>,
) -> Result<Outlook> {
    let record = target.record().await?;
    let cursors = record.as_ref().map(|record| &record.cursors);
    let survey = Survey::take(job, source, target, cursors).await?;
    let Survey { tables, findings, .. } = survey.remembering(remembered, cursors);

    let started = cursors.filter(|cursors| cursors.position.is_some());
    let mut steps = vec![match (started, S::FOOTPRINT) {
        (Some(cursors), Some(_)) => format!("resume from slot {}", cursors.slot),
        (Some(_), None) => "resume from the target's record".into(),
        (None, Some(objects)) => {
            format!("create {objects} on the source, and a record on the target")
        }
        (None, None) => "create a record on the target, and nothing on the source".into(),
    }];
    steps.extend(tables.iter().map(|table| step(table, cursors)));
    Ok(Outlook { findings, steps })
}

fn step(Surveyed { plan, target, fresh, .. }: &Surveyed, cursors: Option<&Cursors>) -> String {
    let (from, to) = (&plan.source.name, &plan.target);
    let cursor = cursors.and_then(|cursors| cursors.tables.get(&to.to_string())).filter(|_| !fresh);
    match cursor.map(|cursor| &cursor.sweep) {
        Some(Sweep::Filling { .. }) => format!("go on copying {from} to {to}"),
        Some(Sweep::CatchingUp { .. } | Sweep::Synced) => format!("stream {from} to {to}"),
        None => format!(
            "copy {from} ({} of {} columns, about {} rows{}) to {} table {to}",
            plan.width,
            plan.source.columns.len(),
            plan.source.estimated_rows,
            if plan.filter.is_some() { " before the filter" } else { "" },
            if target.is_some() { "the empty" } else { "a new" },
        ),
    }
}
