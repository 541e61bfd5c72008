//! Decides how each replicated table follows a logged statement, such as an ALTER TABLE or a TRUNCATE.

use penstock_crds::Reason;

use super::statement::{Effect, Statement};
use super::tables::PlannedTables;
use super::{clauses, edits};
use crate::model::{Action, Name, Plan, Result};
use crate::mysql::source::transactions::{TransactionId, TransactionSet};

const INDIRECT_WRITE: &str = "possibly made through a trigger, a view or a function, by a session that logs statements instead of rows";

/// Returns the actions for a statement in `transaction`, each with its table's index. Fails if the
/// stream cannot go on past the statement.
pub fn of(
    statement: &Statement,
    tables: &PlannedTables,
    transaction: &TransactionId,
    read: &TransactionSet,
) -> Result<Vec<(usize, Action)>> {
    let mut actions = Vec::new();
    for (table, plan) in tables.plans().enumerate() {
        let name = &plan.source.name;
        let own = (name, statement.effect(name, &|altered| clauses::are_harmless(altered, plan)));
        let parents = plan.source.cascades.iter().map(|cascade| {
            let effect =
                statement.effect(&cascade.parent, &|altered| !clauses::add_cascade(altered));
            (&cascade.parent, effect)
        });
        for (subject, effect) in [own].into_iter().chain(parents) {
            if effect == Effect::Nothing || !tables.streams(table, transaction, read) {
                continue;
            }
            let action = if plan.is_history() {
                let is_older_than_plan = tables.is_older_than_plan(table, transaction);
                for_history(plan, subject, effect, statement, is_older_than_plan)?
            } else {
                for_mirror(plan, subject, effect, statement)?
            };
            if let Some(action) = action {
                actions.push((table, action));
            }
        }
    }
    Ok(actions)
}

/// `effect` is on `subject`, which is the plan's source table or a table that cascades into it.
fn for_mirror(
    plan: &Plan,
    subject: &Name,
    effect: Effect,
    statement: &Statement,
) -> Result<Option<Action>> {
    match effect {
        Effect::Nothing => Ok(None),
        Effect::Truncated => Ok(truncation(plan, subject)),
        Effect::MaybeWritten => Ok(Some(Action::Unlogged(INDIRECT_WRITE))),
        Effect::Written => {
            let detail = "a source session wrote to the table in statement format, so the binlog does not have the rows";
            Err(Reason::ChangeNotLogged.at(subject, detail))
        }
        Effect::Altered => {
            let mut edits = match statement.clauses_for(subject) {
                Some(clauses) if *subject == plan.source.name => edits::of(clauses, plan),
                _ => Vec::new(),
            };
            if edits.is_empty() || statement.ignores_errors() {
                edits.push(edits::unknown(subject));
            }
            Ok(Some(Action::Redefined(edits)))
        }
    }
}

/// A history cannot be resynced, so it gets a gap row where changes may be missing.
fn for_history(
    plan: &Plan,
    subject: &Name,
    effect: Effect,
    statement: &Statement,
    is_older_than_plan: bool,
) -> Result<Option<Action>> {
    match effect {
        Effect::Nothing => Ok(None),
        Effect::Truncated => Ok(truncation(plan, subject)),
        // Most such statements do not touch the table, so the history goes on.
        Effect::MaybeWritten => Ok(Some(Action::Gap)),
        Effect::Written => Ok(Some(Action::Unlogged("logged as a statement instead of as rows"))),
        Effect::Altered if is_older_than_plan => {
            let keeps_rows = |altered: &_| {
                let adds_first_cascade =
                    clauses::add_cascade(altered) && plan.source.cascades.is_empty();
                clauses::keep_rows(altered) && !adds_first_cascade
            };
            let may_miss_changes =
                statement.effect(&plan.source.name, &keeps_rows) == Effect::Altered;
            Ok(may_miss_changes.then_some(Action::Gap))
        }
        Effect::Altered => Err(Reason::CatalogChanged.at(subject, "the source table was altered")),
    }
}

/// TRUNCATE does not cascade, so truncating a parent changes nothing.
fn truncation(plan: &Plan, subject: &Name) -> Option<Action> {
    (*subject == plan.source.name).then_some(Action::Truncate)
}
