//! The filter's results for one change.

use crate::transform::FilterResult;

/// A row that the change does not have, or that is not evaluated, counts as filtered out.
#[derive(Clone, Copy)]
pub struct Selected {
    pub old: FilterResult,
    pub new: FilterResult,
}

impl Selected {
    pub fn either_is(self, result: FilterResult) -> bool {
        self.old == result || self.new == result
    }
}
