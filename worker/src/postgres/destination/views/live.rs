//! The views that commits maintain, which all of a worker's connections to the target share.
//!
//! One lock is held from before a transaction's maintenance until its commit has ended. So nothing else
//! commits in between, and a second session sees exactly the state that the transaction started from.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Instant;

use foldhash::HashSet;
use indexmap::{IndexMap, IndexSet};
use penstock_crds::Problem;
use tokio::sync::{Mutex, MutexGuard};

use super::maintain::{Change, Changes, Sessions, Write, Written, maintain, recompute};
use super::records::Records;
use super::view::{View, failure, is_about_the_server};
use crate::model::{Name, Result, Row, Table, TableId};
use crate::postgres::connect::{Reply, Session};
use crate::postgres::error::Failure;

#[derive(Default)]
pub struct LiveViews {
    state: Mutex<State>,
    /// The mirrors whose written rows are kept track of.
    watched: RefCell<HashSet<Name>>,
}

#[derive(Default)]
pub struct State {
    /// Each comes after the views that it reads.
    views: Vec<LiveView>,
    /// What maintenance works with. It is there as soon as any view is.
    pub tools: Option<Tools>,
}

pub struct Tools {
    /// Sees what is committed.
    pub committed: Session,
    /// The statements that give a transaction the settings that maintenance needs.
    pub settings: String,
    pub records: Records,
}

struct LiveView {
    view: Rc<View>,
    /// How many of its stages are maintained.
    stages: usize,
    /// While the next stage is being built: how its inputs have changed since its snapshot.
    backlog: Option<Changes>,
}

/// What one transaction has written to the mirrors.
#[derive(Default)]
pub struct Writes(IndexMap<TableId, Written>);

impl LiveViews {
    pub async fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().await
    }

    pub fn watch(&self, mirrors: HashSet<Name>) {
        self.watched.replace(mirrors);
    }

    /// A view may be added before the transaction commits, so even a table that no view reads is noted.
    pub fn note(&self, writes: &mut Writes, table: &Table, rows: &[Row], write: Write) {
        if rows.is_empty() {
            return;
        }
        let is_watched = || self.watched.borrow().contains(&table.plan.target);
        let written = writes.0.entry(table.id().clone());
        written
            .or_insert_with(|| if is_watched() { Written::new(table) } else { Written::Unknown })
            .add(rows, write);
    }
}

impl Writes {
    pub fn note_truncate(&mut self, table: &Table) {
        self.0.insert(table.id().clone(), Written::Unknown);
    }
}

impl State {
    pub fn is_affected_by(&self, writes: &Writes) -> bool {
        self.views.iter().any(|live| writes.0.keys().any(|table| live.view.reads(table.target())))
    }

    /// Maintains the views in the transaction that `session` has open. Returns those whose queries have failed,
    /// which the transaction records as stopped. They have to be [removed](Self::remove) once it has committed.
    pub async fn maintain(&mut self, session: &Session, mut writes: Writes) -> Result<Vec<Name>> {
        let Self { views, tools: Some(tools) } = self else { return Ok(Vec::new()) };
        let sessions = Sessions { before: &tools.committed, after: session };
        session.batch(&format!("{}; SAVEPOINT view", tools.settings)).await?;
        for (table, written) in &mut writes.0 {
            let inputs = Vec::from_iter(
                views
                    .iter()
                    .flat_map(|live| &live.view.inputs)
                    .filter(|input| input.table.name == *table.target()),
            );
            // A view of one table reads each changed row anyway.
            let is_worth_it = views
                .iter()
                .any(|live| live.view.reads(table.target()) && live.view.inputs.len() > 1);
            let Some(first) = inputs.first().filter(|_| is_worth_it) else { continue };
            let used =
                IndexSet::<String>::from_iter(inputs.iter().flat_map(|input| input.used.clone()));
            let began = Instant::now();
            if let Err(error) =
                written.compare(sessions, &first.table, used.into_iter().collect()).await
            {
                // A column may have been dropped, which the views that use it will find out.
                recover(session, table.target(), &error).await?;
            }
            tracing::debug!(table = %table.target(), micros = began.elapsed().as_micros(), "compared");
        }

        let mut of_views = Changes::new();
        let mut failed: Vec<Name> = Vec::new();
        for live in views {
            let name = live.view.name().clone();
            if !failed.iter().any(|other| live.view.reads(other)) {
                match live.maintain(sessions, &writes, &of_views).await? {
                    Ok(change) => {
                        of_views.extend(change.map(|change| (name, change)));
                        continue;
                    }
                    Err(problem) => tracing::warn!(
                        "{} has to be built again: {}",
                        problem.object,
                        problem.detail
                    ),
                }
            }
            let is_cause = !failed.iter().any(|other| live.view.reads(other));
            tools.records.stop(session, &name, is_cause).await?;
            session.batch("RELEASE view; SAVEPOINT view").await?;
            failed.push(name);
        }
        Ok(failed)
    }

