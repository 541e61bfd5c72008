//! A Feed's manifest, and the processes that serve it.

use std::fs;

use tempfile::TempDir;

use super::tokens::SECRET;
use crate::host::free_port;
use crate::postgres::Database;
use crate::scrape::metric;
use crate::store::PASSWORD;
use crate::worker::{Finished, Worker};

/// A Feed named `live`, on the change log `changes`.
pub struct Feed {
    /// The user that it signs in as, who may only read.
    pub user: String,
    pub url: String,
    folder: TempDir,
}

pub struct Replica {
    pub worker: Worker,
    pub port: u16,
    pub metrics_port: u16,
}

impl Feed {
    /// The entry of a spec that accepts what [`token`](super::token) signs.
    pub const AUTH: &str = "auth: {secretRef: {name: feed, key: signing}}";

    /// `spec` has the entries of a flow mapping, as for a [`Link`](crate::Link).
    pub fn over(target: &Database, spec: &str) -> Self {
        let (user, url) = target.add_reader();
        let feed = Self { user, url, folder: TempDir::new().unwrap() };
        feed.set_spec(spec);
        feed
    }

    pub fn set_spec(&self, spec: &str) {
        let manifest = format!(
            "apiVersion: v1\nkind: Secret\nmetadata: {{name: feed}}\nstringData: {{password: '{PASSWORD}', signing: \"{SECRET}\\n\"}}\n---\n\
             apiVersion: penstock.dev/v1alpha1\nkind: Feed\nmetadata: {{name: live}}\n\
             spec: {{database: {{url: '{}', passwordSecretRef: {{name: feed, key: password}}}}, log: changes, {spec}}}\n",
            self.url
        );
        fs::write(self.folder.path().join("feed.yaml"), manifest).unwrap();
    }

    pub fn manifest(&self) -> String {
        fs::read_to_string(self.folder.path().join("feed.yaml")).unwrap()
    }

    fn penstock(&self, arguments: &str) -> Worker {
        let arguments = arguments.split_whitespace().chain(["-f", "feed.yaml"]);
        Worker::start(Worker::command().args(arguments).current_dir(&self.folder))
    }

    #[track_caller]
    pub fn check(&self) -> Finished {
        self.penstock("check").finish()
    }

    /// Returns once the replica listens. `options` are more flags for `penstock serve`.
    pub fn start(&self, options: &str) -> Replica {
        self.start_at(free_port(), options)
    }

    pub fn start_at(&self, port: u16, options: &str) -> Replica {
        let metrics_port = free_port();
        let worker = self.penstock(&format!(
            "serve --bind 127.0.0.1:{port} --listen 127.0.0.1:{metrics_port} {options}"
        ));
        worker.await_log("listening");
        Replica { worker, port, metrics_port }
    }

    /// Returns once the replica serves every shape.
    pub fn serving(&self) -> Replica {
        let replica = self.start("");
        replica.await_serving();
        replica
    }
}

impl Replica {
    #[track_caller]
    pub fn await_serving(&self) {
        self.worker.await_log("serving every shape");
    }

    /// `name` is what follows `penstock_feed_`.
    pub fn metric(&self, name: &str) -> f64 {
        metric(self.metrics_port, &[&format!("penstock_feed_{name}{{")]).unwrap()
    }
}
