//! The `status` command: reads Penstock's resources from a Kubernetes cluster, and prints or watches them.

mod detail;
mod list;
mod others;
mod text;
mod wanted;

use std::error::Error;
use std::fmt::Debug;
use std::io::{IsTerminal, stdout};
use std::pin::pin;
use std::process::ExitCode;

use futures::{Stream, StreamExt};
use k8s_openapi::NamespaceResourceScope;
use kube::api::ListParams;
use kube::config::KubeConfigOptions;
use kube::{Api, Client, Config, Resource, ResourceExt};
use kube_runtime::{WatchStreamExt, reflector, watcher};
use others::Listed;
use penstock_crds::{Backfill, Feed, Pipeline, Sink};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use wanted::Wanted;

use super::output::{Format, exit_code, print_line};

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
pub struct Options {
    /// A resource to show in detail, as NAME or as KIND/NAME, such as feed/chat
    #[arg(conflicts_with = "all_namespaces")]
    name: Option<Wanted>,
    /// The namespace to look in [default: the namespace of the kubeconfig context]
    #[arg(short, long)]
    namespace: Option<String>,
    /// List Penstock's resources in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// The kubeconfig context to use
    #[arg(long)]
    context: Option<String>,
    /// Keep running, and print again whenever the status changes
    #[arg(short, long)]
    watch: bool,
    /// The format of the result. With --watch, json prints one document per line
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

/// Exits with 1 if a resource is stalled, or the cluster cannot be read.
pub async fn run(options: &Options) -> ExitCode {
    match show(options).await {
        Ok(code) => code,
        Err(error) => {
            eprintln!("error: could not read Penstock's resources from the cluster: {error}");
            eprintln!(
                "  fix: Check the name and the namespace, and that KUBECONFIG points at the cluster. Without a cluster, use `penstock check -f FILE`."
            );
            ExitCode::FAILURE
        }
    }
}

/// What the cluster has, each kind in the order of namespace and name.
#[derive(Default)]
struct Found {
    pipelines: Vec<Pipeline>,
    feeds: Vec<Feed>,
    sinks: Vec<Sink>,
    backfills: Vec<Backfill>,
}

impl Found {
    fn count(&self) -> usize {
        self.pipelines.len() + self.feeds.len() + self.sinks.len() + self.backfills.len()
    }
}

/// The kinds that can be watched.
struct Apis {
    pipelines: Option<Api<Pipeline>>,
    feeds: Option<Api<Feed>>,
    sinks: Option<Api<Sink>>,
    backfills: Option<Api<Backfill>>,
}

async fn show(options: &Options) -> Result<ExitCode, Box<dyn Error>> {
    let client = connect(options).await?;
    let selection = options.name.as_ref().map_or(String::new(), Wanted::field_selector);
    // A watch retries errors for ever, so this read comes first even with `--watch`.
    let pipeline_api = api(&client, options);
    let pipelines = match (&pipeline_api, &options.name) {
        (Some(api), Some(wanted)) => Vec::from_iter(api.get_opt(&wanted.name).await?),
        (Some(api), None) => api.list(&ListParams::default()).await?.items,
        (None, _) => Vec::new(),
    };
    let (feed_api, feeds) = list_if_allowed(api(&client, options), &selection, options).await?;
    let (sink_api, sinks) = list_if_allowed(api(&client, options), &selection, options).await?;
    let (backfill_api, backfills) =
        list_if_allowed(api(&client, options), &selection, options).await?;
    let found = Found { pipelines, feeds, sinks, backfills };
    match (&options.name, found.count(), options.output) {
        (Some(Wanted { name, .. }), 0, _) => return Err(format!("{name} was not found").into()),
        (Some(Wanted { name, .. }), 2.., Format::Json) => {
            eprintln!(
                "warning: several kinds of resource are called {name}, and only the first is shown. Write KIND/{name} to choose one."
            );
        }
        _ => {}
    }
    if options.watch {
        watch(
            found,
            Apis {
                pipelines: pipeline_api,
                feeds: feed_api,
                sinks: sink_api,
                backfills: backfill_api,
            },
            &selection,
            options,
        )
        .await;
        return Ok(ExitCode::SUCCESS);
    }
    print_line(render(&found, options));
    let of_pipelines = found
        .pipelines
        .iter()
        .flat_map(|pipeline| &pipeline.status)
        .flat_map(|status| &status.conditions);
    let summaries = found
        .feeds
        .iter()
        .filter_map(Listed::summary)
        .chain(found.sinks.iter().filter_map(Listed::summary))
        .chain(found.backfills.iter().filter_map(Listed::summary));
    let mut conditions = of_pipelines.chain(summaries.flat_map(|summary| summary.conditions));
    Ok(exit_code(
        !conditions.any(|condition| condition.type_ == "Stalled" && condition.status == "True"),
    ))
}

/// Returns no API if the cluster has an older release, or the user may not see this kind. If the user has
/// asked for this very kind, either is an error.
async fn list_if_allowed<K: Clone + Debug + DeserializeOwned>(
    api: Option<Api<K>>,
    selection: &str,
    options: &Options,
) -> kube::Result<(Option<Api<K>>, Vec<K>)> {
    let Some(api) = api else { return Ok((None, Vec::new())) };
    let is_optional = options.name.as_ref().is_none_or(|wanted| wanted.kind.is_none());
    match api.list(&ListParams::default().fields(selection)).await {
        Ok(list) => Ok((Some(api), list.items)),
        Err(kube::Error::Api(status))
            if is_optional && (status.is_not_found() || status.is_forbidden()) =>
        {
            Ok((None, Vec::new()))
        }
        Err(error) => Err(error),
    }
}

async fn connect(options: &Options) -> Result<Client, Box<dyn Error>> {
    let config = if options.context.is_some() {
        let context = options.context.clone();
        Config::from_kubeconfig(&KubeConfigOptions { context, ..Default::default() }).await?
    } else {
        Config::infer().await?
    };
    Ok(Client::try_from(config)?)
}

/// Returns `None` if the user has asked for another kind.
fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(
    client: &Client,
    options: &Options,
) -> Option<Api<K>> {
    let is_wanted = options.name.as_ref().is_none_or(Wanted::may_be::<K>);
    is_wanted.then(|| match &options.namespace {
        _ if options.all_namespaces => Api::all(client.clone()),
        Some(namespace) => Api::namespaced(client.clone(), namespace),
        None => Api::default_namespaced(client.clone()),
    })
}

async fn watch(
    mut found: Found,
    Apis { pipelines, feeds, sinks, backfills }: Apis,
    selection: &str,
    options: &Options,
) {
    let redraws = stdout().is_terminal() && matches!(options.output, Format::Text);
    let prefix = if redraws { CLEAR_SCREEN } else { "" };
    let mut pipelines = pin!(lists(pipelines, selection));
    let mut feeds = pin!(lists(feeds, selection));
    let mut sinks = pin!(lists(sinks, selection));
    let mut backfills = pin!(lists(backfills, selection));
    let mut last_printed = String::new();
    loop {
        let text = render(&found, options);
        if text != last_printed {
            print_line(format!("{prefix}{text}"));
            last_printed = text;
        }
        tokio::select! {
            Some(list) = pipelines.next() => found.pipelines = list,
            Some(list) = feeds.next() => found.feeds = list,
            Some(list) = sinks.next() => found.sinks = list,
            Some(list) = backfills.next() => found.backfills = list,
        }
    }
}

/// Yields all the selected objects after each change.
fn lists<K>(api: Option<Api<K>>, selection: &str) -> impl Stream<Item = Vec<K>>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let Some(api) = api else { return futures::stream::pending().left_stream() };
    let (cache, writer) = reflector::store();
    let events = watcher(api, watcher::Config::default().fields(selection))
        .default_backoff()
        .reflect(writer);
    let lists = events.filter_map(move |event| {
        if let Err(error) = &event {
            tracing::warn!("could not watch the cluster, and will retry: {error}");
        }
        // The cache is incomplete until the initial list has been read.
        let is_whole =
            !matches!(event, Err(_) | Ok(watcher::Event::Init | watcher::Event::InitApply(_)));
        std::future::ready(is_whole.then(|| {
            let mut objects = Vec::from_iter(cache.state().iter().map(|object| K::clone(object)));
            objects.sort_by_cached_key(|object| (object.namespace(), object.name_any()));
            objects
        }))
    });
    lists.right_stream()
}

