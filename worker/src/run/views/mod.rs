//! The keeper of the views. Commits maintain the incremental views by themselves, and it does all the rest, one
//! view at a time: it plans them, builds them, refreshes the full ones, and checks them after a resync.

mod needs;

use std::time::Duration;

use needs::{Need, Needs};
use penstock_crds::{Problem, Reason, ViewPhase, ViewSpec};
use tokio::time::{Instant, sleep};

use crate::config::POLL_INTERVAL;
use crate::connector::{Source, Target, ViewStore};
use crate::context::Context;
use crate::isolation::is_about_ddl;
use crate::model::{Forever, Name, Result};
use crate::plan::{may_read, plan_views};
use crate::registry::ViewState;
use crate::registry::retry_delay;
use crate::stream::{StreamProgress, report_views};

const CHECK_INTERVAL: Duration = Duration::from_millis(50);
const FIRST_DELAY: Duration = Duration::from_millis(500);

pub struct ViewKeeper<'a, S: Source, T: Target> {
    context: &'a Context<'a, S, T>,
    progress: &'a StreamProgress<S::Position>,
    store: Option<T::Views<'a>>,
    /// What the views were planned from: the spec's entries, and the version of each table that they may read.
    basis: (Vec<ViewSpec>, Vec<(Name, u32)>),
    /// The registry's revision at which those versions were last compared.
    revision: u64,
    next_poll: Instant,
}

impl<'a, S: Source, T: Target> ViewKeeper<'a, S, T> {
    /// This has to come before the session's first write, which has to maintain the views that are built.
    pub async fn open(
        context: &'a Context<'a, S, T>,
        progress: &'a StreamProgress<S::Position>,
    ) -> Result<Self> {
        let store = context.target.views(Some(context.fence));
        let mut keeper = Self {
            context,
            progress,
            store,
            basis: Default::default(),
            revision: 0,
            next_poll: Instant::now(),
        };
        keeper.plan().await?;
        Ok(keeper)
    }

    pub async fn run(mut self) -> Forever {
        loop {
            match self.take_step().await {
                Ok(true) => continue,
                Ok(false) => {}
                // A table was altered or locked just while the views were being planned.
                Err(problem) if is_about_ddl(&problem) => {
                    tracing::debug!("planning the views again: {problem}");
                    self.basis = Default::default();
                }
                Err(problem) => return Err(problem),
            }
            let Context { config, views, .. } = self.context;
            let latest = config.edits.latest().map_or(self.context.spec(), |edit| edit.spec);
            if latest.view_list().is_empty()
                && views.0.borrow().is_empty()
                && self.next_poll > Instant::now()
            {
                config.edits.newer_than(&latest).await;
            }
            sleep(CHECK_INTERVAL).await;
        }
    }

    /// Returns whether there was anything to do.
    async fn take_step(&mut self) -> Result<bool> {
        let next = self.next_need();
        let is_due = next.is_some() || Instant::now() >= self.next_poll;
        if self.has_basis_changed() || (is_due && self.has_catalog_changed().await?) {
            self.plan().await?;
            return Ok(true);
        }
        let Some((index, need)) = next else { return Ok(false) };
        let name = self.context.views.0.borrow()[index].planned.name.clone();
        let sweeps = self.needs().sweeps(&self.context.views.0.borrow()[index]);
        let began = Instant::now();
        let outcome = match (need, &mut self.store) {
            (Need::Plan, _) => self.confirm_problem(index).await?,
            (Need::Audit, Some(store)) => store.audit(&name).await,
            (Need::Refresh, Some(store)) => store.build(&name).await,
            _ => self.build(&name).await?,
        };
        match outcome {
            Ok(()) if need == Need::Plan => {}
            Ok(()) => {
                let state = &mut self.context.views.0.borrow_mut()[index];
                (state.failure, state.failures) = (None, 0);
                state.checked_sweeps = sweeps;
                state.last_build = Some((began, Instant::now()));
            }
            Err(problem) => self.note_failure(index, problem)?,
        }
        Ok(true)
    }

