//! What a run would meet and do, found without changing anything.

use futures::future::try_join_all;
use penstock_crds::state::{Activity, Cursors, State, Sweep};
use penstock_crds::{Problem, Reason};
use tokio::time::Instant;

use super::coverage::{Coverage, audit};
use super::forecast::{Forecast, forecast};
use super::pace::Pace;
use super::survey::{Purpose, Survey, Surveyed, Surveyor};
use super::{Job, Source, Target, generators, rehearsal};
use crate::model::{Encoding, Result};

#[derive(Default)]
pub struct Outlook {
    pub problems: Vec<Problem>,
    /// `None` if the tables were not looked at.
    pub coverage: Option<Coverage>,
    /// What a run would do, in order.
    pub steps: Vec<String>,
}

/// What the state ConfigMap or folder says of earlier runs.
pub struct Remembered<'a> {
    cursors: Option<&'a Cursors>,
    /// A stall that only writing the row can show.
    row_stall: Option<&'a Problem>,
}

impl<'a> Remembered<'a> {
    pub fn of(state: &'a State) -> Self {
        use Reason::*;
        let row_stall = match state.report.as_ref().map(|report| &report.activity) {
            Some(Activity::Blocked(problem)) => Some(problem).filter(|problem| {
                matches!(
                    problem.reason,
                    ChangeNotLogged
                        | InvalidFilter
                        | TargetRejectedRow
                        | UnexpectedError
                        | ValueDoesNotFit
                )
            }),
            _ => None,
        };
        Self { cursors: state.cursors.as_ref(), row_stall }
    }
}

pub async fn check<S: Source, T: Target>(job: Job<'_>, remembered: &Remembered<'_>) -> Outlook {
    let failed = |problems| Outlook { problems, ..Outlook::default() };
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
    Remembered { cursors: remembered, row_stall }: &Remembered<'_>,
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
    let surveyor = Surveyor { job, source, target, recorded, remembered: *remembered, purpose };
    let survey = surveyor.survey().await?;
    let mut coverage = audit(job, (source, target), &survey).await?;
    let mut problems = survey.findings.problems.clone();
    problems.extend(preparation_problems(job, (source, target), &survey, recorded).await?);
    if job.spec.cutover == Some(false) {
        let obstacles = generators::obstacles(source, target, &survey).await?.into_iter();
        coverage
            .warnings
            .extend(obstacles.map(|one| Problem { reason: Reason::CutoverNotReady, ..one }));
    }
    if !problems.is_empty() {
        return Ok(Outlook { problems, coverage: Some(coverage), steps: Vec::new() });
    }

    let forecasts = forecast(source, target, &survey).await?;
    problems.extend(forecasts.iter().filter_map(|forecast| forecast.objection(job)));
    match recorded.filter(|cursors| cursors.position.is_some()) {
        None => problems.extend(open_connections(job, source, target).await.err()),
        Some(cursors) => {
            match next_rows(job, (source, target), &survey, cursors, *row_stall).await? {
                Some(warning) if warning.reason.is_warning() => coverage.warnings.push(warning),
                stall => problems.extend(stall),
            }
        }
    }
    let steps = steps::<S>(job, &survey, &forecasts, recorded);
    Ok(Outlook { problems, coverage: Some(coverage), steps })
}

/// What would fail between the survey and the first row, or at the cutover.
async fn preparation_problems(
    job: Job<'_>,
    (source, target): (&impl Source, &impl Target),
    survey: &Survey,
    recorded: Option<&Cursors>,
) -> Result<Vec<Problem>> {
    let (slot, ends) = (recorded.map(|cursors| &*cursors.slot), job.spec.cutover == Some(true));
    let mut problems = source.rehearse(slot, &survey.sources(), ends).await?;
    problems.extend(target.rehearse(&survey.plans(), &survey.missing()).await?);
    if ends {
        problems.extend(generators::obstacles(source, target, survey).await?);
    }
    Ok(problems)
}

/// Opens, beside the two that are open, as many connections as a first copy needs.
async fn open_connections(job: Job<'_>, source: &impl Source, target: &impl Target) -> Result<()> {
    let lanes = Pace::new(&job.spec.copy.clone().unwrap_or_default(), Instant::now()).parallelism;
    let readers = try_join_all((0..lanes + 2).map(|_| source.reader(Encoding::Text)));
    let writers = try_join_all((0..lanes + 1).map(|_| target.view([].into(), Encoding::Text)));
    tokio::try_join!(readers, writers).map(drop)
}

/// The stall that the next rows would cause, or a warning if the last run's could not be ruled out.
async fn next_rows(
    job: Job<'_>,
    (source, target): (&impl Source, &impl Target),
    survey: &Survey,
    cursors: &Cursors,
    row_stall: Option<&Problem>,
) -> Result<Option<Problem>> {
    if source.is_streaming(&cursors.slot).await? {
        // A worker is trying those rows itself, so its report is current.
        return Ok(row_stall.cloned());
    }
    Ok(match rehearsal::rehearse(job, (source, target), survey, cursors).await {
        Ok(true) => None,
        Err(problem) if job.mends(problem.reason) => None,
        Err(problem) if !problem.reason.is_transient() => Some(problem),
        Ok(false) | Err(_) => row_stall.map(|stall| {
            let detail = format!("the last run stalled with {}: {}", stall.reason, stall.detail);
            Reason::LastRunStalled.at(&stall.object, detail).fix(&stall.fix)
        }),
    })
}

fn steps<S: Source>(
    job: Job,
    survey: &Survey,
    forecasts: &[Forecast],
    recorded: Option<&Cursors>,
) -> Vec<String> {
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
        steps.extend(alterations.map(|change| format!("run {}", change.statement())));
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
        steps.push(
            "wait for the writes to stop, move the target's sequences, and complete the cutover"
                .into(),
        );
    }
    steps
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
            "copy all of {from}, which has no key, to {to} from one snapshot, because {}",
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
