//! Where the engine writes what others want to know: the state store and the terminal.

use std::time::Duration;

use penstock_crds::state::{Cursors, Report};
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
    requested: std::cell::Cell<u64>,
    saved: watch::Sender<u64>,
    urgent: Notify,
}

impl Journal {
    pub fn new(cursors: Option<Cursors>) -> Self {
        Self {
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

    /// Returns once the store holds everything written so far.
    pub async fn flush(&self) {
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
        store(page).await?;
        self.saved.send_replace(request);
        Ok(())
    }
}
