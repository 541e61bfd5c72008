//! Compares the labels of a source's enum with those of the target's.

use super::change::{NewLabel, NewLabels};
use crate::model::{Shape, ValueType};

/// The labels that the target's enum lacks, each placed where the source has it. Looks through
/// domains and arrays. Returns `None` if no label is missing, or if the types are not both enums.
pub fn missing_labels(source: &ValueType, target: &ValueType) -> Option<NewLabels> {
    let target = target.base();
    let (needed, present) = match (&source.base().shape, &target.shape) {
        (Shape::Array(source), Shape::Array(target)) => return missing_labels(source, target),
        (Shape::Enum(needed), Shape::Enum(present)) => (needed, present),
        _ => return None,
    };

    let mut labels = Vec::new();
    for (index, label) in needed.iter().enumerate() {
        if !present.contains(label) {
            let before = needed[index..].iter().find(|later| present.contains(later));
            labels.push(NewLabel { label: label.clone(), before: before.cloned() });
        }
    }
    if labels.is_empty() {
        return None;
    }
    Some(NewLabels { enum_type: target.name.clone(), labels })
}
