//! What a source and a target have in common.

use penstock_crds::Problem;

pub trait Database {
    /// Two connections have the same instance id only if they reach the same running database.
    fn instance_id(&self) -> &str;

    /// Like [`Database::instance_id`], but it outlasts a restart, and a copy of the server may share it.
    fn database_id(&self) -> &str;

    /// Whether table names that differ only in case name the same table.
    fn folds_names(&self) -> bool;
}

/// What a check found. A problem stops the pipeline, and a warning does not.
#[derive(Default)]
pub struct Findings {
    pub problems: Vec<Problem>,
    pub warnings: Vec<Problem>,
}
