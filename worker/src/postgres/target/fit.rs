//! Whether a target type holds every value of a source type. PostgreSQL rounds numbers and times on
//! assignment without a word, so this cannot be left to the server.

use crate::model::{Shape, ValueType};
use crate::postgres::kinds::numeric_digits as digits;

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    /// The binary forms are the same.
    Same,
    /// Every value is kept and prints the same.
    Wider,
    /// Every value is kept but may print otherwise, as 1.5 does with a scale of 2.
    Reformatted,
    Lossy,
}

pub fn fit(source: &ValueType, target: &ValueType) -> Fit {
    let (source, target) = (source.base(), target.base());
    match (&source.shape, &target.shape) {
        (Shape::Enum(needed), Shape::Enum(has))
            if needed.iter().all(|label| has.contains(label)) =>
        {
            Fit::Same
        }
        (Shape::Array(source), Shape::Array(target)) => fit(source, target),
        (Shape::Composite(source), Shape::Composite(target)) if source.len() == target.len() => {
            let field = |(a, b): (&(String, ValueType), &(String, ValueType))| {
                if a.0 == b.0 { fit(&a.1, &b.1) } else { Fit::Lossy }
            };
            source.iter().zip(target).map(field).max().unwrap_or(Fit::Same)
        }
        (Shape::Base { .. }, Shape::Base { .. }) => base_fit(source, target),
        (_, Shape::Base { .. }) if is_unbounded_text(target) => Fit::Wider,
        _ => Fit::Lossy,
    }
}

fn base_fit(source: &ValueType, target: &ValueType) -> Fit {
    let (from, to) = (source.modifier, target.modifier);
    let same_if = |holds| if holds { Fit::Same } else { Fit::Lossy };
    let integer_digits = |name| {
        [("int2", 5), ("int4", 10), ("int8", 19)]
            .iter()
            .find(|entry| entry.0 == name)
            .map(|entry| entry.1)
    };
    match (source.name.name.as_str(), target.name.name.as_str()) {
        (a, b) if a == b && (to == from || to < 0) => Fit::Same,
        ("varchar" | "text", "varchar" | "text") | ("varbit", "varbit") => {
            same_if(to < 0 || (0..=to).contains(&from))
        }
        (a @ ("time" | "timetz" | "timestamp" | "timestamptz"), b) if a == b => {
            same_if(to >= if from < 0 { 6 } else { from })
        }
        ("numeric", "numeric") if from >= 0 => match (digits(from), digits(to)) {
            (from, to) if to.0 < from.0 || to.1 < from.1 => Fit::Lossy,
            (from, to) if to.1 == from.1 => Fit::Same,
            _ => Fit::Reformatted,
        },
        ("int2", "int4" | "int8") | ("int4", "int8") => Fit::Wider,
        (a, "numeric")
            if integer_digits(a)
                .is_some_and(|needed| to < 0 || digits(to).0 >= needed && digits(to).1 >= 0) =>
        {
            Fit::Reformatted
        }
        _ if is_unbounded_text(target) => Fit::Wider,
        _ => Fit::Lossy,
    }
}

fn is_unbounded_text(value_type: &ValueType) -> bool {
    matches!(value_type.name.name.as_str(), "text" | "varchar") && value_type.modifier < 0
}

/// Whether the stream can send it in binary. One column that cannot would stop the whole stream,
/// even if it is excluded.
pub fn has_binary_form(value_type: &ValueType) -> bool {
    match &value_type.shape {
        Shape::Base { portable } => *portable,
        Shape::Enum(_) => true,
        Shape::Domain(inner) | Shape::Array(inner) => has_binary_form(inner),
        Shape::Composite(fields) => fields.iter().all(|(_, field)| has_binary_form(field)),
    }
}

/// Whether its binary form can be an element of a parameter array. An array's cannot.
pub fn is_scalar(value_type: &ValueType) -> bool {
    matches!(value_type.base().shape, Shape::Base { .. } | Shape::Enum(_))
}
