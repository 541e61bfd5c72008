//! One reconcile of a Feed. Beside the children that a Pipeline has, it gets a Service and a PodDisruptionBudget.
//! It leaves nothing in any database, so it needs no finalizer.

mod children;
mod status;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use kube_runtime::controller::Action;
use kube_runtime::reflector::Store;
use penstock_crds::Feed;
use penstock_crds::state::FeedState;
use status::{Observation, Replicas};

use crate::apply::{self, is_stale_cache};
use crate::children::Children;
use crate::context::Context;
use crate::pod_health::{Rollout, is_current};
use crate::publish;
use crate::readiness::Readiness;
use crate::reconcile_state::ReconcileState;

/// The caches of the children that only a Feed has.
#[derive(Clone)]
pub struct Caches {
    pub services: Store<Service>,
    pub budgets: Store<PodDisruptionBudget>,
}

pub async fn reconcile(
    context: &Context<Feed>,
    caches: &Caches,
    remembered: &mut ReconcileState,
    mut feed: Feed,
) -> kube::Result<Action> {
    if feed.metadata.deletion_timestamp.is_some() {
        return Ok(Action::await_change());
    }
    let (observation, outcome) = match apply_and_observe(context, caches, remembered, &feed).await {
        Ok(observation) => (observation, Ok(Action::await_change())),
        Err(kube::Error::Api(status)) if !is_stale_cache(&status) => {
            let readiness = Readiness::rejected(&status);
            (Observation::Unknown(readiness), Err(kube::Error::Api(status)))
        }
        Err(error) => return Err(error),
    };
    let status = status::plan(&feed, observation, Timestamp::now());
    publish::status(context, remembered, &mut feed, status).await?;
    outcome
}

async fn apply_and_observe(
    context: &Context<Feed>,
    caches: &Caches,
    remembered: &mut ReconcileState,
    feed: &Feed,
) -> kube::Result<Observation> {
    let live = apply::children(context, remembered, feed).await?;
    let desired = Children::new(feed, &live.state);
    apply::child(context, &caches.services, remembered, children::service(&desired)).await?;
    apply::child(context, &caches.budgets, remembered, children::disruption_budget(&desired))
        .await?;

    let mut state = match FeedState::of(&live.state) {
        Ok(state) => state,
        Err(error) => {
            return Ok(Observation::Unknown(Readiness::unreadable(&live.state.name_any(), &error)));
        }
    };
    let pods = context.pods.of(feed);
    let rollout = Rollout::of(live.deployment, &pods)?;
    let failing = rollout.pod_failure.as_ref().and_then(|failure| failure.pod.clone());
    let running = pods.iter().filter(|pod| is_current(pod) && pod.metadata.name != failing);
    let reports =
        running.filter_map(|pod| Some(state.replicas.remove(&pod.name_any())?.report)).collect();
    Ok(Observation::Replicas(Replicas { reports, rollout }))
}
