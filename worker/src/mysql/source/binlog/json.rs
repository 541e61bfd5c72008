//! Prints MySQL's binary JSON format exactly as the server prints it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::bytes::{number, take};
use super::packed::{decimal, unpack_clock, unpack_datetime};
use crate::mysql::text_form::{self, put, shortest};

/// The server allows no deeper nesting.
const MAX_DEPTH: usize = 101;
/// The text of a valid value is at most this many times as long as its bytes.
const MAX_GROWTH: usize = 16;
/// The server starts a new line of base64 after this many bytes.
const BASE64_LINE_BYTES: usize = 57;

// These are the type codes of JSON values.
const SMALL_OBJECT: u64 = 0;
const LARGE_OBJECT: u64 = 1;
const SMALL_ARRAY: u64 = 2;
const LARGE_ARRAY: u64 = 3;
const LITERAL: u64 = 4;
const INT16: u64 = 5;
const UINT16: u64 = 6;
const INT32: u64 = 7;
const UINT32: u64 = 8;
const INT64: u64 = 9;
const UINT64: u64 = 10;
const DOUBLE: u64 = 11;
const STRING: u64 = 12;
const OPAQUE: u64 = 15;

// These are the SQL type codes inside an opaque value.
const SQL_TIMESTAMP: u64 = 7;
const SQL_DATE: u64 = 10;
const SQL_TIME: u64 = 11;
const SQL_DATETIME: u64 = 12;
const SQL_DECIMAL: u64 = 246;

/// Says which server's text to imitate.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// It prints the double 100 as `100`.
    Mysql5,
    /// It prints the double 100 as `100.0`, and so do later versions.
    Mysql8,
}

/// What was noticed while a document was printed.
#[derive(Debug, Default, PartialEq)]
pub struct Findings {
    /// An opaque value is one that JSON has no type for, such as a decimal or a date.
    pub has_opaque: bool,
    /// Whether a binary string takes more than one line of base64.
    pub has_wrapped_base64: bool,
}

/// Appends the document to `out`. Returns `None` if the document is damaged.
pub fn print(mut document: &[u8], dialect: Dialect, out: &mut Vec<u8>) -> Option<Findings> {
    // When a NOT NULL column is added, the existing rows get an empty document.
    let Some(code) = number(&mut document, 1) else {
        out.extend(b"null");
        return Some(Findings::default());
    };
    // In a damaged document, values could share their bytes and make the text grow without bound.
    let limit = out.len() + (document.len() + 1) * MAX_GROWTH;
    let mut printer = Printer { out, dialect, findings: Findings::default(), limit };
    printer.value(code, document, 0)?;
    Some(printer.findings)
}

struct Printer<'a> {
    out: &'a mut Vec<u8>,
    dialect: Dialect,
    findings: Findings,
    limit: usize,
}

impl Printer<'_> {
    fn value(&mut self, code: u64, mut data: &[u8], depth: usize) -> Option<()> {
        if self.out.len() > self.limit || depth > MAX_DEPTH {
            return None;
        }
        let data = &mut data;
        let out = &mut *self.out;
        match code {
            SMALL_OBJECT | SMALL_ARRAY => self.container(code == SMALL_OBJECT, 2, data, depth)?,
            LARGE_OBJECT | LARGE_ARRAY => self.container(code == LARGE_OBJECT, 4, data, depth)?,
            LITERAL => {
                out.extend(["null", "true", "false"].get(number(data, 1)? as usize)?.as_bytes())
            }
            INT16 => put(out, format_args!("{}", number(data, 2)? as i16)),
            UINT16 => put(out, format_args!("{}", number(data, 2)?)),
            INT32 => put(out, format_args!("{}", number(data, 4)? as i32)),
            UINT32 => put(out, format_args!("{}", number(data, 4)?)),
            INT64 => put(out, format_args!("{}", number(data, 8)? as i64)),
            UINT64 => put(out, format_args!("{}", number(data, 8)?)),
            DOUBLE => double(f64::from_bits(number(data, 8)?), self.dialect, out),
            STRING => string(sized(data)?, out),
            OPAQUE => {
                let sql_type = number(data, 1)?;
                let bytes = sized(data)?;
                self.findings.has_opaque = true;
                self.findings.has_wrapped_base64 |= bytes.len() > BASE64_LINE_BYTES;
                opaque(sql_type, bytes, out)?;
            }
            _ => return None,
        }
        Some(())
    }

    /// Prints an object or an array. Its data has a count, a size, an entry for each key, an entry for
    /// each value, and then the bytes that the entries point to. An offset has `width` bytes.
    fn container(
        &mut self,
        is_object: bool,
        width: usize,
        data: &[u8],
        depth: usize,
    ) -> Option<()> {
        let mut keys = data;
        let count = number(&mut keys, width)? as usize;
        let _size = take(&mut keys, width)?;
        let mut values = keys.get(if is_object { count * (width + 2) } else { 0 }..)?;
        self.out.push(if is_object { b'{' } else { b'[' });
        for index in 0..count {
            if index > 0 {
                self.out.extend(b", ");
            }
            if is_object {
                let offset = number(&mut keys, width)? as usize;
                let length = number(&mut keys, 2)? as usize;
                string(data.get(offset..offset + length)?, self.out);
                self.out.extend(b": ");
            }
            let code = number(&mut values, 1)?;
            let mut entry = take(&mut values, width)?;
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

/// Reads a variable-length integer, with seven bits in each byte, and then that many bytes.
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
            Some(index) => out.extend([b'\\', br#""\bfnrt"#[index]]),
            None if byte < 0x20 => put(out, format_args!("\\u{byte:04x}")),
            None => out.push(byte),
        }
    }
    out.push(b'"');
}

fn double(number: f64, dialect: Dialect, out: &mut Vec<u8>) {
    let (mantissa, exponent) = shortest(number);
    let digits = mantissa.bytes().filter(u8::is_ascii_digit).count() as i32;
    let has_fraction = digits > exponent + 1;
    if exponent >= -15 && (exponent < 15 || has_fraction) {
        put(out, format_args!("{number}"));
        if !has_fraction && dialect == Dialect::Mysql8 {
            out.extend(b".0");
        }
    } else {
        put(out, format_args!("{mantissa}e{exponent}"));
    }
}

/// `code` is the value's SQL type.
fn opaque(code: u64, mut data: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let data = &mut data;
    if code == SQL_DECIMAL {
        let precision = number(data, 1)? as u32;
        let scale = number(data, 1)? as u32;
        return decimal(data, precision, scale, out);
    }
    out.push(b'"');
    match code {
        SQL_DATE => text_form::date(out, unpack_datetime(number(data, 8)? as i64).0),
        SQL_TIME => text_form::full_clock(out, unpack_clock(number(data, 8)? as i64)),
        SQL_TIMESTAMP | SQL_DATETIME => {
            let (date, time) = unpack_datetime(number(data, 8)? as i64);
            text_form::date(out, date);
            out.push(b' ');
            text_form::full_clock(out, time);
        }
        _ => {
            let lines = Vec::from_iter(
                data.chunks(BASE64_LINE_BYTES).map(|line| BASE64_STANDARD.encode(line)),
            );
            put(out, format_args!("base64:type{code}:{}", lines.join(r"\n")));
        }
    }
    out.push(b'"');
    Some(())
}
