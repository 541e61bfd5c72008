//! What the engine needs from a database that it reads.

use std::fmt::Display;
use std::rc::Rc;
use std::str::FromStr;
use std::time::Duration;

use futures::stream::LocalBoxStream;
use penstock_crds::Problem;
use penstock_crds::state::{KeyPart, KeyRange};
use tokio::sync::watch;

use super::ledger::Durable;
use crate::model::{
    Encoding, Endpoint, Filter, Generator, Inventory, Links, Mirror, Name, Plan, Renames, Result,
    Row, Segment, Sequence, SourceTable, ValueType,
};

/// A place in the source's log, between two transactions. Its text is what gets stored.
pub trait Position: Clone + PartialEq + Display + FromStr<Err = Problem> {
    /// Whether everything before `other` is also before this.
    fn covers(&self, other: &Self) -> bool;
}

#[derive(Default)]
pub struct Findings {
    pub problems: Vec<Problem>,
    pub warnings: Vec<Problem>,
}

/// How the source keeps the log that a pipeline needs.
pub enum Retention {
    /// The slot is being created, and may be waiting for this transaction.
    Pending(Option<String>),
    Missing,
    Lost,
    /// Up to a size, if it has a limit. `holder` is what holds the log back, unless the pipeline does.
    BySize {
        retained: u64,
        safe: Option<u64>,
        holder: Option<String>,
    },
    /// For a time, if it has a limit. `age` is that of the oldest change needed, where the source knows it.
    ByAge {
        limit: Option<Duration>,
        age: Option<Duration>,
    },
}

pub struct StreamRequest<'a, P> {
    pub slot: &'a str,
    pub from: P,
    pub mirrors: Rc<[Mirror]>,
    /// For each mirror, the position before which its changes are dropped.
    pub since: Vec<P>,
    /// The mirrors were planned from a catalog at least this new.
    pub planned_at: P,
    pub encoding: Encoding,
    /// The only positions that may be acknowledged. `None` in a rehearsal, which acknowledges nothing.
    pub durable: Option<watch::Receiver<Durable<P>>>,
}

/// `slot` names whatever the pipeline keeps on the source.
pub trait Source: Sized {
    type Position: Position;
    type Stream: Stream<Position = Self::Position>;
    type Reader: Reader<Position = Self::Position>;

    /// As in [`SourceTable::dialect`].
    const DIALECT: &str;

    /// What a pipeline keeps on it, in words. `None` if the log is there for anybody to read.
    const FOOTPRINT: Option<&str>;

    /// Its type for text of up to so many characters.
    fn text_type(chars: u32) -> ValueType;

    /// Whether a snapshot from [`Reader::cut`] saw the transaction with this id.
    fn saw(cut: &str, transaction: &str) -> Result<bool>;

    /// `publication` is one that somebody else made, to read instead of the pipeline's own.
    async fn connect(endpoint: &Endpoint, publication: Option<&str>) -> Result<Self>;

    /// Equal for two connections only if they reach the same database.
    fn identity(&self) -> &str;

    /// Like [`Source::identity`], but it outlasts a restart, and a copy of the server may share it.
    fn database_id(&self) -> &str;

    /// Whether it takes table names that differ only in case for the same.
    fn folds_names(&self) -> bool;

    /// The schema of a table whose name has none.
    fn default_schema(&self) -> &str;

    /// Checks the server and the user. Changes nothing.
    async fn inspect(&self, slot: Option<&str>) -> Result<Findings>;

    /// What would keep a run from capturing exactly `tables` and streaming them, and from releasing
    /// the slot if it `ends`. Changes nothing.
    async fn rehearse(
        &self,
        slot: Option<&str>,
        tables: &[&SourceTable],
        ends: bool,
    ) -> Result<Vec<Problem>>;

    /// Whether a worker is reading the log for this slot now.
    async fn is_streaming(&self, slot: &str) -> Result<bool>;

    /// What its database holds. Where each schema is a database, it lists only these `schemas`.
    async fn inventory(&self, schemas: &[&str]) -> Result<Inventory>;

    /// What the pipelines that write any of these tables have announced.
    async fn links(&self, tables: &[&Name]) -> Result<Vec<Links>>;

    /// The tables that a wildcard can match, in one schema or in all.
    async fn tables(&self, schema: Option<&str>) -> Result<Vec<Name>>;

    /// For each table, how its columns were renamed after both its own position and `from`. A
    /// source whose columns have ids need not look.
    async fn renames(
        &self,
        tables: &[(&Name, Self::Position)],
        from: &Self::Position,
    ) -> Result<Vec<Renames>>;

    /// Describes each table, or says why it cannot be replicated safely. Changes nothing.
    async fn describe(
        &self,
        names: &[&Name],
        slot: Option<&str>,
    ) -> Result<Vec<Result<SourceTable>>>;

