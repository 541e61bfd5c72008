//! A worker's own state: its lease, a copy of its cursors, and its status report.
//!
//! A worker Pod keeps this state in a ConfigMap, and `penstock run -f FILE` keeps it in a folder. The
//! checkpoint that replication resumes from is not here: the target database stores it. A Sink's cursor is here.

mod configmap;
mod folder;
mod saved;
mod store;

pub use configmap::ConfigMapStore;
pub use folder::FolderStore;
pub use saved::{Saved, keep_saved};
pub use store::{Store, StoreError, save_periodically};
