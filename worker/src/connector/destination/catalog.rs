//! Questions about a target's tables. None of these methods changes anything.

use crate::connector::database::{Database, Findings};
use crate::model::{Checked, Name, Plan, Result, TargetTable};

pub trait TargetCatalog: Database {
    /// The same as [`SourceCatalog::DIALECT`](crate::connector::SourceCatalog::DIALECT), for this engine.
    const DIALECT: &str;

    /// The schema for target tables, if they cannot keep the source's.
    fn default_schema(&self, source_dialect: &str) -> Option<&str>;

    /// Checks the server and the connection.
    async fn check_server(&self) -> Result<Findings>;

    /// Returns, for each plan, its target table with the alterations that it needs, or why the
    /// pipeline cannot write to it. `None` means that the table is missing and can be created.
    ///
    /// `control_schema` is where the control tables would go if they are missing.
    async fn describe_tables(
        &self,
        plans: &[&Plan],
        control_schema: &str,
    ) -> Result<Vec<Checked<Option<TargetTable>>>>;

    /// Whether the plan's table has any row in its scope, or with `column`, any in which that column is not NULL.
    async fn has_rows(&self, plan: &Plan, column: Option<&str>) -> Result<bool>;

    /// Counts the table's rows, but no further than `limit`.
    async fn count_rows(&self, table: &Name, limit: i64) -> Result<i64>;
}
