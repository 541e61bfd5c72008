//! A Backfill's manifest, and the commands that run it.

use std::fs;

use tempfile::TempDir;

use crate::store::{PASSWORD, Store};
use crate::worker::{Finished, Worker};

pub struct Backfill {
    url: String,
    folder: TempDir,
}

impl Backfill {
    /// Makes a Backfill named `fill`. `spec` has the entries of a flow mapping, as for a [`Link`](crate::Link).
    pub fn new(database: &dyn Store, spec: &str) -> Self {
        Self::at(&database.url(), spec)
    }

    /// `url` is the database's, without the password.
    pub fn at(url: &str, spec: &str) -> Self {
        let backfill = Self { url: url.into(), folder: TempDir::new().unwrap() };
        backfill.set_spec(spec);
        backfill
    }

    pub fn set_spec(&self, spec: &str) {
        let manifest = format!(
            "apiVersion: v1\nkind: Secret\nmetadata: {{name: fill}}\nstringData: {{password: '{PASSWORD}'}}\n---\n\
             apiVersion: penstock.dev/v1alpha1\nkind: Backfill\nmetadata: {{name: fill}}\n\
             spec: {{database: {{url: '{}', passwordSecretRef: {{name: fill, key: password}}}}, {spec}}}\n",
            self.url
        );
        fs::write(self.folder.path().join("backfill.yaml"), manifest).unwrap();
    }

    pub fn manifest(&self) -> String {
        fs::read_to_string(self.folder.path().join("backfill.yaml")).unwrap()
    }

    /// Starts `penstock` with these arguments and the manifest.
    pub fn penstock(&self, arguments: &str) -> Worker {
        let arguments = arguments.split_whitespace().chain(["-f", "backfill.yaml"]);
        Worker::start(Worker::command().args(arguments).current_dir(&self.folder))
    }

    pub fn start(&self) -> Worker {
        self.penstock("backfill")
    }

    #[track_caller]
    pub fn run(&self) -> Finished {
        self.start().finish()
    }

    #[track_caller]
    pub fn check(&self) -> Finished {
        self.penstock("check").finish()
    }
}
