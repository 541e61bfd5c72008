//! The tables of a running pipeline, and the state that each is in.
//!
//! A table that cannot be written for now is *held*. The stream and the checkpoint move on without it,
//! and it keeps only the keys of the rows that change (`deferral.rs`). Once the reconciler has prepared a
//! new version of the table, those rows are read from the source.

mod deferral;
mod exclusion;
mod keys;
mod notes;
mod postponed;
mod state;
mod views;

use std::cell::{Cell, Ref, RefCell, RefMut};
use std::rc::Rc;

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
pub use keys::DeferredKeys;
use penstock_crds::Problem;
use state::Note;
pub use state::{Activity, Build, Retry, TableState, retry_delay};
use tokio::sync::{Mutex, Notify};
pub use views::{ViewState, ViewStates};

use crate::connector::{StreamedTable, TableUpdate, TableUpdates};
use crate::model::{Encoding, Plan, Table, TableId, Tables, TargetTable};
use crate::status::StatusReporter;

type States = IndexMap<TableId, TableState, RandomState>;

pub struct Registry<'a, P> {
    status: &'a StatusReporter,
    /// The tables that the stream follows, held ones included. It is replaced whenever one changes.
    tables: RefCell<Rc<Tables>>,
    /// Every selected table. One that is new or cannot be planned is not among `tables`.
    states: RefCell<States>,
    /// What the next commit of the stream has to add to the cursors.
    notes: RefCell<IndexMap<TableId, Note, RandomState>>,
    /// The size of all tables' deferred keys.
    key_bytes: Cell<usize>,
    /// Held while the stream writes a batch beside the copy.
    batch_lock: Mutex<()>,
    updates: TableUpdates<P>,
    last_version: Cell<u32>,
    /// Rises whenever a table's state changes.
    revision: Cell<u64>,
    reconciler_wanted: Notify,
}

impl<'a, P: Clone> Registry<'a, P> {
    pub fn new(tables: Tables, status: &'a StatusReporter) -> Self {
        let states = tables.iter().map(|table| {
            let build = if table.plan.is_complete { Build::Due } else { Build::Done };
            let lacks_key = table.target.lacks_key();
            (table.id().clone(), TableState { build, lacks_key, ..TableState::running() })
        });
        Self {
            status,
            states: RefCell::new(states.collect()),
            tables: RefCell::new(tables.into()),
            notes: RefCell::default(),
            key_bytes: Cell::new(0),
            batch_lock: Mutex::new(()),
            updates: TableUpdates::new(),
            last_version: Cell::new(0),
            revision: Cell::new(0),
            reconciler_wanted: Notify::new(),
        }
    }

    pub fn tables(&self) -> Rc<Tables> {
        self.tables.borrow().clone()
    }

    pub fn encoding(&self) -> Encoding {
        self.tables.borrow().encoding()
    }

    pub fn updates(&self) -> TableUpdates<P> {
        self.updates.clone()
    }

