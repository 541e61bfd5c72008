//! Converts one logged value to the same text that a SELECT of the value gives.

use std::net::Ipv4Addr;
use std::rc::Rc;

use super::bytes::little_endian;
use super::charset::Charset;
use super::json::{self, Dialect};
use super::packed::{decimal, signed_time, timestamp, unpack_clock, unpack_datetime};
use super::stored::Stored;
use crate::model::{Kind, Limit};
use crate::mysql::text_form::{self, Date, big_endian, put};
use crate::mysql::types::Type;

/// The facts about a column that come from the catalog, because the binlog does not have them.
pub struct Format {
    pub declared: Type,
    pub charset: Option<Rc<Charset>>,
    pub json_dialect: Dialect,
    /// Whether a row filter reads the column.
    pub is_filter_input: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    Exact,
    /// The text may be wrong, or a filter may misread it, so the row has to be read from the table.
    Uncertain,
}

impl Format {
    /// Appends the value to `out`. Returns `None` if the bytes are not a value of the type.
    pub fn write_text(&self, stored: Stored, bytes: &[u8], out: &mut Vec<u8>) -> Option<Certainty> {
        match stored {
            Stored::Integer { width }
                if matches!(self.declared.kind, Kind::Integer { signed: true, .. }) =>
            {
                let unused = 64 - 8 * width;
                put(out, format_args!("{}", (little_endian(bytes) as i64) << unused >> unused));
            }
            Stored::Integer { .. } => put(out, format_args!("{}", little_endian(bytes))),
            Stored::Year if bytes == [0] => out.push(b'0'),
            Stored::Year => put(out, format_args!("{}", 1900 + little_endian(bytes))),
            Stored::Float { width: 4 } => {
                text_form::float(out, f32::from_bits(little_endian(bytes) as u32), 6)
            }
            Stored::Float { .. } => text_form::float(out, f64::from_bits(little_endian(bytes)), 15),
            Stored::Decimal { precision, scale } => decimal(bytes, precision, scale, out)?,
            Stored::Bits { length } => text_form::bits(out, bytes, length),
            Stored::Date => {
                let packed = little_endian(bytes) as u32;
                text_form::date(
                    out,
                    Date { year: packed >> 9, month: packed >> 5 & 15, day: packed & 31 },
                );
            }
            Stored::Time { .. } => text_form::clock(out, unpack_clock(signed_time(bytes, 3)?)),
            Stored::Datetime { .. } => {
                let (date, time) = unpack_datetime(signed_time(bytes, 5)?);
                text_form::timestamp(out, date, time, false);
            }
            Stored::Timestamp { .. } => timestamp(bytes, out)?,
            Stored::Enum { .. } => {
                return self.labels((little_endian(bytes) as usize).checked_sub(1), out);
            }
            Stored::Set { .. } => {
                return self
                    .labels((0..64).filter(|bit| little_endian(bytes) >> bit & 1 == 1), out);
            }
            Stored::Json { .. } => return self.json(bytes, out),
            Stored::Sized { .. } => self.string(bytes, out)?,
            Stored::Compressed { .. } => return None,
        }
        Some(Certainty::Exact)
    }

    fn labels(
        &self,
        chosen: impl IntoIterator<Item = usize>,
        out: &mut Vec<u8>,
    ) -> Option<Certainty> {
        let labels =
            chosen.into_iter().map(|index| self.declared.labels.get(index).map(String::as_str));
        // A label that the plan lacks was added by a statement that is not in the binlog.
        let Some(labels) = labels.collect::<Option<Vec<_>>>() else {
            return Some(Certainty::Uncertain);
        };
        let text = labels.join(",");
        out.extend(text.as_bytes());
        // The catalog prints `?` for a character that it cannot store.
        Some(if text.contains('?') { Certainty::Uncertain } else { Certainty::Exact })
    }

    fn json(&self, bytes: &[u8], out: &mut Vec<u8>) -> Option<Certainty> {
        let start = out.len();
        let findings = json::print(bytes, self.json_dialect, out)?;
        // Some releases of MySQL 5.7 leave the line breaks of base64 unescaped.
        let may_print_differently =
            self.json_dialect == Dialect::Mysql5 && findings.has_wrapped_base64;
        // A filter receives JSON as text, which the server may parse into a slightly different value.
        let filter_may_misread = self.is_filter_input
            && (findings.has_opaque || !Limit::JsonShortNumbers.admits(&out[start..]));
        Some(if may_print_differently || filter_may_misread {
            Certainty::Uncertain
        } else {
            Certainty::Exact
        })
    }

