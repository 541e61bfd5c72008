//! What a target column asks of a value. A server would round or cut some of these without a word,
//! and quote the others in its error.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use serde_json::value::RawValue;

/// As deep as MySQL allows.
const MAX_JSON_DEPTH: usize = 100;

#[derive(Clone, Debug, PartialEq)]
pub enum Limit {
    Integer(RangeInclusive<i128>),
    Digits {
        whole: u32,
        scale: u32,
    },
    Finite,
    /// For an interval, which is text that need not end in a digit.
    NotInfinity,
    /// The most bytes that the server takes in one value, and what to do about a longer one.
    Packet {
        bytes: usize,
        remedy: &'static str,
    },
    /// The length of text in characters, or in bytes, and that of a binary value.
    Chars(u32),
    Bytes(u32),
    Octets(u32),
    /// Unicode, without NUL.
    PlainText,
    /// No space at the end.
    Unpadded,
    Labels(Vec<String>),
    Uuid,
    /// A day that the calendar has, from the year 1 to 9999.
    Calendar,
    /// From 1970 to January 2038.
    UnixTime,
    TimeOfDay,
    /// Digits of a second.
    Fraction(u32),
    Json,
    JsonOfPlainText,
    /// Every number is a 64-bit integer, or comes through a carelessly parsed double unchanged.
    JsonShortNumbers,
}

impl Limit {
    pub fn admits(&self, value: &[u8]) -> bool {
        if let Self::Packet { bytes, .. } = self {
            return value.len() <= *bytes;
        }
        let Ok(text) = str::from_utf8(value) else { return false };
        match self {
            Self::Packet { .. } => true,
            Self::NotInfinity => !text.ends_with("infinity"),
            Self::Integer(range) => text.parse().is_ok_and(|number| range.contains(&number)),
            Self::Digits { whole, scale } => {
                let (before, after) = significant(text);
                is_finite(text) && before.len() as u32 <= *whole && after.len() as u32 <= *scale
            }
            Self::Finite => is_finite(text),
            Self::Chars(max) => {
                text.len() <= *max as usize || text.chars().count() <= *max as usize
            }
            Self::Bytes(max) => text.len() <= *max as usize,
            Self::Octets(max) => text.len() / 2 <= *max as usize + 1,
            Self::PlainText => !text.contains('\0'),
            Self::Unpadded => !text.ends_with(' '),
            Self::Labels(labels) => labels.iter().any(|label| label == text),
            Self::Uuid => {
                text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
                    && value.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f' | b'-'))
            }
            Self::Calendar => calendar_date(text).is_some(),
            Self::UnixTime => {
                calendar_date(text).is_some()
                    && ("1970-01-01 00:00:01".."2038-01-19 03:14:08").contains(&text)
            }
            Self::TimeOfDay => value.get(2) == Some(&b':') && ("00"..="24:00:00").contains(&text),
            Self::Fraction(digits) => {
                let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
                fraction.bytes().take_while(u8::is_ascii_digit).count() <= *digits as usize
            }
            Self::Json => check_json(text, MAX_JSON_DEPTH).is_some(),
            Self::JsonOfPlainText => text.split(r"\\").all(escapes_plain_text),
            Self::JsonShortNumbers => json_numbers(text).all(is_short),
        }
    }

    /// Completes "a value ...".
    pub fn objection(&self) -> String {
        match self {
            Self::Integer(range) => {
                format!("is not an integer from {} to {}", range.start(), range.end())
            }
            Self::Digits { whole, scale } => {
                format!("does not fit {whole} digits before the point and {scale} after it")
            }
            Self::Finite => "is NaN or infinite".into(),
            Self::NotInfinity => "is infinite, which needs PostgreSQL 17".into(),
            Self::Packet { bytes, .. } => {
                format!(
                    "is larger than the target's max_allowed_packet of {bytes} bytes, in which binary data counts twice"
                )
            }
            Self::Chars(max) => format!("is longer than {max} characters"),
            Self::Bytes(max) | Self::Octets(max) => format!("is longer than {max} bytes"),
            Self::PlainText => "holds a NUL character, or is not Unicode".into(),
            Self::Unpadded => "ends in a space, which CHAR drops".into(),
            Self::Labels(_) => "is not one of the enum's labels".into(),
            Self::Uuid => "is not a lower-case UUID with hyphens".into(),
            Self::Calendar => "is a zero date, or no day of the years 1 to 9999".into(),
            Self::UnixTime => "is outside TIMESTAMP's range, from 1970 to January 2038".into(),
            Self::TimeOfDay => "is negative or longer than a day".into(),
            Self::Fraction(digits) => format!("has more than {digits} digits of a second"),
            Self::Json => "is not JSON".into(),
            Self::JsonOfPlainText => "holds a NUL character, or half a surrogate pair".into(),
            Self::JsonShortNumbers => "holds a number that the JSON type could round".into(),
        }
    }
}

fn is_finite(number: &str) -> bool {
    number.ends_with(|c: char| c.is_ascii_digit())
}

