//! The key ranges of one table that are still to be walked.
//!
//! Only a database can order its keys, so ranges are never compared. One is split where the database
//! says, and removed when its rows commit: together they always cover all that is left, and there
//! are never more than the lanes can have in hand, plus one.

use penstock_crds::state::{KeyPart, KeyRange};

pub struct Ranges {
    waiting: Vec<KeyRange>,
    claimed: Vec<KeyRange>,
}

impl Ranges {
    pub fn new(waiting: Vec<KeyRange>) -> Self {
        Self { waiting, claimed: Vec::new() }
    }

    pub fn next(&self) -> Option<&KeyRange> {
        self.waiting.first()
    }

    pub fn has_claims(&self) -> bool {
        !self.claimed.is_empty()
    }

    /// Claims [`Ranges::next`], up to `boundary` or whole.
    pub fn claim(&mut self, boundary: Option<Vec<KeyPart>>) -> KeyRange {
        let chunk = match boundary {
            None => self.waiting.remove(0),
            Some(key) => {
                let rest = &mut self.waiting[0];
                let after = rest.after.replace(key.clone());
                KeyRange { after, until: Some(key), ..rest.clone() }
            }
        };
        self.claimed.push(chunk.clone());
        chunk
    }

    /// Removes a claimed chunk, and returns what a restart would have to copy.
    pub fn finish(&mut self, chunk: &KeyRange) -> Vec<KeyRange> {
        self.claimed.retain(|claimed| claimed != chunk);
        [&self.claimed[..], &self.waiting].concat()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const KEYS: std::ops::Range<u32> = 0..40;

    fn keys(range: &KeyRange) -> Vec<u32> {
        let number = |key: &Option<Vec<KeyPart>>| {
            key.as_ref().map(|key| key[0].text.parse::<u32>().unwrap())
        };
        let (after, until) = (number(&range.after), number(&range.until));
        KEYS.filter(|key| after.is_none_or(|a| *key > a) && until.is_none_or(|u| *key <= u))
            .collect()
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn every_key_is_either_copied_or_stored_whatever_the_order_and_the_crashes(
            steps in prop::collection::vec((0..7, 0..6usize), 0..120),
        ) {
            let mut stored = vec![KeyRange::default()];
            let (mut ranges, mut in_hand, mut copied) = (Ranges::new(stored.clone()), vec![], vec![]);
            for (step, n) in steps {
                match (step, ranges.next()) {
                    (0, _) => (ranges, in_hand) = (Ranges::new(stored.clone()), vec![]),
                    (1..4, Some(next)) if in_hand.len() < 3 => {
                        let part = |key: &u32| vec![KeyPart { type_name: "int".into(), text: key.to_string() }];
                        in_hand.push(ranges.claim(keys(next).get(n).map(part)));
                    }
                    _ if !in_hand.is_empty() => {
                        let chunk = in_hand.remove(n % in_hand.len());
                        copied.extend(keys(&chunk));
                        stored = ranges.finish(&chunk);
                    }
                    _ => {}
                }
                let mut all: Vec<u32> = stored.iter().flat_map(keys).chain(copied.clone()).collect();
                all.sort();
                prop_assert_eq!(all, KEYS.collect::<Vec<_>>());
            }
        }
    }
}
