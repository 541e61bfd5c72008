//! The `serve` command, from a manifest file or in a Feed's Pod.

use std::net::SocketAddr;
use std::pin::Pin;
use std::process::ExitCode;

use penstock_crds::state::FeedReport;
use penstock_crds::{Assignment, FeedAssignment, Reason};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::watch;

use super::manifest::FeedManifest;
use super::metrics::listen_problem;
use super::signals::stop_requested;
use crate::feed::{self, Assigned, Budget, Metrics};
use crate::model::Result;

/// When a replica dies, all of its clients reconnect within a few seconds. The kernel may allow fewer.
const LISTEN_BACKLOG: u32 = 16_384;

#[derive(clap::Args)]
pub struct Options {
    /// A YAML manifest with one Feed and the Secrets that it refers to, or - for standard input
    #[arg(short, long)]
    pub file: Option<std::path::PathBuf>,
    /// Serve clients on this address. Given a comma-separated list, use the first address that can be bound
    #[arg(long, value_name = "IP:PORT", value_delimiter = ',', default_value = "127.0.0.1:8080", env = FeedAssignment::BIND_VARIABLE)]
    bind: Vec<SocketAddr>,
    /// Serve /metrics and /healthz on this address, or on the first of several that can be bound
    #[arg(long, value_name = "IP:PORT", value_delimiter = ',', env = Assignment::LISTEN_VARIABLE)]
    listen: Vec<SocketAddr>,
    /// The memory that the process may use. New streams are refused before it would need more
    #[arg(long, value_name = "MIB", default_value_t = 512, env = FeedAssignment::MEMORY_VARIABLE)]
    memory: u32,
}

pub struct Server {
    listener: TcpListener,
    budget: Budget,
    metrics: Metrics,
    stop: Pin<Box<dyn Future<Output = ()>>>,
}

impl Server {
    /// `feed` is the Feed's `namespace/name`.
    pub async fn start(feed: &str, options: &Options) -> Result<Self> {
        let stop = Box::pin(stop_requested());
        let metrics = Metrics::default();
        let budget = Budget::new(options.memory, &metrics);
        penstock_telemetry::serve(&options.listen, metrics.registry(feed))
            .await
            .map_err(listen_problem)?;
        let (first, others) = options.bind.split_first().expect("the flag has a default");
        let listener = others
            .iter()
            .fold(bind(*first), |bound, &address| bound.or_else(|_| bind(address)))
            .map_err(|error| {
                Reason::InvalidSpec
                    .at("--bind", error)
                    .fix("Give --bind an IP address of this machine and a port that is not in use.")
            })?;
        let address = listener.local_addr().ok().map(tracing::field::display);
        tracing::info!(address, "listening");
        Ok(Self { listener, budget, metrics, stop })
    }

    pub async fn serve(
        self,
        assigned: watch::Receiver<Assigned>,
        reports: &watch::Sender<FeedReport>,
    ) {
        feed::serve(self.listener, assigned, reports, (&self.budget, &self.metrics), self.stop)
            .await;
    }
}

fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(LISTEN_BACKLOG)
}

/// It stays up whatever is wrong, logs that, and serves as soon as it can.
pub async fn run(FeedManifest { id, config }: FeedManifest, options: &Options) -> Result<ExitCode> {
    let assigned = watch::Sender::new(Assigned { generation: 0, config: Ok(config) });
    Server::start(&id, options).await?.serve(assigned.subscribe(), &watch::Sender::default()).await;
    Ok(ExitCode::SUCCESS)
}
