//! Writes values in the engine's text form, which is the same for every database.

use std::fmt::{Arguments, LowerExp};
use std::io::Write;

pub fn put(out: &mut Vec<u8>, text: Arguments) {
    out.write_fmt(text).expect("writing to a vector cannot fail");
}

/// Returns the mantissa and exponent of the shortest scientific notation that parses back exactly.
pub fn shortest(number: impl LowerExp) -> (String, i32) {
    let text = format!("{number:e}");
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    (mantissa.into(), exponent.parse().unwrap_or(0))
}

/// Uses an exponent only below 0.0001, or with more than `plain_digits` digits before the point.
pub fn float(
    out: &mut Vec<u8>,
    number: impl LowerExp + std::fmt::Display + Copy,
    plain_digits: i32,
) {
    let (mantissa, exponent) = shortest(number);
    if (-4..plain_digits).contains(&exponent) {
        put(out, format_args!("{number}"));
    } else {
        put(out, format_args!("{mantissa}e{exponent:+03}"));
    }
}

pub fn bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend(br"\x");
    let start = out.len();
    out.resize(start + bytes.len() * 2, 0);
    hex::encode_to_slice(bytes, &mut out[start..]).expect("there is room for two digits a byte");
}

/// Writes big-endian `bytes` as `length` binary digits.
pub fn bits(out: &mut Vec<u8>, bytes: &[u8], length: u32) {
    put(out, format_args!("{:01$b}", big_endian(bytes), length as usize));
}

pub fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

#[derive(Clone, Copy, Default)]
pub struct Date {
    pub year: u32,
    pub month: u32,
    pub day: u32,
}

/// A time of day, or a TIME value, which can be negative or longer than a day.
#[derive(Clone, Copy, Default)]
pub struct Clock {
    pub negative: bool,
    pub hours: u32,
    pub minutes: u32,
    pub seconds: u32,
    pub micros: u32,
}

pub fn date(out: &mut Vec<u8>, Date { year, month, day }: Date) {
    put(out, format_args!("{year:04}-{month:02}-{day:02}"));
}

/// Writes a time with all six digits of its fraction.
pub fn full_clock(out: &mut Vec<u8>, Clock { negative, hours, minutes, seconds, micros }: Clock) {
    if negative {
        out.push(b'-');
    }
    put(out, format_args!("{hours:02}:{minutes:02}:{seconds:02}.{micros:06}"));
}

/// Writes a time without trailing zeros in its fraction.
pub fn clock(out: &mut Vec<u8>, clock: Clock) {
    full_clock(out, clock);
    while out.last() == Some(&b'0') {
        out.pop();
    }
    if out.last() == Some(&b'.') {
        out.pop();
    }
}

pub fn timestamp(out: &mut Vec<u8>, day: Date, time: Clock, zoned: bool) {
    date(out, day);
    out.push(b' ');
    clock(out, time);
    if zoned {
        out.extend(b"+00");
    }
}

pub fn uuid(bytes: &[u8; 16]) -> String {
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&bytes[part])).join("-")
}
