//! Converts logged text from its column's character set to UTF-8, as the server does for a SELECT.

use super::bytes::little_endian;
use super::code_table::CodeTable;
use crate::model::Result;
use crate::mysql::session::Session;
use crate::mysql::text_form;

pub enum Charset {
    Utf8,
    /// A code unit has `width` bytes. If `pairs` is set, two surrogates make one character.
    Wide {
        width: usize,
        big_endian: bool,
        pairs: bool,
    },
    /// Any character set that is not Unicode.
    Table(CodeTable),
}

impl Charset {
    pub async fn load(session: &mut Session, name: &str) -> Result<Self> {
        Ok(match name {
            "ucs2" => Self::Wide { width: 2, big_endian: true, pairs: false },
            "utf16" | "utf16le" => {
                Self::Wide { width: 2, big_endian: name == "utf16", pairs: true }
            }
            "utf32" => Self::Wide { width: 4, big_endian: true, pairs: false },
            "utf8mb4" | "utf8mb3" | "utf8" => Self::Utf8,
            _ => Self::Table(CodeTable::load(session, name).await?),
        })
    }

    pub fn to_utf8(&self, text: &[u8], out: &mut Vec<u8>) {
        match *self {
            Self::Utf8 => out.extend(text),
            Self::Table(ref table) => {
                table.characters(text).for_each(|character| put(out, character.into()));
            }
            Self::Wide { width, big_endian, pairs } => {
                let unit = |bytes: &[u8]| {
                    if big_endian {
                        text_form::big_endian(bytes) as u32
                    } else {
                        little_endian(bytes) as u32
                    }
                };
                let mut units = text.chunks(width).map(unit).peekable();
                while let Some(first) = units.next() {
                    let is_pair =
                        |second: &u32| pairs && first >> 10 == 0x36 && second >> 10 == 0x37;
                    let joined = |second: u32| 0x10000 + ((first & 0x3ff) << 10 | second & 0x3ff);
                    put(out, units.next_if(is_pair).map_or(first, joined));
                }
            }
        }
    }
}

fn put(out: &mut Vec<u8>, code: u32) {
    match char::from_u32(code) {
        Some(character) => out.extend(character.encode_utf8(&mut [0; 4]).as_bytes()),
        // The server encodes a lone surrogate like any other code point.
        None => out.extend(
            [0xe0 | code >> 12, 0x80 | code >> 6 & 0x3f, 0x80 | code & 0x3f].map(|byte| byte as u8),
        ),
    }
}
