//! Finds the problems that a run would meet, without changing anything.

use futures::future::try_join_all;
use penstock_crds::state::{Activity, Cursors, Report, State};
use penstock_crds::{Problem, Reason, TableStatus};
use tokio::time::Instant;

use super::dry_run::{Scope, try_next_writes};
use super::steps::describe_steps;
use super::views::{ViewFindings, check_views};
use crate::chunk::Throttle;
use crate::config::{PipelineConfig, Reversal};
use crate::connector::{CheckpointStore, Engine, Source, Target};
use crate::model::{Encoding, Result};
use crate::plan::{
    PipelinePlan, PlanInputs, Purpose, audit_coverage, estimate_prunes, plan_log, plan_pipeline,
    reverse, sequences,
};
use crate::status::Coverage;

#[derive(Default)]
pub struct CheckReport {
    pub problems: Vec<Problem>,
    /// `None` if the tables were not looked at.
    pub coverage: Option<Coverage>,
    /// What a run would do, in order.
    pub steps: Vec<String>,
}

/// What the state ConfigMap or folder says of earlier runs.
pub struct LastRun<'a> {
    cursors: Option<&'a Cursors>,
    /// The problem that the last run stalled with, if only writing a row can show it.
    row_stall: Option<&'a Problem>,
    /// The target tables that it has suspended.
    suspended: Vec<&'a str>,
    tables: &'a [TableStatus],
}

impl<'a> LastRun<'a> {
    pub fn of(state: &'a State) -> Self {
        let row_stall = match state.report.as_ref().map(|report| &report.activity) {
            Some(Activity::Blocked(problem)) if is_about_a_row(problem.reason) => Some(problem),
            _ => None,
        };
        let suspended = state
            .report
            .iter()
            .flat_map(Report::suspended_tables)
            .map(|table| table.target.as_str());
        let tables = state.report.as_ref().map_or(&[][..], |report| &report.tables);
        Self { cursors: state.cursors.as_ref(), row_stall, suspended: suspended.collect(), tables }
    }

    fn stopped_tables(&self) -> impl Iterator<Item = Problem> {
        self.tables.iter().filter_map(|table| {
            let (reason, message) = (table.reason.as_ref()?, table.message.as_ref()?);
            let detail =
                format!("the worker cannot go on with this table, because of {reason} ({message})");
            Some(Reason::TableStopped.at(&table.name, detail))
        })
    }
}

fn is_about_a_row(reason: Reason) -> bool {
    use Reason::*;
    matches!(
        reason,
        ChangeNotLogged
            | InvalidFilter
            | ScopeConflict
            | TargetRejectedRow
            | UnexpectedError
            | ValueDoesNotFit
    )
}

pub async fn check<S: Engine, T: Engine>(
    config: PipelineConfig<'_>,
    last_run: &LastRun<'_>,
) -> CheckReport {
    let problems = match tokio::join!(S::Source::connect(config), T::Target::connect(config)) {
        (Ok(source), Ok(target)) => {
            let checker = Checker { config, source: &source, target: &target, last_run };
            match checker.check().await {
                Ok(report) if config.wants_reverse() => {
                    return with_reverse::<S, T>(config, &target, report).await;
                }
                Ok(report) => return report,
                Err(problem) => vec![problem],
            }
        }
        (source, target) => source.err().into_iter().chain(target.err()).collect(),
    };
    CheckReport { problems, ..CheckReport::default() }
}

/// Adds what would keep the reverse replication from running. That is an error only once the cutover is asked for.
async fn with_reverse<S: Engine, T: Engine>(
    config: PipelineConfig<'_>,
    target: &T::Target,
    mut report: CheckReport,
) -> CheckReport {
    let Some(coverage) = report.coverage.as_mut().filter(|_| report.problems.is_empty()) else {
        return report;
    };
    let checkpoint = target.load_checkpoint().await.unwrap_or_default();
    let reversal = Reversal::new(config, checkpoint.as_ref().map(|checkpoint| &checkpoint.cursors));
    let problems = reverse::dry_run::<T::Source, S::Target>(reversal.config(config)).await;
    if config.wants_cutover() {
        report.problems.extend(problems);
    } else {
        coverage.warnings.extend(
            problems
                .into_iter()
                .map(|problem| Problem { reason: Reason::CutoverNotReady, ..problem }),
        );
    }
    report
}

struct Checker<'a, S, T> {
    config: PipelineConfig<'a>,
    source: &'a S,
    target: &'a T,
    last_run: &'a LastRun<'a>,
}

