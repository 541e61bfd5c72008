//! Reads the spec ConfigMap. During an upgrade it comes from an operator that is newer than this worker.

use k8s_openapi::api::core::v1::ConfigMap;
use penstock_crds::{Assignment, Document, Problem, Reason};
use serde::Deserialize;
use serde_json::Value;

use super::manifest::unknown_field;
use crate::model::Result;

const NAME: &str = "the spec ConfigMap";

/// The fields that every version of the spec has, and that a report must repeat.
#[derive(Deserialize, Clone, PartialEq)]
pub struct Revision {
    pub generation: i64,
    pub resync: Option<String>,
}

#[derive(PartialEq)]
pub struct Received {
    pub revision: Revision,
    /// An error unless all of it is understood. A dropped field could be one that masks a column.
    pub assignment: Result<Assignment>,
}

impl Received {
    pub fn read(object: &ConfigMap) -> Result<Self> {
        let text = object.data.as_ref().and_then(|data| data.get(Assignment::KEY));
        let text = text.map_or("", String::as_str);
        let unreadable = |error| Reason::StateUnreadable.at(NAME, error);
        let given: Value = serde_json::from_str(text).map_err(unreadable)?;
        let revision = Revision::deserialize(&given).map_err(unreadable)?;
        Ok(Self { revision, assignment: understand(text, &given) })
    }
}

fn understand(text: &str, given: &Value) -> Result<Assignment> {
    let assignment = Assignment::decode(text).map_err(outdated)?;
    let understood: Value = serde_json::from_str(&assignment.encode()).map_err(outdated)?;
    match unknown_field(given, &understood) {
        Some(path) => Err(outdated(format!("it has the field {}", path.trim_start_matches('.')))),
        None => Ok(assignment),
    }
}

fn outdated(cause: impl std::fmt::Display) -> Problem {
    let release = env!("CARGO_PKG_VERSION");
    Reason::WorkerOutdated.at(NAME, format!("worker {release} is too old for it: {cause}"))
}
