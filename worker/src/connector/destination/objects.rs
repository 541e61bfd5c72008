//! The indexes, constraints and other objects of target tables.

use super::checkpoint::CheckpointStore;
use crate::model::objects::Translation;
use crate::model::{Name, Plan, Result};

pub trait ObjectBuilder: CheckpointStore {
    type DdlSession: DdlSession;

    /// Renders each plan's table and objects, and lists the objects that the table has already. A foreign
    /// key's parent is looked for among the `plans`. This changes nothing.
    async fn translate(&self, plans: &[&Plan]) -> Result<Vec<Translation>>;

    /// Returns, for each table, the foreign keys that refer to it, each with the table that has it.
    async fn referring_keys(&self, parents: &[&Name]) -> Result<Vec<Vec<(String, Name)>>>;

    /// Opens a new connection, because DDL can take hours.
    async fn open_ddl_session(&self, fence: &Self::Fence) -> Result<Self::DdlSession>;
}

pub trait DdlSession {
    /// Runs each statement by itself. One that finds its work done already counts as a success.
    async fn run(&mut self, table: &Name, statements: &[String]) -> Result<()>;

    /// Runs the validation of a constraint, and fails if a row breaks the constraint.
    async fn validate(&mut self, table: &Name, statements: &[String]) -> Result<()>;

    /// Has the server gather statistics for its query planner.
    async fn analyze(&mut self, table: &Name) -> Result<()>;
}
