//! Small helpers for telling whether something has changed.

/// Returns a short digest that is the same in every release, so that it may be stored.
pub fn digest(value: &impl serde::Serialize) -> String {
    let json = serde_json::to_vec(value).expect("digests are taken of plain data");
    hex::encode(&ring::digest::digest(&ring::digest::SHA256, &json).as_ref()[..6])
}

/// Whether `many` is `few` with items added, and none moved.
pub fn is_subsequence<T: PartialEq>(few: &[T], many: &[T]) -> bool {
    let mut many = many.iter();
    few.iter().all(|item| many.any(|other| other == item))
}

/// Returns sixteen random hex digits.
pub fn random_token() -> String {
    format!("{:016x}", random_number())
}

pub fn random_number() -> i64 {
    let random = ring::rand::generate(&ring::rand::SystemRandom::new());
    i64::from_be_bytes(random.expect("the system has a source of randomness").expose())
}
