//! The `status` command: Pipelines as the cluster has them.

use std::error::Error;
use std::io::{IsTerminal, stdout};
use std::pin::pin;

use futures::StreamExt;
use kube::api::ListParams;
use kube::config::KubeConfigOptions;
use kube::{Api, Client, Config};
use kube_runtime::{WatchStreamExt, reflector, watcher};
use penstock_crds::Pipeline;

use super::output::{Format, say};
use super::views;

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
pub struct Status {
    /// A Pipeline to show in detail
    #[arg(conflicts_with = "all_namespaces")]
    name: Option<String>,
    /// The namespace [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// List the Pipelines of every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// The kubeconfig context to use
    #[arg(long)]
    context: Option<String>,
    /// Print again whenever something changes
    #[arg(short, long)]
    watch: bool,
    /// How to print. With --watch, JSON is one document to a line
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

impl Status {
    /// Returns whether none of them is stalled.
    pub async fn show(&self) -> Result<bool, Box<dyn Error>> {
        let api = self.api().await?;
        let pipelines = match &self.name {
            Some(name) => vec![api.get(name).await?],
            None => api.list(&ListParams::default()).await?.items,
        };
        if !self.watch {
            say(self.render(&pipelines));
            return Ok(!pipelines.iter().any(views::is_stalled));
        }

        let chosen = self.name.iter().fold(watcher::Config::default(), |all, name| {
            all.fields(&format!("metadata.name={name}"))
        });
        let ((store, writer), mut shown) = (reflector::store(), String::new());
        let mut events = pin!(watcher(api, chosen).default_backoff().reflect(writer));
        while let Some(event) = events.next().await {
            match event {
                Ok(watcher::Event::Init | watcher::Event::InitApply(_)) => continue,
                Ok(_) => {}
                Err(error) => tracing::warn!("the watch failed, and will be tried again: {error}"),
            }
            let mut pipelines =
                Vec::from_iter(store.state().iter().map(|pipeline| Pipeline::clone(pipeline)));
            pipelines.sort_by_cached_key(|pipeline| {
                (pipeline.metadata.namespace.clone(), pipeline.metadata.name.clone())
            });
            let text = self.render(&pipelines);
            if text != shown {
                let redraws = stdout().is_terminal() && matches!(self.output, Format::Text);
                say(format!("{}{text}", if redraws { CLEAR_SCREEN } else { "" }));
                shown = text;
            }
        }
        Ok(true)
    }

    async fn api(&self) -> Result<Api<Pipeline>, Box<dyn Error>> {
        let config = match self.context.clone() {
            None => Config::infer().await?,
            context => {
                Config::from_kubeconfig(&KubeConfigOptions { context, ..Default::default() })
                    .await?
            }
        };
        let client = Client::try_from(config)?;
        Ok(match &self.namespace {
            _ if self.all_namespaces => Api::all(client),
            Some(namespace) => Api::namespaced(client, namespace),
            None => Api::default_namespaced(client),
        })
    }

    fn render(&self, pipelines: &[Pipeline]) -> String {
        match (self.output, &self.name, pipelines) {
            (Format::Json, Some(_), [pipeline]) => views::json(pipeline).to_string(),
            (Format::Json, ..) => {
                serde_json::Value::from_iter(pipelines.iter().map(views::json)).to_string()
            }
            (Format::Text, _, []) => "No Pipelines found.".into(),
            (Format::Text, Some(_), [pipeline]) => views::detail(pipeline),
            (Format::Text, ..) => views::list(pipelines, self.all_namespaces),
        }
    }
}
