//! Certificates for tests of TLS.

use std::path::Path;
use std::process::Command;

use crate::host::{output, tool};

/// The options for a certificate that `ca.crt`, in the same folder, signs.
pub const SIGNED: &str = "-x509 -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE";

/// Writes `name.crt` and `name.key`. `options` are those of `openssl req`.
pub fn certificate(folder: &Path, name: &str, options: &str) {
    let arguments = format!(
        "req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key -out {name}.crt {options}"
    );
    output(Command::new(tool("openssl")).args(arguments.split_whitespace()).current_dir(folder));
}
