//! Decides whether a failure while writing one table stops only that table, or the whole pipeline.

use foldhash::HashSet;
use penstock_crds::{Problem, Reason};

use crate::connector::{Durability, Source, Target, TargetWriter};
use crate::context::{Context, Lane};
use crate::model::{Fault, Result, TableId};
use crate::plan::cursor_edits;
use crate::registry::Retry;

/// A table that fails so often, with nothing for the reconciler to change, shows in the status.
const MAX_QUIET_FAILURES: u32 = 5;

/// Whether a problem can be one table's. The others are with a server, a connection or the fence.
pub fn may_concern_one_table(problem: &Problem) -> bool {
    !problem.reason.is_transient() || is_about_ddl(problem)
}

/// Whether a table is locked or has just been altered, which passes by itself.
pub fn is_about_ddl(problem: &Problem) -> bool {
    matches!(problem.reason, Reason::Blocked | Reason::CatalogChanged)
}

/// Holds a table that could not be written, or fails if the pipeline has to stop for it. `lane` is the
/// stream's, and has no open transaction.
pub async fn set_aside<S: Source, T: Target>(
    context: &Context<'_, S, T>,
    lane: &mut Lane<S, T>,
    table: &TableId,
    problem: Problem,
) -> Result<()> {
    let problem = root_cause(context, table, problem).await?;
    if !table.is_history() {
        return hold(context, table, problem);
    }
    // A history cannot make up for changes that it misses, so it waits together with the stream.
    if !context.suspends_table(problem.reason) {
        return Err(problem);
    }
    unwatch(context, lane, table).await?;
    context.registry.set_problem(table, Some(problem));
    Ok(())
}

/// Rolls back the stream's transaction, and sets aside the table at fault. Fails unless that is enough.
pub async fn recover<S: Source, T: Target>(
    context: &Context<'_, S, T>,
    lane: &mut Lane<S, T>,
    Fault { problem, table }: Fault,
) -> Result<()> {
    let Some(table) = table.filter(|_| may_concern_one_table(&problem)) else {
        return Err(problem);
    };
    *lane = context.open_lane().await?;
    set_aside(context, lane, &table, problem).await
}

/// Has the reconciler try a table again later, or fails if the pipeline has to stop for `problem`.
pub fn hold<S: Source, T: Target>(
    context: &Context<'_, S, T>,
    table: &TableId,
    problem: Problem,
) -> Result<()> {
    let registry = &context.registry;
    let shown = match problem.reason {
        Reason::CatalogChanged if registry.states()[table].failures < MAX_QUIET_FAILURES => None,
        Reason::CatalogChanged => Some(Reason::RepeatedFailure.at(problem.object, problem.detail)),
        reason if reason == Reason::Blocked || context.suspends_table(reason) => Some(problem),
        _ => return Err(problem),
    };
    registry.hold(table, Retry::Later);
    if shown.is_some() {
        registry.set_problem(table, shown);
    }
    Ok(())
}

/// Takes a table out of the stream, from the committed position on. It comes back through a sweep.
pub async fn unwatch<S: Source, T: Target>(
    context: &Context<'_, S, T>,
    lane: &mut Lane<S, T>,
    table: &TableId,
) -> Result<()> {
    let Context { checkpointer, registry, .. } = context;
    let position = checkpointer.position().to_string();
    let edit = |_: &TableId, cursor: &mut _| cursor_edits::unwatch(cursor, table, Some(&position));
    checkpointer
        .commit(
            lane.writer.begin().await?,
            Durability::Flushed,
            None,
            std::slice::from_ref(table),
            edit,
        )
        .await?;
    registry.unwatch(table);
    Ok(())
}

/// A row can outrun the catalog poll, as one with a new enum label does. The row then fails, and only
/// the planner knows the real cause.
pub async fn root_cause<S: Source, T: Target>(
    context: &Context<'_, S, T>,
    table: &TableId,
    problem: Problem,
) -> Result<Problem> {
    if problem.reason.is_transient() {
        return Ok(problem);
    }
    let only = HashSet::from_iter([table.clone()]);
    let plan = match context.replan(context.source, context.target, Some(&only)).await {
        Ok(plan) => plan,
        Err(cause) if cause.reason == Reason::CatalogChanged => return Ok(cause),
        Err(cause) if cause.reason.is_transient() => return Err(cause),
        Err(_) => return Err(problem),
    };
    if let Some(cause) = plan.findings.problems.first() {
        return if plan.failing.is_empty() { Err(cause.clone()) } else { Ok(cause.clone()) };
    }
    let tables = context.registry.tables();
    Ok(match (plan.tables.first(), tables.find(table)) {
        (Some(planned), Some(running)) if planned.can_go_on_as(running) => problem,
        _ => Reason::CatalogChanged
            .at(table.source(), "the source table or its target table was altered"),
    })
}
