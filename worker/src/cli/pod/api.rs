//! A Pod's access to its two ConfigMaps.

use std::fmt::Display;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use penstock_crds::{Problem, Reason};

use crate::model::Result;

pub async fn config_maps() -> Result<Api<ConfigMap>> {
    let client = kube::Client::try_default().await.map_err(api_problem)?;
    Ok(Api::default_namespaced(client))
}

pub fn api_problem(error: impl Display) -> Problem {
    Reason::StateUnreadable.at("the Kubernetes API server", error).fix(
        "Check that the worker Pod can reach the API server, and that its service account may read its ConfigMaps.",
    )
}
