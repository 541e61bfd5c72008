//! All that a source holds, whether the spec selects it or not.

use penstock_crds::Problem;

use super::Name;

#[derive(Default)]
pub struct Inventory {
    pub relations: Vec<Listed>,
    /// Whether its schemas are parts of one database, as in PostgreSQL, and not each a database.
    pub is_one_database: bool,
    /// Where its large objects are stored, if it has any.
    pub large_objects: Option<Name>,
    /// The schemas in which the user may see only some tables, each with the statement that shows all.
    pub partly_hidden: Vec<(String, String)>,
    /// Warnings about the server that matter only to a migration.
    pub migration_warnings: Vec<Problem>,
}

pub struct Listed {
    pub name: Name,
    pub role: Role,
    /// The tables that it inherits from, or is a partition of.
    pub parents: Vec<Name>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Table,
    Partition,
    /// A materialized view or a foreign table.
    Derived,
    /// A sequence that no column's default or identity uses.
    LooseSequence,
}
