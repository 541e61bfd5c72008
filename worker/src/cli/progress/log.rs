//! Progress as log lines: one when a table changes phase, and a summary every few seconds.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use penstock_crds::state::Activity;
use penstock_crds::{TablePhase, TableStatus, ViewPhase};

use crate::status::StatusSnapshot;

const SUMMARY_INTERVAL: Duration = Duration::from_secs(10);

/// Remembers what has been logged, so that nothing is repeated.
#[derive(Default)]
pub struct ProgressLog {
    /// The last phase that was logged for each target table.
    phases: HashMap<String, TablePhase>,
    view_phases: HashMap<String, ViewPhase>,
    /// The last count of values set to NULL that was logged for each target table.
    values_nulled: HashMap<String, i64>,
    last_summary_time: Option<Instant>,
    changes_at_last_summary: u64,
}

impl ProgressLog {
    pub fn write(&mut self, snapshot: &StatusSnapshot, changes_per_second: u64) {
        let last_summary_time = self.last_summary_time.get_or_insert_with(Instant::now);
        let is_summary = last_summary_time.elapsed() >= SUMMARY_INTERVAL
            && snapshot.report.activity == Activity::Running;
        for table in &snapshot.report.tables {
            self.log_nulled_values(table, is_summary);
            self.log_phase(table, is_summary);
        }
        for view in &snapshot.report.views {
            if self.view_phases.insert(view.name.clone(), view.phase) != Some(view.phase) {
                tracing::info!(view = %view.name, "{:?}", view.phase);
            }
        }
        if is_summary {
            self.log_stream(snapshot, changes_per_second);
        }
    }

    /// Warns at once about a table's first values set to NULL, and about later ones in summaries.
    fn log_nulled_values(&mut self, table: &TableStatus, is_summary: bool) {
        let logged = self.values_nulled.entry(table.target.clone()).or_default();
        if table.values_nulled > *logged && (is_summary || *logged == 0) {
            tracing::warn!(
                table = %table.target,
                values_nulled = table.values_nulled,
                "source values that did not fit their target columns were set to NULL"
            );
            *logged = table.values_nulled;
        }
    }

    fn log_phase(&mut self, table: &TableStatus, is_summary: bool) {
        let TableStatus { target, phase, rows_copied, rows_pruned, percent, .. } = table;
        let is_new_phase = self.phases.get(target) != Some(phase);
        if is_new_phase || (is_summary && (1..100).contains(percent)) {
            tracing::info!(table = %target, rows_copied, rows_pruned, percent, "{phase:?}");
            self.phases.insert(target.clone(), *phase);
        }
    }

    /// An idle pipeline that has caught up logs nothing.
    fn log_stream(&mut self, snapshot: &StatusSnapshot, changes_per_second: u64) {
        if snapshot.changes != self.changes_at_last_summary || !snapshot.report.caught_up {
            tracing::info!(changes_per_second, lag = ?snapshot.lag, "streaming");
        }
        self.last_summary_time = Some(Instant::now());
        self.changes_at_last_summary = snapshot.changes;
    }
}
