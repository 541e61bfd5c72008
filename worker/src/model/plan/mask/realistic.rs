//! Made-up names, e-mail addresses and phone numbers.
//!
//! What a key and a value give is a stored format, so not even the order of a list may change. Addresses and
//! numbers are from ranges that are reserved for examples, so a staging system reaches nobody.

use super::key::MaskKey;

pub const FIRST_NAME_CHARS: u32 = 7;
pub const LAST_NAME_CHARS: u32 = 8;
pub const FULL_NAME_CHARS: u32 = FIRST_NAME_CHARS + 1 + LAST_NAME_CHARS;
pub const EMAIL_CHARS: u32 = FULL_NAME_CHARS + 1 + TAG_CHARS as u32 + DOMAIN.len() as u32;
pub const PHONE_CHARS: u32 = 12;

const DOMAIN: &str = "@example.org";
/// With the two names, an address has 78 bits. The chance that any two of a billion are alike is 1 in 600,000.
const TAG_CHARS: usize = 13;
const TAG_ALPHABET: &[u8; 32] = b"abcdefghijklmnopqrstuvwxyz234567";

#[rustfmt::skip]
const FIRST_NAMES: [&str; 96] = [
    "Aaron", "Abigail", "Adam", "Adrian", "Aisha", "Alan", "Alice", "Amara", "Amir", "Ana",
    "Andre", "Anika", "Arjun", "Astrid", "Bianca", "Boris", "Bruno", "Camila", "Carlos", "Carmen",
    "Chen", "Chloe", "Clara", "Daniel", "Daria", "David", "Diego", "Elena", "Elias", "Emma",
    "Erik", "Esther", "Farah", "Felix", "Fiona", "Gabriel", "Grace", "Hana", "Hassan", "Helen",
    "Hugo", "Ines", "Ingrid", "Isaac", "Ivan", "Jamal", "James", "Jana", "Jonas", "Julia",
    "Kai", "Karim", "Keiko", "Kofi", "Lars", "Laura", "Leila", "Leo", "Liam", "Lina",
    "Lucas", "Maya", "Mateo", "Mei", "Milan", "Mina", "Nadia", "Naomi", "Nina", "Noah",
    "Nora", "Olga", "Oliver", "Omar", "Oscar", "Pablo", "Paula", "Peter", "Priya", "Rafael",
    "Ravi", "Rosa", "Ruth", "Samuel", "Sara", "Simon", "Sofia", "Tariq", "Tessa", "Thomas",
    "Vera", "Victor", "Wei", "Yara", "Yusuf", "Zoe",
];
#[rustfmt::skip]
const LAST_NAMES: [&str; 96] = [
    "Abbott", "Adams", "Ahmed", "Alvarez", "Baker", "Banerjee", "Bauer", "Becker", "Bennett",
    "Berg", "Brooks", "Campbell", "Carter", "Castillo", "Chandra", "Chang", "Clarke", "Cohen",
    "Collins", "Costa", "Cruz", "Davies", "Diaz", "Dubois", "Duncan", "Edwards", "Evans",
    "Ferrari", "Fischer", "Fleming", "Flores", "Foster", "Garcia", "Gomez", "Graham", "Gupta",
    "Haddad", "Hansen", "Harris", "Hayes", "Hoffman", "Holm", "Hughes", "Ibrahim", "Ito",
    "Ivanov", "Jansen", "Jensen", "Kaplan", "Keller", "Kelly", "Khan", "Kim", "Kowalski",
    "Kumar", "Lambert", "Larsen", "Lee", "Lopez", "Marino", "Martin", "Mendez", "Mensah",
    "Meyer", "Moreau", "Morgan", "Murphy", "Nakamura", "Nguyen", "Nielsen", "Novak", "Okafor",
    "Olsen", "Ortiz", "Palmer", "Park", "Patel", "Pereira", "Petrov", "Quinn", "Ramos",
    "Reyes", "Rossi", "Santos", "Sato", "Schmidt", "Shah", "Silva", "Singh", "Tanaka",
    "Torres", "Vargas", "Wagner", "Walsh", "Wong", "Young",
];

/// The random bytes that one mask has for one value.
struct Draw([u8; 32]);

impl Draw {
    /// Returns the first result of `make` that is not the value itself. `sort` keeps the masks' draws apart.
    fn other_than(
        key: &MaskKey,
        sort: &str,
        value: &[u8],
        make: impl Fn(Self) -> String,
    ) -> String {
        let attempt =
            |attempt: u8| make(Self(key.sign(&[b"\xff", sort.as_bytes(), &[attempt], value])));
        let is_other =
            |result: &String| !result.as_bytes().eq_ignore_ascii_case(value.trim_ascii());
        (0..=u8::MAX).map(attempt).find(is_other).unwrap_or_default()
    }

    /// A number below `bound`, from the two bytes at `offset`.
    fn below(&self, bound: usize, offset: usize) -> usize {
        usize::from(u16::from_be_bytes([self.0[offset], self.0[offset + 1]])) % bound
    }

    fn first_name(&self) -> &'static str {
        FIRST_NAMES[self.below(FIRST_NAMES.len(), 0)]
    }

    fn last_name(&self) -> &'static str {
        LAST_NAMES[self.below(LAST_NAMES.len(), 2)]
    }
}

pub fn first_name(key: &MaskKey, value: &[u8]) -> String {
    Draw::other_than(key, "first", value, |draw| draw.first_name().into())
}

pub fn last_name(key: &MaskKey, value: &[u8]) -> String {
    Draw::other_than(key, "last", value, |draw| draw.last_name().into())
}

pub fn full_name(key: &MaskKey, value: &[u8]) -> String {
    Draw::other_than(key, "full", value, |draw| [draw.first_name(), draw.last_name()].join(" "))
}

pub fn email(key: &MaskKey, value: &[u8]) -> String {
    Draw::other_than(key, "email", value, |draw| {
        let mut address = String::with_capacity(EMAIL_CHARS as usize);
        address.extend([draw.first_name(), ".", draw.last_name(), "."]);
        address.make_ascii_lowercase();
        let tag = draw.0[4..4 + TAG_CHARS].iter();
        address.extend(tag.map(|byte| char::from(TAG_ALPHABET[usize::from(byte % 32)])));
        address + DOMAIN
    })
}

/// In North America, the numbers 555-0100 to 555-0199 of each area are kept for fiction.
pub fn phone(key: &MaskKey, value: &[u8]) -> String {
    Draw::other_than(key, "phone", value, |draw| {
        format!("{}-555-01{:02}", 200 + draw.below(800, 0), draw.below(100, 2))
    })
}
