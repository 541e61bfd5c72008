//! A small fuzzer for tests: it runs a parser on seeded random mutations of valid input, and fails
//! if the parser panics or uses too much memory.
//!
//! The variables `SEED` and `CASES` control a run. `make fuzz` tries many more cases than `make test`.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

/// A parser's peak memory may be this much for each byte of input, plus [`MEMORY_ALLOWANCE`].
const MEMORY_PER_INPUT_BYTE: usize = 400;
/// The YAML parser begins with 64 KiB of buffers.
const MEMORY_ALLOWANCE: usize = 128 << 10;

const MAX_CORPUS_INPUTS: usize = 500;
const MAX_CORPUS_INPUT_BYTES: usize = 4096;

/// These values tend to break the handling of lengths and integers.
const EDGE_VALUES: [&[u8]; 8] = [
    &[0],
    &[0xff],
    &[0x80],
    &[0xff; 4],
    &[0x7f, 0xff, 0xff, 0xff],
    &[0xfe; 9],
    &[0; 8],
    b"18446744073709551615",
];

/// Fuzzes `parse`, which returns whether it accepted its input. It must accept every sample.
pub fn run(samples: &[impl AsRef<[u8]>], parse: impl Fn(&[u8]) -> bool) {
    let mut random = Rng::with_seed(setting("SEED", 1));
    let mut corpus: Vec<Vec<u8>> = samples.iter().map(|sample| sample.as_ref().to_vec()).collect();
    for sample in &corpus {
        assert!(parse(sample), "the parser rejected the sample b\"{}\"", sample.escape_ascii());
    }
    for _ in 0..setting("CASES", 5000) {
        let mut input = random.choice(&corpus).unwrap().clone();
        for _ in 0..random.u8(1..4) {
            mutate(&mut input, &corpus, &mut random);
        }
        let accepted = parse_within_limits(&parse, &input);
        // Mutating an input that still parses can reach deeper parts of the parser.
        if accepted && input.len() < MAX_CORPUS_INPUT_BYTES {
            corpus.push(input);
            if corpus.len() > MAX_CORPUS_INPUTS {
                corpus.swap_remove(random.usize(samples.len()..MAX_CORPUS_INPUTS));
            }
        }
    }
}

/// Like [`run`], for a parser of text.
pub fn text(samples: &[&str], parse: impl Fn(&str) -> bool) {
    run(samples, |input| parse(&String::from_utf8_lossy(input)));
}

fn setting(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().unwrap())
}

/// Returns whether the parser accepted `input`. A panic or too much memory fails the test.
fn parse_within_limits(parse: impl Fn(&[u8]) -> bool, input: &[u8]) -> bool {
    let mut accepted = None;
    let memory = allocation_counter::measure(|| {
        accepted = catch_unwind(AssertUnwindSafe(|| parse(input))).ok();
    });
    let shown = input.escape_ascii();
    let Some(accepted) = accepted else { panic!("the parser panicked on b\"{shown}\"") };
    let peak = memory.bytes_max as usize;
    let limit = input.len() * MEMORY_PER_INPUT_BYTE + MEMORY_ALLOWANCE;
    assert!(peak <= limit, "the parser used {peak} bytes for b\"{shown}\"");
    accepted
}

/// Replaces a random part of `input` with an edge value, a piece of another input or a random byte.
fn mutate(input: &mut Vec<u8>, corpus: &[Vec<u8>], random: &mut Rng) {
    let start = random.usize(..=input.len());
    let other = random.choice(corpus).unwrap();
    let other_start = random.usize(..=other.len());
    let replacement = match random.u8(..4) {
        0 => random.choice(EDGE_VALUES).unwrap().into(),
        1 => {
            let other_end = other.len().min(other_start + random.usize(..24));
            other[other_start..other_end].into()
        }
        2 => vec![random.u8(..16)],
        _ => vec![random.u8(..)],
    };
    // Most mutations keep the input's length, so that the offsets inside it stay valid.
    let length = if random.u8(..4) > 0 { replacement.len() } else { random.usize(..24) };
    let end = input.len().min(start + length);
    input.splice(start..end, replacement);
}

#[test]
fn fuzzed_cursors() {
    use penstock_crds::Document;
    use penstock_crds::state::{KeyPart, KeyRange, Sweep, TableCursor};

    let after = Some(vec![KeyPart { type_name: "int8".into(), text: "9007199254740993".into() }]);
    let cursor = TableCursor {
        sweep: Sweep::Filling { ranges: vec![KeyRange { after, ..KeyRange::default() }] },
        ..Default::default()
    };
    text(&[&cursor.encode()], |text| {
        let Ok(decoded) = TableCursor::decode(text) else { return false };
        assert_eq!(TableCursor::decode(&decoded.encode()).ok(), Some(decoded));
        true
    });
}
