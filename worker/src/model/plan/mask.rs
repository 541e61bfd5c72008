//! What the target gets in place of a masked value.

use std::fmt;

use penstock_crds::Mask;
use ring::hmac;

use super::json::portable_text;
use crate::model::{Cell, Column, Kind, RowBuffer, ValueType, digest};

const REDACTED: &str = "[redacted]";
const HASH_CHARS: usize = 64;

#[derive(Clone)]
pub struct MaskKey(hmac::Key);

impl MaskKey {
    pub fn new(secret: &[u8]) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, secret))
    }

    /// Tells keys apart, and gives away no more about this one than any masked value does.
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

/// Returns the column as the target sees it. `text_type` gives the source's own type for text of so many
/// characters.
pub fn masked_column(
    column: &Column,
    mask: Option<Mask>,
    text_type: fn(u32) -> ValueType,
) -> Column {
    let chars = match mask {
        None => return column.clone(),
        Some(Mask::Nullify) => return Column { nullable: true, ..column.clone() },
        Some(Mask::Hash) => HASH_CHARS as u32,
        Some(Mask::Redact) => REDACTED.len() as u32,
    };
    Column {
        value_type: text_type(chars).into(),
        kind: Kind::Text { max_chars: Some(chars) },
        collation: None,
        generated: false,
        ..column.clone()
    }
}

/// Adds the masked form of a cell to the row that `buffer` is building.
pub fn push_masked(
    mask: Mask,
    key: Option<&MaskKey>,
    column: &Column,
    cell: Cell,
    buffer: &mut RowBuffer,
) {
    match (mask, cell, key) {
        (Mask::Hash | Mask::Redact, Cell::Null | Cell::Absent, _) => buffer.push(cell),
        (Mask::Redact, Cell::Value(_), _) => buffer.push(Cell::Value(REDACTED.as_bytes())),
        (Mask::Hash, Cell::Value(value), Some(MaskKey(key))) => {
            let mut digits = [0; HASH_CHARS];
            hex::encode_to_slice(hmac::sign(key, portable_text(column, value)), &mut digits)
                .expect("there is room for two digits for each byte");
            buffer.push(Cell::Value(&digits));
        }
        // No plan hashes without a key. If one did, NULL would leak nothing.
        (Mask::Nullify, ..) | (Mask::Hash, Cell::Value(_), None) => buffer.push(Cell::Null),
    }
}
