//! What the engine needs from a database that it writes.

use std::rc::Rc;
use std::time::Duration;

use penstock_crds::Problem;
use penstock_crds::state::{Cursors, Cutover, KeyPart, KeyRange, TableCursor};

use super::{Findings, Rows};
use crate::model::{
    Alteration, Checked, Encoding, Endpoint, Generator, Links, Mirror, Name, Plan, Result, Row,
    TargetTable,
};

/// The right to run a pipeline, as its lease gives it.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    /// Identifies the ConfigMap or folder that holds the lease.
    pub owner: String,
    pub term: i64,
}

/// The pipeline's commit record in the target: the only place that it resumes from.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub claim: Claim,
    pub epoch: i64,
    pub heartbeat: i64,
    pub cursors: Cursors,
}

/// The record as a transaction leaves it, with only those cursors that it changes.
#[derive(Debug, Default)]
pub struct Checkpoint {
    pub position: Option<String>,
    pub horizon: Option<String>,
    pub resync: Option<String>,
    pub cutover: Option<Cutover>,
    pub tables: Vec<(String, TableCursor)>,
}

/// A generator of the source, with the next value of its sequence if it has one.
pub struct Counter {
    pub generator: Generator,
    pub next: Option<i128>,
}

pub trait Target: Sized {
    /// Proof that this worker was the last to fence the target. Nothing is written without one.
    type Fence;
    type Writer: Writer;
    type View: View;

    /// `id` names the pipeline's record.
    async fn connect(endpoint: &Endpoint, id: &str) -> Result<Self>;

    /// Equal for two connections only if they reach the same database.
    fn identity(&self) -> &str;

    /// As [`Source::database_id`](super::Source::database_id) gives it for the same database.
    fn database_id(&self) -> &str;

    /// Whether it takes table names that differ only in case for the same.
    fn folds_names(&self) -> bool;

    /// Whether a cutover leaves the table giving out ids as this generator would. `table` is `None`
    /// while it has yet to be created.
    fn carries(plan: &Plan, table: Option<&TargetTable>, generator: &Generator) -> bool;

    /// Checks the server and the connection. Changes nothing.
    async fn inspect(&self) -> Result<Findings>;

    /// What would keep a run from creating the `missing` tables among `plans`. Leaves no trace.
    async fn rehearse(&self, plans: &[&Plan], missing: &[&Plan]) -> Result<Vec<Problem>>;

    /// The schema for target tables, if they cannot keep the source's.
    fn default_schema(&self, source_dialect: &str) -> Option<&str>;

    async fn record(&self) -> Result<Option<Record>>;

    /// For each plan, its table (`None` if that can be created), or why it cannot be fed. Changes
    /// nothing. `home` is the schema that a missing record would go to.
    async fn describe(
        &self,
        plans: &[&Plan],
        home: &str,
    ) -> Result<Vec<Checked<Option<TargetTable>>>>;

    /// Whether it has a row, or one with a value in `column`.
    async fn holds_any(&self, table: &Name, column: Option<&str>) -> Result<bool>;

    /// How many rows it has, up to `limit`.
    async fn count_rows(&self, table: &Name, limit: i64) -> Result<i64>;

    /// Shuts out every earlier worker, unless the record has changed hands since it was `seen`. A
    /// missing record is made in the schema `home`.
    async fn fence(
        &self,
        claim: &Claim,
        seen: Option<&Record>,
        slot: &str,
        home: &str,
    ) -> Result<Self::Fence>;

    /// Shows other owners that this one is alive.
    async fn heartbeat(&self, fence: &Self::Fence) -> Result<()>;

    /// Replaces what the pipeline has announced, where any user of the database can read it.
    async fn announce(&self, fence: &Self::Fence, links: &Links) -> Result<()>;

    /// Creates the `missing` tables. They share their types with the tables of all the `plans`.
    async fn create(&self, fence: &Self::Fence, plans: &[&Plan], missing: &[&Plan]) -> Result<()>;

    async fn alter(&self, fence: &Self::Fence, table: &Name, change: &Alteration) -> Result<()>;

    /// What would keep [`Self::advance`] from carrying these generators over. Changes nothing.
    async fn rehearse_advance(
        &self,
        mirror: &Mirror,
        generators: &[Generator],
    ) -> Result<Vec<Problem>>;