    pub fn states(&self) -> Ref<'_, States> {
        self.states.borrow()
    }

    pub fn revision(&self) -> u64 {
        self.revision.get()
    }

    /// A commit has asked for a resync, which only the table's cursor shows.
    pub fn note_new_sweep(&self) {
        self.revision.update(|revision| revision + 1);
    }

    pub fn is_running(&self, table: &TableId) -> bool {
        self.states().get(table).is_some_and(TableState::is_running)
    }

    /// Whether every table is running and has every change that the stream has passed.
    pub fn is_settled(&self) -> bool {
        self.states().values().all(TableState::is_settled)
    }

    pub fn has_builds(&self) -> bool {
        self.states().values().any(|state| state.build != Build::Done)
    }

    /// Stops writing the table, and has the reconciler look at it. A new table starts out this way too.
    pub fn hold(&self, table: &TableId, retry: Retry) {
        self.state_mut(table).hold(retry);
        if self.tables.borrow().find(table).is_some() {
            self.notes.borrow_mut().entry(table.clone()).or_default();
        }
        self.hold_up_descendants();
        self.wake_reconciler();
    }

    /// To be called whenever a table stops running, or may have become settled.
    fn hold_up_descendants(&self) {
        let (tables, mut states) = (self.tables.borrow(), self.states.borrow_mut());
        let held = states.iter().filter(|(_, state)| !state.is_settled());
        let held_up = HashSet::from_iter(held.flat_map(|(id, _)| tables.descendants_of(id)));
        for (id, state) in states.iter_mut() {
            state.set_held_ancestor(held_up.contains(id));
        }
    }

    /// Shows in the status what a table is waiting for or suspended by, or that this is over.
    pub fn set_problem(&self, table: &TableId, problem: Option<Problem>) {
        let before = std::mem::replace(&mut self.state_mut(table).problem, problem.clone());
        match (before, problem) {
            (Some(_), None) => self.status.announce_resumption(table),
            // A blocker or a position may differ each time, which is no news.
            (Some(before), Some(now))
                if (before.reason, &before.object) == (now.reason, &now.object) => {}
            (_, Some(now)) => self.status.announce_stop(table, &now),
            (None, None) => {}
        }
    }

    pub fn begin_preparing(&self, table: &TableId) {
        self.state_mut(table).activity = Activity::Preparing;
        self.hold_up_descendants();
    }

    pub fn next_version(&self, plan: Plan, target: TargetTable) -> Rc<Table> {
        self.last_version.update(|version| version + 1);
        Rc::new(Table {
            version: self.last_version.get(),
            ..Table::new(plan, target, self.encoding())
        })
    }

    /// Runs a new version of a table. If its sweep `starts_over`, no earlier change matters any more.
    pub fn resume(&self, streamed: StreamedTable<P>, starts_over: bool) {
        let table = &streamed.table;
        if starts_over {
            self.drop_keys(table.id());
        }
        let mut state = self.state_mut(table.id());
        state.resume(table, starts_over);
        if table.plan.is_complete && state.build == Build::Done {
            state.build = Build::Due;
        }
        drop(state);
        Rc::make_mut(&mut self.tables.borrow_mut()).insert(table.clone());
        self.updates.push(TableUpdate::Put(streamed));
        self.hold_up_descendants();
    }

    /// Takes the table out of the stream. It stays selected, and is held until it can be planned again.
    pub fn unwatch(&self, table: &TableId) {
        self.drop_keys(table);
        self.notes.borrow_mut().shift_remove(table);
        if self.tables.borrow().find(table).is_some() {
            Rc::make_mut(&mut self.tables.borrow_mut()).remove(table);
            self.updates.push(TableUpdate::Remove(table.clone()));
        }
        self.state_mut(table).hold(Retry::AtNextPoll);
        self.hold_up_descendants();
    }

    /// Forgets a table that is no longer selected.
    pub fn remove(&self, table: &TableId) {
        self.unwatch(table);
        self.states.borrow_mut().shift_remove(table);
        self.hold_up_descendants();
    }

    /// Counts a commit that deleted `rows`, and took `recorded` off the cursor's `target_rows`.
    pub fn count_deletes(&self, table: &TableId, rows: i64, recorded: i64) {
        if let Some(state) = self.states.borrow_mut().get_mut(table) {
            state.deleted_rows += rows;
            state.unrecorded_deletes += rows - recorded;
        }
    }

    pub fn wake_reconciler(&self) {
        self.reconciler_wanted.notify_one();
    }

    pub async fn reconciler_wanted(&self) {
        self.reconciler_wanted.notified().await;
    }

    pub fn state_mut(&self, table: &TableId) -> RefMut<'_, TableState> {
        self.revision.update(|revision| revision + 1);
        RefMut::map(self.states.borrow_mut(), |states| {
            states.entry(table.clone()).or_insert_with(TableState::new)
        })
    }
}
