//! What the operator has to know of a kind of resource in order to run its Pods.

use std::fmt::Debug;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{Resource, ResourceExt};
use penstock_crds::{
    Assignment, Backfill, BackfillAssignment, BackfillStatus, Document, Feed, FeedAssignment,
    FeedStatus, Pipeline, PipelineStatus, SecretKeyRef, Sink, SinkAssignment, SinkStatus,
    WorkerSpec,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A kind of object that the operator reads or writes.
pub trait Object:
    Resource<Scope = NamespaceResourceScope, DynamicType = ()>
    + Clone
    + Debug
    + Serialize
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
}

impl<K> Object for K where
    K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>
        + Clone
        + Debug
        + Serialize
        + DeserializeOwned
        + Send
        + Sync
        + 'static
{
}

pub trait Workload: Object {
    type Status: Clone + PartialEq + Serialize + Send + Sync;

    /// The label of its metrics that has its `namespace/name`.
    const LABEL: &str;
    /// The annotation that names it on its children and its Pods.
    const ANNOTATION: &str;
    /// The `app.kubernetes.io/name` of its children.
    const APP: &str;
    /// Selects its children from all that the operator manages.
    const SELECTOR: &str;
    /// Follows its own name in the names of its children.
    const SUFFIX: &str;
    /// The `penstock` command that its Pods run, and the environment variable that gives them its `namespace/name`.
    const COMMAND: &str;
    const NAME_VARIABLE: &str;
    /// The `action` of its Events.
    const ACTION: &str;
    /// Whether its Pods have to outlast it, to clean up. See [`crate::deletion`].
    const CLEANS_UP: bool;
    /// Whether its Pods serve clients.
    const SERVES: bool;

    fn worker(&self) -> Option<&WorkerSpec>;
    fn secret_keys(&self) -> Vec<SecretKeyRef>;
    /// The key and the text of its spec ConfigMap.
    fn assignment(&self) -> (&'static str, String);
    fn status(&self) -> Option<&Self::Status>;
    fn conditions_of(status: &Self::Status) -> &[Condition];

    fn replicas(&self) -> i32 {
        self.worker().and_then(|worker| worker.replicas).unwrap_or(1)
    }

    fn conditions(&self) -> &[Condition] {
        self.status().map_or(&[], Self::conditions_of)
    }

    fn generation(&self) -> i64 {
        self.meta().generation.unwrap_or_default()
    }

    /// Its `namespace/name`.
    fn full_name(&self) -> String {
        format!("{}/{}", self.namespace().unwrap_or_default(), self.name_any())
    }
}

pub fn is_true(conditions: &[Condition], type_: &str) -> bool {
    conditions.iter().any(|condition| condition.type_ == type_ && condition.status == "True")
}

impl Workload for Pipeline {
    type Status = PipelineStatus;

    const LABEL: &str = "pipeline";
    const ANNOTATION: &str = "penstock.dev/pipeline";
    const APP: &str = "penstock-worker";
    // A child whose label has been edited stays selected, so that the edit is undone.
    const SELECTOR: &str =
        "app.kubernetes.io/name notin (penstock-feed,penstock-sink,penstock-backfill)";
    const SUFFIX: &str = "penstock";
    const COMMAND: &str = "run";
    const NAME_VARIABLE: &str = Assignment::PIPELINE_VARIABLE;
    const ACTION: &str = "Replicate";
    const CLEANS_UP: bool = true;
    const SERVES: bool = false;

    fn worker(&self) -> Option<&WorkerSpec> {
        self.spec.worker.as_ref()
    }

    fn secret_keys(&self) -> Vec<SecretKeyRef> {
        self.spec.secret_keys().collect()
    }

    fn assignment(&self) -> (&'static str, String) {
        let assignment = Assignment {
            id: self.id(),
            generation: self.generation(),
            deleting: self.metadata.deletion_timestamp.is_some(),
            resync: self.resync_token().cloned(),
            spec: self.spec.clone(),
        };
        (Assignment::KEY, assignment.encode())
    }

    fn status(&self) -> Option<&PipelineStatus> {
        self.status.as_ref()
    }

