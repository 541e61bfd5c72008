//! A MySQL or MariaDB server in a temporary folder, and a database of its own on it.

use std::cell::RefCell;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, OnceLock};

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, OptsBuilder};
use rustix::process::Signal;
use tokio::runtime::Runtime;

use crate::host::{Teardown, free_port, installed, is_root, output};
use crate::{Cluster, Database, Engine, Process, Restart, Stop, Store, await_value};

pub struct MysqlServer {
    pub engine: Engine,
    /// Where the worker reaches it, with a password. The tests use its socket.
    pub host: &'static str,
    pub port: u16,
    folder: PathBuf,
    command: Mutex<Command>,
    process: Mutex<Process>,
    _teardown: Teardown,
}

impl MysqlServer {
    /// Neither is strict, nor in UTC, so a session that does not set its own ways shows.
    pub fn shared_source(engine: Engine) -> &'static Self {
        static SERVERS: [OnceLock<MysqlServer>; 3] = [const { OnceLock::new() }; 3];
        SERVERS[engine as usize]
            .get_or_init(|| Self::start(engine, &["--sql-mode=", "--default-time-zone=-03:00"]))
    }

    /// MariaDB allows LOAD DATA LOCAL by default, and MySQL does not.
    pub fn shared_target(engine: Engine) -> &'static Self {
        static SERVERS: [OnceLock<MysqlServer>; 3] = [const { OnceLock::new() }; 3];
        SERVERS[engine as usize]
            .get_or_init(|| Self::start(engine, &["--sql-mode=", "--default-time-zone=+05:30"]))
    }

    /// Set up as the manual says for a source. `options` are those of `mysqld`, and override that.
    pub fn start(engine: Engine, options: &[&str]) -> Self {
        Self::launch(engine, "127.0.0.1", &[], options)
    }

    /// A server that the cluster's workers can reach.
    pub fn beside(cluster: &Cluster, engine: Engine) -> Self {
        Self::launch(engine, cluster.host(), &cluster.launcher(), &[])
    }

    fn launch(engine: Engine, host: &'static str, launcher: &[String], options: &[&str]) -> Self {
        let folder = tempfile::Builder::new().prefix("penstock-mysql-").tempdir().unwrap().keep();
        let stop = r#"pid=$(cat "$1/pid") && kill -KILL "$pid" && sleep 0.2; rm -rf "$1""#;
        let teardown = Teardown::new(stop, &[&folder]);
        let command = |program: &str| {
            let mut command = Command::new("env");
            command.args(launcher).arg(installed(program)).args([
                "--no-defaults",
                "--innodb-buffer-pool-size=64M",
                "--innodb-flush-log-at-trx-commit=2",
                "--performance-schema=OFF",
            ]);
            command.arg(format!("--datadir={}/data", folder.display()));
            command.args(is_root().then_some("--user=root"));
            command.args(options.iter().filter(|option| option.starts_with("--lower-case")));
            // A server that starts removes the temporary tables that it finds.
            command.env("TMPDIR", &folder);
            if engine == Engine::Mariadb {
                command.arg(format!("--basedir={}", installed("mariadb/usr").display()));
                command.env("LD_LIBRARY_PATH", installed("mariadb/usr/lib/x86_64-linux-gnu"));
            }
            command
        };
        let version = std::env::var("MYSQL").unwrap_or("8.4".into());
        let (mut server, own) = if engine == Engine::Mysql {
            let program = &format!("mysql{version}/bin/mysqld");
            let install = ["--initialize-insecure", "--innodb-flush-method=nosync"];
            initialise(engine, options, &folder, command(program).args(install));
            let own = "--mysqlx=OFF --collation-server=utf8mb4_0900_ai_ci --gtid-mode=ON --enforce-gtid-consistency";
            (command(program), own)
        } else {
            let install = ["--auth-root-authentication-method=normal", "--skip-test-db"];
            initialise(
                engine,
                options,
                &folder,
                command("mariadb/usr/bin/mariadb-install-db").args(install),
            );
            (command("mariadb/usr/sbin/mariadbd"), "--binlog-format=ROW --log-slave-updates")
        };
        let port = free_port();
        server.args([
            "--character-set-server=utf8mb4",
            "--log-bin=log",
            "--sync-binlog=0",
            "--binlog-row-metadata=FULL",
        ]);
        server.args([
            format!("--bind-address={host}"),
            format!("--port={port}"),
            format!("--server-id={port}"),
        ]);
        server.arg("--skip-name-resolve").args(own.split(' ')).args(options).args(
            [("socket", "socket"), ("pid-file", "pid"), ("log-error", "errors.err")]
                .map(|(option, file)| format!("--{option}={}/{file}", folder.display())),
        );
        let process = Process::spawn(server.stdout(Stdio::null()).stderr(Stdio::null()));
        let server = Self {
            engine,
            host,
            port,
            folder,
            command: server.into(),
            process: process.into(),
            _teardown: teardown,
        };
        // The tests use MD5(), which it no longer has built in.
        if engine == Engine::Mysql && version == "9" {
            server.admin().run("INSTALL COMPONENT 'file://component_classic_hashing'");
        }
        server
    }

    /// Makes this server a replica of `primary`, from the start of its log.
    pub fn follow(&self, primary: &Self) {
        let Self { host, port, .. } = primary;
        primary
            .admin()
            .run("CREATE USER IF NOT EXISTS replica; GRANT REPLICATION SLAVE ON *.* TO replica");
        self.admin().run(&match self.engine {
            Engine::Mariadb => format!(
                "CHANGE MASTER TO master_host = '{host}', master_port = {port}, master_user = 'replica', master_use_gtid = slave_pos; START REPLICA"
            ),
            _ => format!(
                "CHANGE REPLICATION SOURCE TO source_host = '{host}', source_port = {port}, source_user = 'replica', source_auto_position = 1; START REPLICA"
            ),
        });
    }

    /// How many rows all its sessions have stepped through, in tables and indexes.
    pub fn rows_read(&self) -> u64 {
        let counters =
            self.admin().try_rows("SHOW GLOBAL STATUS LIKE 'Handler_read%next'").unwrap();
        counters.iter().map(|row| row.split_once('|').unwrap().1.parse::<u64>().unwrap()).sum()
    }

    /// Stops it dead, with its connections open.
    pub fn freeze(&self) {
        self.process.lock().unwrap().signal(Signal::STOP);
    }

    pub fn wake(&self) {
        self.process.lock().unwrap().signal(Signal::CONT);
    }

    /// A new superuser's connection, with no database.
    pub fn admin(&self) -> MysqlDatabase<'_> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let connection = self.connect(&runtime).into();
        MysqlDatabase { server: self, name: String::new(), connection, runtime }
    }

    fn connect(&self, runtime: &Runtime) -> Conn {
        let options = OptsBuilder::default()
            .socket(self.folder.join("socket").to_str())
            .user(Some("root"))
            .init(vec!["SET NAMES utf8mb4, time_zone = '+00:00'"]);
        let log = || fs::read_to_string(self.folder.join("errors.err"));
        await_value("the server", || {
            runtime.block_on(Conn::new(options.clone())).map_err(|error| (error, log()))
        })
    }
}

