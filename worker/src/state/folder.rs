//! State in a folder. The lease is a file lock, which the system releases when a worker dies.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use penstock_crds::state::State;
use penstock_crds::{Document, Problem, Reason};

use super::{Store, Unsaved};
use crate::engine::{Claim, Page};
use crate::model::{Result, random_token};

pub struct FolderStore {
    folder: PathBuf,
    /// The lease's holder is the folder's id, and never changes.
    state: State,
    _lock: File,
}

impl FolderStore {
    pub fn acquire(folder: &Path) -> Result<Self> {
        let opened = fs::create_dir_all(folder).and_then(|()| File::create(folder.join("lock")));
        let lock = opened.map_err(|error| unusable(folder, error))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Reason::OwnedElsewhere
                .at(folder.display(), "another process is using this folder")
                .fix("Stop that process first."),
            TryLockError::Error(error) => unusable(folder, error),
        })?;
        let mut state = Self::read(folder)?;
        state.lease.holder.get_or_insert_with(|| format!("folder {}", random_token()));
        state.lease.term += 1;
        let store = Self { folder: folder.into(), state, _lock: lock };
        store.write().map(|()| store)
    }

    /// Reads the state without taking the lease.
    pub fn read(folder: &Path) -> Result<State> {
        let path = folder.join(State::KEY);
        match fs::read_to_string(&path) {
            Ok(text) => State::decode(&text)
                .map_err(|error| Reason::StateUnreadable.at(path.display(), error)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(State::default()),
            Err(error) => Err(unusable(folder, error)),
        }
    }

    fn write(&self) -> Result<()> {
        let replace = || {
            let draft = self.folder.join("draft");
            let mut file = File::create(&draft)?;
            file.write_all(self.state.encode().as_bytes())?;
            file.sync_all()?;
            fs::rename(draft, self.folder.join(State::KEY))?;
            File::open(&self.folder)?.sync_all()
        };
        replace().map_err(|error| unusable(&self.folder, error))
    }
}

impl Store for FolderStore {
    fn claim(&self) -> Claim {
        Claim {
            owner: self.state.lease.holder.clone().unwrap_or_default(),
            term: self.state.lease.term,
        }
    }

    fn state(&self) -> &State {
        &self.state
    }

    async fn save(&mut self, page: Page) -> std::result::Result<(), Unsaved> {
        let state = State {
            lease: self.state.lease.clone(),
            cursors: page.cursors,
            report: Some(page.report),
        };
        if state == self.state {
            return Ok(());
        }
        self.state = state;
        self.write().map_err(Unsaved::Never)
    }
}

fn unusable(folder: &Path, error: io::Error) -> Problem {
    Reason::StateUnreadable
        .at(folder.display(), error)
        .fix("Give --state-dir a folder that can be written.")
}