    fn needs(&self) -> Needs<'_, S, T> {
        Needs { context: self.context, progress: self.progress }
    }

    /// Reports each view's phase, and returns the first piece of work that is due.
    fn next_need(&self) -> Option<(usize, Need)> {
        let mut states = self.context.views.0.borrow_mut();
        let assessed =
            Vec::from_iter(states.iter().map(|state| self.needs().assess(state, &states)));
        for (state, (phase, _)) in states.iter_mut().zip(&assessed) {
            state.phase = *phase;
        }
        drop(states);
        report_views(self.context);
        let due =
            assessed.into_iter().enumerate().filter_map(|(index, (_, need))| Some((index, need?)));
        // A view with a short interval must not keep the others waiting.
        due.min_by_key(|(index, _)| self.context.views.0.borrow()[*index].last_build)
    }

    fn current_basis(&self) -> (Vec<ViewSpec>, Vec<(Name, u32)>) {
        let views = self.context.spec().view_list().to_vec();
        let tables = self.context.registry.tables();
        let read = tables
            .iter()
            .filter(|table| views.iter().any(|view| may_read(view, &table.plan.target)));
        let versions = read.map(|table| (table.plan.target.clone(), table.version)).collect();
        (views, versions)
    }

    fn has_basis_changed(&mut self) -> bool {
        let revision = std::mem::replace(&mut self.revision, self.context.registry.revision());
        self.context.spec().view_list() != self.basis.0
            || (revision != self.revision && self.current_basis() != self.basis)
    }

    async fn has_catalog_changed(&mut self) -> Result<bool> {
        self.next_poll = Instant::now() + POLL_INTERVAL;
        match &mut self.store {
            Some(store) => store.is_plan_outdated().await,
            None => Ok(false),
        }
    }

    async fn plan(&mut self) -> Result<()> {
        let Context { registry, views, .. } = self.context;
        let (basis, spec, tables) = (self.current_basis(), self.context.spec(), registry.tables());
        let plans = Vec::from_iter(tables.iter().map(|table| &table.plan));
        let planned = plan_views(self.store.as_mut(), &spec, &plans, &[]).await?;
        if let Some(store) = &mut self.store {
            store.adopt_plan().await?;
        }
        let mut old = views.0.take();
        let mut states = Vec::new();
        for planned in planned {
            states.push(match old.iter().position(|state| state.planned.spec == planned.spec) {
                Some(index) => ViewState { planned, ..old.swap_remove(index) },
                None => {
                    let mut state = ViewState::new(planned);
                    state.checked_sweeps = self.needs().sweeps(&state);
                    state
                }
            });
        }
        for ViewState { planned, .. } in old {
            if states.iter().all(|state| state.planned.name != planned.name) {
                tracing::info!(
                    "view {} has left the spec. Its table stays, and is no longer kept current.",
                    planned.name
                );
            }
        }
        views.0.replace(states);
        self.basis = basis;
        self.next_poll = Instant::now();
        self.next_need();
        Ok(())
    }

    /// The tables may have been altered while the view was being planned, so a problem counts only if it is found twice.
    async fn confirm_problem(&mut self, index: usize) -> Result<Result<()>> {
        let spec = self.context.views.0.borrow()[index].planned.spec.clone();
        self.plan().await?;
        let states = self.context.views.0.borrow();
        let same = states.get(index).filter(|state| state.planned.spec == spec);
        Ok(same.and_then(|state| state.planned.outline.as_ref().err().cloned()).map_or(Ok(()), Err))
    }

    /// The stream first catches up, because the log may have the correction of a row that the query fails on.
    async fn build(&mut self, name: &Name) -> Result<Result<()>> {
        let store = self.store.as_mut().expect("a view has been planned");
        let mut outcome = Ok(());
        for is_retry in [false, true] {
            if is_retry {
                self.progress.wait_for(&self.context.source.watermark().await?).await;
            } else {
                tracing::info!("building view {name}");
            }
            outcome = store.build(name).await;
            if !outcome.as_ref().is_err_and(|problem| problem.reason == Reason::ViewFailed) {
                break;
            }
        }
        if outcome.is_err() && self.has_catalog_changed().await? {
            return Err(Reason::CatalogChanged.at(name, "one of the view's tables was altered"));
        }
        Ok(outcome)
    }

    /// Fails if the pipeline has to stop for the problem.
    fn note_failure(&self, index: usize, problem: Problem) -> Result<()> {
        let is_waiting = is_about_ddl(&problem);
        if !is_waiting && !self.context.suspends_table(problem.reason) {
            return Err(problem);
        }
        let state = &mut self.context.views.0.borrow_mut()[index];
        if state.failure.as_ref().is_none_or(|(before, _)| before.reason != problem.reason) {
            self.context.status.announce_view_stop(&state.planned.name, &problem);
        }
        let delay = retry_delay(FIRST_DELAY, state.failures);
        state.failures += 1;
        state.failure = Some((problem, Instant::now() + delay));
        state.phase = if is_waiting { ViewPhase::Building } else { ViewPhase::Suspended };
        Ok(())
    }
}
