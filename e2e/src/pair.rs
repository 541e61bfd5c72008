//! A link between two PostgreSQL databases, which can compare rows of any type as text.

use std::collections::BTreeSet;

use crate::link::Link;
use crate::postgres::{Database, Server};
use crate::store::Store;
use crate::wait::await_value;

pub type Pair<'a> = Link<Database<'a>, Database<'a>>;

impl<'a> Pair<'a> {
    /// Creates the two databases on the servers that all tests share.
    pub fn new(schema: &str, spec: &str) -> Self {
        Self::on(Server::shared_source(), Server::shared_target(), schema, spec)
    }

    pub fn on(source: &'a Server, target: &'a Server, schema: &str, spec: &str) -> Self {
        Self::join(Database::source(source), Database::target(target), schema, spec)
    }

    /// What differs between a query on the source and one on the target.
    fn compare(&self, source: &str, target: &str) -> Result<(), String> {
        let wanted = self.source.checksum(source).unwrap();
        let found = self.target.checksum(target)?;
        if wanted == found {
            Ok(())
        } else {
            Err(format!("{source}: source {wanted:?}, target {found:?}"))
        }
    }

    #[track_caller]
    pub fn assert_equal(&self, source: &str, target: &str) {
        let Err(summary) = self.compare(source, target) else { return };
        let wanted = row_texts(&self.source, source);
        let found = row_texts(&self.target, target);
        let missing = Vec::from_iter(wanted.difference(&found).take(5));
        let extra = Vec::from_iter(found.difference(&wanted).take(5));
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

/// The start of each row of a query, for a failure message.
fn row_texts(database: &Database, query: &str) -> BTreeSet<String> {
    let sql = format!("SELECT left(whole::text, 2000) FROM ({query}) AS whole");
    BTreeSet::from_iter(database.try_rows(&sql).unwrap())
}
