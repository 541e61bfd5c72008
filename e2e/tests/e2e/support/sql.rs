//! SQL for values that are too large, and too random, to be stored inside their row.

/// A PostgreSQL expression for such a text.
pub const LARGE_TEXT: &str =
    "(SELECT string_agg(md5(random()::text || part), '') FROM generate_series(1, 200) AS part)";

/// A literal for such a text, which any database accepts.
pub fn large_literal(seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    format!("'{}'", String::from_iter((0..6400).map(|_| random.alphanumeric())))
}
