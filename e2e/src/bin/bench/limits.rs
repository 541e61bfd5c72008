//! Upper bounds on speed: each PostgreSQL server does only its own share of the work, with no
//! replicator between them.

use penstock_e2e::{Database, Server, Store};

use crate::contest::Contender;
use crate::postgres_setup::{PUBLICATION, target_like};
use crate::workload::{Workload, WriteSteps};

/// The source decodes its WAL, and sends nothing.
pub struct Decoding<'a> {
    source: &'a Database<'a>,
    changes: u32,
}

impl<'a> Decoding<'a> {
    pub fn new(workload: &Workload, source: &'a Database<'a>) -> Self {
        Self { source, changes: workload.work.size() }
    }
}

impl Contender for Decoding<'_> {
    fn name(&self) -> &'static str {
        "decoding"
    }

    fn copy(&mut self) {
        self.source
            .admin()
            .run("SELECT pg_create_logical_replication_slot('decoding', 'pgoutput')");
    }

    fn catch_up(&mut self) {
        let messages = self.source.number(&format!(
            "SET work_mem = '1GB'; SELECT count(*) FROM pg_logical_slot_peek_binary_changes('decoding', NULL, NULL,
                 'proto_version', '1', 'publication_names', '{PUBLICATION}', 'binary', 'true')"
        ));
        assert!(messages > self.changes.into());
    }

    fn target(&self) -> Option<&dyn Store> {
        None
    }

    fn checks(&self) -> Vec<[String; 2]> {
        Vec::new()
    }
}

/// The target loads a backlog's new rows from a file, and updates as many rows as the backlog does.
pub struct Writes<'a> {
    workload: &'a Workload,
    source: &'a Database<'a>,
    target: Database<'a>,
    steps: WriteSteps,
}

impl<'a> Writes<'a> {
    pub fn new(
        workload: &'a Workload,
        source: &'a Database<'a>,
        server: &'a Server,
        steps: WriteSteps,
    ) -> Self {
        Self { workload, source, target: target_like(source, server), steps }
    }

    fn file(&self, table: &str) -> String {
        format!("'{}' (FORMAT binary)", self.source.server.folder.join(table).display())
    }

    fn load(&self, table: &str) {
        self.target.run(&format!("COPY {table} FROM {}", self.file(table)));
    }
}

impl Contender for Writes<'_> {
    fn name(&self) -> &'static str {
        "writes"
    }

    fn prepare(&mut self) {
        for table in self.workload.tables.iter().map(|table| &table.name) {
            self.source.admin().run(&format!("COPY {table} TO {}", self.file(table)));
        }
    }

    fn copy(&mut self) {
        for table in &self.workload.tables {
            self.load(&table.name);
        }
    }

    fn catch_up(&mut self) {
        self.load(self.steps.loaded);
        self.target.run(self.steps.update);
    }

    fn target(&self) -> Option<&dyn Store> {
        Some(&self.target)
    }

    fn checks(&self) -> Vec<[String; 2]> {
        let count = format!("SELECT count(*) FROM {}", self.steps.loaded);
        vec![[count.clone(), count]]
    }
}
