//! The limits that a target column puts on its values.
//!
//! The worker checks them itself before it writes. Left to the server, some values would be silently
//! rounded or truncated, and others would be quoted in an error message and so reach the logs.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use serde_json::value::RawValue;

/// MySQL refuses JSON that nests deeper than this.
const MAX_JSON_DEPTH: usize = 100;

/// A condition that a value must meet. Each variant's comment describes the values that are allowed.
#[derive(Clone, Debug, PartialEq)]
pub enum Limit {
    Integer(RangeInclusive<i128>),
    /// The number has at most `whole` digits before the decimal point, and `scale` digits after it.
    Digits {
        whole: u32,
        scale: u32,
    },
    /// The number is neither NaN nor infinite.
    Finite,
    /// The interval is not infinite. `Finite` cannot check this, because an interval may end in a
    /// word, as `3 days` does.
    NotInfinity,
    /// The value fits MySQL's `max_allowed_packet`. `remedy` says what to do if it does not.
    Packet {
        bytes: usize,
        remedy: &'static str,
    },
    /// The text has at most this many characters.
    Chars(u32),
    /// The text has at most this many bytes.
    Bytes(u32),
    /// The binary value has at most this many bytes.
    Octets(u32),
    /// The text is valid Unicode and contains no NUL character.
    PlainText,
    /// The text does not end in a space.
    Unpadded,
    /// The text is one of an enum's labels.
    Labels(Vec<String>),
    Uuid,
    /// The date is a real day in the years 1 to 9999.
    Calendar,
    /// The number is one that MySQL's YEAR stores as it is.
    Year,
    /// The timestamp is between 1970 and January 2038.
    UnixTime,
    /// The time is between 00:00:00 and 24:00:00.
    TimeOfDay,
    /// The time has at most this many digits of fractional seconds.
    Fraction(u32),
    Json,
    /// No string in the JSON contains a NUL character or an unpaired surrogate.
    JsonOfPlainText,
    /// Every number in the JSON is a 64-bit integer, or survives even an imprecise conversion to a
    /// double.
    JsonShortNumbers,
}

impl Limit {
    /// Whether a value, in its text form, is within this limit.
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
                let (before, after) = significant_digits(text);
                is_finite(text) && before.len() as u32 <= *whole && after.len() as u32 <= *scale
            }
            Self::Finite => is_finite(text),
            Self::Chars(max) => {
                // Counting characters is slow, and is needless if even the bytes fit.
                text.len() <= *max as usize || text.chars().count() <= *max as usize
            }
            Self::Bytes(max) => text.len() <= *max as usize,
            // The text form is `\x` and then two hex digits for each byte.
            Self::Octets(max) => text.len() / 2 <= *max as usize + 1,
            Self::PlainText => !text.contains('\0'),
            Self::Unpadded => !text.ends_with(' '),
            Self::Labels(labels) => labels.iter().any(|label| label == text),
            Self::Uuid => {
                text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
                    && value.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f' | b'-'))
            }
            Self::Calendar => calendar_date(text).is_some(),
            Self::Year => matches!(text.parse(), Ok(0 | 1901..=2155)),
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
            Self::JsonOfPlainText => text.split(r"\\").all(has_only_valid_escapes),
            Self::JsonShortNumbers => json_numbers(text).all(survives_rounding),
        }
    }

    /// Says why a value is outside this limit. The text completes the sentence "a value ...".
    pub fn violation(&self) -> String {
        match self {
            Self::Integer(range) => {
                format!("is not an integer from {} to {}", range.start(), range.end())
            }
            Self::Digits { whole, scale } => {
                format!(
                    "does not fit in {whole} digits before the decimal point and {scale} after it"
                )
            }
            Self::Finite => "is NaN or infinite".into(),
            Self::NotInfinity => {
                "is an infinite interval, which needs PostgreSQL 17 or later".into()
            }
            Self::Packet { bytes, .. } => {
                format!(
                    "is larger than the target's max_allowed_packet of {bytes} bytes (binary data counts twice)"
                )
            }
            Self::Chars(max) => format!("is longer than {max} characters"),
            Self::Bytes(max) | Self::Octets(max) => format!("is longer than {max} bytes"),
            Self::PlainText => "contains a NUL character or is not valid Unicode".into(),
            Self::Unpadded => "ends in a space, which a CHAR column would remove".into(),
            Self::Labels(_) => "is not one of the labels of the target's enum".into(),
            Self::Uuid => "is not a lower-case UUID with hyphens".into(),
            Self::Calendar => {
                "is a zero date, an invalid date, or outside the years 1 to 9999".into()
            }
            Self::Year => "is not a year from 1901 to 2155".into(),
            Self::UnixTime => "is outside the range of TIMESTAMP (1970 to January 2038)".into(),
            Self::TimeOfDay => "is negative or longer than a day".into(),
            Self::Fraction(digits) => {
                format!("has more than {digits} digits of fractional seconds")
            }
            Self::Json => "is not valid JSON".into(),
            Self::JsonOfPlainText => {
                "contains a NUL character or an unpaired Unicode surrogate".into()
            }
            Self::JsonShortNumbers => {
                "contains a number that the target's JSON type could round".into()
            }
        }
    }
}

