//! Maintains the views that one transaction affects. Each has a savepoint, so that its failure is only its own.

use std::rc::Rc;
use std::time::Instant;

use indexmap::{IndexMap, IndexSet};
use penstock_crds::{Problem, Reason};

use super::effort::Effort;
use super::maintain::{Change, Changes, Sessions, Sizes, Written, recompute};
use super::records::Records;
use super::view::{View, failure, is_about_the_server};
use crate::model::{Name, Result};
use crate::postgres::connect::Reply;
use crate::postgres::error::Failure;

const KEEP: &str = "RELEASE view; SAVEPOINT view";

pub struct LiveView {
    pub view: Rc<View>,
    /// One for each of its first stages, which are those that are maintained.
    pub efforts: Vec<Effort>,
    /// While the next stage is being built: how its inputs have changed since its snapshot.
    pub backlog: Option<Changes>,
}

pub struct Round<'a> {
    /// Both have the savepoint `view`.
    pub sessions: Sessions<'a>,
    pub sizes: &'a mut Sizes,
    pub written: IndexMap<Name, Written>,
    /// How the views that are done have changed.
    pub of_views: Changes,
}

impl Round<'_> {
    /// Returns the views that have failed, or that read one which has.
    pub async fn run(&mut self, views: &mut [LiveView], records: &Records) -> Result<Vec<Name>> {
        self.measure_tables(views).await?;
        self.look_up_rows(views).await?;
        let mut failed: Vec<Name> = Vec::new();
        for live in views {
            let name = live.view.name().clone();
            let mut has_query_failed = false;
            if !failed.iter().any(|other| live.view.reads(other)) {
                let Err(problem) = self.maintain(live).await? else { continue };
                tracing::warn!("{} has to be built again: {}", problem.object, problem.detail);
                has_query_failed = problem.reason != Reason::Blocked;
            }
            records.stop(self.sessions.after, &name, has_query_failed).await?;
            self.sessions.after.batch(KEEP).await?;
            failed.push(name);
        }
        Ok(failed)
    }

    /// Leaves out the tables of unaffected views, which somebody may have locked.
    async fn measure_tables(&mut self, views: &[LiveView]) -> Result<()> {
        let mut changed = IndexSet::<&Name>::from_iter(self.written.keys());
        let mut tables = IndexSet::<&Name>::new();
        for LiveView { view, efforts, .. } in views {
            if view.inputs.iter().any(|input| changed.contains(&input.table.name)) {
                changed.insert(view.name());
                tables.extend(view.inputs.iter().map(|input| &input.table.name));
                tables.extend(view.stages[..efforts.len()].iter().map(|stage| &stage.table.name));
            }
        }
        let tables = Vec::from_iter(tables);
        match self.sizes.measure(self.sessions.after, &tables).await {
            Ok(true) => self.sessions.batch("DISCARD PLANS").await,
            Ok(false) => Ok(()),
            // A table may be locked, which the views that use it will find out.
            Err(error) => recover(self.sessions, tables[0], &error).await.map(drop),
        }
    }

    async fn look_up_rows(&mut self, views: &[LiveView]) -> Result<()> {
        for (table, written) in &mut self.written {
            let readers = Vec::from_iter(
                views.iter().map(|live| &live.view).filter(|view| view.reads(table)),
            );
            let inputs = readers.iter().flat_map(|view| &view.inputs);
            let inputs = Vec::from_iter(inputs.filter(|input| input.table.name == *table));
            let is_joined = readers.iter().any(|view| view.inputs.len() > 1);
            let began = Instant::now();
            match written.look_up(self.sessions, &inputs, is_joined).await {
                Ok(()) if written.is_copied() => self.sessions.batch(KEEP).await?,
                Ok(()) => {}
                // A column may have been dropped, which the views that use it will find out.
                Err(error) => drop(recover(self.sessions, table, &error).await?),
            }
            tracing::debug!(%table, is_copied = written.is_copied(), micros = began.elapsed().as_micros(), "looked up");
        }
        Ok(())
    }

    /// The outer result is about the server, and the inner one about the view.
    async fn maintain(&mut self, live: &mut LiveView) -> Result<Result<()>> {
        let view = live.view.clone();
        if !self.written.keys().chain(self.of_views.keys()).any(|table| view.reads(table)) {
            return Ok(Ok(()));
        }
        let began = Instant::now();
        let mut changes = match self.follow_changes(live).await {
            Ok(changes) => changes,
            // Evaluating only some of a query's conditions can raise an error that the whole query does not.
            Err(error) => {
                let problem = recover(self.sessions, view.name(), &error).await?;
                if problem.reason == Reason::Blocked {
                    return Ok(Err(problem));
                }
                tracing::debug!("computing the whole view again: {problem}");
                match self.recompute_all(live).await {
                    Ok(changes) => changes,
                    Err(error) => {
                        return Ok(Err(recover(self.sessions, view.name(), &error).await?));
                    }
                }
            }
        };
        self.sessions.after.batch(KEEP).await?;
        tracing::debug!(view = %view.name(), micros = began.elapsed().as_micros(), "maintained");
        if let Some(backlog) = &mut live.backlog {
            for input in IndexSet::<&Name>::from_iter(view.stages[live.efforts.len()].inputs()) {
                let Some(change) = changes.get(input) else { continue };
                backlog
                    .entry(input.clone())
                    .and_modify(|earlier| earlier.merge(change))
                    .or_insert_with(|| change.to_lasting());
            }
        }
        self.of_views.extend(changes.remove_entry(view.name()));
        Ok(Ok(()))
    }

    async fn follow_changes(&self, live: &mut LiveView) -> Reply<Changes> {
        let mut changes = Changes::new();
        for input in &live.view.inputs {
            let name = &input.table.name;
            let change = match self.written.get(name) {
                Some(written) => {
                    written.change(self.sessions.after, input, self.sizes.rows(name)).await?
                }
                None => self.of_views.get(name).cloned(),
            };
            changes.extend(change.map(|change| (name.clone(), change)));
        }
        for (stage, effort) in live.view.stages.iter().zip(&mut live.efforts) {
            let change = effort.update(self.sessions, stage, &changes, self.sizes).await?;
            changes.extend(change.map(|change| (stage.table.name.clone(), change)));
        }
        Ok(changes)
    }

    async fn recompute_all(&self, LiveView { view, efforts, .. }: &LiveView) -> Reply<Changes> {
        let inputs = view.inputs.iter().map(|input| (input.table.name.clone(), Change::All));
        let mut changes = Changes::from_iter(inputs);
        for stage in &view.stages[..efforts.len()] {
            let change = recompute(self.sessions.after, stage).await?;
            changes.extend(change.map(|change| (stage.table.name.clone(), change)));
        }
        Ok(changes)
    }
}

/// Undoes what was done for one view and returns the problem, or fails if the transaction cannot go on.
async fn recover(sessions: Sessions<'_>, view: &Name, error: &Failure) -> Result<Problem> {
    let problem = failure(view, error);
    if is_about_the_server(&problem) {
        return Err(problem);
    }
    sessions.batch("ROLLBACK TO view").await?;
    Ok(problem)
}
