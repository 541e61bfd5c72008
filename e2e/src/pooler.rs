//! PgBouncer, in front of a server that asks for no password.

use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use tempfile::NamedTempFile;

use crate::host::is_root;
use crate::{Database, Worker, await_value, free_port, installed};

pub struct Pooler {
    pub port: u16,
    _process: Worker,
    _settings: NamedTempFile,
}

impl Pooler {
    /// `mode` is its `pool_mode`, which more lines of settings may follow.
    pub fn start(Database { server, user, .. }: &Database, mode: &str) -> Self {
        let (port, settings) = (free_port(), NamedTempFile::new().unwrap());
        let text = format!(
            "[databases]\n* = host=127.0.0.1 port={} user={user}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\nauth_type = any\npool_mode = {mode}",
            server.port
        );
        std::fs::write(&settings, text).unwrap();
        settings.as_file().set_permissions(PermissionsExt::from_mode(0o644)).unwrap();
        let mut command = Command::new(installed("clients/usr/sbin/pgbouncer"));
        command.env("LD_LIBRARY_PATH", installed("clients/usr/lib/x86_64-linux-gnu"));
        let process =
            Worker::start(command.args(is_root().then_some("--user=nobody")).arg(settings.path()));
        await_value("the pooler", || {
            TcpStream::connect(("127.0.0.1", port)).map_err(|_| process.log())
        });
        Self { port, _process: process, _settings: settings }
    }
}
