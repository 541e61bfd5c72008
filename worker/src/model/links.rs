//! What a pipeline announces in its target, for the pipelines that read that database as their source.

use std::collections::BTreeMap;

use penstock_crds::Document;
use serde::{Deserialize, Serialize};

/// The digests of the tables whose changes reach a table, its own included. A value is `false` while
/// some pipeline on the way has only declared that it is about to start.
pub type Upstream = BTreeMap<String, bool>;

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
pub struct Links {
    pub pipeline: String,
    /// By target table, named as its server stores it.
    pub tables: BTreeMap<String, Upstream>,
}

impl Document for Links {
    const VERSION: u32 = 1;
}
