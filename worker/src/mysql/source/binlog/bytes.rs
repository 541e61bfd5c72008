//! Reads from the front of a byte slice. Each function returns `None` if the slice is too short.

pub fn take<'a>(bytes: &mut &'a [u8], count: usize) -> Option<&'a [u8]> {
    bytes.split_off(..count)
}

pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

pub fn number(bytes: &mut &[u8], width: usize) -> Option<u64> {
    take(bytes, width).map(little_endian)
}

/// Reads a length-encoded integer, whose first byte gives its width.
pub fn packed(bytes: &mut &[u8]) -> Option<usize> {
    let number = match number(bytes, 1)? {
        252 => number(bytes, 2)?,
        253 => number(bytes, 3)?,
        254 => number(bytes, 8)?,
        small => small,
    };
    number.try_into().ok()
}

/// Reads a length of `width` bytes, and then that many bytes.
pub fn sized<'a>(bytes: &mut &'a [u8], width: usize) -> Option<&'a [u8]> {
    let length = number(bytes, width)?.try_into().ok()?;
    take(bytes, length)
}

/// Reads a length-encoded integer, and then that many bytes.
pub fn packed_sized<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = packed(bytes)?;
    take(bytes, length)
}

#[derive(Clone, Copy, Default)]
pub struct Bitmap<'a>(&'a [u8]);

impl<'a> Bitmap<'a> {
    pub fn take(bytes: &mut &'a [u8], bits: usize) -> Option<Self> {
        take(bytes, bits.div_ceil(8)).map(Self)
    }

    pub fn get(self, bit: usize) -> bool {
        self.0.get(bit / 8).is_some_and(|byte| byte >> (bit % 8) & 1 == 1)
    }
}
