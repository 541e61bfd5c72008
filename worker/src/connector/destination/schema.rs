//! DDL on the target: creating and altering tables, and moving sequences at a cutover.

use penstock_crds::Problem;

use super::checkpoint::CheckpointStore;
use crate::model::{Alteration, Generator, Name, Plan, Result, Sequence, Table, TargetTable};

pub trait SchemaWriter: CheckpointStore {
    /// Finds what would keep [`SchemaWriter::create_tables`] from working. This leaves no trace.
    async fn dry_run_create(&self, plans: &[&Plan], missing: &[&Plan]) -> Result<Vec<Problem>>;

    /// Creates the `missing` tables. They share user-defined types with the tables of all the `plans`.
    async fn create_tables(
        &self,
        fence: &Self::Fence,
        plans: &[&Plan],
        missing: &[&Plan],
    ) -> Result<()>;

    /// Creates those of the plans' [`lookup_indexes`](Plan::lookup_indexes) that are missing, and returns
    /// why any could not be.
    async fn create_indexes(&self, fence: &Self::Fence, plans: &[&Plan]) -> Result<Vec<Problem>>;

    /// Waits only briefly for the table's lock, because other sessions queue behind the request. It
    /// then fails with `Blocked`, and names the blocker if the server tells.
    async fn alter_table(
        &self,
        fence: &Self::Fence,
        table: &Name,
        alteration: &Alteration,
    ) -> Result<()>;
}

/// An id generator of the source, with the next value of its sequence if it has one.
pub struct Counter {
    pub generator: Generator,
    pub next: Option<i128>,
}

pub trait SequenceWriter: CheckpointStore {
    /// Whether, after a cutover, the table gives out ids as this generator of the source would.
    /// `table` is `None` while it has yet to be created.
    fn carries_over(plan: &Plan, table: Option<&TargetTable>, generator: &Generator) -> bool;

    /// Finds what would keep [`SequenceWriter::advance_sequences`] from working. This changes nothing.
    async fn dry_run_advance(
        &self,
        table: &Table,
        generators: &[Generator],
    ) -> Result<Vec<Problem>>;

    /// Moves each table's sequences past the source's, and past its own rows. A table that the
    /// pipeline created first gets the sequences that it lacks.
    async fn advance_sequences(
        &self,
        fence: &Self::Fence,
        tables: &[(Table, Vec<Counter>)],
    ) -> Result<()>;

    /// Whether the target has sequences that belong to no column.
    fn has_free_sequences(&self) -> bool;

    /// Moves free-standing sequences past the source's. One that is missing is created if it `may_create`.
    async fn advance_free_sequences(
        &self,
        fence: &Self::Fence,
        sequences: &[FreeSequence],
        may_create: bool,
    ) -> Result<()>;
}

/// A sequence of the source that no column uses.
pub struct FreeSequence {
    /// Its name on the target.
    pub name: Name,
    pub sequence: Sequence,
    pub next: i128,
}