    /// Has commits maintain the view's first `stages`, and collect the backlog of the next one if there is one.
    pub fn put(&mut self, view: &Rc<View>, stages: usize) {
        let backlog = (stages < view.stages.len()).then(Changes::new);
        let live = LiveView { view: view.clone(), stages, backlog };
        match self.views.iter_mut().find(|live| live.view.name() == view.name()) {
            Some(known) => *known = live,
            None => self.views.push(live),
        }
    }

    /// Returns `None` if the view has been stopped while it was being built.
    pub fn backlog(&self, view: &Name) -> Option<&Changes> {
        self.views.iter().find(|live| live.view.name() == view)?.backlog.as_ref()
    }

    pub fn views(&self) -> impl Iterator<Item = &Rc<View>> {
        self.views.iter().map(|live| &live.view)
    }

    pub fn remove(&mut self, views: &[Name]) {
        for live in self.views.extract_if(.., |live| views.contains(live.view.name())) {
            live.view.is_built.set(false);
        }
    }

    /// The view, and the live ones that depend on it.
    pub fn with_dependents(&self, view: &Name) -> Vec<Name> {
        let mut names = vec![view.clone()];
        for view in self.views() {
            if names.iter().any(|name| view.reads(name)) {
                names.push(view.name().clone());
            }
        }
        names
    }
}

impl LiveView {
    /// Returns how the view's own table has changed. The outer result is about the server, and the inner one
    /// about the view.
    async fn maintain(
        &mut self,
        sessions: Sessions<'_>,
        writes: &Writes,
        of_views: &Changes,
    ) -> Result<Result<Option<Change>>> {
        let view = self.view.clone();
        if !writes
            .0
            .keys()
            .map(TableId::target)
            .chain(of_views.keys())
            .any(|table| view.reads(table))
        {
            return Ok(Ok(None));
        }
        let began = Instant::now();
        let mut changes = match self.by_difference(sessions, writes, of_views).await {
            Ok(changes) => changes,
            // Evaluating only some of a query's conditions can raise an error that the whole query does not.
            Err(error) => {
                let problem = recover(sessions.after, view.name(), &error).await?;
                tracing::debug!("computing the whole view again: {problem}");
                match self.recompute_all(sessions.after).await {
                    Ok(changes) => changes,
                    Err(error) => {
                        return Ok(Err(recover(sessions.after, view.name(), &error).await?));
                    }
                }
            }
        };
        sessions.after.batch("RELEASE view; SAVEPOINT view").await?;
        tracing::debug!(view = %view.name(), micros = began.elapsed().as_micros(), "maintained");
        if let Some(backlog) = &mut self.backlog {
            for input in IndexSet::<&Name>::from_iter(view.stages[self.stages].inputs()) {
                let Some(change) = changes.get(input) else { continue };
                backlog
                    .entry(input.clone())
                    .and_modify(|earlier| earlier.merge(change))
                    .or_insert_with(|| change.clone());
            }
        }
        Ok(Ok(changes.remove(view.name())))
    }

    async fn by_difference(
        &self,
        sessions: Sessions<'_>,
        writes: &Writes,
        of_views: &Changes,
    ) -> Reply<Changes> {
        let written = HashMap::<&Name, &Written>::from_iter(
            writes.0.iter().map(|(table, written)| (table.target(), written)),
        );
        let mut changes = Changes::new();
        for input in &self.view.inputs {
            let name = &input.table.name;
            let change = match written.get(name) {
                Some(written) => written.change(sessions.after, &input.table, &input.used).await?,
                None => of_views.get(name).cloned(),
            };
            changes.extend(change.map(|change| (name.clone(), change)));
        }
        for stage in &self.view.stages[..self.stages] {
            let change = maintain(sessions, stage, &changes).await?;
            changes.extend(change.map(|change| (stage.table.name.clone(), change)));
        }
        Ok(changes)
    }

    async fn recompute_all(&self, session: &Session) -> Reply<Changes> {
        let mut changes = Changes::from_iter(
            self.view.inputs.iter().map(|input| (input.table.name.clone(), Change::All)),
        );
        for stage in &self.view.stages[..self.stages] {
            changes.extend(
                recompute(session, stage).await?.map(|change| (stage.table.name.clone(), change)),
            );
        }
        Ok(changes)
    }
}

/// Undoes what was done for one view and returns the problem, or fails if the transaction cannot go on.
async fn recover(session: &Session, view: &Name, error: &Failure) -> Result<Problem> {
    let problem = failure(view, error);
    if is_about_the_server(&problem) {
        return Err(problem);
    }
    session.batch("ROLLBACK TO view").await?;
    Ok(problem)
}
