//! The pipeline's checkpoint, which lives in the target's control tables so that it can commit
//! together with the rows.

use penstock_crds::state::{Cursors, Cutover, TableCursor};

use crate::model::{Links, Result};

/// The right to run a pipeline, which a worker gets with the lease.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    /// Identifies the ConfigMap or folder that has the lease.
    pub owner: String,
    /// Rises each time the lease is taken.
    pub term: i64,
}

/// The checkpoint as it is stored. A worker resumes from this and from nothing else.
#[derive(Clone, Debug, PartialEq)]
pub struct Checkpoint {
    /// The claim of the worker that fenced the target last.
    pub claim: Claim,
    /// Rises with each fence.
    pub epoch: i64,
    /// Rises every few seconds while that worker is alive.
    pub heartbeat: i64,
    pub cursors: Cursors,
}

/// What one transaction stores in the checkpoint. The fields are those of [`Cursors`].
#[derive(Debug, Default)]
pub struct CheckpointUpdate {
    pub position: Option<String>,
    pub horizon: Option<String>,
    pub resync: Option<String>,
    pub cutover: Option<Cutover>,
    /// Only the cursors that change, each with its [`cursor_key`](crate::model::TableId::cursor_key).
    pub tables: Vec<(String, TableCursor)>,
    pub durability: Durability,
}

/// Whether a commit waits for the target's disk. The target keeps commits in order, so one that waits
/// makes every earlier one durable too.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Durability {
    #[default]
    Flushed,
    /// A crash of the target may undo the commit, together with its checkpoint.
    Unflushed,
}

pub trait CheckpointStore {
    /// Proof that this worker was the last to fence the target. Nothing is written without it.
    type Fence;

    async fn load_checkpoint(&self) -> Result<Option<Checkpoint>>;

    /// Shuts out every earlier worker, unless another worker has fenced the target since the
    /// checkpoint was `seen`. A missing checkpoint is created in `control_schema`, with the name of the
    /// source's `capture`.
    async fn fence(
        &self,
        claim: &Claim,
        seen: Option<&Checkpoint>,
        capture: &str,
        control_schema: &str,
    ) -> Result<Self::Fence>;

    /// Shows other owners that this worker is alive.
    async fn heartbeat(&self, fence: &Self::Fence) -> Result<()>;

    /// Replaces the pipeline's links, which are stored where any user of the database can read them.
    async fn write_links(&self, fence: &Self::Fence, links: &Links) -> Result<()>;

    /// Removes the checkpoint and the links.
    async fn delete_checkpoint(&self, fence: Self::Fence) -> Result<()>;
}
