//! What the contenders on PostgreSQL share: server settings, a publication and empty targets.

use std::process::Command;

use penstock_e2e::{Database, Server, Store, output, tool};

/// The retry interval keeps a subscription from waiting five seconds before it starts.
pub const SETTINGS: &str =
    "shared_buffers = 512MB\nmax_wal_size = 8GB\nwal_retrieve_retry_interval = 10ms";

/// The publication of every table, which all contenders but Penstock use.
pub const PUBLICATION: &str = "others";

/// A new database on `server` with the source's tables, empty.
pub fn target_like<'a>(source: &Database, server: &'a Server) -> Database<'a> {
    let target = Database::target(server).admin();
    let mut dump = Command::new(tool("pg_dump"));
    dump.args(
        "--schema-only --no-owner --no-privileges --no-publications --username=postgres".split(' '),
    );
    dump.arg("--host").arg(&source.server.folder).arg(format!("--port={}", source.server.port));
    let schema = output(dump.arg(&source.name));
    let statements = schema.lines().filter(|line| !line.starts_with('\\'));
    target.admin().run(&Vec::from_iter(statements).join("\n"));
    target
}
