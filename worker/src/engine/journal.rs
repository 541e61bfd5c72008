//! Where the engine writes what others want to know: the state store and the terminal.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use penstock_crds::state::{Cursors, Report, Sweep, TableCursor};
use tokio::sync::{Notify, watch};

#[derive(Clone, Debug, Default)]
pub struct Page {
    pub cursors: Option<Cursors>,
    pub report: Report,
    /// How many changes the stream has applied in this session.
    pub changes: u64,
    pub lag: Duration,
}

pub struct Journal {
    page: watch::Sender<Page>,
    /// Counts the calls to [`Journal::flush`], and those that the store has served.
    requested: Cell<u64>,
    saved: watch::Sender<u64>,
    urgent: Notify,
    /// The slot whose name the store is known to hold.
    saved_slot: RefCell<Option<String>>,
}

impl Journal {
    pub fn new(cursors: Option<Cursors>) -> Self {
        Self {
            saved_slot: cursors.as_ref().map(|cursors| cursors.slot.clone()).into(),
            page: watch::Sender::new(Page { cursors, ..Page::default() }),
            requested: 0.into(),
            saved: watch::Sender::new(0),
            urgent: Notify::new(),
        }
    }

    pub fn page(&self) -> watch::Ref<'_, Page> {
        self.page.borrow()
    }

    pub fn subscribe(&self) -> watch::Receiver<Page> {
        self.page.subscribe()
    }

    pub fn write(&self, edit: impl FnOnce(&mut Page)) {
        self.page.send_modify(edit);
    }

    /// Keeps only the cursors of copies under way, so that many tables still fit a ConfigMap.
    pub fn write_cursors(&self, cursors: &Cursors) {
        let under_way = |cursor: &TableCursor| {
            matches!(cursor.sweep, Sweep::Filling { .. }) && cursor.rows_read > 0
        };
        let mut cursors = cursors.clone();
        cursors.tables.retain(|_, cursor| under_way(cursor));
        self.write(|page| page.cursors = Some(cursors));
    }

    /// Returns once the store agrees on the slot's name, or that there is none. Nothing else has to
    /// wait for the store, so a worker reconnects even while the API server is down.
    pub async fn flush(&self) {
        if self.saved_slot.borrow().as_ref()
            == self.page().cursors.as_ref().map(|cursors| &cursors.slot)
        {
            return;
        }
        let request = self.requested.get() + 1;
        self.requested.set(request);
        self.urgent.notify_one();
        let _ = self.saved.subscribe().wait_for(|saved| *saved >= request).await;
    }

    /// Returns when somebody is waiting in [`Journal::flush`].
    pub async fn flush_requested(&self) {
        self.urgent.notified().await;
    }

    /// Hands the current page to the store.
    pub async fn save<E>(&self, store: impl AsyncFnOnce(Page) -> Result<(), E>) -> Result<(), E> {
        let (request, page) = (self.requested.get(), self.page().clone());
        let slot = page.cursors.as_ref().map(|cursors| cursors.slot.clone());
        store(page).await?;
        self.saved_slot.replace(slot);
        self.saved.send_replace(request);
        Ok(())
    }
}
