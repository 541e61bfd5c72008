//! Finds the key ranges that added, removed and truncated partitions affect.

use penstock_crds::state::{Definition, KeyRange, PartDefinition, TableEdit};

use crate::model::Plan;

/// Returns the ranges to fill and to prune.
pub fn work(
    plan: &Plan,
    stored: &Definition,
    current: &Definition,
    edits: &[TableEdit],
) -> Option<(Vec<KeyRange>, Vec<KeyRange>)> {
    let range_of = |part: &PartDefinition| {
        // With a type from the spec, the target may order the values differently.
        let is_comparable = (0..plan.key_width).all(|column| plan.chosen_type(column).is_none());
        KeyRange { partition: part.bounds.clone().filter(|_| is_comparable), ..KeyRange::default() }
    };
    let mut fills = Vec::new();
    for part in current.parts.iter().filter(|part| same_part(stored, part).is_none()) {
        fills.push(Some(range_of(part)).filter(|range| range.partition.is_some())?);
    }
    let gone = stored.parts.iter().filter(|part| same_part(current, part).is_none());
    let mut prunes = Vec::from_iter(gone.map(range_of));
    for edit in edits {
        match edit {
            TableEdit::RemoveRows { partition: None } => prunes.push(KeyRange::default()),
            TableEdit::RemoveRows { partition: Some(id) } => {
                prunes.extend(stored.parts.iter().filter(|part| part.id == *id).map(range_of));
            }
            _ => {}
        }
    }
    if prunes.contains(&KeyRange::default()) {
        prunes = vec![KeyRange::default()];
    }
    Some((fills, prunes))
}

pub fn same_part<'a>(
    definition: &'a Definition,
    part: &PartDefinition,
) -> Option<&'a PartDefinition> {
    definition.parts.iter().find(|other| other.id == part.id && other.link == part.link)
}
