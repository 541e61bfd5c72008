//! Replaces letters with letters and digits with digits, so that no two texts give the same result.
//!
//! The text's letters and digits are the digits of one number, which a Feistel network permutes. The result
//! is the number that the network maps to the next one. So no text is its own result, and each character
//! of a result depends on every character of the text.
//!
//! What a key and a text give is a stored format. So this uses no Unicode table that a later compiler could
//! extend.

use std::ops::RangeInclusive;

use super::key::MaskKey;

const ROUNDS: u8 = 4;

/// A character is replaced with one of the same alphabet. Where there are two, they are the small letters
/// and the capitals, which map alike so that texts stay distinct under a collation that ignores case.
const ALPHABETS: &[&[RangeInclusive<char>]] = &[
    &['a'..='z', 'A'..='Z'],
    &['0'..='9'],
    &['à'..='ö', 'À'..='Ö'],
    &['ø'..='þ', 'Ø'..='Þ'],
    &['\u{100}'..='\u{17f}'], // Latin Extended-A
    &['α'..='ρ', 'Α'..='Ρ'],
    &['σ'..='ω', 'Σ'..='Ω'],
    &['а'..='я', 'А'..='Я'],
    &['\u{5d0}'..='\u{5ea}'],   // Hebrew
    &['\u{620}'..='\u{64a}'],   // Arabic
    &['\u{660}'..='\u{669}'],   // Arabic digits
    &['\u{905}'..='\u{939}'],   // Devanagari
    &['\u{e01}'..='\u{e2e}'],   // Thai
    &['\u{3041}'..='\u{3096}'], // Hiragana
    &['\u{30a1}'..='\u{30fa}'], // Katakana
    &['\u{4e00}'..='\u{9fa5}'], // Han
    &['\u{ac00}'..='\u{d7a3}'], // Hangul
];

/// These characters stay as they are, unless an alphabet has them.
const PUNCTUATION: [RangeInclusive<char>; 3] =
    ['\0'..='\u{ff}', '\u{2000}'..='\u{206f}', '\u{3000}'..='\u{303f}'];

/// The alphabets of any other characters are runs of up to this many neighbours.
const RUN: u32 = 16;

/// One character of the text, as a digit of the number.
struct Digit {
    /// The first character of its alphabet, and of that alphabet's small letters.
    first: u32,
    family: u32,
    radix: u32,
    value: u32,
}

impl Digit {
    fn of(character: char) -> Self {
        let code = u32::from(character);
        for cases in ALPHABETS {
            if let Some(range) = cases.iter().find(|range| range.contains(&character)) {
                let (first, last) = (u32::from(*range.start()), u32::from(*range.end()));
                let family = u32::from(*cases[0].start());
                return Self { first, family, radix: last - first + 1, value: code - first };
            }
        }
        if PUNCTUATION.iter().any(|range| range.contains(&character)) {
            return Self { first: code, family: code, radix: 1, value: 0 };
        }
        // A run ends where an alphabet begins.
        let (mut first, mut last) = (code - code % RUN, code - code % RUN + RUN - 1);
        for range in ALPHABETS.iter().copied().flatten() {
            let (start, end) = (u32::from(*range.start()), u32::from(*range.end()));
            if end < code {
                first = first.max(end + 1);
            } else {
                last = last.min(start - 1);
            }
        }
        Self { first, family: first, radix: last - first + 1, value: code - first }
    }

    fn character(&self) -> char {
        char::from_u32(self.first + self.value).expect("no alphabet or run has a surrogate")
    }
}

pub fn scramble(key: &MaskKey, text: &str) -> String {
    let mut digits = Vec::from_iter(text.chars().map(Digit::of));
    let shape = Vec::from_iter(digits.iter().flat_map(|digit| digit.family.to_be_bytes()));
    let network = Network { key, tweak: key.sign(&[b"\xffscramble", &shape]) };

    let mut number = Vec::from_iter(digits.iter_mut().filter(|digit| digit.radix > 1));
    for round in 0..ROUNDS {
        network.mix(&mut number, round, Direction::Forward);
    }
    if let Some(digit) = number.first_mut() {
        let step = 1 + u32::from(network.tweak[0]) % (digit.radix - 1);
        digit.value = (digit.value + step) % digit.radix;
    }
    for round in (0..ROUNDS).rev() {
        network.mix(&mut number, round, Direction::Back);
    }
    digits.iter().map(Digit::character).collect()
}

struct Network<'a> {
    key: &'a MaskKey,
    /// Gives each shape of text a permutation of its own.
    tweak: [u8; 32],
}

enum Direction {
    Forward,
    Back,
}

impl Network<'_> {
    /// Shifts each digit of one half by an amount that the other half decides.
    fn mix(&self, number: &mut [&mut Digit], round: u8, direction: Direction) {
        let (left, right) = number.split_at_mut(number.len() / 2);
        let (changed, kept) = if round.is_multiple_of(2) { (left, right) } else { (right, left) };
        let kept = Vec::from_iter(kept.iter().flat_map(|digit| (digit.value as u16).to_be_bytes()));
        let mut random = self.key.sign(&[&self.tweak[..16], &[round], &kept]);
        for (index, digits) in changed.chunks_mut(random.len() / 2).enumerate() {
            if index > 0 {
                random = self.key.sign(&[&random]);
            }
            for (digit, bytes) in digits.iter_mut().zip(random.as_chunks().0) {
                let shift = u32::from(u16::from_be_bytes(*bytes)) % digit.radix;
                let shift = match direction {
                    Direction::Forward => shift,
                    Direction::Back => digit.radix - shift,
                };
                digit.value = (digit.value + shift) % digit.radix;
            }
        }
    }
}
