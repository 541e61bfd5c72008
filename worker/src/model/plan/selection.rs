//! The parts of a plan that only the source can work out: the SQL of an entry, and the table's references.

use std::rc::Rc;

use super::table_plan::{Filter, Plan};
use crate::model::Column;

#[derive(Default)]
pub struct Selection {
    pub filter: Option<Filter>,
    pub expressions: Vec<Expression>,
    pub relationships: Vec<Relationship>,
}

/// A column's `expression` that the source has accepted.
pub struct Expression {
    /// It has the name that the spec gives it, and the type of the result.
    pub column: Column,
    /// The names of the columns that it reads.
    pub inputs: Vec<String>,
}

/// A reference to be followed, before the table's row is laid out.
pub struct Relationship {
    /// The name of the foreign key, unless only the spec declares the reference.
    pub foreign_key: Option<String>,
    pub parent: Rc<Plan>,
    /// The referring columns, and the parent's columns that they refer to, pair by pair.
    pub columns: Vec<Column>,
    pub referenced: Vec<Column>,
    /// For each column of the parent's key, the one of `columns` that has exactly its value, or else a
    /// column that the source computes by looking the parent up.
    pub parent_key: Vec<Column>,
}
