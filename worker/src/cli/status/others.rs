//! What `penstock status` prints for the kinds other than Pipeline.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{Resource, ResourceExt};
use penstock_crds::{Backfill, Feed, Sink, Warning};

use super::text::align_columns;

pub trait Listed: Resource<DynamicType = ()> {
    /// Those of the columns that only this kind has.
    const HEADINGS: &str;

    /// Returns `None` unless the status describes the current spec.
    fn summary(&self) -> Option<Summary<'_>>;
}

pub struct Summary<'a> {
    pub conditions: &'a [Condition],
    warnings: &'a [Warning],
    cells: [Option<String>; 3],
}

impl Listed for Feed {
    const HEADINGS: &str = "CAUGHT-UP\tREPLICAS\tSERVICE";

    fn summary(&self) -> Option<Summary<'_>> {
        let status = self
            .status
            .as_ref()
            .filter(|status| Some(status.observed_generation) == self.metadata.generation)?;
        let replicas = format!("{}/{}", status.ready_replicas, self.spec.replica_count());
        Some(Summary {
            conditions: &status.conditions,
            warnings: &status.warnings,
            cells: [caught_up(&status.conditions), Some(replicas), status.service.clone()],
        })
    }
}

impl Listed for Sink {
    const HEADINGS: &str = "CAUGHT-UP\tLAG\tEXPIRES-IN";

    fn summary(&self) -> Option<Summary<'_>> {
        let status = self
            .status
            .as_ref()
            .filter(|status| Some(status.observed_generation) == self.metadata.generation)?;
        let cells = [
            caught_up(&status.conditions),
            duration(status.lag_seconds),
            duration(status.expires_in_seconds),
        ];
        Some(Summary { conditions: &status.conditions, warnings: &status.warnings, cells })
    }
}

impl Listed for Backfill {
    const HEADINGS: &str = "PROGRESS\tCHANGED\tTIME-LEFT";

    fn summary(&self) -> Option<Summary<'_>> {
        let status = self
            .status
            .as_ref()
            .filter(|status| Some(status.observed_generation) == self.metadata.generation)?;
        let cells = [
            Some(format!("{}%", status.percent)),
            Some(status.rows_changed.to_string()),
            duration(status.seconds_left),
        ];
        Some(Summary { conditions: &status.conditions, warnings: &status.warnings, cells })
    }
}

fn caught_up(conditions: &[Condition]) -> Option<String> {
    conditions
        .iter()
        .find(|condition| condition.type_ == "CaughtUp")
        .map(|condition| condition.status.clone())
}

fn duration(seconds: Option<i64>) -> Option<String> {
    Some(format!("{:#}", jiff::SignedDuration::from_secs(seconds?)))
}

/// Returns `None` for an empty list.
pub fn render_list<R: Listed>(objects: &[R], with_namespace: bool) -> Option<String> {
    let namespace = if with_namespace { "NAMESPACE\t" } else { "" };
    let mut lines =
        vec![format!("{namespace}{}\tREADY\tSTATE\t{}", R::kind(&()).to_uppercase(), R::HEADINGS)];
    for object in objects {
        let summary = object.summary();
        let condition = |kind: &str| {
            summary.as_ref()?.conditions.iter().find(|condition| condition.type_ == kind)
        };
        let shared = [
            object.namespace(),
            Some(object.name_any()),
            condition("Ready").map(|ready| ready.status.clone()),
            condition("Ready").map(|ready| ready.reason.clone()),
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
    (!objects.is_empty()).then(|| align_columns(&lines))
}

pub fn render_one(object: &impl Listed) -> String {
    let mut lines =
        vec![render_list(std::slice::from_ref(object), true).unwrap_or_default(), String::new()];
    let Some(Summary { conditions, warnings, .. }) = object.summary() else {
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
