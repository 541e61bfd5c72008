//! Reads and watches the spec ConfigMap, in which the operator gives a worker its assignment.
//!
//! During an upgrade, the operator that wrote the ConfigMap may be newer than this worker.

use std::fmt::Display;

use futures::{Stream, StreamExt};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube_runtime::{WatchStreamExt, watcher};
use penstock_crds::{
    Assignment, BackfillAssignment, Document, FeedAssignment, Problem, Reason, SinkAssignment,
};
use serde::Deserialize;
use serde_json::Value;

use crate::cli::fields::unknown_field;
use crate::model::Result;

const OBJECT: &str = "the spec ConfigMap";

/// The fields that every version of the spec has. A report repeats them, so that the operator knows
/// which spec the report is about.
#[derive(Deserialize, Clone, PartialEq)]
pub struct Revision {
    pub generation: i64,
    pub resync: Option<String>,
}

/// The document in one kind of spec ConfigMap.
pub trait Assigned: Document {
    const KEY: &str;
}

impl Assigned for Assignment {
    const KEY: &str = Self::KEY;
}

impl Assigned for FeedAssignment {
    const KEY: &str = Self::KEY;
}

impl Assigned for SinkAssignment {
    const KEY: &str = Self::KEY;
}

impl Assigned for BackfillAssignment {
    const KEY: &str = Self::KEY;
}

#[derive(PartialEq)]
pub struct ReceivedSpec<A = Assignment> {
    pub revision: Revision,
    /// This is an error unless the worker understands every field, because a field that it ignored
    /// could be one that masks a column.
    pub assignment: Result<A>,
}

impl<A: Assigned> ReceivedSpec<A> {
    pub fn read(config_map: &ConfigMap) -> Result<Self> {
        let text = config_map.data.as_ref().and_then(|data| data.get(A::KEY));
        let text = text.map_or("", String::as_str);
        let unreadable = |error| Reason::StateUnreadable.at(OBJECT, error);
        let original: Value = serde_json::from_str(text).map_err(unreadable)?;
        let revision = Revision::deserialize(&original).map_err(unreadable)?;
        Ok(Self { revision, assignment: decode_strictly(text, &original) })
    }
}

/// Yields the spec in the ConfigMap `name` now, and again after each change.
pub fn watch<A: Assigned>(
    api: &Api<ConfigMap>,
    name: &str,
) -> impl Stream<Item = Result<ReceivedSpec<A>>> {
    let config = watcher::Config::default().fields(&format!("metadata.name={name}"));
    let updates = watcher(api.clone(), config).default_backoff().applied_objects();
    updates.filter_map(async |update| match update {
        Ok(config_map) => Some(ReceivedSpec::read(&config_map)),
        Err(error) => {
            tracing::warn!("could not watch {OBJECT}, and will retry: {error}");
            None
        }
    })
}

fn decode_strictly<A: Document>(text: &str, original: &Value) -> Result<A> {
    let assignment = A::decode(text).map_err(outdated)?;
    let round_trip: Value = serde_json::from_str(&assignment.encode()).map_err(outdated)?;
    if let Some(path) = unknown_field(original, &round_trip) {
        return Err(outdated(format!("unknown field {path}")));
    }
    Ok(assignment)
}

fn outdated(cause: impl Display) -> Problem {
    let release = env!("CARGO_PKG_VERSION");
    let detail = format!("worker {release} is too old to read this spec: {cause}");
    Reason::WorkerOutdated.at(OBJECT, detail)
}
