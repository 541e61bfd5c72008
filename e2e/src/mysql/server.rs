//! A MySQL or MariaDB server in a temporary folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, OnceLock};

use rustix::process::Signal;

use super::connection::Connection;
use super::mysqld::{Mysqld, Setup, mysql_version};
use crate::cluster::Cluster;
use crate::host::{Process, Teardown, free_port};
use crate::restart::{Restart, Stop};
use crate::store::Engine;

pub struct MysqlServer {
    pub engine: Engine,
    pub version: String,
    /// The address at which the worker signs in with a password. The tests use the Unix socket.
    pub host: &'static str,
    pub port: u16,
    pub(super) folder: PathBuf,
    command: Mutex<Command>,
    process: Mutex<Process>,
    _teardown: Teardown,
}

impl MysqlServer {
    /// The shared servers are neither strict nor in UTC, so a test fails if the worker relies on
    /// those defaults.
    pub fn shared_source(engine: Engine) -> &'static Self {
        static SERVERS: [OnceLock<MysqlServer>; 3] = [const { OnceLock::new() }; 3];
        SERVERS[engine as usize]
            .get_or_init(|| Self::start(engine, &["--sql-mode=", "--default-time-zone=-03:00"]))
    }

    /// MariaDB allows LOAD DATA LOCAL by default, and MySQL does not.
    pub fn shared_target(engine: Engine) -> &'static Self {
        static SERVERS: [OnceLock<MysqlServer>; 3] = [const { OnceLock::new() }; 3];
        // MySQL 5.7 can only be a source.
        let version = mysql_version().replace("5.7", "8.4");
        let options = ["--sql-mode=", "--default-time-zone=+05:30"];
        SERVERS[engine as usize].get_or_init(|| Self::of_version(engine, &version, &options))
    }

    pub fn shared_stock(engine: Engine) -> &'static Self {
        static SERVERS: [OnceLock<MysqlServer>; 3] = [const { OnceLock::new() }; 3];
        SERVERS[engine as usize].get_or_init(|| Self::stock(engine, &[]))
    }

    /// Starts a server that has its default settings, apart from `options`.
    pub fn stock(engine: Engine, options: &[&str]) -> Self {
        Self::launch((engine, &mysql_version(), Setup::Stock), "127.0.0.1", &[], options)
    }

    pub fn of_version(engine: Engine, version: &str, options: &[&str]) -> Self {
        Self::launch((engine, version, Setup::Advised), "127.0.0.1", &[], options)
    }

    /// Starts a server that is set up as the manual says for a source. `options` are those of
    /// `mysqld`, and override that setup.
    pub fn start(engine: Engine, options: &[&str]) -> Self {
        Self::of_version(engine, &mysql_version(), options)
    }

    /// A server that the cluster's workers can reach.
    pub fn beside(cluster: &Cluster, engine: Engine) -> Self {
        Self::launch(
            (engine, &mysql_version(), Setup::Advised),
            cluster.host(),
            &cluster.launcher(),
            &[],
        )
    }

    fn launch(
        (engine, version, setup): (Engine, &str, Setup),
        host: &'static str,
        launcher: &[String],
        options: &[&str],
    ) -> Self {
        let folder = tempfile::Builder::new().prefix("penstock-mysql-").tempdir().unwrap().keep();
        let stop = r#"pid=$(cat "$1/pid") && kill -KILL "$pid" && sleep 0.2; rm -rf "$1""#;
        let teardown = Teardown::new(stop, &[&folder]);
        let mysqld = Mysqld { engine, version, setup, folder: &folder, launcher, options };
        mysqld.create_data_folder();
        let port = free_port();
        let mut command = mysqld.server_command(host, port);
        let process = Process::spawn(command.stdout(Stdio::null()).stderr(Stdio::null()));
        let server = Self {
            engine,
            version: version.into(),
            host,
            port,
            folder,
            command: command.into(),
            process: process.into(),
            _teardown: teardown,
        };
        // The tests use MD5(), which MySQL 9 no longer has built in.
        if engine == Engine::Mysql && version == "9" {
            server.query("INSTALL COMPONENT 'file://component_classic_hashing'");
        }
        server
    }

    /// Makes this server a replica of `primary`, from the start of its binlog.
    pub fn follow(&self, primary: &Self) {
        let Self { host, port, .. } = primary;
        primary
            .query("CREATE USER IF NOT EXISTS replica; GRANT REPLICATION SLAVE ON *.* TO replica");
        self.query(&match self.engine {
            Engine::Mariadb => format!(
                "CHANGE MASTER TO master_host = '{host}', master_port = {port}, master_user = 'replica', master_use_gtid = slave_pos; START REPLICA"
            ),
            _ => format!(
                "CHANGE REPLICATION SOURCE TO source_host = '{host}', source_port = {port}, source_user = 'replica', source_auto_position = 1; START REPLICA"
            ),
        });
    }

    /// How many rows all of the server's sessions have stepped through, in tables and indexes.
    pub fn rows_read(&self) -> u64 {
        let counters = self.query("SHOW GLOBAL STATUS LIKE 'Handler_read%next'");
        counters.iter().map(|row| row.split_once('|').unwrap().1.parse::<u64>().unwrap()).sum()
    }

    /// Suspends the server process, which leaves its connections open.
    pub fn freeze(&self) {
        self.process.lock().unwrap().signal(Signal::STOP);
    }

    pub fn wake(&self) {
        self.process.lock().unwrap().signal(Signal::CONT);
    }

    /// Runs statements that must succeed, on a new superuser's connection.
    #[track_caller]
    fn query(&self, sql: &str) -> Vec<String> {
        match Connection::open(&self.folder).query(sql) {
            Ok(rows) => rows,
            Err(error) => panic!("{:?}: {sql}\n{error}", self.engine),
        }
    }
}

impl Restart for MysqlServer {
    fn restart(&self, stop: Stop, meanwhile: &dyn Fn(&Path)) {
        let mut process = self.process.lock().unwrap();
        process.signal(if stop == Stop::Clean { Signal::TERM } else { Signal::KILL });
        process.0.wait().unwrap();
        meanwhile(&self.folder.join("data"));
        *process = Process::spawn(&mut self.command.lock().unwrap());
        // Connecting waits until the server is ready.
        Connection::open(&self.folder);
    }

    fn process_id(&self) -> u32 {
        self.process.lock().unwrap().0.id()
    }
}

/// Dropping `process` kills the server, so the teardown must not kill whatever has that id by then.
impl Drop for MysqlServer {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.folder.join("pid"));
    }
}
