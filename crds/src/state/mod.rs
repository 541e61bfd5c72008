//! What a worker stores: its lease, its checkpoint and its report.
//!
//! In a cluster the [`State`] is in a ConfigMap, which the operator reads. On the command line it
//! is in a folder. The checkpoint that counts is in the target's control tables.
//!
//! Every serde name here is a stored format. See [`Document`] before you change one.

mod backfill;
mod cursor;
mod cutover;
mod deferred;
mod definition;
mod feed;
mod fingerprints;
mod lease;
mod objects;
mod report;
mod sink;

pub use backfill::{BackfillActivity, BackfillCursor, BackfillReport, BackfillState};
pub use cursor::{Cursors, Expiry, KeyPart, KeyRange, Sweep, TableCursor};
pub use cutover::{Cutover, CutoverWait};
pub use deferred::{Deferred, TableEdit};
pub use definition::{ColumnDefinition, Definition, PartDefinition, PartitionBounds};
pub use feed::{FeedReport, FeedState, Replica};
pub use fingerprints::{ColumnFingerprint, Fingerprints};
// The names that earlier releases of this crate exported.
pub use fingerprints::{ColumnFingerprint as ColumnStamp, Fingerprints as Stamps};
use k8s_openapi::api::core::v1::ConfigMap;
pub use lease::{Lease, Leased};
pub use objects::{BuiltObject, CutoverStep, ObjectKind};
pub use report::{Activity, Notice, Report, SlotHealth, SlotReport, TableCounts};
use serde::{Deserialize, Serialize};
pub use sink::{SinkCursor, SinkReport, SinkState, SinkTable};

use crate::format::{Document, FormatError};

/// Everything in the state ConfigMap or state folder.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct State {
    /// Says which worker replica is active.
    pub lease: Lease,
    /// A copy of the checkpoint, which may lag behind the real one on the target. It is present for
    /// as long as the databases may have something to clean up.
    pub cursors: Option<Cursors>,
    /// What the active worker is doing. The operator derives the Pipeline's status from it.
    pub report: Option<Report>,
}

impl State {
    /// The ConfigMap key, or the file name, that holds the state.
    pub const KEY: &str = <Self as Leased>::KEY;

    /// Reads the state from its ConfigMap. Returns the default if no worker has written it yet.
    pub fn of(object: &ConfigMap) -> Result<Self, FormatError> {
        <Self as Leased>::of(object)
    }
}

impl Document for State {
    const VERSION: u32 = 1;
}

impl Leased for State {
    fn lease(&self) -> &Lease {
        &self.lease
    }

    fn with_lease(self, lease: Lease) -> Self {
        Self { lease, ..self }
    }

    fn without_report(self) -> Self {
        Self { report: None, ..self }
    }
}