    /// Moves the table's sequences past the source's and past its rows. A table that the pipeline
    /// created first gets the sequences that it lacks.
    async fn advance(
        &self,
        fence: &Self::Fence,
        mirror: &Mirror,
        counters: &[Counter],
    ) -> Result<()>;

    /// Removes the record, and what the pipeline has announced.
    async fn forget(&self, fence: Self::Fence) -> Result<()>;

    /// A new connection. One without a fence is for a rehearsal, and cannot commit.
    async fn writer(
        &self,
        fence: Option<&Self::Fence>,
        mirrors: Rc<[Mirror]>,
        encoding: Encoding,
    ) -> Result<Self::Writer>;

    /// A new connection that only reads.
    async fn view(&self, mirrors: Rc<[Mirror]>, encoding: Encoding) -> Result<Self::View>;
}

/// Reads the replicated columns of target tables. `table` indexes its mirrors.
pub trait View {
    /// The key `rows` rows into `range`, in the target's own order, if the range is that long.
    async fn boundary(
        &mut self,
        table: usize,
        range: &KeyRange,
        rows: usize,
    ) -> Result<Option<Vec<KeyPart>>>;

    async fn keys_in(&mut self, table: usize, range: &KeyRange) -> Result<Rows<'_>>;

    async fn rows_at(&mut self, table: usize, keys: &[Row]) -> Result<Rows<'_>>;

    async fn all_rows(&mut self, table: usize) -> Result<Rows<'_>>;

    /// The keys of the rows whose `columns` hold one of `values`, up to `limit` of them.
    async fn keys_with(
        &mut self,
        table: usize,
        columns: &[usize],
        values: &[Row],
        limit: usize,
    ) -> Result<Rows<'_>>;

    /// Each key, with a chance of `share`.
    async fn sample(&mut self, table: usize, share: f64) -> Result<Rows<'_>>;

    /// The same keys in [`Encoding::Text`].
    async fn spell(&mut self, table: usize, keys: &[Row]) -> Result<Vec<Row>>;
}

pub trait Writer {
    type Transaction<'a>: Transaction
    where
        Self: 'a;

    fn view(&mut self) -> &mut impl View;

    async fn begin(&mut self) -> Result<Self::Transaction<'_>>;
}

/// Whether rows are likely to be on the target already. It picks a method, never the result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Expect {
    New,
    Existing,
}

#[derive(Default)]
pub struct Evicted {
    /// The keys of the rows that were deleted.
    pub removed: Vec<Row>,
    /// The keys of incoming rows that share a unique value with each other.
    pub rivals: Vec<Row>,
}

/// `table` indexes the writer's mirrors. No set of rows holds a key twice. In a table without
/// a key, each row that is deleted or written stands for one copy of it. A write may fail as late as the commit.
pub trait Transaction {
    /// It sees what this transaction has written.
    async fn view(&mut self) -> Result<&mut impl View>;

    /// Returns how many rows it had.
    async fn truncate(&mut self, table: usize) -> Result<u64>;

    async fn delete(&mut self, table: usize, keys: &[Row]) -> Result<()>;

    /// Deletes the rows that hold one of these rows' unique values under another key.
    async fn evict(&mut self, table: usize, rows: &[Row]) -> Result<Evicted>;

    /// Inserts or overwrites whole rows.
    async fn upsert(&mut self, table: usize, rows: &[Row], expect: Expect) -> Result<()>;

    /// Overwrites the cells that are not absent. Returns the indexes of the rows it did not find.
    async fn patch(&mut self, table: usize, rows: &[Row]) -> Result<Vec<usize>>;

    /// Adds to a history, in this order. The rows have the cells of `HISTORY_COLUMNS`.
    async fn append(&mut self, table: usize, rows: &[Row]) -> Result<()>;

    /// Looks at up to `rows` rows of a history after the `seq` given, and deletes this mirror's among
    /// them that are older than `age`. Returns the `seq` up to which all are that old, if there are any rows.
    async fn expire(
        &mut self,
        table: usize,
        after: i64,
        rows: usize,
        age: Duration,
    ) -> Result<Option<i64>>;

    /// Keeps a long transaction from timing out, and fails early if it could not commit.
    async fn check_fence(&mut self) -> Result<()>;

    /// Commits durably, with the checkpoint, if the fence stands and the record has seen exactly
    /// `commits` commits.
    async fn commit(self, commits: i64, checkpoint: &Checkpoint) -> Result<()>;
}
