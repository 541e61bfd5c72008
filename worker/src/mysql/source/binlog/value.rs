//! One logged value, spelt as a SELECT of it would be.

use std::net::Ipv4Addr;
use std::rc::Rc;

use super::bytes::{little_endian, take};
use super::charset::Charset;
use super::json;
use super::stored::{Stored, decimal_size};
use crate::model::{Kind, Limit};
use crate::mysql::spelling::{self, Clock, Date, big_endian, put};
use crate::mysql::types::Type;

/// What the catalog says of a column, which the log's layout alone does not.
pub struct Format {
    pub declared: Type,
    pub charset: Option<Rc<Charset>>,
    /// Whether a filter reads it.
    pub judged: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    Exact,
    /// Only the table can say what the value is, or what a filter makes of it.
    Doubtful,
}

impl Format {
    /// `None` if the bytes are not a value of the type.
    pub fn spell(&self, stored: Stored, bytes: &[u8], out: &mut Vec<u8>) -> Option<Certainty> {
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
                spelling::float(out, f32::from_bits(little_endian(bytes) as u32), 6)
            }
            Stored::Float { .. } => spelling::float(out, f64::from_bits(little_endian(bytes)), 15),
            Stored::Decimal { precision, scale } => decimal(bytes, precision, scale, out)?,
            Stored::Bits { length } => spelling::bits(out, bytes, length),
            Stored::Date => {
                let packed = little_endian(bytes) as u32;
                spelling::date(
                    out,
                    Date { year: packed >> 9, month: packed >> 5 & 15, day: packed & 31 },
                );
            }
            Stored::Time { .. } => spelling::clock(out, unpack_clock(signed_time(bytes, 3)?)),
            Stored::Datetime { .. } => {
                let (date, time) = unpack_datetime(signed_time(bytes, 5)?);
                spelling::timestamp(out, date, time, false);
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
        let labels = chosen.into_iter().map(|at| self.declared.labels.get(at).map(String::as_str));
        // A label that the plan lacks was added without a word in the log.
        let Some(labels) = labels.collect::<Option<Vec<_>>>() else {
            return Some(Certainty::Doubtful);
        };
        let text = labels.join(",");
        out.extend(text.as_bytes());
        Some(if text.contains('?') { Certainty::Doubtful } else { Certainty::Exact })
    }

    /// A filter gets JSON back as text, from which the server may parse another value.
    fn json(&self, bytes: &[u8], out: &mut Vec<u8>) -> Option<Certainty> {
        let start = out.len();
        let has_opaque = json::print(bytes, out)?;
        let reads_back = || !has_opaque && Limit::JsonShortNumbers.admits(&out[start..]);
        Some(if self.judged && !reads_back() { Certainty::Doubtful } else { Certainty::Exact })
    }

