//! Decodes the packed formats of decimals and times, which both row images and binary JSON use.

use super::bytes::take;
use crate::mysql::text_form::{self, Clock, Date, big_endian, put};

/// Returns the size of `digits` packed digits. Nine digits take four bytes, and the rest take two a byte.
pub fn decimal_size(digits: u32) -> usize {
    (digits / 9 * 4 + (digits % 9).div_ceil(2)) as usize
}

/// Writes a DECIMAL. It is stored as big-endian groups of up to nine digits. The first bit is flipped,
/// and all bits are inverted if the number is negative.
pub fn decimal(bytes: &[u8], precision: u32, scale: u32, out: &mut Vec<u8>) -> Option<()> {
    let whole = precision.checked_sub(scale)?;
    let negative = bytes.first()? & 0x80 == 0;
    let groups = |digits: u32| std::iter::repeat_n(9, digits as usize / 9);
    let sizes =
        [whole % 9].into_iter().chain(groups(whole)).chain(groups(scale)).chain([scale % 9]);

    if negative {
        out.push(b'-');
    }
    let start = out.len();
    out.push(b'0');
    let mut rest = bytes;
    for (index, digits) in sizes.filter(|&digits| digits > 0).enumerate() {
        let size = decimal_size(digits);
        let mut group = big_endian(take(&mut rest, size)?);
        if index == 0 {
            group ^= 1 << (8 * size - 1);
        }
        if negative {
            group ^= (1 << (8 * size)) - 1;
        }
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

/// Converts a logged TIME or DATETIME to the packed form, which has microseconds in its low 24 bits.
/// The binlog has one big-endian number with its sign bit flipped, whose last bytes are the fraction.
pub fn signed_time(bytes: &[u8], whole_width: usize) -> Option<i64> {
    let fraction_bits = 8 * (bytes.len() - whole_width);
    let number = big_endian(bytes).wrapping_sub(1 << (8 * bytes.len() - 1)) as i64;
    let size = number.checked_abs()?;
    let whole = size >> fraction_bits;
    let fraction = size & ((1 << fraction_bits) - 1);
    Some(number.signum() * (whole << 24 | i64::from(micros(fraction as u32, fraction_bits / 8))))
}

/// Converts a fraction of `width` bytes to microseconds. Each byte adds two digits of precision.
fn micros(fraction: u32, width: usize) -> u32 {
    fraction * 100u32.pow(3 - width as u32)
}

pub fn unpack_clock(packed: i64) -> Clock {
    let whole = (packed.unsigned_abs() >> 24) as u32;
    let micros = packed.unsigned_abs() as u32 & 0xff_ffff;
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

/// Writes a TIMESTAMP, which is stored as seconds since 1970. Zero stands for the zero date.
pub fn timestamp(bytes: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let (seconds, fraction) = bytes.split_at_checked(4)?;
    let seconds = big_endian(seconds);
    let micros = micros(big_endian(fraction) as u32, fraction.len());
    let utc = jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::from_second(seconds as i64).ok()?);
    let date = if seconds == 0 && micros == 0 {
        Date::default()
    } else {
        Date { year: utc.year() as u32, month: utc.month() as u32, day: utc.day() as u32 }
    };
    let time = Clock {
        negative: false,
        hours: utc.hour() as u32,
        minutes: utc.minute() as u32,
        seconds: utc.second() as u32,
        micros,
    };
    text_form::timestamp(out, date, time, true);
    Some(())
}
