//! PgBouncer, in front of a server that asks for no password.

use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use tempfile::NamedTempFile;

use super::database::Database;
use crate::host::{free_port, installed, is_root};
use crate::wait::await_value;
use crate::worker::Worker;

pub struct Pooler {
    pub port: u16,
    _process: Worker,
    _settings: NamedTempFile,
}

impl Pooler {
    /// `mode` is PgBouncer's `pool_mode`, and may be followed by more lines of settings.
    pub fn start(Database { server, user, .. }: &Database, mode: &str) -> Self {
        let port = free_port();
        let settings = NamedTempFile::new().unwrap();
        let text = format!(
            "[databases]\n* = host=127.0.0.1 port={} user={user}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\nauth_type = any\npool_mode = {mode}",
            server.port
        );
        std::fs::write(&settings, text).unwrap();
        settings.as_file().set_permissions(PermissionsExt::from_mode(0o644)).unwrap();
        let mut command = Command::new(installed("clients/usr/sbin/pgbouncer"));
        command.env("LD_LIBRARY_PATH", installed("clients/usr/lib/x86_64-linux-gnu"));
        if is_root() {
            command.arg("--user=nobody");
        }
        let process = Worker::start(command.arg(settings.path()));
        await_value("the pooler", || {
            TcpStream::connect(("127.0.0.1", port)).map_err(|_| process.log())
        });
        Self { port, _process: process, _settings: settings }
    }
}
