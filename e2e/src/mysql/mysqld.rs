//! The command lines that create a MySQL or MariaDB data folder and run a server on it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock};

use crate::host::{Teardown, installed, is_root, output};
use crate::store::Engine;

/// The version of MySQL to run. `make matrix` sets it.
pub fn mysql_version() -> String {
    std::env::var("MYSQL").unwrap_or("8.4".into())
}

#[derive(Clone, Copy, PartialEq)]
pub enum Setup {
    /// As the manual advises for a source, and quick. With `PLAIN_BINLOG=1`, the binlog keeps its
    /// defaults: no column names, and on MySQL no GTIDs.
    Advised,
    /// With only the options that a server cannot run or be a source without.
    Stock,
}

pub struct Mysqld<'a> {
    pub engine: Engine,
    /// It matters only for MySQL.
    pub version: &'a str,
    pub setup: Setup,
    pub folder: &'a Path,
    /// The prefix of every command.
    pub launcher: &'a [String],
    /// The test's own options, which override the defaults.
    pub options: &'a [&'a str],
}

impl Mysqld<'_> {
    /// Creates the data folder. Initialising one takes seconds, so that is done once for each kind
    /// of server, and every server gets a copy.
    pub fn create_data_folder(&self) {
        type Template = Arc<OnceLock<(PathBuf, Teardown)>>;
        static TEMPLATES: Mutex<BTreeMap<(String, bool), Template>> = Mutex::new(BTreeMap::new());
        let kind = (self.server_program(), self.name_folding_options().next().is_some());
        let slot = TEMPLATES.lock().unwrap().entry(kind).or_default().clone();
        let (template, _) = slot.get_or_init(|| self.create_template());
        output(Command::new("cp").arg("-a").arg(template.join("data")).arg(self.folder));
    }

    fn create_template(&self) -> (PathBuf, Teardown) {
        let template = tempfile::Builder::new().prefix("penstock-mysql-").tempdir().unwrap().keep();
        let teardown = Teardown::new(r#"rm -rf "$1""#, &[&template]);
        if self.engine == Engine::Mysql {
            let options = ["--initialize-insecure", "--innodb-flush-method=nosync"];
            output(self.command(&self.server_program()).args(options));
        } else {
            let options = ["--auth-root-authentication-method=normal", "--skip-test-db"];
            output(self.command("mariadb/usr/bin/mariadb-install-db").args(options));
        }
        fs::rename(self.folder.join("data"), template.join("data")).unwrap();
        // This file has the server's UUID, which each copy must generate for itself.
        let _ = fs::remove_file(template.join("data/auto.cnf"));
        (template, teardown)
    }

    /// The command that runs the server.
    pub fn server_command(&self, host: &str, port: u16) -> Command {
        let mut command = self.command(&self.server_program());
        command.args([format!("--bind-address={host}"), format!("--port={port}")]);
        let is_mysql = self.engine == Engine::Mysql;
        let is_mysql_8_or_later = is_mysql && self.version != "5.7";
        if is_mysql_8_or_later {
            // This plugin would listen on a port of its own.
            command.arg("--mysqlx=OFF");
        }
        if self.setup == Setup::Advised || !is_mysql_8_or_later {
            command.args(["--log-bin=log", &format!("--server-id={port}")]);
        }
        if !is_mysql {
            command.arg("--binlog-format=ROW");
        }
        if self.setup == Setup::Advised {
            command.args(self.advised_options());
        }
        command.args(self.options);
        for (option, file) in
            [("socket", "socket"), ("pid-file", "pid"), ("log-error", "errors.err")]
        {
            command.arg(format!("--{option}={}/{file}", self.folder.display()));
        }
        command
    }

    fn advised_options(&self) -> Vec<&str> {
        let mut options = vec![
            "--character-set-server=utf8mb4",
            "--innodb-buffer-pool-size=64M",
            "--innodb-flush-log-at-trx-commit=2",
            "--performance-schema=OFF",
            "--skip-name-resolve",
            "--sync-binlog=0",
        ];
        options.push(match (self.engine, self.version) {
            (Engine::Mysql, "5.7") | (Engine::Mariadb, _) => "--log-slave-updates",
            _ => "--collation-server=utf8mb4_0900_ai_ci",
        });
        if std::env::var_os("PLAIN_BINLOG").is_none() {
            // MySQL 5.7 does not have this option.
            options.push("--loose-binlog-row-metadata=FULL");
            if self.engine == Engine::Mysql {
                options.extend(["--gtid-mode=ON", "--enforce-gtid-consistency"]);
            }
        }
        options
    }

    fn server_program(&self) -> String {
        if self.engine == Engine::Mysql {
            format!("mysql{}/bin/mysqld", self.version)
        } else {
            "mariadb/usr/sbin/mariadbd".into()
        }
    }

    /// A command with the options that initialising and serving have in common.
    fn command(&self, program: &str) -> Command {
        let mut command = Command::new("env");
        command.args(self.launcher).arg(installed(program)).arg("--no-defaults");
        command.arg(format!("--datadir={}/data", self.folder.display()));
        if is_root() {
            command.arg("--user=root");
        }
        command.args(self.name_folding_options());
        // A server that starts removes the temporary tables that it finds, even another server's.
        command.env("TMPDIR", self.folder);
        if self.engine == Engine::Mysql && self.version == "5.7" {
            // This build looks for its error messages in the wrong folder.
            let messages = installed("mysql5.7/share/mysql");
            command.arg(format!("--lc-messages-dir={}", messages.display()));
        }
        if self.engine == Engine::Mariadb {
            command.arg(format!("--basedir={}", installed("mariadb/usr").display()));
            command.env("LD_LIBRARY_PATH", installed("mariadb/usr/lib/x86_64-linux-gnu"));
        }
        command
    }

    /// These options must already be set when the data folder is initialised.
    fn name_folding_options(&self) -> impl Iterator<Item = &str> {
        self.options.iter().copied().filter(|option| option.starts_with("--lower-case"))
    }
}