/// That takes seconds, so it is done once for each kind of server, and the others get a copy.
fn initialise(engine: Engine, options: &[&str], folder: &Path, install: &mut Command) {
    static TEMPLATES: [OnceLock<(PathBuf, Teardown)>; 6] = [const { OnceLock::new() }; 6];
    let folds_names = options.iter().any(|option| option.starts_with("--lower-case"));
    let (template, _) =
        TEMPLATES[engine as usize * 2 + usize::from(folds_names)].get_or_init(|| {
            let template =
                tempfile::Builder::new().prefix("penstock-mysql-").tempdir().unwrap().keep();
            let teardown = Teardown::new(r#"rm -rf "$1""#, &[&template]);
            output(install);
            fs::rename(folder.join("data"), template.join("data")).unwrap();
            // It holds the server's UUID.
            let _ = fs::remove_file(template.join("data/auto.cnf"));
            (template, teardown)
        });
    output(Command::new("cp").arg("-a").arg(template.join("data")).arg(folder));
}

impl Restart for MysqlServer {
    fn restart(&self, stop: Stop, meanwhile: &dyn Fn(&Path)) {
        let mut process = self.process.lock().unwrap();
        process.signal(if stop == Stop::Clean { Signal::TERM } else { Signal::KILL });
        process.0.wait().unwrap();
        meanwhile(&self.folder.join("data"));
        *process = Process::spawn(&mut self.command.lock().unwrap());
        self.admin();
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
    /// With the privileges that the manual gives a source user.
    pub fn source(server: &'a MysqlServer) -> Self {
        let database = Self::create(server, "SELECT, CREATE TEMPORARY TABLES");
        let xa = if server.engine == Engine::Mysql { ", XA_RECOVER_ADMIN" } else { "" };
        database.run(&format!(
            "GRANT REPLICATION SLAVE, REPLICATION CLIENT{xa} ON *.* TO {}",
            database.name
        ));
        database
    }

    /// With the privileges that the manual gives a target user.
    pub fn target(server: &'a MysqlServer) -> Self {
        Self::create(server, "SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, TRIGGER")
    }

    fn create(server: &'a MysqlServer, privileges: &str) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(1);
        let name = format!("db{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let database = MysqlDatabase { name: name.clone(), ..server.admin() };
        database.run(&format!(
            "CREATE DATABASE {name}; CREATE USER {name} IDENTIFIED BY '{}'; GRANT {privileges} ON {name}.* TO {name}; USE {name}",
            Database::PASSWORD
        ));
        database
    }

    /// A new superuser's connection to this database on `server`, once it is there.
    pub fn on<'b>(&self, server: &'b MysqlServer) -> MysqlDatabase<'b> {
        let database = MysqlDatabase { name: self.name.clone(), ..server.admin() };
        await_value("the database", || database.try_rows(&format!("USE {}", self.name)));
        database
    }

    pub fn admin(&self) -> Self {
        self.on(self.server)
    }
}

impl Store for MysqlDatabase<'_> {
    fn engine(&self) -> Engine {
        self.server.engine
    }

    fn url(&self) -> String {
        let MysqlServer { engine, host, port, .. } = self.server;
        format!("{}://{1}@{host}:{port}/{1}", format!("{engine:?}").to_lowercase(), self.name)
    }

    fn reconnect(&self) {
        let connection = self.server.connect(&self.runtime);
        self.connection.replace(connection);
        self.run(&format!("USE {}", self.name));
    }

    fn try_rows(&self, sql: &str) -> Result<Vec<String>, String> {
        let text = |row: mysql_async::Row| {
            let value = |at| row.get::<Option<String>, _>(at).unwrap().unwrap_or("NULL".into());
            (0..row.len()).map(value).collect::<Vec<_>>().join("|")
        };
        let connection = &mut *self.connection.borrow_mut();
        let rows = self.runtime.block_on(async {
            if sql.is_empty() {
                return Ok(Vec::new());
            }
            let (mut results, mut rows) = (connection.query_iter(sql).await?, Vec::new());
            while !results.is_empty() {
                rows.extend(results.map(text).await?);
            }
            results.drop_result().await.map(|()| rows)
        });
        rows.map_err(|error: mysql_async::Error| error.to_string())
    }
}
