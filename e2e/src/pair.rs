//! A source database, a target database and a manifest that joins them.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use tempfile::TempDir;

use crate::{Database, Finished, Server, Worker, await_value};

/// A database that a manifest can name.
pub trait Url {
    fn url(&self) -> String;
}

impl Url for Database<'_> {
    fn url(&self) -> String {
        self.url()
    }
}

pub struct Pair<'a, T: Url = Database<'a>> {
    pub source: Database<'a>,
    pub target: T,
    folder: TempDir,
}

static SOURCE: LazyLock<Server> = LazyLock::new(|| Server::start(""));
static TARGET: LazyLock<Server> = LazyLock::new(|| Server::start(""));

impl<'a, T: Url> Pair<'a, T> {
    /// From the source server that all tests share. `schema` runs on the source.
    pub fn to(target: T, schema: &str, spec: &str) -> Self {
        Self::join(Database::source(&SOURCE), target, schema, spec)
    }

    fn join(source: Database<'a>, target: T, schema: &str, spec: &str) -> Self {
        let pair = Self { source, target, folder: TempDir::new().unwrap() };
        pair.source.run(schema);
        pair.set_spec(spec);
        pair
    }

    /// Writes the manifest. `spec` has the entries of a flow mapping, such as `tables: [{name: t}]`.
    pub fn set_spec(&self, spec: &str) {
        let connection = |database: &dyn Url| {
            format!("{{url: '{}', passwordSecretRef: {{name: db, key: password}}}}", database.url())
        };
        let manifest = format!(
            "apiVersion: v1\nkind: Secret\nmetadata: {{name: db}}\nstringData: {{password: \"{}\\n\"}}\n---\n\
             apiVersion: penstock.dev/v1alpha1\nkind: Pipeline\nmetadata: {{name: test}}\nspec: {{\n  source: {},\n  target: {},\n  {spec}\n  }}\n",
            Database::PASSWORD,
            connection(&self.source),
            connection(&self.target),
        );
        fs::write(self.path("pipeline.yaml"), manifest).unwrap();
    }

    pub fn manifest(&self) -> String {
        fs::read_to_string(self.path("pipeline.yaml")).unwrap()
    }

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
        Worker::start(
            Worker::command()
                .args(arguments.split(' '))
                .args(["-f", "pipeline.yaml"])
                .current_dir(&self.folder),
        )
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
}

impl<'a> Pair<'a> {
    /// On the two servers that all tests share.
    pub fn new(schema: &str, spec: &str) -> Self {
        Self::to(Database::target(&TARGET), schema, spec)
    }

    pub fn on(source: &'a Server, target: &'a Server, schema: &str, spec: &str) -> Self {
        Self::join(Database::source(source), Database::target(target), schema, spec)
    }

    /// What differs between a query on the source and one on the target.
    fn compare(&self, source: &str, target: &str) -> Result<(), String> {
        let sums = (
            self.source.checksum(source).unwrap(),
            self.target.checksum(target).map_err(|error| format!("{error:?}"))?,
        );
        if sums.0 == sums.1 {
            Ok(())
        } else {
            Err(format!("{source}: source {:?}, target {:?}", sums.0, sums.1))
        }
    }

    #[track_caller]
    pub fn assert_equal(&self, source: &str, target: &str) {
        let Err(summary) = self.compare(source, target) else { return };
        let rows = |database: &Database, query| {
            BTreeSet::from_iter(
                database
                    .try_column(&format!("SELECT left(whole::text, 2000) FROM ({query}) AS whole"))
                    .unwrap(),
            )
        };
        let (wanted, found) = (rows(&self.source, source), rows(&self.target, target));
        let (missing, extra) = (
            Vec::from_iter(wanted.difference(&found).take(5)),
            Vec::from_iter(found.difference(&wanted).take(5)),
        );
        panic!("{summary}\nmissing: {missing:#?}\nextra: {extra:#?}");
    }

    #[track_caller]
    pub fn await_equal(&self, source: &str, target: &str) {
        await_value("the target to equal the source", || self.compare(source, target));
    }

    #[track_caller]
    pub fn assert_mirrored(&self, table: &str) {
        self.assert_equal(&format!("TABLE {table}"), &format!("TABLE {table}"));
    }

    #[track_caller]
    pub fn await_mirrored(&self, table: &str) {
        self.await_equal(&format!("TABLE {table}"), &format!("TABLE {table}"));
    }

    pub fn slot(&self) -> String {
        self.target.value("SELECT slot FROM _penstock_pipelines")
    }
}

/// A slot that stayed would keep the shared server's log for the rest of the run.
impl<T: Url> Drop for Pair<'_, T> {
    fn drop(&mut self) {
        let _ = self.source.try_column(
            "RESET ROLE; SELECT pg_terminate_backend(active_pid, 2000), pg_drop_replication_slot(slot_name)
             FROM pg_replication_slots WHERE database = current_database()",
        );
    }
}
