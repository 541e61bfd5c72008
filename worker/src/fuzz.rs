//! Feeds a parser seeded mutations of valid input. `make fuzz` tries many more than `make test`.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

/// What a parser may hold at once: so much for each byte of input, and some besides.
const BYTES_PER_BYTE: usize = 400;
const SLACK: usize = 64 << 10;
const EDGES: [&[u8]; 8] = [
    &[0],
    &[0xff],
    &[0x80],
    &[0xff; 4],
    &[0x7f, 0xff, 0xff, 0xff],
    &[0xfe; 9],
    &[0; 8],
    b"18446744073709551615",
];

/// `parse` returns whether it accepted its input, as it must each sample.
pub fn run(samples: &[impl AsRef<[u8]>], parse: impl Fn(&[u8]) -> bool) {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (mut random, mut corpus) = (
        Rng::with_seed(setting("SEED", 1)),
        Vec::from_iter(samples.iter().map(|sample| sample.as_ref().to_vec())),
    );
    corpus.iter().for_each(|sample| assert!(parse(sample), "{}", sample.escape_ascii()));
    for _ in 0..setting("CASES", 5000) {
        let mut input = random.choice(&corpus).unwrap().clone();
        (0..random.u8(1..4)).for_each(|_| mutate(&mut input, &corpus, &mut random));
        let mut outcome = None;
        let held = allocation_counter::measure(|| {
            outcome = catch_unwind(AssertUnwindSafe(|| parse(&input))).ok()
        });
        let is_frugal = held.bytes_max as usize <= input.len() * BYTES_PER_BYTE + SLACK;
        assert!(
            outcome.is_some() && is_frugal,
            "{} bytes for b\"{}\"",
            held.bytes_max,
            input.escape_ascii()
        );
        // What still parses is a way further in.
        if outcome == Some(true) && input.len() < 4096 {
            corpus.push(input);
            if corpus.len() > 500 {
                corpus.swap_remove(random.usize(samples.len()..500));
            }
        }
    }
}

pub fn text(samples: &[&str], parse: impl Fn(&str) -> bool) {
    run(samples, |input| parse(&String::from_utf8_lossy(input)));
}

fn mutate(input: &mut Vec<u8>, corpus: &[Vec<u8>], random: &mut Rng) {
    let (at, other) = (random.usize(..=input.len()), random.choice(corpus).unwrap());
    let from = random.usize(..=other.len());
    let piece = match random.u8(..4) {
        0 => random.choice(EDGES).unwrap().into(),
        1 => other[from..other.len().min(from + random.usize(..24))].into(),
        2 => vec![random.u8(..16)],
        _ => vec![random.u8(..)],
    };
    let replaced = if random.u8(..4) > 0 { piece.len() } else { random.usize(..24) };
    input.splice(at..input.len().min(at + replaced), piece);
}

#[test]
fn fuzzed_cursors() {
    use penstock_crds::Document;
    use penstock_crds::state::{KeyPart, KeyRange, Sweep, TableCursor};

    let after = Some(vec![KeyPart { type_name: "int8".into(), text: "9007199254740993".into() }]);
    let cursor = TableCursor {
        sweep: Sweep::Filling { ranges: vec![KeyRange { after, until: None }] },
        ..Default::default()
    };
    text(&[&cursor.encode()], |text| {
        TableCursor::decode(text)
            .inspect(|read| {
                assert_eq!(TableCursor::decode(&read.encode()).ok().as_ref(), Some(read))
            })
            .is_ok()
    });
}
