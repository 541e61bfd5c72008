//! Narrows a range of the source's keys down to the rows that may differ, by comparing checksums.
//!
//! The target reads the range in its own order, which may not be the source's. That is sound: in any order,
//! ranges that follow one another cover every key, and rows with equal checksums are equal.

use futures::{StreamExt, TryStreamExt, stream};
use penstock_crds::state::KeyRange;

use crate::connector::{Rows, Snapshot, TargetReader};
use crate::model::{Buckets, Hashing, Result, Row, Table};

/// The target may have this many times a chunk's rows in the range. More would make the chunk too long.
const MAX_EXCESS: usize = 2;

/// Finding a bucket's rows means hashing the range again. If more than one bucket in this many differs, the
/// next ranges are likely to differ too, and just reading them costs the source less.
const MAX_SPOILT: usize = 16;

pub struct Mismatch<'a> {
    table: &'a Table,
    range: &'a KeyRange,
    buckets: Buckets,
    /// How many rows the source has in the range.
    pub rows: usize,
}

impl<'a> Mismatch<'a> {
    /// `max_rows` is the size of the chunk. Returns `None` if checksums do not help, because too many rows differ.
    pub async fn find(
        table: &'a Table,
        range: &'a KeyRange,
        max_rows: usize,
        source: &mut impl Snapshot,
        target: &mut impl TargetReader,
    ) -> Result<Option<Self>> {
        let limit = max_rows * MAX_EXCESS + 1;
        for hashing in [Hashing::whole(), Hashing::for_rows(max_rows)] {
            let (Some(wanted), Some(found)) = tokio::try_join!(
                biased;
                source.checksums(range, hashing),
                target.checksums(table, range, hashing, limit),
            )?
            else {
                break;
            };
            if found.rows == limit {
                break;
            }
            let chosen = wanted.buckets_unlike(&found);
            if chosen.len() <= hashing.buckets as usize / MAX_SPOILT {
                let buckets = Buckets { hashing, chosen };
                return Ok(Some(Self { table, range, buckets, rows: wanted.rows }));
            }
        }
        Ok(None)
    }

    /// Every row of the source that the target lacks, or has with other values, is among these.
    pub async fn source_rows<'s>(&self, source: &'s mut impl Snapshot) -> Result<Rows<'s>> {
        if self.buckets.chosen.is_empty() {
            return Ok(stream::empty().boxed_local());
        }
        source.rows_in_buckets(self.range, &self.buckets).await
    }

    /// Every key in the target's range that the source does not select is among these.
    pub async fn target_keys(&self, target: &mut impl TargetReader) -> Result<Vec<Row>> {
        if self.buckets.chosen.is_empty() {
            return Ok(Vec::new());
        }
        target.keys_in_buckets(self.table, self.range, &self.buckets).await?.try_collect().await
    }
}
