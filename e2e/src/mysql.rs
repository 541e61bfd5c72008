//! A MySQL or MariaDB server in a temporary folder, and a database of its own on it.

use std::cell::RefCell;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, OptsBuilder};
use tokio::runtime::Runtime;

use crate::host::{Teardown, free_port, installed, output};
use crate::{Database, Process, Url, await_value};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flavour {
    Mysql,
    Mariadb,
}

pub struct MysqlServer {
    pub flavour: Flavour,
    pub port: u16,
    folder: PathBuf,
    _process: Process,
    _teardown: Teardown,
}

impl MysqlServer {
    /// `options` are those of `mysqld`.
    pub fn start(flavour: Flavour, options: &[&str]) -> Self {
        let folder = tempfile::Builder::new().prefix("penstock-mysql-").tempdir().unwrap().keep();
        let teardown = Teardown::new(
            r#"pid=$(cat "$1/pid") && kill -KILL "$pid" && sleep 0.2; rm -rf "$1""#,
            &[&folder],
        );
        let command = |program: &str| {
            let mut command = Command::new(installed(program));
            command.args([
                "--no-defaults",
                "--innodb-buffer-pool-size=64M",
                "--innodb-flush-log-at-trx-commit=2",
                "--performance-schema=OFF",
            ]);
            command
                .arg(format!("--datadir={}/data", folder.display()))
                .args(crate::host::is_root().then_some("--user=root"));
            // A server that starts removes the temporary tables that it finds.
            command.env("TMPDIR", &folder);
            if flavour == Flavour::Mariadb {
                command.arg(format!("--basedir={}", installed("mariadb/usr").display()));
                command.env("LD_LIBRARY_PATH", installed("mariadb/usr/lib/x86_64-linux-gnu"));
            }
            command
        };
        let mut server = match flavour {
            Flavour::Mysql => {
                output(command("mysql/bin/mysqld").arg("--initialize-insecure"));
                let mut server = command("mysql/bin/mysqld");
                server.args([
                    "--mysqlx=OFF",
                    "--sync-binlog=0",
                    "--character-set-server=utf8mb4",
                    "--collation-server=utf8mb4_0900_ai_ci",
                ]);
                server
            }
            Flavour::Mariadb => {
                output(
                    command("mariadb/usr/bin/mariadb-install-db")
                        .args(["--auth-root-authentication-method=normal", "--skip-test-db"]),
                );
                let mut server = command("mariadb/usr/sbin/mariadbd");
                server.arg("--character-set-server=utf8mb4");
                server
            }
        };
        let port = free_port();
        server.args(["--bind-address=127.0.0.1", &format!("--port={port}")]).args(options);
        server.args(
            [("socket", "socket"), ("pid-file", "pid"), ("log-error", "log.err")]
                .map(|(option, file)| format!("--{option}={}/{file}", folder.display())),
        );
        let process = Process::spawn(server.stdout(Stdio::null()).stderr(Stdio::null()));
        Self { flavour, port, folder, _process: process, _teardown: teardown }
    }

    fn connect(&self, runtime: &Runtime) -> Conn {
        let options = OptsBuilder::default()
            .socket(self.folder.join("socket").to_str())
            .user(Some("root"))
            .init(vec!["SET NAMES utf8mb4"]);
        let log = || fs::read_to_string(self.folder.join("log.err"));
        await_value("the server", || {
            runtime.block_on(Conn::new(options.clone())).map_err(|error| (error, log()))
        })
    }
}

/// Its server is killed first, so the teardown must not kill whatever has that id by then.
impl Drop for MysqlServer {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.folder.join("pid"));
    }
}

pub struct MysqlDatabase<'a> {
    pub server: &'a MysqlServer,
    /// Also the name of the user that Penstock signs in as.
    pub name: String,
    connection: RefCell<Conn>,
    runtime: Runtime,
}

impl<'a> MysqlDatabase<'a> {
    /// With the privileges that the manual gives a target user.
    pub fn target(server: &'a MysqlServer) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(1);
        let name = format!("db{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let database = Self {
            server,
            connection: server.connect(&runtime).into(),
            runtime,
            name: name.clone(),
        };
        database.run(&format!(
            "CREATE DATABASE {name}; CREATE USER {name} IDENTIFIED BY '{}';
             GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, TRIGGER ON {name}.* TO {name}; USE {name}",
            Database::PASSWORD
        ));
        database
    }

    /// Each row of the last statement, with `|` between its values.
    pub fn try_rows(&self, sql: &str) -> mysql_async::Result<Vec<String>> {
        let text = |row: mysql_async::Row| {
            let value = |at| row.get::<Option<String>, _>(at).unwrap().unwrap_or("NULL".into());
            (0..row.len()).map(value).collect::<Vec<_>>().join("|")
        };
        let connection = &mut *self.connection.borrow_mut();
        self.runtime.block_on(async {
            let (mut results, mut rows) = (connection.query_iter(sql).await?, Vec::new());
            while !results.is_empty() {
                rows = results.map(text).await?;
            }
            Ok(rows)
        })
    }

    #[track_caller]
    pub fn run(&self, sql: &str) {
        self.value(sql);
    }

    /// With a space between rows.
    #[track_caller]
    pub fn value(&self, sql: &str) -> String {
        match self.try_rows(sql) {
            Ok(rows) => rows.join(" "),
            Err(error) => panic!("{:?}: {sql}\n{error}", self.server.flavour),
        }
    }

    /// False too while the query fails, as it does on a table that is still to be made.
    pub fn holds(&self, condition: &str) -> bool {
        self.try_rows(&format!("SELECT {condition}")).is_ok_and(|rows| rows == ["1"])
    }
}

impl Url for MysqlDatabase<'_> {
    fn url(&self) -> String {
        let scheme = format!("{:?}", self.server.flavour).to_lowercase();
        format!("{scheme}://{0}@127.0.0.1:{1}/{0}", self.name, self.server.port)
    }
}
