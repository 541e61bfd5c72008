//! Converts logged text from its column's character set to UTF-8, as the server does for a SELECT.

use mysql_async::Row;

use super::bytes::little_endian;
use crate::model::Result;
use crate::mysql::session::Session;
use crate::mysql::text_form;

const UNICODE: [&str; 7] = ["utf8mb4", "utf8mb3", "utf8", "ucs2", "utf16", "utf16le", "utf32"];

pub enum Charset {
    Utf8,
    /// A code unit has `width` bytes. If `pairs` is set, two surrogates make one character.
    Wide {
        width: usize,
        big_endian: bool,
        pairs: bool,
    },
    /// The character for each byte, as the server gave it.
    Table(Vec<char>),
}

impl Charset {
    /// Returns the names of the Unicode encodings and of all the server's single-byte character sets.
    pub async fn supported(session: &mut Session) -> Result<Vec<String>> {
        let sql = "SELECT character_set_name FROM information_schema.character_sets WHERE maxlen = 1 AND character_set_name <> 'binary'";
        let names: Vec<String> = session.query(sql).await?;
        Ok(names.into_iter().chain(UNICODE.map(String::from)).collect())
    }

    /// `name` must be one of [`Charset::supported`].
    pub async fn load(session: &mut Session, name: &str) -> Result<Self> {
        Ok(match name {
            "ucs2" => Self::Wide { width: 2, big_endian: true, pairs: false },
            "utf16" | "utf16le" => {
                Self::Wide { width: 2, big_endian: name == "utf16", pairs: true }
            }
            "utf32" => Self::Wide { width: 4, big_endian: true, pairs: false },
            _ if UNICODE.contains(&name) => Self::Utf8,
            _ => {
                let convert =
                    |byte| format!("CONVERT(CONVERT(X'{byte:02x}' USING {name}) USING utf8mb4)");
                let row: Row = session
                    .one(&format!("SELECT {}", Vec::from_iter((0..=255u8).map(convert)).join(", ")))
                    .await?;
                let character = |byte| row.get::<Option<String>, _>(byte).flatten()?.chars().next();
                Self::Table((0..256).map(|byte| character(byte).unwrap_or('?')).collect())
            }
        })
    }

    pub fn to_utf8(&self, text: &[u8], out: &mut Vec<u8>) {
        match *self {
            Self::Utf8 => out.extend(text),
            Self::Table(ref table) => {
                for &byte in text {
                    put(out, table[usize::from(byte)].into());
                }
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