    /// The binlog drops the padding of a fixed-size value. For BINARY that padding is part of the value.
    fn string(&self, bytes: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let start = out.len();
        match (&*self.declared.name, &self.charset) {
            (name, Some(charset)) => {
                charset.to_utf8(bytes, out);
                if name == "char" {
                    while out.len() > start && out.last() == Some(&b' ') {
                        out.pop();
                    }
                }
            }
            ("uuid", _) => out.extend(text_form::uuid(&padded(bytes)?).as_bytes()),
            ("inet4", _) => put(out, format_args!("{}", Ipv4Addr::from(padded::<4>(bytes)?))),
            ("inet6", _) => inet6(padded(bytes)?, out),
            (name, None) => {
                text_form::bytes(out, bytes);
                if let ("binary", &[size]) = (name, &self.declared.sizes[..]) {
                    out.resize(start + 2 + 2 * size as usize, b'0');
                }
            }
        }
        Some(())
    }
}

fn padded<const SIZE: usize>(bytes: &[u8]) -> Option<[u8; SIZE]> {
    let mut whole = [0; SIZE];
    whole.get_mut(..bytes.len())?.copy_from_slice(bytes);
    Some(whole)
}

/// Formats an address as MariaDB does, which shortens the first longest run of zeros, even a run of one.
fn inet6(bytes: [u8; 16], out: &mut Vec<u8>) {
    let words = Vec::from_iter(bytes.chunks(2).map(big_endian));
    let run = |start: usize| words[start..].iter().take_while(|word| **word == 0).count();
    let start = (0..8).rev().max_by_key(|&start| run(start)).unwrap_or(0);
    let zeros = start..start + run(start);
    let hex =
        |words: &[u64]| Vec::from_iter(words.iter().map(|word| format!("{word:x}"))).join(":");
    let tail = Ipv4Addr::new(bytes[12], bytes[13], bytes[14], bytes[15]);
    match (zeros.start, zeros.end, words[5]) {
        (0, 6, _) => put(out, format_args!("::{tail}")),
        (0, 5, 0xffff) => put(out, format_args!("::ffff:{tail}")),
        (start, end, _) if start == end => out.extend(hex(&words).as_bytes()),
        (start, end, _) => {
            put(out, format_args!("{}::{}", hex(&words[..start]), hex(&words[end..])))
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const TYPES: &[(&str, Stored)] = &[
        ("mediumint", Stored::Integer { width: 3 }),
        ("decimal(20,9)", Stored::Decimal { precision: 20, scale: 9 }),
        ("decimal(1,1)", Stored::Decimal { precision: 1, scale: 1 }),
        ("time(1)", Stored::Time { digits: 1 }),
        ("datetime(6)", Stored::Datetime { digits: 6 }),
        ("timestamp(3)", Stored::Timestamp { digits: 3 }),
        ("set('a')", Stored::Set { width: 8 }),
        ("inet6", Stored::Sized { width: 1 }),
        ("json", Stored::Json { width: 1 }),
    ];

    fn edge() -> impl Strategy<Value = u8> {
        prop::sample::select(&[0, 0x7f, 0x80, 0xff])
    }

    #[test]
    fn the_one_datetime_that_has_no_opposite_is_refused() {
        assert_eq!(signed_time(&[0; 8], 5), None);
    }

    // The end-to-end tests compare the values themselves with those of real servers.
    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, ..crate::seeded() })]
        #[test]
        fn any_bytes_give_text_or_a_refusal(
            (declared, stored) in prop::sample::select(TYPES),
            row in prop_oneof![
                prop::collection::vec(prop_oneof![0..16u8, any::<u8>()], 0..48),
                // Random bytes almost never reach the ends of a type's range.
                (edge(), edge()).prop_map(|(first, rest)| [vec![first], vec![rest; 47]].concat()),
            ],
        ) {
            let declared = Type::parse(declared).unwrap();
            let format = Format { declared, charset: None, json_dialect: Dialect::Mysql8, is_filter_input: true };
            let mut out = Vec::new();
            if stored.split(&mut &row[..]).and_then(|bytes| format.write_text(stored, bytes, &mut out)).is_some() {
                prop_assert!(out.len() <= 16 * row.len());
            }
        }
    }
}
