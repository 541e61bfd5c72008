//! What a pipeline records in its target database about where each table's changes come from.
//!
//! Other pipelines that use that database as their source read this to detect replication loops.

use std::collections::BTreeMap;

use penstock_crds::Document;
use serde::{Deserialize, Serialize};

/// The tables whose changes reach a given table, including that table itself. Each key is a table's
/// fingerprint. The value is `false` while some pipeline on the path has only declared that it is
/// about to start.
pub type Upstream = BTreeMap<String, bool>;

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
pub struct Links {
    pub pipeline: String,
    /// Each key is a target table's name, in the letter case in which the server stores it.
    pub tables: BTreeMap<String, Upstream>,
}

impl Document for Links {
    const VERSION: u32 = 1;
}
