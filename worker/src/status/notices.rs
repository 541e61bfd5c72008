//! The texts of the notices that the worker logs, and that the operator records as Events.
//!
//! The operator records each id once, so an id must be the same whenever one occurrence is reported.

use penstock_crds::state::Notice;
use penstock_crds::{Problem, SkippedTable, Warning};

use crate::model::{Name, TableId, digest, random_token};

/// A report has to fit in a ConfigMap.
const MAX_NOTICES: usize = 20;

/// When the list is full, the commonest reason loses its oldest notice. So a burst of one kind cannot push out
/// a rare one before the operator has seen it.
pub fn add(notices: &mut Vec<Notice>, notice: Notice) {
    notices.push(notice);
    let count = |index: &usize| {
        notices.iter().filter(|other| other.reason == notices[*index].reason).count()
    };
    if notices.len() > MAX_NOTICES
        && let Some(index) = (0..notices.len()).rev().max_by_key(count)
    {
        notices.remove(index);
    }
}

/// `since` is the position at which the sweep began, which tells it from the table's other sweeps.
pub fn sweep_started(message: String, since: &str) -> Notice {
    let id = digest(&(&message, since));
    Notice { id, warning: false, reason: "SweepStarted".into(), message }
}

pub fn history_gap(table: &TableId, position: &str) -> Notice {
    let message = format!(
        "Some changes of {} could not be recorded, so the history table {} has a gap row in their place.",
        table.source(),
        table.target()
    );
    let id = digest(&(&message, position));
    Notice { id, warning: true, reason: "HistoryGap".into(), message }
}

/// `position` tells this change from another that reads the same.
pub fn schema_followed(table: &TableId, change: &str, position: &str) -> Notice {
    let message = format!("Followed a change of {} without a resync: {change}.", table.source());
    let id = digest(&(&message, position));
    Notice { id, warning: false, reason: "SchemaChangeFollowed".into(), message }
}

pub fn table_stopped(table: &TableId, problem: &Problem) -> Notice {
    let (reason, state) = stop_kind(problem);
    let message = format!("{} is {state}, and the other tables go on. {problem}", table.source());
    Notice { id: random_token(), warning: true, reason: reason.into(), message }
}

pub fn view_stopped(view: &Name, problem: &Problem) -> Notice {
    let (reason, state) = stop_kind(problem);
    let message = format!("View {view} is {state}, and the tables keep streaming. {problem}");
    Notice { id: random_token(), warning: true, reason: reason.into(), message }
}

/// A table or a view is waiting if its problem may go away by itself, and is suspended otherwise.
fn stop_kind(problem: &Problem) -> (&'static str, &'static str) {
    if problem.reason.is_transient() {
        ("TableWaiting", "waiting")
    } else {
        ("TableSuspended", "suspended")
    }
}

pub fn table_resumed(table: &TableId) -> Notice {
    let message = format!("{} is being replicated again.", table.source());
    Notice { id: random_token(), warning: false, reason: "TableResumed".into(), message }
}

pub fn table_withdrawn(table: &Name) -> Notice {
    let message = format!(
        "Source table {table} has no usable replica identity, so PostgreSQL refused the application's updates and deletes. The table is no longer published, and those writes work again."
    );
    Notice { id: random_token(), warning: true, reason: "TableWithdrawn".into(), message }
}

pub fn warning(Warning { reason, message }: &Warning) -> Notice {
    let message = format!("{reason}: {message}");
    Notice { id: digest(&message), warning: true, reason: reason.clone(), message }
}

pub fn table_skipped(SkippedTable { name, reason, message }: &SkippedTable) -> Notice {
    let message = format!("{name} is not replicated. {reason}: {message}");
    Notice { id: digest(&message), warning: true, reason: "TableSkipped".into(), message }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_of_one_kind_pushes_out_only_its_own() {
        let gap = history_gap(&TableId::history(Name::new("a", "t"), Name::new("a", "log")), "1");
        let mut notices = vec![gap.clone()];
        for number in 0..100 {
            add(&mut notices, sweep_started(number.to_string(), "1"));
        }
        assert_eq!((notices.len(), &notices[0]), (MAX_NOTICES, &gap));
        assert_eq!([&notices[1].message, &notices[19].message], ["81", "99"]);
    }
}
