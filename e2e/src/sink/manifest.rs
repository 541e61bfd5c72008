//! A Sink's manifest, and the commands that run it.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::store::PASSWORD;
use crate::worker::{Finished, Worker};

/// A Sink named `out`, on the log `changes`. Its Secret `sink` has the keys `password` and `signing`.
pub struct Sink {
    url: String,
    secrets: Value,
    folder: TempDir,
}

impl Sink {
    pub const SIGNING_SECRET: &str = "whsec_b25seSBmb3IgdGhlIHRlc3RzIG9mIHdlYmhvb2tz";

    /// `url` is the database's, without the password. `spec` has the entries of a flow mapping, as for a [`Link`](crate::Link).
    pub fn new(url: &str, spec: &str) -> Self {
        let secrets =
            json!({"password": PASSWORD, "signing": format!("{}\n", Self::SIGNING_SECRET)});
        let sink = Self { url: url.into(), secrets, folder: TempDir::new().unwrap() };
        sink.set_spec(spec);
        sink
    }

    /// It takes effect with the next [`Self::set_spec`].
    pub fn add_secret(&mut self, key: &str, value: &str) {
        self.secrets[key] = value.into();
    }

    pub fn set_spec(&self, spec: &str) {
        let Self { url, secrets, .. } = self;
        let manifest = format!(
            "apiVersion: v1\nkind: Secret\nmetadata: {{name: sink}}\nstringData: {secrets}\n---\n\
             apiVersion: penstock.dev/v1alpha1\nkind: Sink\nmetadata: {{name: out}}\n\
             spec: {{database: {{url: '{url}', passwordSecretRef: {{name: sink, key: password}}}}, log: changes, {spec}}}\n"
        );
        fs::write(self.path("sink.yaml"), manifest).unwrap();
    }

    pub fn manifest(&self) -> String {
        fs::read_to_string(self.path("sink.yaml")).unwrap()
    }

    /// A path in the folder that `penstock` runs in.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Starts `penstock` with these arguments and the manifest.
    pub fn penstock(&self, arguments: &str) -> Worker {
        let arguments = arguments.split_whitespace().chain(["-f", "sink.yaml"]);
        Worker::start(Worker::command().args(arguments).current_dir(&self.folder))
    }

    pub fn start(&self) -> Worker {
        self.penstock("deliver")
    }

    #[track_caller]
    pub fn check(&self) -> Finished {
        self.penstock("check").finish()
    }

    /// Delivers all that the log has, or until the Sink stalls.
    #[track_caller]
    pub fn drain(&self) -> Finished {
        self.penstock("deliver --until-synced").finish()
    }

    /// The content of the state folder.
    pub fn state(&self) -> Value {
        let state =
            fs::read_to_string(self.path(".penstock/out_sink/state.json")).unwrap_or_default();
        serde_json::from_str(&state).unwrap_or_default()
    }
}
