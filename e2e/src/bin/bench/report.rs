//! The results, and which stands beside which.

use std::collections::HashMap;
use std::time::Duration;

use crate::workloads::{Work, Workload};

/// The work, Penstock's run, the run beside it and what that is, and the ratio to reach.
type Comparison = (&'static str, &'static str, &'static str, &'static str, Option<f64>);

#[rustfmt::skip]
const COMPARISONS: &[Comparison] = &[
    ("pgbench backlog", "pgbench/Penstock", "pgbench/native", "native", Some(1.5)),
    ("", "pgbench/Penstock", "pgbench/Debezium", "Debezium, writing nothing", None),
    ("", "pgbench/Penstock", "pgbench/decoding", "decoding alone", None),
    ("", "pgbench/Penstock", "pgbench/writes", "writes alone", None),
    ("With a filter and an excluded column", "pgbench/filtered", "pgbench/Penstock", "unfiltered", Some(0.8)),
    ("With 5 ms each way to both databases", "pgbench/distant", "pgbench/Penstock", "loopback", Some(0.7)),
    ("Into a history", "history/history", "history/Penstock", "a mirror", Some(0.5)),
    ("Bulk inserts, then updates", "bulk/Penstock", "bulk/native", "native", Some(1.2)),
    ("", "bulk/Penstock", "bulk/decoding", "decoding alone", None),
    ("", "bulk/Penstock", "bulk/writes", "writes alone", None),
    ("First copy", "copy/Penstock", "copy/native", "native", Some(1.3)),
    ("", "copy/Penstock", "copy/pgcopydb", "pgcopydb", None),
    ("", "copy/Penstock", "copy/writes", "writes alone", None),
    ("First copy, hashing two columns", "copy/hashed", "copy/Penstock", "unmasked", Some(0.75)),
    ("First copy from MySQL", "mysql-copy/Penstock", "copy/Penstock", "from PostgreSQL", Some(0.6)),
    ("Resync, 1% of rows differing", "copy/resync", "copy/native", "native's first copy", Some(1.0)),
    ("Verify", "copy/verify", "copy/native", "native's first copy", Some(1.0)),
    ("Lag during a resync", "copy/lag", "", "", None),
    ("MySQL backlog", "mysql/Penstock", "mysql/native", "a replica, not flushing", Some(4.0)),
    ("Commit to visible", "latency/Penstock", "latency/native", "native", Some(0.25)),
    ("A transaction of 1 GB", "gigabyte/Penstock", "gigabyte/native", "native", None),
    ("The same in MySQL", "mysql-gigabyte/Penstock", "mysql-gigabyte/native", "a replica, not flushing", None),
    ("Values of 1 MB", "megabytes/Penstock", "megabytes/native", "native", None),
    ("Ten times the rows", "copy/Penstock", "small-copy/Penstock", "400,000 rows", None),
    ("Ten times the backlog", "pgbench/Penstock", "small-backlog/Penstock", "10,000 transactions", None),
    ("1,000 tables", "thousand-tables/Penstock", "hundred-tables/Penstock", "100 tables", None),
];

pub struct Run {
    /// One duration, or one for each transaction where latency is measured.
    pub times: Vec<Duration>,
    pub peak_mebibytes: Option<f64>,
    /// Of the processor time that the whole machine used.
    pub cpu_share: Option<f64>,
}

#[derive(Default)]
pub struct Results(HashMap<String, Series>);

struct Series {
    /// So many of these in each run.
    work: (f64, &'static str),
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
        let (name, work) =
            (format!("{}/{contender}", workload.name), (workload.work.size().into(), unit));
        let series = self.0.entry(name.clone()).or_insert(Series { work, runs: Vec::new() });
        series.runs.push(run);
        eprintln!("{name}: {}", series.figure());
    }

    pub fn table(&self) -> String {
        let mut lines =
            vec!["| Work | Penstock | Beside | Ratio | Goal |\n|---|---|---|---|---|".to_owned()];
        for &(label, own, other, peer, goal) in COMPARISONS {
            let (Some(own), other) = (self.0.get(own), self.0.get(other)) else { continue };
            if label.is_empty() && other.is_none() {
                continue;
            }
            let figure = if label.is_empty() { String::new() } else { own.figure() };
            let beside = other.map(|other| format!("{peer}: {}", other.figure()));
            let ratio = other.map(|other| match own.is_latency() {
                true => format!(
                    "{:.2}x, p99 {:.2}x",
                    own.speed_beside(other, 0.5),
                    own.speed_beside(other, 0.99)
                ),
                false => format!("{:.2}x", own.speed_beside(other, 0.5)),
            });
            let goal = goal.map(|goal| format!("{goal}x"));
            let cells = [beside, ratio, goal].map(Option::unwrap_or_default).join(" | ");
            lines.push(format!("| {label} | {figure} | {cells} |"));
        }
        lines.join("\n")
    }

    pub fn goals(&self) -> Vec<Goal> {
        let goal = |&(label, own, other, peer, goal): &Comparison| {
            let ratio = self.0.get(own)?.speed_beside(self.0.get(other)?, 0.5);
            Some(Goal { label: format!("{label} / {peer}"), ratio, goal: goal? })
        };
        COMPARISONS.iter().filter_map(goal).collect()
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
        (self.work.0 / self.seconds(share)) / (other.work.0 / other.seconds(share))
    }

    fn figure(&self) -> String {
        let speed = if self.is_latency() {
            let [median, p99, worst] = [0.5, 0.99, 1.0].map(|share| self.seconds(share) * 1000.0);
            format!("{median:.1} ms, p99 {p99:.1}, worst {worst:.0}")
        } else {
            let (count, unit) = self.work;
            let (scale, suffix) = if count < 1000.0 { (1.0, "") } else { (1000.0, "k") };
            let [fastest, median, slowest] =
                [0.0, 0.5, 1.0].map(|share| count / self.seconds(share) / scale);
            format!("{median:.0}{suffix} {unit}/s ({slowest:.0}-{fastest:.0})")
        };
        let peak = quantile(self.runs.iter().filter_map(|run| run.peak_mebibytes), 1.0);
        let share = quantile(self.runs.iter().filter_map(|run| run.cpu_share), 0.5);
        let costs = [
            peak.map(|peak| format!(", {peak:.0} MiB")),
            share.map(|share| format!(", {:.0}% CPU", share * 100.0)),
        ];
        speed + &String::from_iter(costs.into_iter().flatten())
    }
}

fn quantile(values: impl Iterator<Item = f64>, share: f64) -> Option<f64> {
    let mut sorted = Vec::from_iter(values);
    sorted.sort_by(f64::total_cmp);
    Some(sorted[(sorted.len().checked_sub(1)? as f64 * share).round() as usize])
}
