//! The results, as rows of a Markdown table.

use std::time::Duration;

use crate::contest::Round;
use crate::workloads::{Work, Workload};

pub const HEADER: &str = "| Work | Native | Penstock | Speed beside native | Worker's peak memory |\n|---|---|---|---|---|";

pub fn line(workload: &Workload, rounds: &[Round]) -> String {
    let sorted = |times: fn(&Round) -> &Vec<Duration>| {
        let mut seconds: Vec<f64> =
            rounds.iter().flat_map(times).map(Duration::as_secs_f64).collect();
        seconds.sort_by(f64::total_cmp);
        seconds
    };
    let (native, penstock) = (sorted(|round| &round.native), sorted(|round| &round.penstock));
    let cell = |seconds: &[f64]| {
        let rate = |count: u32, unit: &str| {
            let [fastest, median, slowest] =
                [0.0, 0.5, 1.0].map(|share| f64::from(count) / quantile(seconds, share) / 1000.0);
            format!("{median:.0}k {unit}/s ({slowest:.0}-{fastest:.0})")
        };
        match workload.work {
            Work::Copy(rows) => rate(rows, "rows"),
            Work::Backlog(changes, _) => rate(changes, "changes"),
            Work::Latency(_) => format!(
                "{:.1} ms, p99 {:.1} ms",
                quantile(seconds, 0.5) * 1000.0,
                quantile(seconds, 0.99) * 1000.0
            ),
        }
    };
    let ratio = quantile(&native, 0.5) / quantile(&penstock, 0.5);
    let peak = rounds.iter().map(|round| round.peak_mebibytes).fold(0.0, f64::max);
    format!(
        "| {} | {} | {} | {ratio:.2}x | {peak:.0} MiB |",
        workload.name,
        cell(&native),
        cell(&penstock)
    )
}

fn quantile(sorted: &[f64], share: f64) -> f64 {
    sorted[((sorted.len() - 1) as f64 * share).round() as usize]
}