fn render(Found { pipelines, feeds, sinks, backfills }: &Found, options: &Options) -> String {
    if let Format::Json = options.output {
        let pipelines = pipelines.iter().map(|pipeline| to_json(pipeline, &pipeline.status));
        let feeds = feeds.iter().map(|feed| to_json(feed, &feed.status));
        let all = Vec::from_iter(
            pipelines
                .chain(feeds)
                .chain(sinks.iter().map(|sink| to_json(sink, &sink.status)))
                .chain(backfills.iter().map(|backfill| to_json(backfill, &backfill.status))),
        );
        return match (&options.name, all.first()) {
            (Some(_), Some(first)) => first.to_string(),
            _ => Value::from(all).to_string(),
        };
    }
    let mut sections = Vec::new();
    if options.name.is_some() {
        sections.extend(pipelines.iter().map(detail::render));
        sections.extend(feeds.iter().map(others::render_one));
        sections.extend(sinks.iter().map(others::render_one));
        sections.extend(backfills.iter().map(others::render_one));
    } else {
        sections.extend(
            (!pipelines.is_empty()).then(|| list::render(pipelines, options.all_namespaces)),
        );
        sections.extend(others::render_list(feeds, options.all_namespaces));
        sections.extend(others::render_list(sinks, options.all_namespaces));
        sections.extend(others::render_list(backfills, options.all_namespaces));
    }
    if sections.is_empty() { "No Pipelines found.".into() } else { sections.join("\n\n") }
}

fn to_json<K: Resource<DynamicType = ()>>(object: &K, status: &impl Serialize) -> Value {
    json!({
        "kind": K::kind(&()),
        "namespace": object.namespace(),
        "name": object.name_any(),
        "generation": object.meta().generation,
        "status": status,
    })
}
