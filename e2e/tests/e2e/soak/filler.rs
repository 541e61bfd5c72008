//! Backfills that count up `stamps.fills` on the source, one after another, while the load writes those rows.

use penstock_e2e::{Backfill, Database, Engine, Store, Worker};

use super::endpoint::Endpoint;

const SPEC: &str = "table: stamps, set: {fills: fills + 1}, chunkRows: 5, maxRowsPerSecond: 25";

pub struct Filler {
    url: String,
    backfill: Backfill,
    worker: Option<Worker>,
    pub completed: i64,
}

impl Filler {
    pub fn new(endpoint: &Endpoint, source: &dyn Store) -> Self {
        let mut url = endpoint.relayed(&source.url());
        if source.engine() != Engine::Postgres {
            let database = source.value("SELECT DATABASE()");
            source.run(&format!(
                "CREATE USER filler IDENTIFIED BY '{}'; GRANT ALL ON {database}.* TO filler",
                Database::PASSWORD
            ));
            url = url.replacen(&format!("//{database}@"), "//filler@", 1);
        }
        Self { backfill: Backfill::at(&url, SPEC), url, worker: None, completed: 0 }
    }

    /// Checks a Backfill that has ended, and starts a worker if there is none.
    pub fn keep_running(&mut self, source: &dyn Store) {
        if let Some(worker) = self.worker.take_if(Worker::has_exited) {
            worker.finish().expect(0, &[]);
            self.completed += 1;
            let fills = source.value("SELECT DISTINCT fills FROM stamps");
            assert_eq!(
                fills,
                self.completed.to_string(),
                "a Backfill has missed or repeated a row"
            );
            let as_superuser = source.dialect("SET LOCAL ROLE NONE;", "");
            source.run(&format!("BEGIN; {as_superuser} DELETE FROM _penstock_backfills; COMMIT"));
            self.backfill = Backfill::at(&self.url, SPEC);
        }
        self.worker.get_or_insert_with(|| self.backfill.start());
    }

    /// Sends SIGKILL. The Backfill stays stopped until the next [`Self::keep_running`].
    pub fn kill(&mut self) {
        self.worker = None;
    }
}
