//! Builds the objects through which a Feed's clients reach it, and go on reaching it.

use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use penstock_crds::Feed;

use crate::children::{Children, selector_labels};
use crate::pod::CLIENT_PORT;

pub fn service(children: &Children<Feed>) -> Service {
    let (name, _) = CLIENT_PORT;
    let port = ServicePort {
        name: Some(name.into()),
        port: 80,
        protocol: Some("TCP".into()),
        target_port: Some(IntOrString::String(name.into())),
        ..ServicePort::default()
    };
    let spec = ServiceSpec {
        selector: Some(selector_labels(children.owner)),
        ports: Some(vec![port]),
        ..ServiceSpec::default()
    };
    Service { metadata: children.metadata(&children.worker_name), spec: Some(spec), status: None }
}

/// A drain takes one replica at a time. It is never held up by a single replica, or by one that is not ready.
pub fn disruption_budget(children: &Children<Feed>) -> PodDisruptionBudget {
    let spec = PodDisruptionBudgetSpec {
        selector: Some(LabelSelector {
            match_labels: Some(selector_labels(children.owner)),
            match_expressions: None,
        }),
        max_unavailable: Some(IntOrString::Int(1)),
        unhealthy_pod_eviction_policy: Some("AlwaysAllow".into()),
        min_available: None,
    };
    PodDisruptionBudget {
        metadata: children.metadata(&children.worker_name),
        spec: Some(spec),
        status: None,
    }
}
