//! A column and its type.

use std::rc::Rc;

use penstock_crds::Problem;

use crate::model::{Encoding, Kind, Limit, Name};

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    /// The id survives a rename, and is never used again. It is 0 if the source has no column ids.
    pub id: i16,
    /// Changes whenever the column is altered in any way.
    pub revision: String,
    /// Thousands of tables have the same few types, so they share them.
    pub value_type: Rc<ValueType>,
    pub kind: Kind,
    pub collation: Option<Name>,
    pub nullable: bool,
    pub generated: bool,
    /// Whether the log carries the column. If it does not, a changed row is refetched from the table.
    pub logged: bool,
    /// Why its values cannot be read, if they cannot. That matters only if a plan carries the column.
    pub obstacle: Option<Box<Problem>>,
    /// The SQL by which the source computes the value, if the column is not one of the table's own.
    pub expression: Option<Rc<str>>,
}

impl Column {
    /// Describes a target's column, which needs no more than this to be read and written.
    pub fn on_target(
        name: &str,
        value_type: impl Into<Rc<ValueType>>,
        kind: Kind,
        collation: Option<Name>,
    ) -> Self {
        Self {
            name: name.into(),
            id: 0,
            revision: String::new(),
            value_type: value_type.into(),
            kind,
            collation,
            nullable: true,
            generated: false,
            logged: true,
            obstacle: None,
            expression: None,
        }
    }

    /// This column, with values that the source computes for each row. The log never has those.
    pub fn computed_by(self, expression: String) -> Self {
        Self { expression: Some(expression.into()), logged: false, nullable: true, ..self }
    }

    /// What a value from a wider column has to satisfy before this column can be searched for it.
    pub fn domain(&self, encoding: Encoding) -> Option<Limit> {
        if let Shape::Enum(labels) = &self.value_type.base().shape {
            return Some(Limit::Labels(labels.clone()));
        }
        match (encoding, self.kind) {
            (Encoding::Text, Kind::Integer { .. }) => self.kind.range().map(Limit::Integer),
            (Encoding::Text, Kind::Uuid) => Some(Limit::Uuid),
            _ => None,
        }
    }
}

/// A type in the terms of its own database. [`Kind`] says what its values mean to any other.
#[derive(Clone, Debug, PartialEq)]
pub struct ValueType {
    pub id: u32,
    pub name: Name,
    /// The length, precision or scale, in the database's own coding. It is -1 if there is none.
    pub modifier: i32,
    /// How the database prints the type, with its modifier.
    pub declaration: String,
    pub shape: Shape,
    /// For each label of an enum, an id that survives a rename.
    pub label_ids: Vec<u32>,
    /// Whether the database pads its values with spaces that mean nothing.
    pub padded: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Shape {
    /// Built in, from an extension, or a range.
    Base {
        /// Whether its binary form means the same on any server.
        portable: bool,
        is_range: bool,
    },
    Enum(Vec<String>),
    Domain(Box<ValueType>),
    Array(Box<ValueType>),
    Composite(Vec<(String, ValueType)>),
}

impl ValueType {
    /// The type beneath any domains.
    pub fn base(&self) -> &Self {
        match &self.shape {
            Shape::Domain(base) => base.base(),
            _ => self,
        }
    }

    /// Whether it is MySQL's SET. Only PostgreSQL's types are in a schema.
    pub fn is_set(&self) -> bool {
        self.name.schema.is_empty() && self.name.name.starts_with("SET(")
    }

    /// Whether it is, or is made of, a base type of this name.
    pub fn contains(&self, name: &str) -> bool {
        match &self.shape {
            Shape::Base { .. } => self.name.name == name,
            Shape::Enum(_) => false,
            Shape::Domain(inner) | Shape::Array(inner) => inner.contains(name),
            Shape::Composite(fields) => fields.iter().any(|(_, field)| field.contains(name)),
        }
    }

    /// The enum, domain or composite type that it is, or is an array of.
    pub fn user_type(&self) -> Option<&Name> {
        match &self.shape {
            Shape::Base { .. } => None,
            Shape::Array(element) => element.user_type(),
            _ => Some(&self.name),
        }
    }

    /// The names and types of the fields of every composite that it is made of, for a fingerprint.
    pub fn fields(&self) -> Vec<String> {
        match &self.shape {
            Shape::Base { .. } | Shape::Enum(_) => Vec::new(),
            Shape::Domain(inner) | Shape::Array(inner) => inner.fields(),
            Shape::Composite(fields) => fields
                .iter()
                .map(|(name, field)| format!("{name} {} {:?}", field.id, field.fields()))
                .collect(),
        }
    }

    /// The ids and labels of every enum that it is made of, for a fingerprint.
    pub fn labels(&self) -> Vec<String> {
        match &self.shape {
            Shape::Base { .. } => Vec::new(),
            Shape::Enum(labels) => {
                let pairs = self.label_ids.iter().zip(labels);
                pairs.map(|(id, label)| format!("{id} {label}")).collect()
            }
            Shape::Domain(inner) | Shape::Array(inner) => inner.labels(),
            Shape::Composite(fields) => {
                fields.iter().flat_map(|(_, field)| field.labels()).collect()
            }
        }
    }
}
