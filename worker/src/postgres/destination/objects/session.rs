//! The connection on which indexes and constraints are added.

use penstock_crds::Side;
use tokio_postgres::error::SqlState;

use crate::connector;
use crate::model::{Name, Result};
use crate::postgres::connect::Session;
use crate::postgres::error::explain;
use crate::postgres::sql::{identifier, qualified};

/// Other sessions queue behind a request for a lock. An autovacuum gives way only after a second.
const LOCK_WAIT: &str = "1200ms";

pub struct DdlSession(pub Session);

/// A source prints the names in a table's own schema without that schema. Extensions are mostly in `public`.
pub fn search_path(table: &Name) -> String {
    format!("search_path = {}, public", identifier(&table.schema))
}

impl connector::DdlSession for DdlSession {
    async fn run(&mut self, table: &Name, statements: &[String]) -> Result<()> {
        for statement in statements {
            // A concurrent build waits for older transactions, and no reader or writer queues behind it.
            let is_concurrent = ["CREATE INDEX", "CREATE UNIQUE INDEX", "DROP INDEX"]
                .iter()
                .any(|start| statement.starts_with(&format!("{start} CONCURRENTLY ")));
            let wait = if is_concurrent { "0" } else { LOCK_WAIT };
            self.0
                .batch(&format!("SET {}; SET lock_timeout = '{wait}'", search_path(table)))
                .await?;
            match self.0.execute(statement).await {
                Err(error) if error.code() != Some(&SqlState::DUPLICATE_OBJECT) => {
                    return Err(explain(Side::Target, format!("target table {table}"), &error));
                }
                _ => {}
            }
        }
        Ok(())
    }

    async fn validate(&mut self, table: &Name, statements: &[String]) -> Result<()> {
        self.run(table, statements).await
    }

    async fn analyze(&mut self, table: &Name) -> Result<()> {
        self.run(table, &[format!("ANALYZE {}", qualified(table))]).await
    }
}