    /// The log drops the padding of a value of fixed size, which for binary is part of the value.
    fn string(&self, bytes: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let start = out.len();
        match (&*self.declared.name, &self.charset) {
            (name, Some(charset)) => {
                charset.to_utf8(bytes, out);
                while name == "char"
                    && out.len() > start
                    && out.pop_if(|last| *last == b' ').is_some()
                {}
            }
            ("uuid", _) => out.extend(spelling::uuid(&padded(bytes)?).as_bytes()),
            ("inet4", _) => put(out, format_args!("{}", Ipv4Addr::from(padded::<4>(bytes)?))),
            ("inet6", _) => inet6(padded(bytes)?, out),
            (name, None) => {
                spelling::bytes(out, bytes);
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

/// MariaDB shortens the first longest run of zeros, even a run of one.
fn inet6(bytes: [u8; 16], out: &mut Vec<u8>) {
    let words = Vec::from_iter(bytes.chunks(2).map(big_endian));
    let run = |at: usize| words[at..].iter().take_while(|word| **word == 0).count();
    let gap = (0..8).rev().max_by_key(|&at| run(at)).map_or(0..0, |at| at..at + run(at));
    let hex =
        |words: &[u64]| Vec::from_iter(words.iter().map(|word| format!("{word:x}"))).join(":");
    let tail = Ipv4Addr::new(bytes[12], bytes[13], bytes[14], bytes[15]);
    match (gap.start, gap.end, words[5]) {
        (0, 6, _) => put(out, format_args!("::{tail}")),
        (0, 5, 0xffff) => put(out, format_args!("::ffff:{tail}")),
        _ if gap.is_empty() => out.extend(hex(&words).as_bytes()),
        _ => put(out, format_args!("{}::{}", hex(&words[..gap.start]), hex(&words[gap.end..]))),
    }
}

/// Groups of up to nine digits, big-endian, with the first bit flipped and all inverted if negative.
pub fn decimal(bytes: &[u8], precision: u32, scale: u32, out: &mut Vec<u8>) -> Option<()> {
    let (whole, negative) = (precision.checked_sub(scale)?, bytes.first()? & 0x80 == 0);
    let groups = |digits: u32| std::iter::repeat_n(9, digits as usize / 9);
    let sizes =
        [whole % 9].into_iter().chain(groups(whole)).chain(groups(scale)).chain([scale % 9]);

    out.extend(negative.then_some(b'-'));
    let (start, mut rest) = (out.len(), bytes);
    out.push(b'0');
    for (at, digits) in sizes.filter(|&digits| digits > 0).enumerate() {
        let size = decimal_size(digits);
        let (sign, all) = (if at == 0 { 1 << (8 * size - 1) } else { 0 }, (1 << (8 * size)) - 1);
        let group = big_endian(take(&mut rest, size)?) ^ sign ^ if negative { all } else { 0 };
        put(out, format_args!("{group:0width$}", width = digits as usize));
    }
    let point = out.len() - scale as usize;
    let zeros = out[start..point - 1].iter().take_while(|digit| **digit == b'0').count();
    if scale > 0 {
        out.insert(point, b'.');
    }
    out.drain(start..start + zeros);
    Some(())
}

/// A TIME or DATETIME, in the packed form that has its microseconds in the low 24 bits. It is logged
/// as one big-endian number with its sign flipped, in which the fraction takes the last bytes.
fn signed_time(bytes: &[u8], whole_width: usize) -> Option<i64> {
    let fraction_bits = 8 * (bytes.len() - whole_width);
    let number = big_endian(bytes).wrapping_sub(1 << (8 * bytes.len() - 1)) as i64;
    let size = number.checked_abs()?;
    let (whole, fraction) = (size >> fraction_bits, size & ((1 << fraction_bits) - 1));
    Some(number.signum() * (whole << 24 | i64::from(micros(fraction as u32, fraction_bits / 8))))
}

/// Each byte of a fraction holds two more digits.
fn micros(fraction: u32, width: usize) -> u32 {
    fraction * 100u32.pow(3 - width as u32)
}

pub fn unpack_clock(packed: i64) -> Clock {
    let (whole, micros) =
        ((packed.unsigned_abs() >> 24) as u32, packed.unsigned_abs() as u32 & 0xff_ffff);
    Clock {
        negative: packed < 0,
        hours: whole >> 12,
        minutes: whole >> 6 & 63,
        seconds: whole & 63,
        micros,
    }
}

pub fn unpack_datetime(packed: i64) -> (Date, Clock) {
    let days = (packed >> 41) as u32;
    let date = Date { year: (days >> 5) / 13, month: (days >> 5) % 13, day: days & 31 };
    (date, unpack_clock(packed & ((1 << 41) - 1)))
}

/// Seconds since 1970, where none at all is the zero date.
fn timestamp(bytes: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let (seconds, fraction) = bytes.split_at_checked(4)?;
    let (seconds, micros) =
        (big_endian(seconds), micros(big_endian(fraction) as u32, fraction.len()));
    let utc = jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::from_second(seconds as i64).ok()?);
    let [year, month, day, hours, minutes, second] = [
        utc.year(),
        utc.month().into(),
        utc.day().into(),
        utc.hour().into(),
        utc.minute().into(),
        utc.second().into(),
    ]
    .map(|part| part as u32);
    let date =
        if (seconds, micros) == (0, 0) { Date::default() } else { Date { year, month, day } };
    spelling::timestamp(
        out,
        date,
        Clock { negative: false, hours, minutes, seconds: second, micros },
        true,
    );
    Some(())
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

    // That the values are right is shown against real servers, in the end-to-end tests.
    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, ..crate::seeded() })]
        #[test]
        fn any_bytes_give_text_or_a_refusal(
            (declared, stored) in prop::sample::select(TYPES),
            row in prop_oneof![
                prop::collection::vec(prop_oneof![0..16u8, any::<u8>()], 0..48),
                // The ends of every range, which random bytes all but never reach.
                (edge(), edge()).prop_map(|(first, rest)| [vec![first], vec![rest; 47]].concat()),
            ],
        ) {
            let format = Format { declared: Type::parse(declared).unwrap(), charset: None, judged: true };
            let mut out = Vec::new();
            if stored.split(&mut &row[..]).and_then(|bytes| format.spell(stored, bytes, &mut out)).is_some() {
                prop_assert!(out.len() <= 16 * row.len());
            }
        }
    }
}
