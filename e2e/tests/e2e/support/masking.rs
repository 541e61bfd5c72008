//! Computes the expected result of a `Hash` mask with OpenSSL, independently of the worker.

use std::process::Command;

use penstock_e2e::{Database, output, tool};

/// The part of a spec that names the key for `Hash` masks.
pub const MASK_KEY: &str = "maskKeySecretRef: {name: db, key: password}";

/// The hash of `text` under the key that [`MASK_KEY`] names.
pub fn hash(text: &str) -> String {
    hmac(Database::PASSWORD, text)
}

pub fn hmac(key: &str, text: &str) -> String {
    let script = r#"printf %s "$2" | "$0" dgst -sha256 -hmac "$1" -r"#;
    output(Command::new("sh").args(["-c", script]).arg(tool("openssl")).args([key, text]))[..64]
        .into()
}
