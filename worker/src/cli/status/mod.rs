//! The `status` command: reads Pipelines from a Kubernetes cluster, and prints or watches them.

mod detail;
mod list;
mod text;

use std::error::Error;
use std::io::{IsTerminal, stdout};
use std::pin::pin;
use std::process::ExitCode;

use futures::StreamExt;
use kube::api::ListParams;
use kube::config::KubeConfigOptions;
use kube::{Api, Client, Config, ResourceExt};
use kube_runtime::{WatchStreamExt, reflector, watcher};
use penstock_crds::Pipeline;
use serde_json::{Value, json};

use super::output::{Format, exit_code, print_line};

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
pub struct Options {
    /// The name of a Pipeline to show in detail
    #[arg(conflicts_with = "all_namespaces")]
    name: Option<String>,
    /// The namespace to look in [default: the namespace of the kubeconfig context]
    #[arg(short, long)]
    namespace: Option<String>,
    /// List the Pipelines in every namespace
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

/// Exits with 1 if a Pipeline is stalled or the cluster cannot be read.
pub async fn run(options: &Options) -> ExitCode {
    match show(options).await {
        Ok(code) => code,
        Err(error) => {
            eprintln!("error: could not read Pipelines from the cluster: {error}");
            eprintln!(
                "  fix: Check the name and the namespace, and that KUBECONFIG points at the cluster. Without a cluster, use `penstock check -f FILE`."
            );
            ExitCode::FAILURE
        }
    }
}

async fn show(options: &Options) -> Result<ExitCode, Box<dyn Error>> {
    let api = connect(options).await?;
    // A watch retries errors for ever, so this read comes first even with `--watch`.
    let pipelines = match &options.name {
        Some(name) => vec![api.get(name).await?],
        None => api.list(&ListParams::default()).await?.items,
    };
    if options.watch {
        watch(api, options).await;
        return Ok(ExitCode::SUCCESS);
    }
    print_line(render(&pipelines, options));
    Ok(exit_code(!pipelines.iter().any(is_stalled)))
}

async fn connect(options: &Options) -> Result<Api<Pipeline>, Box<dyn Error>> {
    let config = if options.context.is_some() {
        let context = options.context.clone();
        Config::from_kubeconfig(&KubeConfigOptions { context, ..Default::default() }).await?
    } else {
        Config::infer().await?
    };
    let client = Client::try_from(config)?;
    if options.all_namespaces {
        return Ok(Api::all(client));
    }
    Ok(match &options.namespace {
        Some(namespace) => Api::namespaced(client, namespace),
        None => Api::default_namespaced(client),
    })
}

async fn watch(api: Api<Pipeline>, options: &Options) {
    let mut config = watcher::Config::default();
    if let Some(name) = &options.name {
        config = config.fields(&format!("metadata.name={name}"));
    }
    let redraws = stdout().is_terminal() && matches!(options.output, Format::Text);
    let prefix = if redraws { CLEAR_SCREEN } else { "" };

    let (cache, writer) = reflector::store();
    let mut events = pin!(watcher(api, config).default_backoff().reflect(writer));
    let mut last_printed = String::new();
    while let Some(event) = events.next().await {
        match event {
            // The cache is incomplete until the initial list has been read.
            Ok(watcher::Event::Init | watcher::Event::InitApply(_)) => continue,
            Ok(_) => {}
            Err(error) => tracing::warn!("could not watch the Pipelines, and will retry: {error}"),
        }
        let mut pipelines: Vec<Pipeline> =
            cache.state().iter().map(|pipeline| Pipeline::clone(pipeline)).collect();
        pipelines.sort_by_cached_key(|pipeline| {
            (pipeline.metadata.namespace.clone(), pipeline.metadata.name.clone())
        });
        let text = render(&pipelines, options);
        if text != last_printed {
            print_line(format!("{prefix}{text}"));
            last_printed = text;
        }
    }
}

fn render(pipelines: &[Pipeline], options: &Options) -> String {
    match (options.output, &options.name, pipelines) {
        (Format::Json, Some(_), [pipeline]) => to_json(pipeline).to_string(),
        (Format::Json, ..) => Value::from_iter(pipelines.iter().map(to_json)).to_string(),
        (Format::Text, _, []) => "No Pipelines found.".into(),
        (Format::Text, Some(_), [pipeline]) => detail::render(pipeline),
        (Format::Text, ..) => list::render(pipelines, options.all_namespaces),
    }
}

fn to_json(pipeline: &Pipeline) -> Value {
    json!({
        "namespace": pipeline.namespace(),
        "name": pipeline.name_any(),
        "generation": pipeline.metadata.generation,
        "status": pipeline.status,
    })
}

fn is_stalled(pipeline: &Pipeline) -> bool {
    let Some(status) = &pipeline.status else { return false };
    status.condition("Stalled").is_some_and(|stalled| stalled.status == "True")
}
