//! A PostgreSQL server in a temporary folder.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::cluster::Cluster;
use crate::host::{Teardown, free_port, installed, is_root, output};
use crate::restart::{Restart, Stop};

/// These are safe for tests, which crash servers but never the machine.
const FAST_SETTINGS: &str = "fsync = off\nshared_buffers = 64MB\nwal_writer_delay = 20ms";

const NEWEST_MAJOR: u32 = 18;

pub struct Server {
    /// The address at which the worker signs in with a password. The tests use the Unix socket.
    pub host: &'static str,
    pub port: u16,
    pub folder: PathBuf,
    /// The prefix of the commands that start the server.
    launcher: Vec<String>,
    pub major: u32,
    /// The installation to run, if it is not the plain one of that version.
    installation: Option<&'static str>,
    _teardown: Teardown,
}

impl Server {
    pub fn shared_source() -> &'static Self {
        static SERVER: LazyLock<Server> = LazyLock::new(|| Server::start(""));
        &SERVER
    }

    pub fn shared_target() -> &'static Self {
        static SERVER: LazyLock<Server> = LazyLock::new(|| Server::start(""));
        &SERVER
    }

    /// `settings` are lines of `postgresql.conf`.
    pub fn start(settings: &str) -> Self {
        Self::durable(&format!("{FAST_SETTINGS}\n{settings}"))
    }

    pub fn of_version(major: u32, settings: &str) -> Self {
        Self { major, ..Self::empty("127.0.0.1", Vec::new()) }
            .initialise(&format!("{FAST_SETTINGS}\n{settings}"))
    }

    /// Starts a server that also has the locale `ja_JP.UTF-8`.
    pub fn with_locales() -> Self {
        let path = format!("LOCPATH={}:/usr/lib/locale", installed("locales").display());
        Self::empty("127.0.0.1", vec!["env".into(), path]).initialise(FAST_SETTINGS)
    }

    /// Starts a server that has pgvector and PostGIS. Only `make matrix` installs those.
    pub fn with_extensions() -> Self {
        let empty = Self::empty("127.0.0.1", Vec::new());
        Self { major: NEWEST_MAJOR, installation: Some("extensions"), ..empty }
            .initialise(FAST_SETTINGS)
    }

    /// Lets anybody on this machine in, for workers that have no mounted Secrets.
    pub fn trusting(self) -> Self {
        self.write(
            "pg_hba.conf",
            "local all all trust\nlocal replication all trust\nhost all all 127.0.0.1/32 trust\n",
        );
        self.control(&["restart"]);
        self
    }

    /// Starts a server that flushes to disk, as in production.
    pub fn durable(settings: &str) -> Self {
        Self::empty("127.0.0.1", Vec::new()).initialise(settings)
    }

    /// A server that the cluster's workers can reach.
    pub fn beside(cluster: &Cluster) -> Self {
        Self::empty(cluster.host(), cluster.launcher()).initialise(FAST_SETTINGS)
    }

    fn empty(host: &'static str, launcher: Vec<String>) -> Self {
        let folder = tempfile::Builder::new().prefix("penstock-pg-").tempdir().unwrap().keep();
        let stop = r#"pid=$(head -n 1 "$1/data/postmaster.pid") && kill -QUIT "$pid" &&
                      while [ -e "$1/data/postmaster.pid" ] && kill -0 "$pid"; do sleep 0.05; done; rm -rf "$1""#;
        let server = Self {
            host,
            port: free_port(),
            launcher,
            installation: None,
            major: std::env::var("POSTGRES").map_or(NEWEST_MAJOR, |major| major.parse().unwrap()),
            _teardown: Teardown::new(stop, &[&folder]),
            folder,
        };
        server.chown_to_server(&server.folder);
        server
    }

    fn initialise(self, settings: &str) -> Self {
        let options = [
            "--no-sync",
            "--username=postgres",
            "--encoding=UTF8",
            "--locale=C.UTF-8",
            "--auth-local=trust",
            "--auth-host=scram-sha-256",
        ];
        output(self.command("initdb").args(options));
        self.append("pg_hba.conf", "host all all samenet scram-sha-256");
        let common = "wal_level = logical\nmax_replication_slots = 64\nmax_wal_senders = 64\nmax_connections = 200";
        let fast_sign_in = if self.major >= 16 { "scram_iterations = 16" } else { "" };
        self.append("postgresql.conf", &format!("{common}\n{fast_sign_in}\n{settings}"));
        self.launch()
    }

    /// A standby of this server.
    pub fn standby(&self) -> Self {
        let standby = Self { major: self.major, ..Self::empty(self.host, self.launcher.clone()) };
        let options = [
            "--write-recovery-conf",
            "--checkpoint=fast",
            "--no-sync",
            "--username=postgres",
            "--pgdata=data",
        ];
        output(
            standby
                .command("pg_basebackup")
                .args(options)
                .arg("--host")
                .arg(&self.folder)
                .arg(format!("--port={}", self.port)),
        );
        standby.launch()
    }

    /// Starts a copy, as if from a disk snapshot, that differs only in its address.
    pub fn twin(&self) -> Self {
        let twin =
            Self { major: self.major, port: self.port, ..Self::empty("127.0.0.2", Vec::new()) };
        self.restart(Stop::Clean, &|data| {
            output(Command::new("cp").arg("-a").args([data, &twin.folder]));
        });
        twin.launch()
    }

    fn launch(self) -> Self {
        let address = format!(
            "listen_addresses = '{}'\nport = {}\nunix_socket_directories = '{}'",
            self.host,
            self.port,
            self.folder.display()
        );
        self.append("postgresql.conf", &address);
        self.control(&["start"]);
        self
    }

    /// Runs `pg_ctl`.
    pub fn control(&self, arguments: &[&str]) {
        output(self.command("pg_ctl").args(["--wait", "--log=log"]).args(arguments));
    }

    /// Writes a file in the data folder that only the server may read.
    pub fn write(&self, name: &str, text: &str) {
        let path = self.folder.join("data").join(name);
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        self.chown_to_server(&path);
    }

    /// Adds lines to a file in the data folder.
    pub fn append(&self, name: &str, lines: &str) {
        let existing = fs::read_to_string(self.folder.join("data").join(name)).unwrap();
        self.write(name, &format!("{existing}{lines}\n"));
    }

    /// A superuser's connection.
    pub fn connect(&self, database: &str) -> postgres::Client {
        let mut config = postgres::Config::new();
        config
            .host_path(&self.folder)
            .port(self.port)
            .user("postgres")
            .dbname(database)
            .connect(postgres::NoTls)
            .unwrap()
    }

    /// The folder of the server's programs.
    pub fn programs(&self) -> PathBuf {
        let plain = if self.major == NEWEST_MAJOR {
            "conda".into()
        } else {
            format!("postgres{}", self.major)
        };
        installed(&format!("{}/bin", self.installation.unwrap_or(&plain)))
    }

    fn command(&self, name: &str) -> Command {
        self.as_owner(&self.programs().join(name))
    }

    /// A command that runs as the owner of the data folder. PostgreSQL refuses to run as root, so root
    /// runs the program as `nobody`.
    pub fn as_owner(&self, program: &Path) -> Command {
        let mut words = self.launcher.clone();
        if is_root() {
            let nobody = "setpriv --reuid=65534 --regid=65534 --clear-groups";
            words.extend(nobody.split(' ').map(String::from));
        }
        words.push(program.display().to_string());
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(&self.folder).env("PGDATA", self.folder.join("data"));
        command
    }

    fn chown_to_server(&self, path: &Path) {
        if is_root() {
            std::os::unix::fs::chown(path, Some(65534), Some(65534)).unwrap();
        }
    }
}

impl Restart for Server {
    fn restart(&self, stop: Stop, meanwhile: &dyn Fn(&Path)) {
        self.control(&["stop", "--mode", if stop == Stop::Clean { "fast" } else { "immediate" }]);
        meanwhile(&self.folder.join("data"));
        self.control(&["start"]);
    }

    fn process_id(&self) -> u32 {
        let file = fs::read_to_string(self.folder.join("data/postmaster.pid")).unwrap();
        file.lines().next().unwrap().parse().unwrap()
    }
}
