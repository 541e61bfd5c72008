//! What `penstock status` prints for the two kinds that read a pipeline's log: Feeds and Sinks.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{Resource, ResourceExt};
use penstock_crds::{Feed, Sink, Warning};

use super::text::align_columns;

pub trait Reader: Resource<DynamicType = ()> {
    /// Those of the columns that only this kind has.
    const HEADINGS: &str;

    /// Returns `None` unless the status describes the current spec.
    fn summary(&self) -> Option<Summary<'_>>;
}

pub struct Summary<'a> {
    pub conditions: &'a [Condition],
    warnings: &'a [Warning],
    cells: [Option<String>; 2],
}

impl Reader for Feed {
    const HEADINGS: &str = "REPLICAS\tSERVICE";

    fn summary(&self) -> Option<Summary<'_>> {
        let status = self
            .status
            .as_ref()
            .filter(|status| Some(status.observed_generation) == self.metadata.generation)?;
        let replicas = format!("{}/{}", status.ready_replicas, self.spec.replica_count());
        Some(Summary {
            conditions: &status.conditions,
            warnings: &status.warnings,
            cells: [Some(replicas), status.service.clone()],
        })
    }
}

impl Reader for Sink {
    const HEADINGS: &str = "LAG\tEXPIRES-IN";

    fn summary(&self) -> Option<Summary<'_>> {
        let status = self
            .status
            .as_ref()
            .filter(|status| Some(status.observed_generation) == self.metadata.generation)?;
        let cells = [status.lag_seconds, status.expires_in_seconds]
            .map(|seconds| Some(format!("{:#}", jiff::SignedDuration::from_secs(seconds?))));
        Some(Summary { conditions: &status.conditions, warnings: &status.warnings, cells })
    }
}

/// Returns `None` for an empty list.
pub fn render_list<R: Reader>(readers: &[R], with_namespace: bool) -> Option<String> {
    let namespace = if with_namespace { "NAMESPACE\t" } else { "" };
    let mut lines = vec![format!(
        "{namespace}{}\tREADY\tSTATE\tCAUGHT-UP\t{}",
        R::kind(&()).to_uppercase(),
        R::HEADINGS
    )];
    for reader in readers {
        let summary = reader.summary();
        let condition = |kind: &str| {
            summary.as_ref()?.conditions.iter().find(|condition| condition.type_ == kind)
        };
        let shared = [
            reader.namespace(),
            Some(reader.name_any()),
            condition("Ready").map(|ready| ready.status.clone()),
            condition("Ready").map(|ready| ready.reason.clone()),
            condition("CaughtUp").map(|caught_up| caught_up.status.clone()),
        ];
        let cells =
            shared.into_iter().chain(summary.map(|summary| summary.cells).unwrap_or_default());
        lines.push(
            Vec::from_iter(
                cells.skip((!with_namespace).into()).map(|cell| cell.unwrap_or("-".into())),
            )
            .join("\t"),
        );
    }
    (!readers.is_empty()).then(|| align_columns(&lines))
}

pub fn render_one(reader: &impl Reader) -> String {
    let mut lines =
        vec![render_list(std::slice::from_ref(reader), true).unwrap_or_default(), String::new()];
    let Some(Summary { conditions, warnings, .. }) = reader.summary() else {
        return lines.join("\n") + "\nThe operator has not processed the current spec yet.";
    };
    let is_shown = |condition: &&Condition| {
        !["Reconciling", "Stalled"].contains(&condition.type_.as_str())
            && !condition.message.is_empty()
    };
    lines.extend(
        conditions
            .iter()
            .filter(is_shown)
            .map(|condition| format!("{}: {}", condition.type_, condition.message)),
    );
    lines.extend(
        warnings.iter().map(|warning| format!("warning: {}: {}", warning.reason, warning.message)),
    );
    lines.join("\n")
}
