//! What `penstock status` prints for Feeds.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::ResourceExt;
use penstock_crds::{Feed, FeedStatus};

use super::text::align_columns;

const HEADINGS: [&str; 7] =
    ["NAMESPACE", "FEED", "READY", "STATE", "REPLICAS", "CAUGHT-UP", "SERVICE"];

/// Returns the Feed's status, unless that describes an earlier version of the spec.
fn current_status(feed: &Feed) -> Option<&FeedStatus> {
    feed.status
        .as_ref()
        .filter(|status| Some(status.observed_generation) == feed.metadata.generation)
}

pub fn render_list(feeds: &[Feed], with_namespace: bool) -> String {
    let first_column = if with_namespace { 0 } else { 1 };
    let mut lines = vec![HEADINGS[first_column..].join("\t")];
    for feed in feeds {
        let status = current_status(feed);
        let condition =
            |kind: &str| status?.conditions.iter().find(|condition| condition.type_ == kind);
        let cells = [
            feed.namespace(),
            Some(feed.name_any()),
            condition("Ready").map(|ready| ready.status.clone()),
            condition("Ready").map(|ready| ready.reason.clone()),
            status.map(|status| format!("{}/{}", status.ready_replicas, feed.spec.replica_count())),
            condition("CaughtUp").map(|caught_up| caught_up.status.clone()),
            status.and_then(|status| status.service.clone()),
        ];
        lines.push(cells.map(|cell| cell.unwrap_or("-".into()))[first_column..].join("\t"));
    }
    align_columns(&lines)
}

pub fn render_one(feed: &Feed) -> String {
    let mut lines = vec![render_list(std::slice::from_ref(feed), true), String::new()];
    let Some(status) = current_status(feed) else {
        return lines.join("\n") + "\nThe operator has not processed the current spec yet.";
    };
    let is_shown = |condition: &&Condition| {
        !["Reconciling", "Stalled"].contains(&condition.type_.as_str())
            && !condition.message.is_empty()
    };
    lines.extend(
        status
            .conditions
            .iter()
            .filter(is_shown)
            .map(|condition| format!("{}: {}", condition.type_, condition.message)),
    );
    lines.extend(
        status
            .warnings
            .iter()
            .map(|warning| format!("warning: {}: {}", warning.reason, warning.message)),
    );
    lines.join("\n")
}
