//! What is tried after a batch has failed, from the mildest remedy on.
//!
//! 1. The batch is written again table by table, to see whose failure it is.
//! 2. If a row was refused, that table's rows are read from the source instead of the log. So correcting
//!    or deleting the row on the source is enough, however far ahead in the log the correction is.
//! 3. The table is set aside, if the spec allows that, and the batch goes on without it.

use foldhash::HashSet;
use penstock_crds::{Problem, Reason};

use super::batch::Batch;
use crate::checkpoint::cursor;
use crate::connector::{Durability, Position, Source, Target, TargetWriter};
use crate::context::{Context, Lane};
use crate::isolation;
use crate::model::{Action, Change, Fault, Result, Table, TableId};

pub struct Recovery<'a, S: Source, T: Target> {
    context: &'a Context<'a, S, T>,
    /// The tables whose rows the batch reads from the source.
    refetched: HashSet<TableId>,
}

impl<'a, S: Source, T: Target> Recovery<'a, S, T> {
    pub fn new(context: &'a Context<'a, S, T>) -> Self {
        Self { context, refetched: HashSet::default() }
    }

    /// Changes the batch so that it is worth another try, or fails if the session has to end.
    pub async fn prepare_retry(
        &mut self,
        lane: &mut Lane<S, T>,
        batch: &mut Batch<S::Position>,
        Fault { mut problem, table }: Fault,
    ) -> Result<()> {
        let context = self.context;
        if !isolation::may_concern_one_table(&problem) {
            return Err(problem);
        }
        // Closing the lane rolls its transaction back.
        *lane = context.open_lane().await?;
        if !batch.is_careful {
            context.checkpointer.forget_failed_commit();
            if problem.reason == Reason::Blocked {
                tracing::warn!("a batch is written again: {problem}");
            }
            batch.is_careful = true;
            return Ok(());
        }
        let tables = context.registry.tables();
        let Some(table) = table.and_then(|id| tables.find(&id)) else { return Err(problem) };
        let is_refused_row = is_about_a_value(&problem);
        if is_refused_row {
            problem.detail +=
                &format!("; the change comes after position {}", context.checkpointer.position());
        }
        if batch.has_earlier_parts {
            return Err(self.prepare_restart(lane, table, problem).await?);
        }
        if is_refused_row && !table.plan.is_history() && self.refetched.insert(table.id().clone()) {
            read_from_source(&mut batch.part.changes, table);
            return Ok(());
        }
        isolation::set_aside(context, lane, table.id(), problem).await?;
        context.registry.defer(&mut batch.part.changes);
        Ok(())
    }

    /// The batch's earlier parts are gone, so the next session has to read them again. This stores the
    /// remedy for it, and returns the problem that ends this session.
    async fn prepare_restart(
        &self,
        lane: &mut Lane<S, T>,
        table: &Table,
        problem: Problem,
    ) -> Result<Problem> {
        let Context { source, checkpointer, .. } = self.context;
        let id = table.id();
        let problem = isolation::root_cause(self.context, id, problem).await?;
        let until = checkpointer.cursor(id).refetch_until.as_deref().map(str::parse).transpose()?;
        let is_refetched = until.is_some_and(|until| !checkpointer.position().covers(&until));
        if is_about_a_value(&problem) && !is_refetched && !id.is_history() {
            let until = source.watermark().await?.to_string();
            let refetch = |_: &TableId, cursor: &mut _| {
                cursor::catch_up_until(cursor, &until);
                cursor.refetch_until = Some(until.clone());
            };
            checkpointer
                .commit(
                    lane.writer.begin().await?,
                    Durability::Flushed,
                    None,
                    std::slice::from_ref(id),
                    refetch,
                )
                .await?;
        } else if self.context.suspends_table(problem.reason) {
            isolation::unwatch(self.context, lane, id).await?;
        } else {
            return Ok(problem);
        }
        let detail = format!("a large transaction is read again, because {}", problem.detail);
        Ok(Reason::CatalogChanged.at(problem.object, detail))
    }
}

fn is_about_a_value(problem: &Problem) -> bool {
    matches!(
        problem.reason,
        Reason::TargetRejectedRow
            | Reason::ScopeConflict
            | Reason::ValueDoesNotFit
            | Reason::InvalidFilter
    )
}

/// Replaces the table's changes with refetches. A table without a key is copied again instead.
fn read_from_source(changes: &mut Vec<Change>, table: &Table) {
    for change in std::mem::take(changes) {
        if change.table != *table.id() || !change.action.has_keys() {
            changes.push(change);
        } else if table.plan.is_keyless() {
            changes.push(Change { action: Action::Unlogged("refused by the target"), ..change });
        } else {
            let keys = change.action.keys(table.plan.key_width);
            changes.extend(keys.map(|key| Change::new(table, Action::Refetch { key }, None)));
        }
    }
}
