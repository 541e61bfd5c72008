//! Starts the stream, and runs a session's tasks side by side until one of them ends.

use std::cell::Cell;

use penstock_crds::Reason;
use penstock_crds::state::Sweep;

use super::catalog_watch::CatalogWatch;
use super::cutover;
use super::event_loop::EventLoop;
use crate::connector::{Source, StreamRequest, Target};
use crate::context::Context;
use crate::model::{Fault, Forever, Links, Result};
use crate::stream::{Applier, ChangeBuffer, StreamProgress, report_progress};

/// Returns `Ok` when the pipeline has drained for a cutover. `links` are those that the target has.
pub async fn run_tasks<S: Source, T: Target>(
    context: &Context<'_, S, T>,
    links: Links,
) -> Result<(), Fault> {
    let Context { source, tables, checkpointer, planned_at, .. } = context;
    let capture = checkpointer.cursors().slot.clone();
    let request = StreamRequest {
        capture: &capture,
        from: checkpointer.position(),
        tables: checkpointer.streamed_tables(tables)?,
        planned_at: planned_at.clone(),
        encoding: tables.encoding(),
        durable: Some(checkpointer.durable()),
    };
    let buffer = ChangeBuffer::new();
    let progress = StreamProgress::new(checkpointer.position());
    let (stream, applier) = tokio::try_join!(
        biased;
        source.open_stream(request),
        Applier::open(context, &buffer, &progress),
    )?;
    let slot = S::OBJECT_KIND.map(|_| capture.as_str());
    let encoding = tables.encoding();
    tracing::info!(slot, from = %checkpointer.position(), ?encoding, "streaming");

    let catalogs = CatalogWatch::new(context, links);
    let may_copy = Cell::new(false);
    let event_loop = EventLoop::new(context, &buffer, &progress, &catalogs, &may_copy, applier);
    let fault = tokio::select! {
        biased;
        Err(problem) = allow_copy(context, &may_copy, &buffer) => problem.into(),
        Err(fault) = buffer.fill_from(stream) => fault,
        Err(problem) = event_loop.run() => problem.into(),
        Err(problem) = report_progress(context, &progress) => problem.into(),
        drained = cutover::drain(context, &progress, &catalogs) => return Ok(drained?),
    };
    Err(root_cause(fault, &catalogs).await)
}

/// A transaction that was open when its table was first captured is only partly in the stream. So the
/// sweeps that have read nothing yet wait for such transactions to end. The stream does not wait.
async fn allow_copy<S: Source, T: Target>(
    context: &Context<'_, S, T>,
    may_copy: &Cell<bool>,
    buffer: &ChangeBuffer<S::Position>,
) -> Forever {
    let mut unread = Vec::new();
    for table in context.tables.iter() {
        let cursor = context.checkpointer.cursor(table.id());
        if matches!(cursor.sweep, Sweep::Filling { .. }) && cursor.rows_read == 0 {
            unread.push(&table.plan.source);
        }
    }
    if !unread.is_empty() {
        context.source.wait_for_open_transactions(&unread).await?;
    }
    may_copy.set(true);
    buffer.wake();
    std::future::pending().await
}

/// A row can outrun the catalog poll, as one with a new enum label does. The row then fails, and only
/// the planner knows the real cause.
async fn root_cause<S: Source, T: Target>(
    fault: Fault,
    catalogs: &CatalogWatch<'_, S, T>,
) -> Fault {
    use Reason::{InvalidFilter, TargetRejectedRow, UnexpectedError, ValueDoesNotFit};
    let is_about_a_row = matches!(
        fault.problem.reason,
        InvalidFilter | TargetRejectedRow | UnexpectedError | ValueDoesNotFit
    );
    if is_about_a_row
        && let Err(cause) = catalogs.replan().await
        && (cause.reason == Reason::CatalogChanged || !cause.reason.is_transient())
    {
        return cause.into();
    }
    fault
}
