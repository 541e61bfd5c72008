//! The command lines that create a MySQL or MariaDB data folder and run a server on it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use crate::host::{Teardown, installed, is_root, output};
use crate::store::Engine;

/// The version of MySQL to run. `make matrix` sets it.
pub fn mysql_version() -> String {
    std::env::var("MYSQL").unwrap_or("8.4".into())
}

pub struct Mysqld<'a> {
    pub engine: Engine,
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
        static TEMPLATES: [OnceLock<(PathBuf, Teardown)>; 6] = [const { OnceLock::new() }; 6];
        let folds_names = self.name_folding_options().next().is_some();
        let kind = self.engine as usize * 2 + usize::from(folds_names);
        let (template, _) = TEMPLATES[kind].get_or_init(|| self.create_template());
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

    /// The command that runs the server, set up as the manual says for a source.
    pub fn server_command(&self, host: &str, port: u16) -> Command {
        let mut command = self.command(&self.server_program());
        command.args([
            "--character-set-server=utf8mb4",
            "--log-bin=log",
            "--sync-binlog=0",
            "--binlog-row-metadata=FULL",
            &format!("--bind-address={host}"),
            &format!("--port={port}"),
            &format!("--server-id={port}"),
            "--skip-name-resolve",
        ]);
        if self.engine == Engine::Mysql {
            command.args([
                "--mysqlx=OFF",
                "--collation-server=utf8mb4_0900_ai_ci",
                "--gtid-mode=ON",
                "--enforce-gtid-consistency",
            ]);
        } else {
            command.args(["--binlog-format=ROW", "--log-slave-updates"]);
        }
        command.args(self.options);
        for (option, file) in
            [("socket", "socket"), ("pid-file", "pid"), ("log-error", "errors.err")]
        {
            command.arg(format!("--{option}={}/{file}", self.folder.display()));
        }
        command
    }

    fn server_program(&self) -> String {
        if self.engine == Engine::Mysql {
            format!("mysql{}/bin/mysqld", mysql_version())
        } else {
            "mariadb/usr/sbin/mariadbd".into()
        }
    }

    /// A command with the options that initialising and serving have in common.
    fn command(&self, program: &str) -> Command {
        let mut command = Command::new("env");
        command.args(self.launcher).arg(installed(program)).args([
            "--no-defaults",
            "--innodb-buffer-pool-size=64M",
            "--innodb-flush-log-at-trx-commit=2",
            "--performance-schema=OFF",
        ]);
        command.arg(format!("--datadir={}/data", self.folder.display()));
        if is_root() {
            command.arg("--user=root");
        }
        command.args(self.name_folding_options());
        // A server that starts removes the temporary tables that it finds, even another server's.
        command.env("TMPDIR", self.folder);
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
