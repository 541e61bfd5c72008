//! The characters of a character set that is not Unicode, such as latin1, gbk or sjis.
//!
//! The table is read from the server, because its conversions differ in places from every library's.

use foldhash::HashMap;

use crate::model::Result;
use crate::mysql::session::Session;
use crate::mysql::sql::identifier;
use crate::mysql::text_form::big_endian;

/// The server converts a code that has no character to this.
const UNKNOWN: char = '?';

/// Each entry has the length of a code, how many codes to try, and the SQL for code number `n`.
const CANDIDATES: [(usize, u32, &str); 4] = [
    (1, 0x100, "n"),
    (2, 0x8000, "32768 + n"),
    // In ujis and eucjpms, such a code starts with 8F.
    (3, 0x8000, "143 * 65536 + 32768 + n"),
    // These are gb18030's codes up to 84 39 FE 39, which include those for the first plane of Unicode.
    (
        4,
        50_400,
        "(129 + n DIV 12600) * 16777216 + (48 + n DIV 1260 % 10) * 65536 + (129 + n DIV 10 % 126) * 256 + 48 + n % 10",
    ),
];

/// From this code on, gb18030 has the other planes in order. That is too many to ask the server for.
const FIRST_SUPPLEMENTARY: [u8; 4] = [0x90, 0x30, 0x81, 0x30];

pub struct CodeTable {
    /// The character of each byte that starts no longer code.
    single: Vec<char>,
    /// The characters of the longer codes, each of which is read as a big-endian number.
    longer: HashMap<u64, char>,
    is_gb18030: bool,
}

impl CodeTable {
    pub async fn load(session: &mut Session, name: &str) -> Result<Self> {
        let sql =
            "SELECT maxlen FROM information_schema.character_sets WHERE character_set_name = ?";
        let longest: usize = session.rows(sql, (name,)).await?.pop().unwrap_or(1);
        let mut table = Self {
            single: vec![UNKNOWN; 256],
            longer: HashMap::default(),
            is_gb18030: name == "gb18030",
        };
        for (length, count, code) in CANDIDATES.into_iter().take(longest) {
            for (code, text) in session.query::<(u64, String)>(&query(name, count, code)).await? {
                let character = text.chars().next().unwrap_or(UNKNOWN);
                if length == 1 {
                    table.single[usize::from(code as u8)] = character;
                } else {
                    table.longer.insert(code, character);
                }
            }
        }
        Ok(table)
    }

    pub fn characters(&self, mut text: &[u8]) -> impl Iterator<Item = char> {
        std::iter::from_fn(move || {
            let first = *text.first()?;
            let may_be_longer = !first.is_ascii() && !self.longer.is_empty();
            let longer = if may_be_longer { self.longer_code(text) } else { None };
            let (character, length) = longer.unwrap_or((self.single[usize::from(first)], 1));
            text = &text[length..];
            Some(character)
        })
    }

    /// Returns the character that `text` starts with, and the length of its code.
    fn longer_code(&self, text: &[u8]) -> Option<(char, usize)> {
        for length in (2..=text.len().min(4)).rev() {
            if let Some(&character) = self.longer.get(&big_endian(&text[..length])) {
                return Some((character, length));
            }
        }
        let number = gb18030_number(*text.first_chunk().filter(|_| self.is_gb18030)?)?;
        let offset = number.checked_sub(gb18030_number(FIRST_SUPPLEMENTARY)?);
        Some((offset.and_then(|offset| char::from_u32(0x10000 + offset)).unwrap_or(UNKNOWN), 4))
    }
}

/// Numbers the four-byte codes of gb18030 in order. Returns `None` if the bytes are no such code.
fn gb18030_number(code: [u8; 4]) -> Option<u32> {
    let [first @ 0x81..=0xfe, second @ b'0'..=b'9', third @ 0x81..=0xfe, fourth @ b'0'..=b'9'] =
        code
    else {
        return None;
    };
    let [first, second, third, fourth] =
        [first - 0x81, second - b'0', third - 0x81, fourth - b'0'].map(u32::from);
    Some(((first * 10 + second) * 126 + third) * 10 + fourth)
}

/// Builds the query for those of `count` codes that are one whole character, each with that character.
fn query(charset: &str, count: u32, code: &str) -> String {
    let digits =
        Vec::from_iter((0..16).map(|digit| format!("SELECT {digit} AS d"))).join(" UNION ALL ");
    let places = Vec::from_iter(["a", "b", "c", "e"].map(|place| format!("({digits}) AS {place}")))
        .join(", ");
    let numbers = format!("SELECT a.d * 4096 + b.d * 256 + c.d * 16 + e.d AS n FROM {places}");
    let text = format!("CHAR(code USING {})", identifier(charset));
    format!(
        "SELECT code, CONVERT({text} USING utf8mb4)
         FROM (SELECT {code} AS code FROM ({numbers}) AS numbers WHERE n < {count}) AS codes
         WHERE HEX(LEFT({text}, 1)) = HEX(CHAR(code))"
    )
}
