//! Runs one replica of a Feed: accepts connections, follows the log and the spec, and reports how that goes.

use std::cell::Cell;
use std::convert::Infallible;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use penstock_crds::state::FeedReport;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::{JoinSet, LocalSet};
use tokio::time::sleep;

use super::budget::Budget;
use super::connection::serve_connection;
use super::metrics::Metrics;
use super::monitor::Monitor;
use super::refusal::Refusal;
use super::state::Feed;
use crate::config::FeedConfig;
use crate::model::Result;

const REPORT_INTERVAL: Duration = Duration::from_millis(250);
/// A replica that stops ends about one stream in each millisecond, and all within this time.
const MAX_CLOSING_MILLIS: u64 = 10_000;

/// The latest spec, or what keeps it from being run.
#[derive(Clone, PartialEq)]
pub struct Assigned {
    pub generation: i64,
    pub config: Result<FeedConfig>,
}

/// Returns after `stop`, once the streams have ended.
pub async fn serve(
    listener: TcpListener,
    mut assigned: watch::Receiver<Assigned>,
    reports: &watch::Sender<FeedReport>,
    (budget, metrics): (&Budget, &Metrics),
    stop: impl Future<Output = ()>,
) {
    let mut stop = pin!(stop);
    let serving = async {
        loop {
            let first = assigned.borrow_and_update().clone();
            let feed = first
                .config
                .clone()
                .and_then(|config| Feed::new(&config, budget, metrics))
                .map(Rc::new);
            // Dropping these ends every stream, as an edit of the database or of `auth` has to.
            let mut connections = JoinSet::new();
            tokio::select! {
                never = accept(&listener, feed.clone().map_err(Refusal::from), budget, &mut connections) => match never {},
                () = run(&feed, &first, &mut assigned, reports) => continue,
                () = &mut stop => {}
            }
            drop(listener);
            let (Ok(feed), Ok(config)) = (&feed, &first.config) else { return };
            let period = MAX_CLOSING_MILLIS.min(metrics.connections.get() as u64);
            feed.closing.send_replace(Some(period));
            // The streams that have yet to end go on getting their changes.
            let (monitor, specs) = (Monitor::new(feed), watch::Sender::new(feed.hub.spec()));
            tokio::select! {
                never = monitor.follow(config, specs.subscribe()) => match never {},
                () = sleep(Duration::from_millis(period) + REPORT_INTERVAL) => return,
            }
        }
    };
    LocalSet::new().run_until(serving).await;
}

async fn accept(
    listener: &TcpListener,
    feed: Result<Rc<Feed>, Refusal>,
    budget: &Budget,
    connections: &mut JoinSet<()>,
) -> Infallible {
    loop {
        tokio::select! {
            Some(_) = connections.join_next() => {}
            accepted = listener.accept() => match accepted {
                Ok((socket, _)) => {
                    if let Some(claims) = budget.claim_connection() {
                        connections.spawn_local(serve_connection(socket, feed.clone(), claims));
                    }
                }
                Err(error) => {
                    tracing::warn!("could not accept a connection: {error}");
                    sleep(REPORT_INTERVAL).await;
                }
            },
        }
    }
}

/// Returns when an edit needs the Feed to start over.
async fn run(
    feed: &Result<Rc<Feed>>,
    first: &Assigned,
    assigned: &mut watch::Receiver<Assigned>,
    reports: &watch::Sender<FeedReport>,
) {
    let (feed, config) = match (feed, &first.config) {
        (Ok(feed), Ok(config)) => (feed, config),
        (Err(problem), _) | (_, Err(problem)) => {
            publish(
                reports,
                FeedReport {
                    generation: first.generation,
                    problem: Some(problem.clone()),
                    ..FeedReport::default()
                },
            );
            return drop(assigned.changed().await);
        }
    };
    let monitor = Monitor::new(feed);
    let specs = watch::Sender::new(config.spec.clone());
    let generation = Cell::new(first.generation);
    let passing_on_edits = async {
        while assigned.changed().await.is_ok() {
            let Assigned { generation: latest, config: edited } =
                assigned.borrow_and_update().clone();
            let Some(edited) = edited.ok().filter(|edited| config.is_live_edit(edited)) else {
                return;
            };
            specs.send_replace(edited.spec);
            generation.set(latest);
        }
        std::future::pending().await
    };
    let reporting = async {
        let mut acted_on = first.generation;
        loop {
            if !feed.is_following.get()
                || (Rc::ptr_eq(&feed.hub.spec(), &specs.borrow()) && monitor.is_inspected())
            {
                acted_on = generation.get();
            }
            publish(reports, monitor.report(acted_on));
            sleep(REPORT_INTERVAL).await;
        }
    };
    tokio::select! {
        () = passing_on_edits => {}
        never = monitor.follow(config, specs.subscribe()) => match never {},
        never = monitor.inspect() => match never {},
        () = reporting => {}
    }
}

/// Logs what is new in the report.
fn publish(reports: &watch::Sender<FeedReport>, report: FeedReport) {
    reports.send_if_modified(|old| {
        if let Some(problem) = report.problem.as_ref().filter(|_| report.problem != old.problem) {
            if problem.reason.is_transient() {
                tracing::warn!("{problem}")
            } else {
                tracing::error!("{problem}")
            }
        }
        report
            .warnings
            .iter()
            .filter(|warning| !old.warnings.contains(warning))
            .for_each(|warning| tracing::warn!("{warning}"));
        match (old.is_delayed, report.is_delayed) {
            (false, true) => tracing::warn!("changes reach clients late, because the change log or its Pipeline is stopped or behind"),
            (true, false) => tracing::info!("changes reach clients on time again"),
            _ => {}
        }
        let is_serving = |report: &FeedReport| report.is_following && report.problem.is_none();
        if is_serving(&report) && (!is_serving(old) || old.generation != report.generation) {
            tracing::info!("serving every shape");
        }
        std::mem::replace(old, report) != *old
    });
}
