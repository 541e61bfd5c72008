//! The views that commits maintain, which all of a worker's connections to the target share.
//!
//! One lock is held from before a transaction's maintenance until its commit has ended. So nothing else
//! commits in between, and a second session sees exactly the state that the transaction started from.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use foldhash::HashSet;
use indexmap::IndexMap;
use tokio::sync::{Mutex, MutexGuard};

use super::effort::Effort;
use super::logged;
use super::maintain::{Changes, Sessions, Sizes, Write, Written};
use super::records::Records;
use super::round::{LiveView, Round};
use super::view::View;
use crate::model::{Name, Result, Row, Table, TableId};
use crate::postgres::connect::Session;
use crate::postgres::destination::changelog::ViewChange;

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
    sizes: Sizes,
}

pub struct Tools {
    /// Sees what is committed.
    pub committed: Session,
    /// The statements that give a transaction the settings that maintenance needs.
    pub settings: String,
    pub records: Records,
}

/// What one transaction has written to the mirrors.
#[derive(Default)]
pub struct Writes(IndexMap<TableId, Written>);

#[derive(Default)]
pub struct Maintained {
    /// The views that the transaction records as stopped. They have to be [removed](State::remove) once it has committed.
    pub failed: Vec<Name>,
    pub changes: Vec<ViewChange>,
}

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

    /// Maintains the views in the transaction that `session` has open.
    pub async fn maintain(&mut self, session: &Session, writes: Writes) -> Result<Maintained> {
        let Self { views, tools: Some(tools), sizes } = self else {
            return Ok(Maintained::default());
        };
        let began = Instant::now();
        let sessions = Sessions { before: &tools.committed, after: session };
        tools.committed.batch("BEGIN").await?;
        sessions.batch(&format!("{}; SAVEPOINT view", tools.settings)).await?;
        let written = writes.0.into_iter().map(|(id, rows)| (id.target().clone(), rows)).collect();
        let mut round = Round { sessions, sizes, written, of_views: Changes::new() };
        let failed = round.run(views, &tools.records).await;
        tools.committed.batch("COMMIT").await?;
        let failed = failed?;
        // Nothing watches the sizes of the tables that the transaction goes on to read.
        session.batch("SET LOCAL plan_cache_mode = force_custom_plan").await?;
        tracing::debug!(
            views = views.len(),
            micros = began.elapsed().as_micros(),
            "maintained all"
        );
        let change = |live: &LiveView| {
            Some(logged::change(&live.view, round.of_views.get(live.view.name())?))
        };
        Ok(Maintained { failed, changes: views.iter().filter_map(change).collect() })
    }

    /// Has commits maintain the view's first `stages`, and collect the backlog of the next one if there is one.
    pub fn put(&mut self, view: &Rc<View>, stages: usize) {
        let backlog = (stages < view.stages.len()).then(Changes::new);
        let live =
            LiveView { view: view.clone(), efforts: vec![Effort::default(); stages], backlog };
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
