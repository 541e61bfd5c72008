//! Shows a run's progress: bars on a terminal, log lines elsewhere.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use indicatif::{HumanCount, MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use penstock_crds::state::Activity;
use penstock_crds::{TablePhase, TableStatus};

use crate::engine::{Journal, Page};

const LOG_EVERY: Duration = Duration::from_secs(10);

pub async fn show(journal: &Journal, bars: Option<MultiProgress>) -> Infallible {
    let mut pages = journal.subscribe();
    let (mut bars, mut log) = (bars.map(Bars::new), Log::default());
    let mut rate = Rate { per_second: 0, changes: 0, at: Instant::now() };
    loop {
        {
            let page = pages.borrow_and_update();
            let rate = rate.update(page.changes);
            match &mut bars {
                Some(bars) => bars.draw(&page, rate),
                None => log.write(&page, rate),
            }
        }
        pages.changed().await.expect("the journal outlives this");
    }
}

struct Rate {
    per_second: u64,
    changes: u64,
    at: Instant,
}

impl Rate {
    fn update(&mut self, changes: u64) -> u64 {
        let elapsed = self.at.elapsed().as_secs_f64();
        if elapsed >= 1.0 {
            let per_second = (changes.saturating_sub(self.changes) as f64 / elapsed).round() as u64;
            *self = Self { per_second, changes, at: Instant::now() };
        }
        self.per_second
    }
}

struct Bars {
    all: MultiProgress,
    tables: HashMap<String, ProgressBar>,
    stream: ProgressBar,
}

impl Bars {
    fn new(all: MultiProgress) -> Self {
        let stream = all.add(ProgressBar::new_spinner());
        stream.enable_steady_tick(Duration::from_millis(120));
        Self { all, tables: HashMap::new(), stream }
    }

    fn draw(&mut self, page: &Page, rate: u64) {
        let width =
            page.report.tables.iter().map(|table| table.target.chars().count()).max().unwrap_or(0);
        for TableStatus { target, phase, rows_copied, rows_pruned, percent, .. } in
            &page.report.tables
        {
            let bar = self.tables.entry(target.clone()).or_insert_with(|| {
                let style =
                    ProgressStyle::with_template("{prefix} {bar:30.cyan/blue} {pos:>3}% {msg}")
                        .expect("a valid template");
                let bar =
                    ProgressBar::new(100).with_style(style).with_finish(ProgressFinish::Abandon);
                self.all.insert_before(&self.stream, bar.with_prefix(format!("{target:width$}")))
            });
            let mut message = format!("{phase:?}, {} rows copied", HumanCount(*rows_copied as u64));
            message.extend(
                (*rows_pruned > 0)
                    .then(|| format!(", {} deleted", HumanCount(*rows_pruned as u64))),
            );
            if (bar.position(), bar.message()) != (*percent as u64, message.clone()) {
                bar.set_position(*percent as u64);
                bar.set_message(message);
            }
        }
        self.stream.set_message(match &page.report.activity {
            Activity::Suspended => "suspended".into(),
            Activity::Completed => "completed".into(),
            Activity::Starting => "starting".into(),
            Activity::Running if let Some(wait) = &page.report.cutover_awaits => wait.explain().1,
            Activity::Running => format!(
                "streaming {} changes/s, lag {:.1} s",
                HumanCount(rate),
                page.lag.as_secs_f64()
            ),
            Activity::Blocked(problem) => format!("retrying after {}", problem.reason),
        });
    }
}

#[derive(Default)]
struct Log {
    phases: HashMap<String, TablePhase>,
    nulled: HashMap<String, i64>,
    /// When the last summary was written, and the count of changes then.
    summary: Option<(Instant, u64)>,
}

impl Log {
    fn write(&mut self, page: &Page, rate: u64) {
        let (at, changes) = *self.summary.get_or_insert((Instant::now(), 0));
        let due = at.elapsed() >= LOG_EVERY && page.report.activity == Activity::Running;
        for TableStatus {
            target, phase, rows_copied, rows_pruned, percent, values_nulled, ..
        } in &page.report.tables
        {
            let logged = self.nulled.entry(target.clone()).or_default();
            if values_nulled > logged && (due || *logged == 0) {
                tracing::warn!(table = %target, values_nulled, "values that did not fit were set to NULL");
                *logged = *values_nulled;
            }
            if self.phases.get(target) != Some(phase) || due && *percent < 100 {
                tracing::info!(table = %target, rows_copied, rows_pruned, percent, "{phase:?}");
                self.phases.insert(target.clone(), *phase);
            }
        }
        if due {
            if page.changes != changes || !page.report.caught_up {
                tracing::info!(changes_per_second = rate, lag = ?page.lag, "streaming");
            }
            self.summary = Some((Instant::now(), page.changes));
        }
    }
}
