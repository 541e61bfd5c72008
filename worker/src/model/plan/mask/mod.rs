//! What the target gets in place of a masked value.

mod key;
mod realistic;
mod scramble;
#[cfg(test)]
mod tests;

pub use key::MaskKey;
use penstock_crds::{ColumnSpec, Mask};

use super::json::portable_text;
use crate::model::{Cell, Column, Kind, RowBuffer, ValueType};

const REDACTED: &str = "[redacted]";
const HASH_CHARS: usize = 64;

/// The types of both engines that hold text and nothing else.
const TEXT_TYPES: [&str; 8] =
    ["text", "varchar", "bpchar", "citext", "char", "tinytext", "mediumtext", "longtext"];

pub fn needs_key(mask: Mask) -> bool {
    !matches!(mask, Mask::Nullify | Mask::Redact)
}

/// Returns the column as the target sees it, or else what is wrong and how to fix that. `text_type` gives
/// the source's own type for text of so many characters.
pub fn masked_column(
    column: &Column,
    setting: &ColumnSpec,
    text_type: fn(u32) -> ValueType,
) -> Result<Column, (String, String)> {
    let as_text = |chars: u32| Column {
        value_type: text_type(chars).into(),
        kind: Kind::Text { max_chars: Some(chars) },
        collation: None,
        generated: false,
        ..column.clone()
    };
    let Some(mask) = setting.mask else { return Ok(column.clone()) };
    let chars = match mask {
        Mask::Nullify => return Ok(Column { nullable: true, ..column.clone() }),
        Mask::Hash => return Ok(as_text(HASH_CHARS as u32)),
        Mask::Redact => return Ok(as_text(REDACTED.len() as u32)),
        Mask::Email => realistic::EMAIL_CHARS,
        Mask::FirstName => realistic::FIRST_NAME_CHARS,
        Mask::LastName => realistic::LAST_NAME_CHARS,
        Mask::FullName => realistic::FULL_NAME_CHARS,
        Mask::Phone => realistic::PHONE_CHARS,
        Mask::Scramble => 0,
    };

    // A realistic value goes into the application's own type. A domain's check might refuse it.
    let base = column.value_type.base();
    let type_name = base.name.name.split('(').next().unwrap_or_default().to_lowercase();
    if !TEXT_TYPES.contains(&type_name.as_str()) {
        return Err((
            format!("mask {mask:?} needs a text column, and this one has type {}", base.declaration),
            "Use mask Hash, Redact or Nullify. Or give the column an expression that turns it into text.".into(),
        ));
    }
    let is_too_short = column.kind.max_chars().is_some_and(|max| max < chars);
    if chars > 0 && setting.target_type.is_some() {
        Ok(as_text(chars))
    } else if is_too_short {
        Err((
            format!(
                "mask {mask:?} gives up to {chars} characters, which do not fit the type {}",
                base.declaration
            ),
            format!(
                "Add type: varchar({chars}) beside the mask in tables[].columns, or use mask Scramble."
            ),
        ))
    } else {
        Ok(Column { value_type: base.clone().into(), generated: false, ..column.clone() })
    }
}

/// Adds the masked form of a cell to the row that `buffer` is building. The columns are the source's, and
/// the one that [`masked_column`] has made of it.
pub fn push_masked(
    mask: Mask,
    key: Option<&MaskKey>,
    [source, written]: [&Column; 2],
    cell: Cell,
    buffer: &mut RowBuffer,
) {
    let (value, key) = match (mask, cell, key) {
        (Mask::Nullify, ..) => return buffer.push(Cell::Null),
        (_, Cell::Null | Cell::Absent, _) => return buffer.push(cell),
        (Mask::Redact, ..) => return buffer.push(Cell::Value(REDACTED.as_bytes())),
        (_, Cell::Value(value), Some(key)) => (portable_text(source, value), key),
        // No plan lacks a key that it needs. If one did, NULL would leak nothing.
        (_, Cell::Value(_), None) => return buffer.push(Cell::Null),
    };
    let mut text = masked_text(mask, key, value);
    if written.value_type.padded {
        // The target would pad the value, and then seem to have another.
        let chars = written.kind.max_chars().unwrap_or_default() as usize;
        text = format!("{text:chars$}");
    }
    buffer.push(Cell::Value(text.as_bytes()));
}

fn masked_text(mask: Mask, key: &MaskKey, value: &[u8]) -> String {
    match mask {
        Mask::Hash => hex::encode(key.sign(&[value])),
        // Applications use the empty string for "none", which is no secret.
        _ if value.is_empty() => String::new(),
        Mask::Email => realistic::email(key, value),
        Mask::FirstName => realistic::first_name(key, value),
        Mask::LastName => realistic::last_name(key, value),
        Mask::FullName => realistic::full_name(key, value),
        Mask::Phone => realistic::phone(key, value),
        Mask::Scramble => scramble::scramble(key, &String::from_utf8_lossy(value)),
        Mask::Nullify | Mask::Redact => unreachable!("these masks do not look at the value"),
    }
}
