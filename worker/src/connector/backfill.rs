//! What a Backfill needs from a database.

use penstock_crds::BackfillSpec;
use penstock_crds::state::{KeyPart, KeyRange};

use super::database::Findings;
use crate::config::Endpoint;
use crate::model::Result;
use crate::model::backfill::PipelineCursor;
use crate::model::backfill::{BackfillTable, ChunkOutcome, Follower, StoredBackfill};

/// One connection, for one Backfill.
pub trait Backfiller: Sized {
    /// Fails if the table is missing, or the spec's SQL is not single expressions. `id` is the Backfill's `namespace/name`.
    async fn open(endpoint: &Endpoint, id: &str, spec: &BackfillSpec) -> Result<Self>;

    fn table(&self) -> &BackfillTable;

    /// The UPDATE, without the range of keys that each chunk adds to it.
    fn statement(&self) -> String;

    /// Has the server check the statement and the user's privileges. It changes nothing.
    async fn inspect(&mut self, spec: &BackfillSpec, findings: &mut Findings) -> Result<()>;

    /// The cursors of the pipelines that still write, if their keys begin with the table's name.
    async fn pipelines(&mut self) -> Result<Vec<PipelineCursor>>;

    async fn load(&mut self) -> Result<Option<StoredBackfill>>;

    /// Keeps any other worker from committing another chunk, and returns what is stored then.
    /// It stores `first` if there is no cursor yet.
    async fn take_over(&mut self, first: &str) -> Result<StoredBackfill>;

    /// Replaces the cursor, and counts the changed rows from zero again.
    async fn restart(&mut self, first: &str) -> Result<()>;

    async fn last_key(&mut self) -> Result<Option<Vec<KeyPart>>>;

    /// The key of row number `rows` in the range, or `None` if the range has fewer.
    async fn boundary(&mut self, range: &KeyRange, rows: usize) -> Result<Option<Vec<KeyPart>>>;

    /// The SQL condition that selects the row with this key.
    fn condition_for(&self, key: &[KeyPart]) -> String;

    /// Updates the range's rows and stores the cursor, in one transaction behind the fence.
    /// It must not wait long for a lock, or hold one for long if this process is frozen.
    async fn update(&mut self, range: &KeyRange, cursor: &str) -> Result<ChunkOutcome>;

    /// How many of the range's rows meet the condition.
    async fn count(&mut self, range: &KeyRange) -> Result<i64>;

    /// Where the log ends, and how far each follower that the server can tell of has got.
    async fn followers(&mut self) -> Result<(i64, Vec<Follower>)>;
}
