//! Watches each kind of resource with its children, and reconciles an object whenever one of them changes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::{BoxFuture, join_all, join4};
use futures::{FutureExt, StreamExt};
use kube::Client;
use kube_runtime::controller::{self, Action, Controller};
use penstock_crds::{Backfill, Feed, Pipeline, Sink};
use tracing::Instrument;

use crate::apply::is_stale_cache;
use crate::cache::{Cached, watch, watch_pods};
use crate::children::{MANAGED_SELECTOR, owner_of};
use crate::context::{Context, ReconcileStates};
use crate::leased::LeasedWorkload;
use crate::metrics::Metrics;
use crate::reconcile_state::ReconcileState;
use crate::settings::Settings;
use crate::workload::Workload;
use crate::{deletion, feed, leased, reconcile};

const RETRY_DELAY: Duration = Duration::from_secs(5);
const STALE_CACHE_DELAY: Duration = Duration::from_secs(1);

/// Runs the controllers for each `--namespace`, or once for the whole cluster.
pub async fn run(client: Client, settings: &Arc<Settings>, metrics: &Metrics) {
    let named = settings.namespace.iter().map(|name| Some(name.as_str()));
    let namespaces = named.chain(settings.namespace.is_empty().then_some(None));
    let scopes =
        namespaces.map(|namespace| Scope { client: &client, namespace, settings, metrics });
    join_all(scopes.map(|scope| {
        join4(
            scope.run_pipelines(),
            scope.run_feeds(),
            scope.run_leased::<Sink>(),
            scope.run_leased::<Backfill>(),
        )
    }))
    .await;
}

#[derive(Clone, Copy)]
struct Scope<'a> {
    client: &'a Client,
    namespace: Option<&'a str>,
    settings: &'a Arc<Settings>,
    metrics: &'a Metrics,
}

fn children_of<W: Workload>() -> String {
    format!("{MANAGED_SELECTOR},{}", W::SELECTOR)
}

impl Scope<'_> {
    async fn run_pipelines(self) {
        let (controller, context) = self.controller::<Pipeline>();
        let remove_orphan = async |namespace: &str, name: &str| {
            if let Err(error) = deletion::remove_orphan(&context, namespace, name).await {
                tracing::warn!(
                    namespace,
                    name,
                    "could not remove the deleted Pipeline's state ConfigMap: {error}"
                );
            }
        };
        drive(
            controller,
            &context,
            (),
            |context, (), remembered, pipeline| {
                reconcile::reconcile(context, remembered, pipeline).boxed()
            },
            remove_orphan,
        )
        .await;
    }

    async fn run_feeds(self) {
        let (controller, context) = self.controller::<Feed>();
        let (services, service_changes) =
            watch(self.client, self.namespace, &children_of::<Feed>());
        let (budgets, budget_changes) = watch(self.client, self.namespace, &children_of::<Feed>());
        let controller = controller
            .watches_stream(service_changes, |child| owner_of(&child))
            .watches_stream(budget_changes, |child| owner_of(&child));
        let caches = feed::Caches { services, budgets };
        drive(
            controller,
            &context,
            caches,
            |context, caches, remembered, feed| {
                feed::reconcile(context, caches, remembered, feed).boxed()
            },
            async |_, _| {},
        )
        .await;
    }

    async fn run_leased<W: LeasedWorkload + Cached>(self) {
        let (controller, context) = self.controller::<W>();
        drive(
            controller,
            &context,
            (),
            |context, (), remembered, object| {
                leased::reconcile(context, remembered, object).boxed()
            },
            async |_, _| {},
        )
        .await;
    }

    /// Watches one kind, and the children that every kind has.
    fn controller<W: Workload + Cached>(self) -> (Controller<W>, Arc<Context<W>>) {
        let Self { client, namespace, settings, metrics } = self;
        tracing::info!("watching {}s in {}", W::kind(&()), namespace.unwrap_or("every namespace"));
        let labels = &children_of::<W>();
        let (objects, changes) = watch::<W>(client, namespace, "");
        let (config_maps, config_map_changes) = watch(client, namespace, labels);
        let (service_accounts, account_changes) = watch(client, namespace, labels);
        let (roles, role_changes) = watch(client, namespace, labels);
        let (role_bindings, binding_changes) = watch(client, namespace, labels);
        let (deployments, deployment_changes) = watch(client, namespace, labels);
        let (pods, pod_changes) = watch_pods(client, namespace, labels);
        let context = Context {
            client: client.clone(),
            settings: settings.clone(),
            metrics: metrics.clone(),
            reconcile_states: ReconcileStates::default(),
            config_maps,
            service_accounts,
            roles,
            role_bindings,
            deployments,
            pods,
        };
        let controller = Controller::for_stream(changes, objects)
            .watches_stream(config_map_changes, |child| owner_of(&child))
            .watches_stream(account_changes, |child| owner_of(&child))
            .watches_stream(role_changes, |child| owner_of(&child))
            .watches_stream(binding_changes, |child| owner_of(&child))
            .watches_stream(deployment_changes, |child| owner_of(&child))
            .watches_stream(pod_changes, |child| owner_of(&child))
            .with_config(controller::Config::default().concurrency(32));
        (controller, Arc::new(context))
    }
}

