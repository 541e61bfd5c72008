//! Describes what a deleted Pipeline may still have in its databases.
//!
//! The source's URL can be in a Secret, which the operator never reads, so the description has to
//! be true for both PostgreSQL and MySQL.

use std::fmt;

use k8s_openapi::api::core::v1::ConfigMap;
use penstock_crds::state::{Activity, State};
use penstock_crds::{Pipeline, Problem};

pub struct Leftovers {
    /// The name of the replication slot and the publication. `None` if the state is unreadable.
    slot: Option<String>,
    /// What stops the worker from cleaning up, if the worker has reported it.
    obstacle: Option<Problem>,
}

impl Leftovers {
    /// Returns `None` if the state shows that nothing is left.
    pub fn from_state(config_map: &ConfigMap) -> Option<Self> {
        let Ok(state) = State::of(config_map) else {
            return Some(Self { slot: None, obstacle: None });
        };
        let slot = state.cursors?.slot;
        let obstacle = match state.report.map(|report| report.activity) {
            Some(Activity::Blocked(problem)) => Some(problem),
            _ => None,
        };
        Some(Self { slot: Some(slot), obstacle })
    }

    /// Falls back on the last status, for when the state ConfigMap is gone.
    pub fn from_status(pipeline: &Pipeline) -> Option<Self> {
        let slot = pipeline.status.as_ref()?.slot.clone()?;
        Some(Self { slot: Some(slot), obstacle: None })
    }
}

impl fmt::Display for Leftovers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the checkpoint on the target and ")?;
        match &self.slot {
            Some(name) => write!(f, "any objects named {name} on the source")?,
            None => f.write_str("any objects that the pipeline created on the source")?,
        }
        if let Some(Problem { reason, object, detail, .. }) = &self.obstacle {
            write!(f, " (the worker reports {reason}: {object}: {detail})")?;
        }
        Ok(())
    }
}

/// Tells the user how to remove the leftovers, and why that is urgent on PostgreSQL.
pub fn advice(pipeline: &Pipeline) -> &'static str {
    let url = pipeline.spec.source.connection.url.as_deref().unwrap_or_default();
    let url = url.trim_start_matches("jdbc:");
    if url.starts_with("mysql:") || url.starts_with("mariadb:") {
        "To remove them, run `penstock cleanup -f FILE` with the Pipeline's manifest."
    } else {
        "To remove them, run `penstock cleanup -f FILE` with the Pipeline's manifest. Until then, a \
         PostgreSQL source keeps the publication and the replication slot, which retains WAL."
    }
}
