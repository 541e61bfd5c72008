//! Starts the stream, and runs a session's tasks side by side until one of them ends.

use penstock_crds::Problem;
use penstock_crds::state::Sweep;

use super::changelog::tend_log;
use super::cutover;
use super::event_loop::EventLoop;
use super::reconcile::Reconciler;
use super::views::ViewKeeper;
use crate::connector::{Source, StreamRequest, Target};
use crate::context::Context;
use crate::model::{Links, Result, TableId};
use crate::registry::Retry;
use crate::stream::{ChangeBuffer, StreamProgress, report_progress};

/// Returns `Ok` when the pipeline has drained for a cutover. `links` are those that the target has, and
/// `held` the tables that cannot be written yet.
pub async fn run_tasks<S: Source, T: Target>(
    context: &Context<'_, S, T>,
    links: Links,
    held: Vec<(TableId, Option<Problem>)>,
) -> Result<()> {
    let Context { source, registry, checkpointer, planned_at, .. } = context;
    let mut streamed = Vec::new();
    let mut unread = Vec::new();
    for table in registry.tables().iter() {
        streamed.push(checkpointer.streamed(table, planned_at)?);
        let cursor = checkpointer.cursor(table.id());
        registry.load_keys(table, &cursor);
        let has_read_nothing =
            matches!(cursor.sweep, Sweep::Filling { .. }) && cursor.rows_read == 0;
        if has_read_nothing || !cursor.queued_fills.is_empty() {
            registry.state_mut(table.id()).may_copy = false;
            unread.push(table.id().clone());
        }
    }
    for (table, problem) in held {
        let is_streamed = registry.tables().find(&table).is_some();
        registry.hold(&table, if is_streamed { Retry::Now } else { Retry::AtNextPoll });
        registry.set_problem(&table, problem);
    }
    let capture = checkpointer.cursors().slot().to_owned();
    let encoding = registry.encoding();
    let request = StreamRequest {
        capture: &capture,
        from: checkpointer.position(),
        tables: streamed,
        updates: registry.updates(),
        encoding,
        durable: Some(checkpointer.durable()),
    };
    let buffer = ChangeBuffer::new();
    let progress = StreamProgress::new(checkpointer.position());
    let (stream, reconciler, keeper) = tokio::try_join!(
        biased;
        source.open_stream(request),
        Reconciler::open(context, &buffer, &progress, links),
        Box::pin(ViewKeeper::open(context, &progress)),
    )?;
    let event_loop = EventLoop::new(context, &buffer, &progress);
    event_loop.store_what_is_owed().await?;
    let slot = S::OBJECT_KIND.map(|_| capture.as_str());
    tracing::info!(slot, from = %checkpointer.position(), ?encoding, "streaming");
    tokio::select! {
        biased;
        Err(problem) = buffer.fill_from(stream) => Err(problem),
        Err(problem) = event_loop.run() => Err(problem),
        Err(problem) = reconciler.run(unread) => Err(problem),
        Err(problem) = Box::pin(keeper.run()) => Err(problem),
        Err(problem) = Box::pin(tend_log(context)) => Err(problem),
        Err(problem) = report_progress(context, &progress) => Err(problem),
        drained = cutover::drain(context, &progress) => drained,
    }
}
