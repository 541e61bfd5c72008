//! What a run would meet and do, found without changing anything.

use penstock_crds::state::{Cursors, Sweep};

use super::forecast::{Forecast, forecast};
use super::survey::{Purpose, Surveyed, Surveyor};
use super::{Findings, Job, Source, Target};
use crate::model::{Plan, Result};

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
    match tokio::join!(job.source::<S>(), job.target::<T>()) {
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
    if record.as_ref().is_some_and(|record| record.cursors.cutover.is_some()) {
        return Ok(Outlook {
            steps: vec!["replicate nothing, because its cutover is past".into()],
            ..Outlook::default()
        });
    }
    let (recorded, purpose) =
        (record.as_ref().map(|record| &record.cursors), Purpose::Replicate { stopped_at: None });
    let mut survey =
        Surveyor { job, source, target, recorded, remembered, purpose }.survey().await?;
    let mut findings = std::mem::take(&mut survey.findings);
    let skipped = survey.skipped.iter();
    findings
        .warnings
        .extend(skipped.map(|(name, problem)| format!("{name} is skipped. {problem}")));
    findings.warnings.extend(survey.tables.iter().filter_map(|table| costly_cascade(&table.plan)));
    if !findings.problems.is_empty() {
        return Ok(Outlook { findings, steps: Vec::new() });
    }
    let forecasts = forecast(source, target, &survey).await?;
    findings.problems.extend(forecasts.iter().filter_map(|forecast| forecast.objection(job)));

    let started = recorded.filter(|cursors| cursors.position.is_some());
    let mut steps = vec![match (started, S::FOOTPRINT) {
        _ if survey.lost.is_some() => "start from a new position".into(),
        (Some(cursors), Some(_)) => format!("resume from slot {}", cursors.slot),
        (Some(_), None) => "resume from the target's record".into(),
        (None, _) if job.spec.source.publication.is_some() => {
            "create a slot on the source, and a record on the target".into()
        }
        (None, Some(objects)) => {
            format!("create {objects} on the source, and a record on the target")
        }
        (None, None) => "create a record on the target, and nothing on the source".into(),
    }];
    for table in &survey.tables {
        let alterations = table.target.iter().flat_map(|target| &target.alterations);
        steps.extend(alterations.map(|change| format!("run {}", change.attempts[0])));
        let forecast = forecasts.iter().find(|forecast| forecast.table == table.plan.target);
        steps.push(step(table, forecast, recorded));
    }
    let is_listed =
        |name: &String| survey.tables.iter().any(|table| table.plan.cursor_name() == *name);
    let fed = recorded
        .iter()
        .flat_map(|cursors| &cursors.tables)
        .filter(|(_, cursor)| cursor.sweep != Sweep::Retired);
    steps.extend(
        fed.filter(|(name, _)| !is_listed(name))
            .map(|(name, _)| format!("stop feeding {name}, and leave it as it is")),
    );
    if job.spec.cutover == Some(true) {
        for table in survey.tables.iter().filter(|table| table.plan.history.is_none()) {
            findings.problems.extend(source.counters(&table.plan).await.err());
        }
        steps.push(
            "wait for the writes to stop, move the target's sequences, and complete the cutover"
                .into(),
        );
    }
    Ok(Outlook { findings, steps })
}

fn step(table: &Surveyed, forecast: Option<&Forecast>, cursors: Option<&Cursors>) -> String {
    let Surveyed { plan, target, due, .. } = table;
    let (from, to) = (&plan.source.name, &plan.target);
    let cursor = cursors.and_then(|cursors| cursors.tables.get(&plan.cursor_name()));
    match (due, forecast) {
        _ if plan.history.is_some() => format!(
            "record the changes of {from} in {to}{}",
            if table.gap { ", after a gap row" } else { "" }
        ),
        (Some(due), _) if plan.is_keyless() => format!(
            "replace all of {to} from one snapshot of {from}, which has no key, because {}",
            due.cause
        ),
        (None, _) if cursor.is_some_and(|cursor| !cursor.sweep.ranges().is_empty()) => {
            format!("go on sweeping {from} to {to}")
        }
        (None, _) => format!("stream {from} to {to}"),
        (Some(due), Some(Forecast { rows, pruned, .. })) => {
            format!(
                "sweep {from} to {to}, because {}, and delete about {pruned} of its {rows} rows",
                due.cause
            )
        }
        (Some(_), None) => format!(
            "copy {from} ({} of {} columns, about {} rows{}) to {} table {to}",
            plan.width,
            plan.source.columns.len(),
            plan.source.estimated_rows,
            if plan.filter.is_some() { " before the filter" } else { "" },
            if target.is_some() { "the empty" } else { "a new" },
        ),
    }
}

fn costly_cascade(plan: &Plan) -> Option<String> {
    let mut cascades = plan.source.cascades.iter();
    let cascade =
        cascades.find(|cascade| cascade.on_delete && plan.traced_by(cascade).is_none())?;
    if plan.history.is_some() {
        return Some(format!(
            "a delete from {} stalls the pipeline, because the history of {} cannot record what its foreign key {} changes.",
            cascade.parent, plan.source.name, cascade.name
        ));
    }
    Some(format!(
        "a delete from {} sweeps all of {}, because the target's rows do not tell which ones its foreign key {} changes.",
        cascade.parent, plan.source.name, cascade.name
    ))
}
