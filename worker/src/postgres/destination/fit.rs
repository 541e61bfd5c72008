//! Whether a target type can store every value of a source type. PostgreSQL silently rounds numbers
//! and times on assignment, so this cannot be left to the server.

use crate::model::{Shape, ValueType};
use crate::postgres::kinds::numeric_digits;

/// How well a type stores another type's values, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    /// The binary forms are the same.
    Same,
    /// Every value is kept and prints the same.
    Wider,
    /// Every value is kept but may print otherwise, as 1.5 does with a scale of 2.
    Reformatted,
    /// Some value would be changed or rejected.
    Lossy,
}

impl Fit {
    fn same_if(condition: bool) -> Self {
        if condition { Self::Same } else { Self::Lossy }
    }
}

pub fn fit(source: &ValueType, target: &ValueType) -> Fit {
    let source = source.base();
    let target = target.base();
    match (&source.shape, &target.shape) {
        (Shape::Enum(needed), Shape::Enum(present)) => {
            Fit::same_if(needed.iter().all(|label| present.contains(label)))
        }
        (Shape::Array(source), Shape::Array(target)) => fit(source, target),
        (Shape::Composite(source), Shape::Composite(target)) => composite_fit(source, target),
        (Shape::Base { .. }, Shape::Base { .. }) => base_fit(source, target),
        (_, Shape::Base { .. }) => fit_as_text(target),
        _ => Fit::Lossy,
    }
}

/// Two composites need the same fields in the same order, and fit as well as their worst field.
fn composite_fit(source: &[(String, ValueType)], target: &[(String, ValueType)]) -> Fit {
    if source.len() != target.len() {
        return Fit::Lossy;
    }
    let mut worst = Fit::Same;
    for ((source_name, source_type), (target_name, target_type)) in source.iter().zip(target) {
        if source_name != target_name {
            return Fit::Lossy;
        }
        worst = worst.max(fit(source_type, target_type));
    }
    worst
}

fn base_fit(source: &ValueType, target: &ValueType) -> Fit {
    // A modifier is a length or a precision. A negative one means that the type has no limit.
    let from = source.modifier;
    let to = target.modifier;
    let is_same_type = source.name.name == target.name.name;
    if is_same_type && (to == from || to < 0) {
        return Fit::Same;
    }
    match (source.name.name.as_str(), target.name.name.as_str()) {
        ("varchar" | "text", "varchar" | "text") | ("varbit", "varbit") => {
            Fit::same_if(to < 0 || (0..=to).contains(&from))
        }
        ("time" | "timetz" | "timestamp" | "timestamptz", _) if is_same_type => {
            let source_digits = if from < 0 { 6 } else { from };
            Fit::same_if(to >= source_digits)
        }
        ("numeric", "numeric") if from >= 0 => numeric_fit(from, to),
        ("int2", "int4" | "int8") | ("int4", "int8") => Fit::Wider,
        ("int2", "numeric") => integer_in_numeric(5, to),
        ("int4", "numeric") => integer_in_numeric(10, to),
        ("int8", "numeric") => integer_in_numeric(19, to),
        _ => fit_as_text(target),
    }
}

fn numeric_fit(source_modifier: i32, target_modifier: i32) -> Fit {
    let (source_whole_digits, source_scale) = numeric_digits(source_modifier);
    let (target_whole_digits, target_scale) = numeric_digits(target_modifier);
    if target_whole_digits < source_whole_digits || target_scale < source_scale {
        Fit::Lossy
    } else if target_scale == source_scale {
        Fit::Same
    } else {
        Fit::Reformatted
    }
}

fn integer_in_numeric(needed_digits: i32, target_modifier: i32) -> Fit {
    if target_modifier < 0 {
        return Fit::Reformatted;
    }
    let (whole_digits, scale) = numeric_digits(target_modifier);
    if whole_digits >= needed_digits && scale >= 0 { Fit::Reformatted } else { Fit::Lossy }
}

/// Text with no length limit can store the text form of any value.
fn fit_as_text(target: &ValueType) -> Fit {
    if is_unbounded_text(target) { Fit::Wider } else { Fit::Lossy }
}

fn is_unbounded_text(value_type: &ValueType) -> bool {
    matches!(value_type.name.name.as_str(), "text" | "varchar") && value_type.modifier < 0
}

/// Whether the stream can send the type in binary. One column that has no binary form would stop
/// the whole stream, even if that column is excluded.
pub fn has_binary_form(value_type: &ValueType) -> bool {
    match &value_type.shape {
        Shape::Base { portable, .. } => *portable,
        Shape::Enum(_) => true,
        Shape::Domain(inner) | Shape::Array(inner) => has_binary_form(inner),
        Shape::Composite(fields) => fields.iter().all(|(_, field)| has_binary_form(field)),
    }
}

/// Whether the type's binary form can be an element of a parameter array. An array's cannot.
pub fn is_scalar(value_type: &ValueType) -> bool {
    matches!(value_type.base().shape, Shape::Base { .. } | Shape::Enum(_))
}
