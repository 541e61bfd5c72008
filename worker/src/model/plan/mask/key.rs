//! The secret from which every mask but Nullify and Redact is computed.

use std::fmt;

use ring::hmac;

use crate::model::digest;

/// A shorter key can be found by trying.
const MIN_BYTES: usize = 16;

#[derive(Clone)]
pub struct MaskKey {
    key: hmac::Key,
    pub is_short: bool,
}

impl MaskKey {
    pub fn new(secret: &[u8]) -> Self {
        Self { key: hmac::Key::new(hmac::HMAC_SHA256, secret), is_short: secret.len() < MIN_BYTES }
    }

    /// Tells keys apart, and gives away no more about this one than any masked value does.
    pub fn fingerprint(&self) -> String {
        digest(&self.sign(&[]).as_slice())
    }

    /// The HMAC-SHA-256 of the parts, one after the other.
    pub(super) fn sign(&self, parts: &[&[u8]]) -> [u8; 32] {
        let mut context = hmac::Context::with_key(&self.key);
        for part in parts {
            context.update(part);
        }
        context.sign().as_ref().try_into().expect("SHA-256 has 32 bytes")
    }
}

impl PartialEq for MaskKey {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint() == other.fingerprint()
    }
}

impl fmt::Debug for MaskKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("MaskKey")
    }
}