    fn conditions_of(status: &PipelineStatus) -> &[Condition] {
        &status.conditions
    }
}

impl Workload for Feed {
    type Status = FeedStatus;

    const LABEL: &str = "feed";
    const ANNOTATION: &str = "penstock.dev/feed";
    const APP: &str = "penstock-feed";
    const SELECTOR: &str = "app.kubernetes.io/name=penstock-feed";
    const SUFFIX: &str = "penstock-feed";
    const COMMAND: &str = "serve";
    const NAME_VARIABLE: &str = FeedAssignment::FEED_VARIABLE;
    const ACTION: &str = "Serve";
    const CLEANS_UP: bool = false;
    const SERVES: bool = true;

    fn worker(&self) -> Option<&WorkerSpec> {
        self.spec.worker.as_ref()
    }

    fn replicas(&self) -> i32 {
        self.spec.replica_count()
    }

    fn secret_keys(&self) -> Vec<SecretKeyRef> {
        self.spec.secret_keys().collect()
    }

    fn assignment(&self) -> (&'static str, String) {
        (
            FeedAssignment::KEY,
            FeedAssignment { generation: self.generation(), spec: self.spec.clone() }.encode(),
        )
    }

    fn status(&self) -> Option<&FeedStatus> {
        self.status.as_ref()
    }

    fn conditions_of(status: &FeedStatus) -> &[Condition] {
        &status.conditions
    }
}

impl Workload for Sink {
    type Status = SinkStatus;

    const LABEL: &str = "sink";
    const ANNOTATION: &str = "penstock.dev/sink";
    const APP: &str = "penstock-sink";
    const SELECTOR: &str = "app.kubernetes.io/name=penstock-sink";
    const SUFFIX: &str = "penstock-sink";
    const COMMAND: &str = "deliver";
    const NAME_VARIABLE: &str = SinkAssignment::SINK_VARIABLE;
    const ACTION: &str = "Deliver";
    const CLEANS_UP: bool = false;
    const SERVES: bool = false;

    fn worker(&self) -> Option<&WorkerSpec> {
        self.spec.worker.as_ref()
    }

    fn secret_keys(&self) -> Vec<SecretKeyRef> {
        self.spec.secret_keys().collect()
    }

    fn assignment(&self) -> (&'static str, String) {
        let assignment = SinkAssignment { generation: self.generation(), spec: self.spec.clone() };
        (SinkAssignment::KEY, assignment.encode())
    }

    fn status(&self) -> Option<&SinkStatus> {
        self.status.as_ref()
    }

    fn conditions_of(status: &SinkStatus) -> &[Condition] {
        &status.conditions
    }
}

impl Workload for Backfill {
    type Status = BackfillStatus;

    const LABEL: &str = "backfill";
    const ANNOTATION: &str = "penstock.dev/backfill";
    const APP: &str = "penstock-backfill";
    const SELECTOR: &str = "app.kubernetes.io/name=penstock-backfill";
    const SUFFIX: &str = "penstock-backfill";
    const COMMAND: &str = "backfill";
    const NAME_VARIABLE: &str = BackfillAssignment::BACKFILL_VARIABLE;
    const ACTION: &str = "Backfill";
    const CLEANS_UP: bool = false;
    const SERVES: bool = false;

    fn worker(&self) -> Option<&WorkerSpec> {
        self.spec.worker.as_ref()
    }

    fn replicas(&self) -> i32 {
        let is_completed = is_true(self.conditions(), "Completed");
        if is_completed { 0 } else { self.worker().and_then(|worker| worker.replicas).unwrap_or(1) }
    }

    fn secret_keys(&self) -> Vec<SecretKeyRef> {
        self.spec.secret_keys().collect()
    }

    fn assignment(&self) -> (&'static str, String) {
        let assignment =
            BackfillAssignment { generation: self.generation(), spec: self.spec.clone() };
        (BackfillAssignment::KEY, assignment.encode())
    }

    fn status(&self) -> Option<&BackfillStatus> {
        self.status.as_ref()
    }

    fn conditions_of(status: &BackfillStatus) -> &[Condition] {
        &status.conditions
    }
}
