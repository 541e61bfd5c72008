//! Finds the target's unique index by which rows are matched with the source's.
//!
//! An index is given as the positions of its columns in the plan, in the index's own order.

use std::collections::BTreeSet;

use crate::model::Plan;

/// Whether an index has exactly the columns of the source's key, in any order. It may also have the scope's.
pub fn is_source_key(plan: &Plan, index: &[usize]) -> bool {
    BTreeSet::from_iter(without_scope(plan, index)).into_iter().eq(0..plan.key_width)
}

fn without_scope(plan: &Plan, index: &[usize]) -> Vec<usize> {
    let scope = plan.scope().and_then(|scope| plan.source_position(&scope.column));
    index
        .iter()
        .copied()
        .filter(|&column| column < plan.key_width || Some(column) != scope)
        .collect()
}

/// The first of the target's unique indexes that has the source's key. A table without a key needs
/// no index, so its order is empty.
pub fn find_key_order(
    plan: &Plan,
    indexes: impl IntoIterator<Item = Vec<usize>>,
) -> Option<Vec<usize>> {
    if plan.is_keyless() {
        return Some(Vec::new());
    }
    let index = indexes.into_iter().find(|index| is_source_key(plan, index))?;
    Some(without_scope(plan, &index))
}
