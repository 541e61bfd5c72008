//! The connection on which indexes and constraints are added.

use mysql_async::{Error, Row};
use penstock_crds::{Reason, Side};

use crate::connector;
use crate::model::{Name, Result};
use crate::mysql::error::explain;
use crate::mysql::session::Session;
use crate::mysql::sql::qualified;

/// The index to drop is gone, or the foreign key to add is there.
const ALREADY_DONE: [u16; 2] = [1091, 1826];

/// MariaDB has no code of its own for a foreign key that exists.
const CANNOT_CREATE: u16 = 1005;

pub struct DdlSession(pub Session);

impl DdlSession {
    /// InnoDB's error for a duplicate name is among the warnings.
    async fn is_duplicate_key_name(&mut self) -> Result<bool> {
        let warnings: Vec<(String, u16, Vec<u8>)> = self.0.query("SHOW WARNINGS").await?;
        Ok(warnings.iter().any(|(_, code, _)| [121, 1022].contains(code)))
    }
}

impl connector::DdlSession for DdlSession {
    async fn run(&mut self, table: &Name, statements: &[String]) -> Result<()> {
        for statement in statements {
            let Err(error) = self.0.execute(statement).await else { continue };
            let is_done = match &error {
                Error::Server(error) if error.code == CANNOT_CREATE => {
                    self.is_duplicate_key_name().await?
                }
                Error::Server(error) => ALREADY_DONE.contains(&error.code),
                _ => false,
            };
            if !is_done {
                return Err(explain(Side::Target, format!("target table {table}"), &error));
            }
        }
        Ok(())
    }

    async fn validate(&mut self, table: &Name, queries: &[String]) -> Result<()> {
        for query in queries {
            if !self.0.query::<Row>(query).await?.is_empty() {
                return Err(Reason::TargetRejectedRow.at(
                    format!("target table {table}"),
                    "a row refers to a row that does not exist",
                ));
            }
        }
        Ok(())
    }

    async fn analyze(&mut self, table: &Name) -> Result<()> {
        self.run(table, &[format!("ANALYZE TABLE {}", qualified(table))]).await
    }
}
