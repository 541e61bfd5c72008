//! The changes that the applier is about to commit.

use crate::model::Segment;

/// A whole batch, or the current part of one whose last transaction is too large for the buffer.
pub struct Batch<P> {
    pub part: Segment<P>,
    /// Whether earlier parts have been written, and can no longer be tried again.
    pub has_earlier_parts: bool,
    /// Whether each table's writes are waited for, so that a failure is known to be that table's.
    pub is_careful: bool,
    /// How many changes it has had, including those that were deferred.
    pub changes: usize,
}
