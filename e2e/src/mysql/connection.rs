//! A blocking superuser's connection to a MySQL or MariaDB server.

use std::fs;
use std::path::Path;

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, OptsBuilder, Row};
use tokio::runtime::Runtime;

use crate::wait::await_value;

pub struct Connection {
    connection: Conn,
    runtime: Runtime,
}

impl Connection {
    /// Waits until the server in `folder` accepts a connection on its socket.
    pub fn open(folder: &Path) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let connection = connect(folder, &runtime);
        Self { connection, runtime }
    }

    pub fn reopen(&mut self, folder: &Path) {
        self.connection = connect(folder, &self.runtime);
    }

    /// Runs the statements and returns their rows, with `|` between the values of a row.
    pub fn query(&mut self, sql: &str) -> Result<Vec<String>, mysql_async::Error> {
        if sql.is_empty() {
            return Ok(Vec::new());
        }
        self.runtime.block_on(async {
            let mut results = self.connection.query_iter(sql).await?;
            let mut rows = Vec::new();
            while !results.is_empty() {
                rows.extend(results.map(row_text).await?);
            }
            results.drop_result().await?;
            Ok(rows)
        })
    }
}

fn connect(folder: &Path, runtime: &Runtime) -> Conn {
    let options = OptsBuilder::default()
        .socket(folder.join("socket").to_str())
        .user(Some("root"))
        .init(vec!["SET NAMES utf8mb4, time_zone = '+00:00'"]);
    let log = || fs::read_to_string(folder.join("errors.err"));
    await_value("the server", || {
        runtime.block_on(Conn::new(options.clone())).map_err(|error| (error, log()))
    })
}

fn row_text(row: Row) -> String {
    let value = |column| row.get::<Option<String>, _>(column).unwrap().unwrap_or("NULL".into());
    Vec::from_iter((0..row.len()).map(value)).join("|")
}
