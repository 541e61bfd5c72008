//! What a Feed's replicas report. They keep no other state.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use serde::{Deserialize, Serialize};

use crate::format::{Document, FormatError};
use crate::problem::Problem;

/// The content of a Feed's state ConfigMap.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
pub struct FeedState {
    /// By the name of the Pod. That of a Pod which is gone stays for a while.
    pub replicas: BTreeMap<String, Replica>,
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Replica {
    pub written_at: Timestamp,
    pub report: FeedReport,
}

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub struct FeedReport {
    /// The generation of the spec that the replica is acting on.
    pub generation: i64,
    /// Whether it is following the change log.
    pub is_following: bool,
    /// What keeps it from serving some shape, or any. A stall comes before a problem that may pass.
    pub problem: Option<Problem>,
    pub warnings: Vec<Problem>,
    /// Whether clients are being told that changes arrive late.
    pub is_delayed: bool,
}

impl FeedState {
    /// The ConfigMap key that holds the state.
    pub const KEY: &str = "state.json";

    /// Reads the state from its ConfigMap. Returns the default if no replica has written it yet.
    pub fn of(object: &ConfigMap) -> Result<Self, FormatError> {
        let text = object.data.as_ref().and_then(|data| data.get(Self::KEY));
        text.map_or(Ok(Self::default()), |text| Self::decode(text))
    }
}

impl Document for FeedState {
    const VERSION: u32 = 1;
}