    /// Accepts a condition only if its verdict depends on the row alone.
    async fn vet_filter(&self, table: &SourceTable, text: &str) -> Result<Filter>;

    /// `position` is absent until the slot has been created.
    async fn retention(&self, slot: &str, position: Option<&Self::Position>) -> Result<Retention>;

    /// Fails unless the stream can continue from `position` without a gap, in a history that holds
    /// everything up to `horizon`.
    async fn check_continuity(
        &self,
        slot: &str,
        position: &Self::Position,
        horizon: &Self::Position,
    ) -> Result<()>;

    /// Ends the sessions of earlier workers, and marks this one's for the next.
    async fn take_over(&self, slot: &str) -> Result<()>;

    /// Makes the log carry the changes of exactly these tables.
    async fn capture(&self, slot: &str, tables: &[&SourceTable]) -> Result<()>;

    /// Stops capturing the tables whose writes have come to fail because they are captured, and
    /// returns their names.
    async fn withdraw_harmed(&self, slot: &str) -> Result<Vec<Name>>;

    /// Starts to retain the log, and returns where it starts.
    async fn create_slot(&self, slot: &str) -> Result<Self::Position>;

    /// Removes the slot and the capture, where they exist and nobody is using them. Returns whether
    /// the slot existed.
    async fn release(&self, slot: &str) -> Result<bool>;

    /// A position that the stream can start from. Each change to a captured table is either
    /// streamed after it, or seen by every snapshot once [`Source::outwait_writers`] has returned.
    async fn barrier(&self) -> Result<Self::Position>;

    /// Waits, however long it takes, for the open transactions that the stream may not have whole.
    async fn outwait_writers(&self, tables: &[&SourceTable]) -> Result<()>;

    /// A position past everything that a snapshot has seen, which the stream reaches soon even on
    /// an idle source.
    async fn mark(&self) -> Result<Self::Position>;

    /// The end of the log. Unlike [`Source::mark`] it never writes.
    async fn head(&self) -> Result<Self::Position>;

    /// For each plan, how its replicated columns get their ids.
    async fn generators(&self, plans: &[&Plan]) -> Result<Vec<Vec<Generator>>>;

    /// The first value that it has not given out.
    async fn next_value(&self, sequence: &Sequence) -> Result<i128>;

    /// The filter's verdict on each of `inputs`, which hold the filter's columns in its order.
    async fn judge(&self, plan: &Plan, encoding: Encoding, inputs: &[Row]) -> Result<Vec<bool>>;

    async fn stream(&self, request: StreamRequest<'_, Self::Position>) -> Result<Self::Stream>;

    /// A new connection to the server being streamed.
    async fn reader(&self, encoding: Encoding) -> Result<Self::Reader>;
}

/// Transactions in commit order.
///
/// A transaction is delivered only once every new snapshot sees it. That makes a chunk or a re-read
/// never older than the stream, and it stays true across a restart because it needs no memory.
///
/// It fails with `SchemaChanged`, at the table's name, where rows changed and only a sweep can tell how.
pub trait Stream {
    type Position;

    async fn next(&mut self) -> Result<Segment<Self::Position>>;
}

pub trait Reader {
    type Position;
    type Snapshot<'a>: Snapshot
    where
        Self: 'a;

    /// The key `rows` rows into `range`, whatever the filter says, if the range is that long.
    async fn boundary(
        &mut self,
        plan: &Plan,
        range: &KeyRange,
        rows: usize,
    ) -> Result<Option<Vec<KeyPart>>>;

    /// Fails if the table is no longer as the plan describes it.
    async fn snapshot<'a>(&'a mut self, plan: &'a Plan) -> Result<Self::Snapshot<'a>>;

    /// A snapshot, and exactly which of the table's transactions it sees.
    async fn cut<'a>(&'a mut self, plan: &'a Plan) -> Result<(Self::Snapshot<'a>, String)>;

    /// A position past all that its closed snapshots saw, and that the source will not forget.
    fn horizon(&self) -> Option<Self::Position>;
}

/// Projected rows. It ends without an error only if it is complete.
pub type Rows<'a> = LocalBoxStream<'a, Result<Row>>;

/// One table at one moment, through its filter.
pub trait Snapshot {
    async fn rows_in(&mut self, range: &KeyRange) -> Result<Rows<'_>>;

    /// For however long it takes.
    async fn all_rows(&mut self) -> Result<Rows<'_>>;

    async fn rows_at(&mut self, keys: &[Row]) -> Result<Rows<'_>>;

    /// Which of these keys have a row, in the source's own spelling of them. An absent cell
    /// stands for its column's default.
    async fn keys_at(&mut self, keys: &[Row]) -> Result<Rows<'_>>;

    async fn close(self) -> Result<()>;
}
