//! A source database, a target database and a manifest that joins them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::host::{checkout, program};
use crate::store::{PASSWORD, Store};
use crate::worker::{Finished, Worker};

pub struct Link<S: Store, T: Store> {
    pub source: S,
    pub target: T,
    folder: TempDir,
}

impl<S: Store, T: Store> Link<S, T> {
    /// Runs `schema` on the source, and writes a manifest with `spec`.
    #[track_caller]
    pub fn join(source: S, target: T, schema: &str, spec: &str) -> Self {
        let pair = Self { source, target, folder: TempDir::new().unwrap() };
        pair.source.run(schema);
        pair.set_spec(spec);
        pair
    }

    /// Writes the manifest. `spec` has the entries of a flow mapping, such as `tables: [{name: t}]`.
    pub fn set_spec(&self, spec: &str) {
        let connection = |database: &dyn Store| {
            format!("{{url: '{}', passwordSecretRef: {{name: db, key: password}}}}", database.url())
        };
        let manifest = format!(
            "apiVersion: v1\nkind: Secret\nmetadata: {{name: db}}\nstringData: {{password: \"{}\\n\"}}\n---\n\
             apiVersion: penstock.dev/v1alpha1\nkind: Pipeline\nmetadata: {{name: test}}\nspec: {{\n  source: {},\n  target: {},\n  {spec}\n  }}\n",
            PASSWORD,
            connection(&self.source),
            connection(&self.target),
        );
        fs::write(self.path("pipeline.yaml"), manifest).unwrap();
    }

    /// Makes one of `config/samples` the manifest.
    pub fn use_sample(&self, name: &str) {
        let sample = fs::read_to_string(checkout().join("config/samples").join(name)).unwrap();
        let source = self.source.url_with_password();
        let target = self.target.url_with_password();
        let secrets = format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{name: shop-databases}}, stringData: {{source: '{source}', target: '{target}'}}}}\n---\n\
             {{apiVersion: v1, kind: Secret, metadata: {{name: masking}}, stringData: {{key: '{}'}}}}",
            PASSWORD
        );
        fs::write(self.path("pipeline.yaml"), format!("{secrets}\n---\n{sample}")).unwrap();
    }

    pub fn manifest(&self) -> String {
        fs::read_to_string(self.path("pipeline.yaml")).unwrap()
    }

    /// Replaces the first `from` in the manifest with `to`.
    #[track_caller]
    pub fn edit(&self, from: &str, to: &str) {
        assert!(self.manifest().contains(from), "the manifest has no {from:?}");
        fs::write(self.path("pipeline.yaml"), self.manifest().replacen(from, to, 1)).unwrap();
    }

    /// A path in the folder that `penstock` runs in.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Starts `penstock` with these arguments and the manifest.
    pub fn penstock(&self, arguments: &str) -> Worker {
        Worker::start(&mut self.command(arguments))
    }

    pub fn command(&self, arguments: &str) -> Command {
        self.command_of(&program("penstock"), arguments)
    }

    pub fn command_of(&self, program: &Path, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.args(arguments.split(' ')).args(["-f", "pipeline.yaml"]).current_dir(&self.folder);
        command
    }

    pub fn start(&self) -> Worker {
        self.penstock("run")
    }

    /// Starts a worker, and returns once it streams to a synced target.
    pub fn streaming(&self) -> Worker {
        self.sync();
        let worker = self.start();
        worker.await_log("streaming");
        worker
    }

    /// Runs a worker until the target has caught up, and asserts that the worker succeeds.
    #[track_caller]
    pub fn sync(&self) -> Finished {
        self.penstock("run --until-synced").finish().expect(0, &[])
    }

    /// Asserts that `check` and `run` both fail, and both say all of `said`.
    #[track_caller]
    pub fn assert_stalls(&self, said: &[&str]) -> Finished {
        self.penstock("check").finish().expect(1, said);
        self.penstock("run --until-synced").finish().expect(1, said)
    }

    /// Runs what `check -o sql` prints, each part on its database, and returns all of it.
    #[track_caller]
    pub fn run_fixes(&self, source: &dyn Store, target: &dyn Store) -> String {
        let printed = self.penstock("check -o sql").finish().printed;
        for (heading, database) in [("-- On the source\n", source), ("-- On the target\n", target)]
        {
            let Some((_, rest)) = printed.split_once(heading) else { continue };
            let part = rest.split("\n\n").next().unwrap_or_default();
            for line in part.lines().filter(|line| !line.starts_with("--")) {
                database.run(line);
            }
        }
        printed
    }

    /// Asserts that neither `verify` nor a resync finds a row that differs.
    #[track_caller]
    pub fn assert_verified(&self) {
        self.penstock("verify").finish().expect(0, &["matches"]);
        self.penstock("run --until-synced --resync").finish().expect(0, &[]);
        for table in self.cursors().keys() {
            assert_eq!(self.swept(table), [0, 0], "{table}");
        }
    }

    /// What differs between the source's rows that pass `filter` and the target's. `columns` must
    /// print alike in both databases.
    pub fn difference(&self, table: &str, columns: &str, filter: &str) -> Result<(), String> {
        let select = format!("SELECT concat_ws(',', {columns}) FROM {table}");
        let mut source = self.source.try_rows(&format!("{select} WHERE {filter}")).unwrap();
        let mut target = self.target.try_rows(&select)?;
        source.sort();
        target.sort();
        if source == target {
            return Ok(());
        }
        let first = source.iter().zip(&target).find(|(wanted, found)| wanted != found);
        Err(format!("{} and {} rows of {table}; {first:?}", source.len(), target.len()))
    }

    /// The cursor of each target table that is not a history table, by the table's bare name.
    pub fn cursors(&self) -> BTreeMap<String, Value> {
        let rows = self.target.try_rows("SELECT * FROM _penstock_tables").unwrap_or_default();
        let mut cursors = BTreeMap::new();
        // A row starts with `SCHEMA.TABLE` and ends with the cursor. Only a history's name has ` < `.
        for row in rows.iter().filter(|row| !row.contains(" < ")) {
            let name = row.split(['.', '|']).nth(1).unwrap();
            let cursor = &row[row.find('{').unwrap()..];
            cursors.insert(name.into(), serde_json::from_str(cursor).unwrap());
        }
        cursors
    }

    /// The report in the state folder.
    pub fn report(&self) -> Value {
        let state = fs::read_to_string(self.path(".penstock/test/state.json")).unwrap_or_default();
        serde_json::from_str::<Value>(&state).unwrap_or_default()["report"].take()
    }

    pub fn is_synced(&self) -> bool {
        let is_done = |cursor: &Value| {
            ["synced", "retired"].iter().any(|phase| cursor["sweep"]["phase"] == *phase)
        };
        let cursors = self.cursors();
        !cursors.is_empty() && cursors.values().all(is_done)
    }

    /// How many rows a table's latest initial copy or resync wrote, and how many it deleted.
    pub fn swept(&self, table: &str) -> [i64; 2] {
        ["rowsCopied", "rowsPruned"].map(|count| self.cursors()[table][count].as_i64().unwrap())
    }

    /// How many transactions the pipeline has committed on the target.
    pub fn commits(&self) -> i64 {
        self.target.number("SELECT commits FROM _penstock_pipelines")
    }
}

impl<S: Store, T: Store> Drop for Link<S, T> {
    fn drop(&mut self) {
        self.source.release();
        // The reverse replication has its slot on the target.
        self.target.release();
    }
}
