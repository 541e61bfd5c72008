//! A list of everything in a source, whether the spec selects it or not. The engine uses the list to
//! warn about data that a pipeline leaves out.

use penstock_crds::Problem;

use crate::model::Name;

#[derive(Default)]
pub struct Inventory {
    pub relations: Vec<Relation>,
    /// Whether all schemas belong to one database, as in PostgreSQL. In MySQL, each is a database.
    pub is_one_database: bool,
    /// The table that stores the source's large objects, if the source has any.
    pub large_objects: Option<Name>,
    /// The schemas in which the source user may not see every table. Each is paired with the GRANT
    /// statement that would reveal the rest.
    pub partly_hidden: Vec<(String, String)>,
    /// Warnings about the server that matter only to a migration.
    pub migration_warnings: Vec<Problem>,
}

/// One table, view or sequence of the source.
pub struct Relation {
    pub name: Name,
    pub kind: RelationKind,
    /// The tables that this relation inherits from, or is a partition of.
    pub parents: Vec<Name>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum RelationKind {
    Table,
    Partition,
    /// A materialized view or a foreign table.
    Derived,
    /// A sequence that no column's default or identity uses.
    LooseSequence,
}

/// Something of the source that is never carried to the target, such as a view or a routine.
pub struct CodeObject {
    /// Names it in a message, with its kind.
    pub label: String,
    /// Its kind in the plural, such as "views".
    pub kinds: String,
    /// The table that it belongs to, if any.
    pub table: Option<Name>,
}