/// `C` is whatever else a kind's reconcile needs.
type Reconcile<W, C> = for<'a> fn(
    &'a Context<W>,
    &'a C,
    &'a mut ReconcileState,
    W,
) -> BoxFuture<'a, kube::Result<Action>>;

/// `on_gone` is called with the namespace and the name of each object that no longer exists.
async fn drive<W: Workload, C: Clone + Send + Sync + 'static>(
    controller: Controller<W>,
    context: &Arc<Context<W>>,
    more: C,
    reconcile: Reconcile<W, C>,
    on_gone: impl AsyncFn(&str, &str),
) {
    let reconcile_once = move |object: Arc<W>, context: Arc<Context<W>>| {
        let (name, more) = (object.full_name(), more.clone());
        let span = tracing::debug_span!(
            "reconcile",
            pipeline = tracing::field::Empty,
            feed = tracing::field::Empty,
            sink = tracing::field::Empty,
            backfill = tracing::field::Empty
        );
        span.record(W::LABEL, &name);
        let reconciling = async move {
            let started = Instant::now();
            let mut remembered = context.reconcile_states.take(&name);
            let outcome =
                reconcile(&context, &more, &mut remembered, Arc::unwrap_or_clone(object)).await;
            context.reconcile_states.put_back(name, remembered);
            context.metrics.reconciles.observe(started.elapsed().as_secs_f64());
            match outcome {
                Err(kube::Error::Api(status)) if is_stale_cache(&status) => {
                    Ok(Action::requeue(STALE_CACHE_DELAY))
                }
                outcome => outcome.inspect_err(|error| tracing::debug!(%error)),
            }
        };
        reconciling.instrument(span)
    };
    controller
        .run(reconcile_once, retry_later, context.clone())
        .for_each_concurrent(None, async |outcome| match outcome {
            Ok(_) | Err(controller::Error::ReconcilerFailed(..)) => {}
            Err(controller::Error::ObjectNotFound(gone)) => {
                let namespace = gone.namespace.as_deref().unwrap_or_default();
                let mut remembered =
                    context.reconcile_states.take(&format!("{namespace}/{}", gone.name));
                context.metrics.clear_conditions(&mut remembered.condition_series);
                on_gone(namespace, &gone.name).await;
            }
            Err(error) => tracing::warn!(
                ?error,
                "a watch for {}s failed, and will be restarted",
                W::kind(&())
            ),
        })
        .await;
}

fn retry_later<W: Workload>(
    object: Arc<W>,
    error: &kube::Error,
    context: Arc<Context<W>>,
) -> Action {
    context.metrics.errors.inc();
    let meta = object.meta();
    tracing::warn!(
        namespace = meta.namespace,
        name = meta.name,
        "could not reconcile the {}, and will try again: {error}",
        W::kind(&())
    );
    Action::requeue(RETRY_DELAY)
}