/// A decimal's digits before and after the point, without the zeros at either end.
fn significant(number: &str) -> (&str, &str) {
    let (before, after) = number.split_once('.').unwrap_or((number, ""));
    (before.trim_start_matches(['-', '0']), after.trim_end_matches('0'))
}

fn calendar_date(text: &str) -> Option<jiff::civil::Date> {
    let date: jiff::civil::Date = text.get(..10)?.parse().ok()?;
    (date.year() > 0 && !text.ends_with("BC")).then_some(date)
}

/// Strings are decoded, since servers refuse half a surrogate pair. Numbers are not, since any size is JSON.
fn check_json(text: &str, depth: usize) -> Option<()> {
    let text = serde_json::from_str::<&RawValue>(text).ok()?.get();
    let inner: Vec<&RawValue> = match text.bytes().next()? {
        b'{' => serde_json::from_str::<HashMap<String, _>>(text).ok()?.into_values().collect(),
        b'[' => serde_json::from_str(text).ok()?,
        b'"' => return serde_json::from_str::<String>(text).ok().map(drop),
        _ => return Some(()),
    };
    let depth = depth.checked_sub(1)?;
    inner.into_iter().try_for_each(|value| check_json(value.get(), depth))
}

/// For JSON that has no escaped backslash.
fn escapes_plain_text(json: &str) -> bool {
    let units = json.split(r"\u").skip(1).flat_map(|after| {
        let unit = after.get(..4).and_then(|digits| u16::from_str_radix(digits, 16).ok());
        unit.into_iter().chain((after.len() > 4).then_some(b' '.into()))
    });
    char::decode_utf16(units).all(|decoded| decoded.is_ok_and(|c| c != '\0'))
}

fn json_numbers(json: &str) -> impl Iterator<Item = &str> {
    let (mut in_string, mut escaped) = (false, false);
    let is_separator = move |c: char| {
        in_string ^= c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
        in_string || !matches!(c, '0'..='9' | '-' | '+' | '.' | 'e' | 'E')
    };
    json.split(is_separator).filter(|part| is_finite(part))
}

/// A double holds 15 digits, and powers of ten up to 22, exactly.
fn is_short(number: &str) -> bool {
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let decimals = mantissa.split_once('.').map_or(0, |(_, after)| after.len());
    let digits = mantissa.trim_start_matches(['-', '0', '.']).replace('.', "").len();
    let is_near = |exponent: i32| (i64::from(exponent) - decimals as i64).abs() <= 22;
    number.parse::<i64>().is_ok()
        || number.parse::<u64>().is_ok()
        || digits <= 15 && exponent.parse().is_ok_and(is_near)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_limit_parts_its_edge_values() {
        let cases: &[(Limit, &[&str], &[&str])] = &[
            (
                Limit::JsonOfPlainText,
                &[r#""\ud83d\ude00 \\ud83d""#],
                &[r#""\ud83d""#, r#""\ud83d \ude00""#],
            ),
            (Limit::Integer(0..=1), &["0", "1"], &["2", "-1", "1.0", "NaN"]),
            (
                Limit::Digits { whole: 2, scale: 1 },
                &["-99.9", "0.50", "10"],
                &["100", "0.05", "NaN", "-Infinity"],
            ),
            (Limit::Chars(2), &["😀😀"], &["abc"]),
            (Limit::Octets(1), &[r"\x", r"\xff"], &[r"\x0000"]),
            (
                Limit::Calendar,
                &["0001-01-01", "2024-02-29 00:00:00+00"],
                &[
                    "0000-01-01",
                    "2025-02-29",
                    "2025-00-10",
                    "12025-01-01",
                    "0044-03-15 BC",
                    "infinity",
                ],
            ),
            (
                Limit::UnixTime,
                &["1970-01-01 00:00:01", "2038-01-19 03:14:07.9+00"],
                &["1970-01-01 00:00:00.5", "2038-01-19 03:14:08"],
            ),
            (
                Limit::TimeOfDay,
                &["00:00:00", "24:00:00"],
                &["24:00:00.1", "100:00:00", "-01:00:00"],
            ),
            (Limit::Fraction(1), &["10:00:00", "10:00:00.5+00"], &["10:00:00.05"]),
            (
                Limit::Json,
                &[r#" {"a": ["\ud83d\ude00", 1e999]}"#],
                &[r#"{"a": ["\ud83d"]}"#, "{", ""],
            ),
            (Limit::JsonOfPlainText, &[r#""\\u0000""#], &[r#""\u0000""#, r#""\\\u0000""#]),
            (
                Limit::JsonShortNumbers,
                &[r#"[true, 18446744073709551615, -1.25e-3, "\"0.9999999999999999"]"#],
                &["[0.9999999999999999]", r#"["\\", 1e100]"#, "18446744073709551616"],
            ),
        ];
        for (limit, admitted, refused) in cases {
            for value in *admitted {
                assert!(limit.admits(value.as_bytes()), "{limit:?} refuses {value}");
            }
            for value in *refused {
                assert!(!limit.admits(value.as_bytes()), "{limit:?} admits {value}");
            }
        }
    }
}
