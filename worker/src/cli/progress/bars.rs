//! Progress on a terminal: a bar for each table, above one line about the change stream.

use std::collections::HashMap;
use std::time::Duration;

use indicatif::{HumanCount, MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use penstock_crds::TableStatus;
use penstock_crds::state::Activity;

use crate::status::StatusSnapshot;

const SPINNER_TICK: Duration = Duration::from_millis(120);

pub struct Bars {
    area: MultiProgress,
    /// The bar of each target table, by name.
    tables: HashMap<String, ProgressBar>,
    stream: ProgressBar,
}

impl Bars {
    pub fn new(area: MultiProgress) -> Self {
        let stream = area.add(ProgressBar::new_spinner());
        stream.enable_steady_tick(SPINNER_TICK);
        Self { area, tables: HashMap::new(), stream }
    }

    pub fn draw(&mut self, snapshot: &StatusSnapshot, changes_per_second: u64) {
        let tables = &snapshot.report.tables;
        let name_width = tables.iter().map(|table| table.target.chars().count()).max().unwrap_or(0);
        for table in tables {
            let bar = self.tables.entry(table.target.clone()).or_insert_with(|| {
                self.area.insert_before(&self.stream, table_bar(&table.target, name_width))
            });
            let percent = table.percent as u64;
            let message = table_message(table);
            if bar.position() != percent || bar.message() != message {
                bar.set_position(percent);
                bar.set_message(message);
            }
        }
        self.stream.set_message(stream_message(snapshot, changes_per_second));
    }
}

fn table_bar(name: &str, name_width: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} {bar:30.cyan/blue} {pos:>3}% {msg}")
        .expect("the template is valid");
    ProgressBar::new(100)
        .with_style(style)
        .with_finish(ProgressFinish::Abandon)
        .with_prefix(format!("{name:name_width$}"))
}

fn table_message(table: &TableStatus) -> String {
    let copied = HumanCount(table.rows_copied as u64);
    let mut message = format!("{:?}, {copied} rows copied", table.phase);
    if table.rows_pruned > 0 {
        message += &format!(", {} deleted", HumanCount(table.rows_pruned as u64));
    }
    message
}

fn stream_message(snapshot: &StatusSnapshot, changes_per_second: u64) -> String {
    match &snapshot.report.activity {
        Activity::Suspended => "suspended".into(),
        Activity::Completed if snapshot.is_reversed() => "the rollback is complete".into(),
        Activity::Completed => "the cutover is complete".into(),
        Activity::Starting => "starting".into(),
        Activity::Blocked(problem) => format!("retrying after {}", problem.reason),
        Activity::Running => {
            if let Some(wait) = &snapshot.report.cutover_awaits {
                let (_reason, message) =
                    if snapshot.is_reversed() { wait.explain_rollback() } else { wait.explain() };
                return message;
            }
            let rate = HumanCount(changes_per_second);
            let verb = if snapshot.is_reversed() {
                "the cutover is complete, streaming back"
            } else {
                "streaming"
            };
            format!("{verb} {rate} changes/s, lag {:.1} s", snapshot.lag.as_secs_f64())
        }
    }
}
