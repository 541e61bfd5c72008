//! Access to the source server: one shared session for short queries, and new sessions on demand.

use std::cell::{Cell, RefCell};

use tokio::sync::{Mutex, MutexGuard};

use super::transactions::TransactionSet;
use crate::model::{Result, digest};
use crate::mysql::server::Server;
use crate::mysql::session::Session;
use crate::mysql::url::Url;

pub struct Connection {
    pub url: Url,
    pub server: Server,
    session: Mutex<Session>,
    /// After a takeover, every new session gets this tag, by which the next worker finds it.
    tag: RefCell<Option<String>>,
    /// The transactions that this worker's stream has read, whether or not it passed them on.
    pub streamed: RefCell<Option<TransactionSet>>,
    /// Whether the binlog file of a position has been found to be the one that the position was taken in.
    pub has_checked_file: Cell<bool>,
}

impl Connection {
    pub async fn open(url: Url) -> Result<Self> {
        let session = Session::open(&url).await?;
        let server = session.server.clone();
        Ok(Self {
            url,
            server,
            session: session.into(),
            tag: RefCell::default(),
            has_checked_file: Cell::new(false),
            streamed: RefCell::default(),
        })
    }

    pub async fn another(&self) -> Result<Self> {
        Ok(Self {
            url: self.url.clone(),
            server: self.server.clone(),
            session: self.new_session().await?.into(),
            tag: self.tag.clone(),
            has_checked_file: self.has_checked_file.clone(),
            streamed: RefCell::default(),
        })
    }

    /// Waits for the shared session to be free.
    pub async fn session(&self) -> MutexGuard<'_, Session> {
        self.session.lock().await
    }

    pub async fn new_session(&self) -> Result<Session> {
        let tag = self.tag.borrow().clone();
        Session::join(&self.url, &self.server, tag.as_deref()).await
    }

    /// Ends the previous worker's sessions, and tags this worker's sessions from now on.
    pub async fn take_over(&self, tag: &str) -> Result<()> {
        self.tag.replace(Some(tag.into()));
        self.session().await.take_over(tag).await
    }
}

/// Returns the tag of a pipeline's source sessions. A lock's name is short, so the tag has a hash.
pub fn session_tag(stream_name: &str) -> String {
    format!("penstock source {}", digest(&stream_name))
}
