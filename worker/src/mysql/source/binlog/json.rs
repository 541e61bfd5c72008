//! MySQL's binary JSON, printed as the server prints it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::bytes::{number, take};
use super::value::{decimal, unpack_clock, unpack_datetime};
use crate::mysql::spelling::{self, put, shortest};

/// The server allows no more.
const MAX_DEPTH: usize = 101;
/// No value prints longer than this many times its bytes.
const MAX_GROWTH: usize = 16;

const LITERAL: u64 = 4;
const INT16: u64 = 5;
const UINT16: u64 = 6;
const INT32: u64 = 7;
const UINT32: u64 = 8;

/// Returns whether it holds a value that JSON has no type for, such as a decimal or a date.
pub fn print(mut document: &[u8], out: &mut Vec<u8>) -> Option<bool> {
    // A NOT NULL column that was added to a table with rows holds no bytes at all.
    let Some(code) = number(&mut document, 1) else {
        out.extend(b"null");
        return Some(false);
    };
    // Values could share their bytes, which would let a small document print without end.
    let limit = out.len() + (document.len() + 1) * MAX_GROWTH;
    let mut printer = Printer { out, has_opaque: false, limit };
    printer.value(code, document, 0)?;
    Some(printer.has_opaque)
}

struct Printer<'a> {
    out: &'a mut Vec<u8>,
    has_opaque: bool,
    limit: usize,
}

impl Printer<'_> {
    fn value(&mut self, code: u64, mut data: &[u8], depth: usize) -> Option<()> {
        if self.out.len() > self.limit || depth > MAX_DEPTH {
            return None;
        }
        let (data, out) = (&mut data, &mut *self.out);
        match code {
            0..=3 => {
                self.container(code < 2, if code.is_multiple_of(2) { 2 } else { 4 }, data, depth)?
            }
            LITERAL => {
                out.extend(["null", "true", "false"].get(number(data, 1)? as usize)?.as_bytes())
            }
            INT16 => put(out, format_args!("{}", number(data, 2)? as i16)),
            UINT16 => put(out, format_args!("{}", number(data, 2)?)),
            INT32 => put(out, format_args!("{}", number(data, 4)? as i32)),
            UINT32 => put(out, format_args!("{}", number(data, 4)?)),
            9 => put(out, format_args!("{}", number(data, 8)? as i64)),
            10 => put(out, format_args!("{}", number(data, 8)?)),
            11 => double(f64::from_bits(number(data, 8)?), out),
            12 => string(sized(data)?, out),
            15 => {
                self.has_opaque = true;
                opaque(number(data, 1)?, sized(data)?, out)?;
            }
            _ => return None,
        }
        Some(())
    }

    /// A count, a size, an entry for each key, an entry for each value, and what they point to.
    fn container(
        &mut self,
        is_object: bool,
        width: usize,
        data: &[u8],
        depth: usize,
    ) -> Option<()> {
        let mut keys = data;
        let (count, _size) = (number(&mut keys, width)? as usize, take(&mut keys, width)?);
        let mut values = keys.get(if is_object { count * (width + 2) } else { 0 }..)?;
        self.out.push(if is_object { b'{' } else { b'[' });
        for at in 0..count {
            self.out.extend(if at > 0 { &b", "[..] } else { b"" });
            if is_object {
                let (offset, length) =
                    (number(&mut keys, width)? as usize, number(&mut keys, 2)? as usize);
                string(data.get(offset..offset + length)?, self.out);
                self.out.extend(b": ");
            }
            let (code, mut entry) = (number(&mut values, 1)?, take(&mut values, width)?);
            let is_inline = matches!(code, LITERAL | INT16 | UINT16)
                || width == 4 && matches!(code, INT32 | UINT32);
            let value =
                if is_inline { entry } else { data.get(number(&mut entry, width)? as usize..)? };
            self.value(code, value, depth + 1)?;
        }
        self.out.push(if is_object { b'}' } else { b']' });
        Some(())
    }
}

/// Bytes after a length that takes seven bits from each of its own.
fn sized<'a>(data: &mut &'a [u8]) -> Option<&'a [u8]> {
    let mut length = 0;
    for shift in (0..35).step_by(7) {
        let byte = number(data, 1)?;
        length |= (byte & 0x7f) << shift;
        if byte < 0x80 {
            return take(data, length as usize);
        }
    }
    None
}

fn string(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    for &byte in text {
        match b"\"\\\x08\x0c\n\r\t".iter().position(|special| *special == byte) {
            Some(at) => out.extend([b'\\', br#""\bfnrt"#[at]]),
            None if byte < 0x20 => put(out, format_args!("\\u{byte:04x}")),
            None => out.push(byte),
        }
    }
    out.push(b'"');
}

fn double(number: f64, out: &mut Vec<u8>) {
    let (mantissa, exponent) = shortest(number);
    let digits = mantissa.bytes().filter(u8::is_ascii_digit).count() as i32;
    let has_fraction = digits > exponent + 1;
    match exponent >= -15 && (exponent < 15 || has_fraction) {
        true => put(out, format_args!("{number}{}", if has_fraction { "" } else { ".0" })),
        false => put(out, format_args!("{mantissa}e{exponent}")),
    }
}

/// `code` is the value's SQL type.
fn opaque(code: u64, mut data: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let data = &mut data;
    if code == 246 {
        let (precision, scale) = (number(data, 1)? as u32, number(data, 1)? as u32);
        return decimal(data, precision, scale, out);
    }
    out.push(b'"');
    match code {
        10 => spelling::date(out, unpack_datetime(number(data, 8)? as i64).0),
        11 => spelling::full_clock(out, unpack_clock(number(data, 8)? as i64)),
        7 | 12 => {
            let (date, time) = unpack_datetime(number(data, 8)? as i64);
            spelling::date(out, date);
            out.push(b' ');
            spelling::full_clock(out, time);
        }
        _ => {
            let lines = Vec::from_iter(data.chunks(57).map(|line| BASE64_STANDARD.encode(line)));
            put(out, format_args!("base64:type{code}:{}", lines.join(r"\n")));
        }
    }
    out.push(b'"');
    Some(())
}
