//! Collects the timed runs, and prints each comparison as a row of a Markdown table.

use std::collections::HashMap;
use std::time::Duration;

use crate::workload::{Work, Workload};

/// One row of the table. Runs are named `WORKLOAD/CONTENDER`.
struct Comparison {
    /// An empty label continues the row above.
    label: &'static str,
    own_run: &'static str,
    other_run: &'static str,
    other_label: &'static str,
    /// The ratio of speeds to reach.
    goal: Option<f64>,
}

const fn compare(
    label: &'static str,
    own_run: &'static str,
    other_run: &'static str,
    other_label: &'static str,
    goal: Option<f64>,
) -> Comparison {
    Comparison { label, own_run, other_run, other_label, goal }
}

#[rustfmt::skip]
const COMPARISONS: &[Comparison] = &[
    compare("pgbench backlog", "pgbench/Penstock", "pgbench/native", "native", Some(2.3)),
    compare("", "pgbench/Penstock", "pgbench/Debezium", "Debezium, writing nothing", None),
    compare("", "pgbench/Penstock", "pgbench/decoding", "decoding alone", None),
    compare("", "pgbench/Penstock", "pgbench/writes", "writes alone", None),
    compare("With a filter and an excluded column", "pgbench/filtered", "pgbench/Penstock", "unfiltered", Some(0.8)),
    compare("With 5 ms each way to both databases", "pgbench/distant", "pgbench/Penstock", "loopback", Some(0.7)),
    compare("With a view that joins and sums", "pgbench/viewed", "pgbench/Penstock", "no view", Some(0.6)),
    compare("With a change log", "pgbench/logged", "pgbench/Penstock", "no log", Some(0.6)),
    compare("On to a webhook", "pgbench/webhook", "pgbench/Debezium", "Debezium, writing nothing", Some(2.0)),
    compare("On to Kafka", "pgbench/kafka", "pgbench/Debezium", "Debezium, writing nothing", Some(2.0)),
    compare("Into a history", "history/history", "history/Penstock", "a mirror", Some(0.5)),
    compare("A backlog through three levels of references", "references/followed", "references/Penstock", "unfiltered", Some(0.6)),
    compare("Bulk inserts, then updates", "bulk/Penstock", "bulk/native", "native", Some(1.5)),
    compare("", "bulk/Penstock", "bulk/decoding", "decoding alone", None),
    compare("", "bulk/Penstock", "bulk/writes", "writes alone", None),
    compare("Initial copy", "copy/Penstock", "copy/native", "native", Some(1.25)),
    compare("", "copy/Penstock", "copy/pgcopydb", "pgcopydb", None),
    compare("", "copy/Penstock", "copy/writes", "writes alone", None),
    compare("Initial copy with a random uuid key", "uuid-copy/Penstock", "uuid-copy/native", "native", Some(1.6)),
    compare("Initial copy, hashing two columns", "copy/hashed", "copy/Penstock", "unmasked", Some(0.75)),
    compare("Initial copy with three realistic masks", "masks/masked", "masks/Penstock", "unmasked", Some(0.6)),
    compare("Initial copy from MySQL", "mysql-copy/Penstock", "copy/Penstock", "from PostgreSQL", Some(0.6)),
    compare("Initial copy with three more indexes", "indexed/Penstock", "indexed/native", "native", Some(3.3)),
    compare("", "indexed/Penstock", "indexed/pgcopydb", "pgcopydb", None),
    compare("The same from MySQL", "mysql-indexed/Penstock", "mysql-indexed/pgloader", "pgloader", Some(1.0)),
    compare("Resync, 1% of rows differing", "copy/resync", "copy/native", "native's initial copy", Some(1.0)),
    compare("Resync of equal tables", "copy/equal-resync", "copy/native", "native's initial copy", Some(3.0)),
    compare("Verify of equal tables", "copy/verify", "copy/native", "native's initial copy", Some(3.0)),
    compare("Another table's lag during a resync", "copy/lag", "", "", None),
    compare("MySQL backlog", "mysql/Penstock", "mysql/native", "a replica, not flushing", Some(7.0)),
    compare("Commit to visible", "latency/Penstock", "latency/native", "native", Some(0.67)),
    compare("A transaction of 1 GB", "gigabyte/Penstock", "gigabyte/native", "native", Some(1.0)),
    compare("The same in MySQL", "mysql-gigabyte/Penstock", "mysql-gigabyte/native", "a replica, not flushing", Some(1.0)),
    compare("Values of 1 MB", "megabytes/Penstock", "megabytes/native", "native", Some(1.0)),
    compare("Ten times the rows", "copy/Penstock", "small-copy/Penstock", "400,000 rows", None),
    compare("Ten times the backlog", "pgbench/Penstock", "small-backlog/Penstock", "10,000 transactions", None),
    compare("1,000 tables", "thousand-tables/Penstock", "hundred-tables/Penstock", "100 tables", None),
];