/// `NaN` and `Infinity` are the only numbers that do not end in a digit.
fn is_finite(number: &str) -> bool {
    number.ends_with(|c: char| c.is_ascii_digit())
}

/// Returns a decimal's digits before and after the point, without leading or trailing zeros.
fn significant_digits(number: &str) -> (&str, &str) {
    let (before, after) = number.split_once('.').unwrap_or((number, ""));
    (before.trim_start_matches(['-', '0']), after.trim_end_matches('0'))
}

fn calendar_date(text: &str) -> Option<jiff::civil::Date> {
    let date: jiff::civil::Date = text.get(..10)?.parse().ok()?;
    (date.year() > 0 && !text.ends_with("BC")).then_some(date)
}

/// Returns `None` if the text is not JSON or nests too deeply. Strings are decoded, because servers
/// refuse an unpaired surrogate. Numbers are not decoded, because JSON allows numbers of any size.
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

/// Whether the `\u` escapes decode to valid Unicode without NUL. `json` must not contain an escaped
/// backslash, so that every `\u` in it starts an escape.
fn has_only_valid_escapes(json: &str) -> bool {
    let code_units = json.split(r"\u").skip(1).flat_map(|after| {
        let escaped = after.get(..4).and_then(|digits| u16::from_str_radix(digits, 16).ok());
        // A space stands in for any text before the next escape, so that two surrogates with text
        // between them do not count as a pair.
        let separator = (after.len() > 4).then_some(u16::from(b' '));
        escaped.into_iter().chain(separator)
    });
    char::decode_utf16(code_units).all(|decoded| decoded.is_ok_and(|c| c != '\0'))
}

/// Returns the numbers in a JSON text, ignoring digits inside strings.
fn json_numbers(json: &str) -> impl Iterator<Item = &str> {
    let mut in_string = false;
    let mut after_backslash = false;
    let is_separator = move |c: char| {
        if c == '"' && !after_backslash {
            in_string = !in_string;
        }
        after_backslash = c == '\\' && !after_backslash;
        in_string || !matches!(c, '0'..='9' | '-' | '+' | '.' | 'e' | 'E')
    };
    // The filter drops empty pieces, and the `e` at the end of `true` and `false`.
    json.split(is_separator).filter(|piece| is_finite(piece))
}

/// Whether a JSON number keeps its value in a server that stores it as a 64-bit integer or a double.
/// A double is exact for up to 15 digits, and for powers of ten up to 22.
fn survives_rounding(number: &str) -> bool {
    if number.parse::<i64>().is_ok() || number.parse::<u64>().is_ok() {
        return true;
    }
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let Ok(exponent) = exponent.parse::<i32>() else { return false };
    let fraction_digits = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let digits = mantissa.trim_start_matches(['-', '0', '.']).replace('.', "").len();
    let power_of_ten = i64::from(exponent) - fraction_digits as i64;
    digits <= 15 && power_of_ten.abs() <= 22
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_limit_admits_and_refuses_the_values_at_its_edge() {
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
