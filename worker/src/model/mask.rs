//! What the target gets in place of a masked value.

use std::fmt;

use penstock_crds::Mask;
use ring::hmac;

use super::{Cell, Column, Kind, Plan, Row, RowBuffer, digest};

const REDACTED: &str = "[redacted]";
const HASH_CHARS: usize = 64;

#[derive(Clone)]
pub struct MaskKey(hmac::Key);

impl MaskKey {
    pub fn new(secret: &[u8]) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, secret))
    }

    /// Tells keys apart, and no more about this one than any hash does.
    pub fn fingerprint(&self) -> String {
        digest(&hmac::sign(&self.0, b"").as_ref())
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

impl Column {
    /// The column as its target sees it. `text` makes the source's own type for so many characters.
    pub(super) fn under(&self, mask: Option<Mask>, text: fn(u32) -> super::ValueType) -> Self {
        let chars = match mask {
            None => return self.clone(),
            Some(Mask::Nullify) => return Self { nullable: true, ..self.clone() },
            Some(Mask::Hash) => HASH_CHARS,
            Some(Mask::Redact) => REDACTED.len(),
        } as u32;
        Self {
            value_type: text(chars),
            kind: Kind::Text { max_chars: Some(chars) },
            collation: None,
            generated: false,
            ..self.clone()
        }
    }
}

impl Plan {
    pub fn mask(&self, at: usize) -> Option<Mask> {
        self.settings[at].mask
    }

    /// Whether the target gets the values of this column as they are.
    pub fn reveals(&self, column: &str) -> bool {
        self.position(column).is_some_and(|at| self.mask(at).is_none())
    }

    pub fn has_masks(&self) -> bool {
        self.settings.iter().any(|setting| setting.mask.is_some())
    }

    pub fn hashed(&self) -> impl Iterator<Item = &Column> {
        (0..self.width).filter(|&at| self.mask(at) == Some(Mask::Hash)).map(|at| &self.carried[at])
    }

    pub fn masked(&self, row: &Row, buffer: &mut RowBuffer) -> Row {
        for (at, cell) in row.cells().enumerate() {
            let mut digits = [0; HASH_CHARS];
            buffer.push(match (self.mask(at), cell, &self.mask_key) {
                (None, cell, _)
                | (Some(Mask::Hash | Mask::Redact), cell @ (Cell::Null | Cell::Absent), _) => cell,
                (Some(Mask::Redact), ..) => Cell::Value(REDACTED.as_bytes()),
                (Some(Mask::Hash), Cell::Value(value), Some(MaskKey(key))) => {
                    let hash = hmac::sign(key, self.carried[at].text(value));
                    hex::encode_to_slice(hash, &mut digits)
                        .expect("there is room for two digits a byte");
                    Cell::Value(&digits)
                }
                (Some(Mask::Nullify | Mask::Hash), ..) => Cell::Null,
            });
        }
        buffer.finish()
    }
}