#[derive(Default)]
pub struct Run {
    /// One duration, or one for each transaction where latency is measured.
    pub times: Vec<Duration>,
    pub peak_mebibytes: Option<f64>,
    /// The contender's share of the processor time that the whole machine used.
    pub cpu_share: Option<f64>,
    /// The processor time that the source's server used.
    pub source_seconds: Option<f64>,
    /// The bytes sent to and from both servers, as a share of the table's size.
    pub traffic_share: Option<f64>,
}

#[derive(Default)]
pub struct Results(HashMap<String, Series>);

struct Series {
    /// How many rows or changes each run handles.
    count: f64,
    unit: &'static str,
    runs: Vec<Run>,
}

pub struct Goal {
    pub label: String,
    pub ratio: f64,
    pub goal: f64,
}

impl Results {
    pub fn add(&mut self, workload: &Workload, contender: &str, run: Run) {
        let unit = if matches!(workload.work, Work::Copy(_)) { "rows" } else { "changes" };
        let name = format!("{}/{contender}", workload.name);
        let count = workload.work.size().into();
        let series = self.0.entry(name.clone()).or_insert(Series { count, unit, runs: Vec::new() });
        series.runs.push(run);
        eprintln!("{name}: {}", series.figure());
    }

    pub fn table(&self) -> String {
        let mut lines =
            vec!["| Work | Penstock | Beside | Ratio | Goal |\n|---|---|---|---|---|".to_owned()];
        for &Comparison { label, own_run, other_run, other_label, goal } in COMPARISONS {
            let Some(own) = self.0.get(own_run) else { continue };
            let other = self.0.get(other_run);
            if label.is_empty() && other.is_none() {
                continue;
            }
            let figure = if label.is_empty() { String::new() } else { own.figure() };
            let beside = other.map(|other| format!("{other_label}: {}", other.figure()));
            let ratio = other.map(|other| own.ratio_text(other));
            let goal = goal.map(|goal| format!("{goal}x"));
            let cells = [beside, ratio, goal].map(Option::unwrap_or_default).join(" | ");
            lines.push(format!("| {label} | {figure} | {cells} |"));
        }
        lines.join("\n")
    }

    /// The comparisons that have a goal, and whose two runs were both made.
    pub fn goals(&self) -> Vec<Goal> {
        COMPARISONS.iter().filter_map(|comparison| self.goal(comparison)).collect()
    }

    fn goal(&self, comparison: &Comparison) -> Option<Goal> {
        let own = self.0.get(comparison.own_run)?;
        let other = self.0.get(comparison.other_run)?;
        Some(Goal {
            label: format!("{} / {}", comparison.label, comparison.other_label),
            ratio: own.speed_beside(other, 0.5),
            goal: comparison.goal?,
        })
    }
}

impl Series {
    fn is_latency(&self) -> bool {
        self.runs[0].times.len() > 1
    }

    fn seconds(&self, share: f64) -> f64 {
        let times = self.runs.iter().flat_map(|run| &run.times);
        quantile(times.map(Duration::as_secs_f64), share).unwrap()
    }

    fn speed_beside(&self, other: &Self, share: f64) -> f64 {
        (self.count / self.seconds(share)) / (other.count / other.seconds(share))
    }

    fn ratio_text(&self, other: &Self) -> String {
        let median = self.speed_beside(other, 0.5);
        if self.is_latency() {
            format!("{median:.2}x, p99 {:.2}x", self.speed_beside(other, 0.99))
        } else {
            format!("{median:.2}x")
        }
    }

    fn figure(&self) -> String {
        let mut text = if self.is_latency() {
            let [median, p99, worst] = [0.5, 0.99, 1.0].map(|share| self.seconds(share) * 1000.0);
            format!("{median:.1} ms, p99 {p99:.1}, worst {worst:.0}")
        } else {
            let Self { count, unit, .. } = *self;
            let (scale, suffix) = if count < 1000.0 { (1.0, "") } else { (1000.0, "k") };
            let [fastest, median, slowest] =
                [0.0, 0.5, 1.0].map(|share| count / self.seconds(share) / scale);
            format!("{median:.0}{suffix} {unit}/s ({slowest:.0}-{fastest:.0})")
        };
        if let Some(peak) = quantile(self.runs.iter().filter_map(|run| run.peak_mebibytes), 1.0) {
            text += &format!(", {peak:.0} MiB");
        }
        if let Some(share) = quantile(self.runs.iter().filter_map(|run| run.cpu_share), 0.5) {
            text += &format!(", {:.0}% CPU", share * 100.0);
        }
        if let Some(seconds) = quantile(self.runs.iter().filter_map(|run| run.source_seconds), 0.5)
        {
            text += &format!(", source {seconds:.1} s");
        }
        if let Some(share) = quantile(self.runs.iter().filter_map(|run| run.traffic_share), 0.5) {
            text += &format!(", traffic {:.1}%", share * 100.0);
        }
        text
    }
}

fn quantile(values: impl Iterator<Item = f64>, share: f64) -> Option<f64> {
    let mut sorted = Vec::from_iter(values);
    sorted.sort_by(f64::total_cmp);
    Some(sorted[(sorted.len().checked_sub(1)? as f64 * share).round() as usize])
}
