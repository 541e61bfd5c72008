//! Chooses which references to follow. It is pure, and knows tables and references only by their numbers.
//!
//! References are followed outwards from the filtered tables. One that would close a cycle is left out.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

pub struct Edge {
    pub child: usize,
    pub parent: usize,
    pub is_nullable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Choice {
    /// The parent has all its rows, so there is nothing to follow.
    Unneeded,
    Followed,
    LeadsBack,
}

/// Returns what becomes of each edge. `is_filtered` has an item for each table.
pub fn choose(is_filtered: &[bool], edges: &[Edge]) -> Vec<Choice> {
    let mut edges_to = vec![Vec::new(); is_filtered.len()];
    for (index, edge) in edges.iter().enumerate() {
        edges_to[edge.parent].push(index);
    }
    // Of two references that form a cycle, the one that may be NULL is seldom the one to a row's owner.
    let mut candidates = BinaryHeap::new();
    let mut restrict = |table: usize, distance: usize, candidates: &mut BinaryHeap<_>| {
        let found = std::mem::take(&mut edges_to[table]).into_iter();
        candidates.extend(found.map(|index| Reverse((edges[index].is_nullable, distance, index))));
    };
    for table in (0..is_filtered.len()).filter(|&table| is_filtered[table]) {
        restrict(table, 0, &mut candidates);
    }

    let mut choices = vec![Choice::Unneeded; edges.len()];
    let mut children = vec![Vec::new(); is_filtered.len()];
    while let Some(Reverse((_, distance, index))) = candidates.pop() {
        let Edge { child, parent, .. } = edges[index];
        if descends_from(&children, parent, child) {
            choices[index] = Choice::LeadsBack;
        } else {
            choices[index] = Choice::Followed;
            children[parent].push(child);
            restrict(child, distance + 1, &mut candidates);
        }
    }
    choices
}

/// A table counts as its own descendant.
fn descends_from(children: &[Vec<usize>], table: usize, ancestor: usize) -> bool {
    let mut is_seen = vec![false; children.len()];
    let mut unvisited = vec![ancestor];
    while let Some(next) = unvisited.pop() {
        if !std::mem::replace(&mut is_seen[next], true) {
            unvisited.extend(&children[next]);
        }
    }
    is_seen[table]
}

/// Returns the tables in an order in which each comes after its parents. The edges have no cycle.
pub fn parents_first<'e>(
    tables: usize,
    edges: impl Iterator<Item = &'e Edge> + Clone,
) -> Vec<usize> {
    let mut depths = vec![0; tables];
    let mut is_settled = false;
    while !std::mem::replace(&mut is_settled, true) {
        for edge in edges.clone() {
            if depths[edge.child] <= depths[edge.parent] {
                depths[edge.child] = depths[edge.parent] + 1;
                is_settled = false;
            }
        }
    }
    let mut order = Vec::from_iter(0..tables);
    order.sort_by_key(|&table| depths[table]);
    order
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Choice::*;
    use super::*;

    fn edges(list: &[(usize, usize, bool)]) -> Vec<Edge> {
        list.iter()
            .map(|&(child, parent, is_nullable)| Edge { child, parent, is_nullable })
            .collect()
    }

    #[test]
    fn only_the_reference_that_leads_back_is_left_out() {
        let [store, staff, sale, country] = [0, 1, 2, 3];
        let edges = edges(&[
            (store, staff, false),
            (staff, store, false),
            (staff, staff, true),
            (staff, sale, true),
            (sale, store, false),
            (sale, staff, false),
            (store, country, false),
        ]);
        assert_eq!(
            choose(&[true, false, false, false], &edges),
            [LeadsBack, Followed, LeadsBack, LeadsBack, Followed, Followed, Unneeded]
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn every_table_that_can_reach_a_filter_is_restricted_after_its_parents(
            is_filtered in prop::collection::vec(prop::bool::weighted(0.2), 8),
            list in prop::collection::vec((0..8usize, 0..8usize, any::<bool>()), 0..20),
        ) {
            let edges = edges(&list);
            let choices = choose(&is_filtered, &edges);
            let followed = edges.iter().zip(&choices).filter(|(_, choice)| **choice == Followed).map(|(edge, _)| edge);
            let is_restricted = |table: usize| is_filtered[table] || followed.clone().any(|edge| edge.child == table);
            for (edge, choice) in edges.iter().zip(&choices) {
                prop_assert_eq!(*choice != Unneeded, is_restricted(edge.parent));
                prop_assert!(*choice == Unneeded || is_restricted(edge.child));
            }
            let order = parents_first(8, followed.clone());
            let place = |table| order.iter().position(|&other| other == table);
            prop_assert!(followed.clone().all(|edge| place(edge.parent) < place(edge.child)));
        }
    }
}
