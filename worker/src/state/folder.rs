//! Keeps a worker's state in a local folder.
//!
//! The lease is a file lock, which the operating system releases when the worker exits or dies.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use penstock_crds::state::{Leased, State};
use penstock_crds::{Problem, Reason};

use super::store::{Store, StoreError};
use crate::connector::Claim;
use crate::model::random_token;

pub struct FolderStore<S = State> {
    folder: PathBuf,
    /// The lease's holder is a random id for the folder, which is chosen once and never changes.
    state: S,
    _lock: File,
}

impl<S: Leased> FolderStore<S> {
    /// Creates the folder if necessary and takes the lease, or fails if another process holds it.
    pub fn acquire(folder: &Path) -> Result<Self, Problem> {
        let lock = lock_folder(folder)?;
        let state = Self::read(folder)?;
        let mut lease = state.lease().clone();
        lease.holder.get_or_insert_with(|| format!("folder {}", random_token()));
        lease.term += 1;
        let state = state.with_lease(lease);
        let store = Self { folder: folder.into(), state, _lock: lock };
        store.write().map_err(|error| unusable(folder, error))?;
        Ok(store)
    }

    /// Reads the state without taking the lease.
    pub fn read(folder: &Path) -> Result<S, Problem> {
        let path = folder.join(S::KEY);
        match fs::read_to_string(&path) {
            Ok(text) => {
                S::decode(&text).map_err(|error| Reason::StateUnreadable.at(path.display(), error))
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(S::default()),
            Err(error) => Err(unusable(folder, error)),
        }
    }

    /// Replaces the state file atomically, so that a crash leaves either the old state or the new.
    fn write(&self) -> io::Result<()> {
        let draft = self.folder.join("draft");
        let mut file = File::create(&draft)?;
        file.write_all(self.state.encode().as_bytes())?;
        file.sync_all()?;
        fs::rename(draft, self.folder.join(S::KEY))?;
        File::open(&self.folder)?.sync_all()
    }
}

impl<S: Leased> Store<S> for FolderStore<S> {
    fn claim(&self) -> Claim {
        let lease = self.state.lease();
        Claim { owner: lease.holder.clone().unwrap_or_default(), term: lease.term }
    }

    fn state(&self) -> &S {
        &self.state
    }

    async fn save(&mut self, state: S) -> Result<(), StoreError> {
        let state = state.with_lease(self.state.lease().clone());
        if state == self.state {
            return Ok(());
        }
        self.state = state;
        self.write().map_err(|error| StoreError::Fatal(unusable(&self.folder, error)))
    }
}

fn lock_folder(folder: &Path) -> Result<File, Problem> {
    fs::create_dir_all(folder).map_err(|error| unusable(folder, error))?;
    let file = File::create(folder.join("lock")).map_err(|error| unusable(folder, error))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Reason::OwnedElsewhere
            .at(folder.display(), "another process is using this state folder")
            .fix("Stop the other penstock process first.")),
        Err(TryLockError::Error(error)) => Err(unusable(folder, error)),
    }
}

fn unusable(folder: &Path, error: io::Error) -> Problem {
    Reason::StateUnreadable
        .at(folder.display(), error)
        .fix("Give --state-dir a folder that this user can read and write.")
}
