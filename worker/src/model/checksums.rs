//! Checksums that two databases compute, to find the rows that differ without sending the others.
//!
//! Each side hashes its rows in a key range, puts each row in a bucket by its hash, and sums the hashes in each
//! bucket. A row that only one side has, or that has other values there, spoils the sum of its bucket. So
//! only the rows in those buckets have to be compared. Sorting rows into buckets takes as long as hashing them,
//! so a range is first summed whole.

use std::collections::{BTreeMap, BTreeSet};

use super::digest::random_number;

/// With fewer, the sums would be a large share of the bytes. With more, one wrong row would cost more reads.
const ROWS_PER_BUCKET: usize = 32;
const MIN_BUCKETS: usize = 1024;

#[derive(Clone, Copy)]
pub struct Hashing {
    /// It is new each time, so no two rows can keep having the same hash.
    pub seed: i64,
    /// A power of two.
    pub buckets: u32,
}

impl Hashing {
    pub fn whole() -> Self {
        Self { seed: random_number(), buckets: 1 }
    }

    pub fn for_rows(rows: usize) -> Self {
        let buckets = (rows / ROWS_PER_BUCKET).max(MIN_BUCKETS).next_power_of_two();
        Self { seed: random_number(), buckets: buckets as u32 }
    }
}

#[derive(Default)]
pub struct Checksums {
    pub rows: usize,
    /// The sum of each bucket that has rows.
    pub sums: BTreeMap<u32, i64>,
}

impl Checksums {
    pub fn buckets_unlike(&self, other: &Self) -> BTreeSet<u32> {
        let buckets = self.sums.keys().chain(other.sums.keys());
        buckets.filter(|bucket| self.sums.get(bucket) != other.sums.get(bucket)).copied().collect()
    }
}

/// Some of the buckets of one hashing.
pub struct Buckets {
    pub hashing: Hashing,
    pub chosen: BTreeSet<u32>,
}