impl<S: Source, T: Target> Checker<'_, S, T> {
    async fn check(&self) -> Result<CheckReport> {
        let Self { config, source, target, last_run } = *self;
        let stored = target.load_checkpoint().await?.map(|checkpoint| checkpoint.cursors);
        let stored = stored.as_ref();
        if stored.is_some_and(|cursors| cursors.cutover.is_some()) {
            let end = if config.is_reverse { "rollback" } else { "cutover" };
            let steps = vec![format!("replicate nothing, because the {end} has been done")];
            return Ok(CheckReport { steps, ..CheckReport::default() });
        }

        let purpose = Purpose::Replicate { stopped_by: None };
        let remembered = last_run.cursors;
        let plan = plan_pipeline(PlanInputs {
            config,
            source,
            target,
            stored,
            remembered,
            purpose,
            only: None,
        })
        .await?;
        let mut coverage = audit_coverage(config, source, target, &plan).await?;
        let mut problems = plan.findings.problems.clone();
        problems.extend(self.provisioning_problems(&plan, stored).await?);
        if config.is_migration() && !config.wants_cutover() {
            for problem in sequences::dry_run(source, target, &plan).await? {
                coverage.warnings.push(Problem { reason: Reason::CutoverNotReady, ..problem });
            }
        }
        // A view of a table that has a problem would only seem to have one too.
        let mut views = if problems.is_empty() {
            check_views(config, target, &plan).await?
        } else {
            ViewFindings::default()
        };
        problems.extend(views.problems);
        match plan_log(config.spec, target, &plan).await {
            Ok(log) => views.steps.extend(log.map(|log| log.describe())),
            Err(problem) => problems.push(problem),
        }
        if !problems.is_empty() {
            return Ok(CheckReport { problems, coverage: Some(coverage), steps: Vec::new() });
        }

        let estimates = estimate_prunes(source, target, &plan.tables).await?;
        problems.extend(estimates.iter().filter_map(|estimate| estimate.check(config.spec).err()));
        let next_problem = match stored {
            Some(cursors) if cursors.position.is_some() => self.next_stall(&plan, cursors).await?,
            _ => self.open_copy_connections().await.err(),
        };
        match next_problem {
            Some(warning) if warning.reason.is_warning() => coverage.warnings.push(warning),
            Some(problem) => problems.push(problem),
            None => {}
        }
        if let Some(cursors) = stored.filter(|_| problems.is_empty())
            && last_run.stopped_tables().next().is_some()
            && source.is_streaming(&cursors.slot).await?
        {
            coverage.warnings.extend(last_run.stopped_tables());
        }
        let steps = describe_steps(config, source, &plan, &estimates, stored, views.steps);
        Ok(CheckReport { problems, coverage: Some(coverage), steps })
    }

    /// Finds what would fail between the planning and the first row, or at the cutover.
    async fn provisioning_problems(
        &self,
        plan: &PipelinePlan,
        stored: Option<&Cursors>,
    ) -> Result<Vec<Problem>> {
        let Self { config, source, target, .. } = *self;
        let capture = stored.map(|cursors| cursors.slot.as_str());
        let mut problems =
            source.dry_run_capture(capture, &plan.source_tables(), config.wants_cutover()).await?;
        problems.extend(target.dry_run_create(&plan.plans(), &plan.missing_targets()).await?);
        if config.wants_cutover() {
            problems.extend(sequences::dry_run(source, target, plan).await?);
        }
        Ok(problems)
    }

    /// Opens, beside the two that are open, as many connections as an initial copy needs.
    async fn open_copy_connections(&self) -> Result<()> {
        let copy_lanes = Throttle::new(self.config.spec.copy.as_ref(), Instant::now()).parallelism;
        // The stream and the reconciler have a pair each, and the health watch has one to the source.
        let on_source = (0..copy_lanes + 3).map(|_| self.source.open_reader(Encoding::Text));
        let for_views = if self.config.spec.view_list().is_empty() { 0 } else { 3 };
        let on_target = (0..copy_lanes + 2 + for_views).map(|_| self.target.open_reader());
        tokio::try_join!(try_join_all(on_source), try_join_all(on_target))?;
        Ok(())
    }

    /// Returns the stall that the next rows would cause, or a warning if the last run's stall could not
    /// be ruled out.
    async fn next_stall(&self, plan: &PipelinePlan, cursors: &Cursors) -> Result<Option<Problem>> {
        let Self { config, source, target, last_run } = *self;
        if source.is_streaming(&cursors.slot).await? {
            // A worker is trying the other tables' rows itself, so its report on those is current.
            let tried = try_next_writes(
                config,
                source,
                target,
                plan,
                cursors,
                Scope::Suspended(&last_run.suspended),
            )
            .await;
            return Ok(tried
                .err()
                .filter(|problem| !problem.reason.is_transient())
                .or(last_run.row_stall.cloned()));
        }
        Ok(match try_next_writes(config, source, target, plan, cursors, Scope::Everything).await {
            Ok(true) => None,
            Err(problem) if config.recovers_automatically(problem.reason) => None,
            Err(problem) if !problem.reason.is_transient() => Some(problem),
            Ok(false) | Err(_) => last_run.row_stall.map(|stall| {
                let detail =
                    format!("the last run stalled with {}: {}", stall.reason, stall.detail);
                Reason::LastRunStalled.at(&stall.object, detail).fix(&stall.fix)
            }),
        })
    }
}
