//! The results, as rows of a Markdown table.

use std::time::Duration;

/// One round of one row.
#[derive(Clone)]
pub struct Round {
    pub name: &'static str,
    pub unit: Unit,
    /// One duration, or one for each transaction of a latency run.
    pub native: Vec<Duration>,
    pub penstock: Vec<Duration>,
    pub peak_mebibytes: f64,
}

#[derive(Clone, Copy)]
pub enum Unit {
    /// So many of these in the time taken.
    Rate(u32, &'static str),
    Latency,
}

impl Round {
    pub fn new(name: &'static str, unit: Unit) -> Self {
        Self { name, unit, native: Vec::new(), penstock: Vec::new(), peak_mebibytes: 0.0 }
    }
}

pub const HEADER: &str = "| Work | Native | Penstock | Speed beside native | Worker's peak memory |\n|---|---|---|---|---|";

pub fn line(rounds: &[Round]) -> String {
    let sorted = |times: fn(&Round) -> &Vec<Duration>| {
        let mut seconds: Vec<f64> =
            rounds.iter().flat_map(times).map(Duration::as_secs_f64).collect();
        seconds.sort_by(f64::total_cmp);
        seconds
    };
    let (native, penstock) = (sorted(|round| &round.native), sorted(|round| &round.penstock));
    let cell = |seconds: &[f64]| match rounds[0].unit {
        _ if seconds.is_empty() => String::new(),
        Unit::Rate(count, unit) => {
            let [fastest, median, slowest] =
                [0.0, 0.5, 1.0].map(|share| f64::from(count) / quantile(seconds, share) / 1000.0);
            format!("{median:.0}k {unit}/s ({slowest:.0}-{fastest:.0})")
        }
        Unit::Latency => {
            let [median, p99, worst] =
                [0.5, 0.99, 1.0].map(|share| quantile(seconds, share) * 1000.0);
            format!("{median:.1} ms, p99 {p99:.1}, worst {worst:.0}")
        }
    };
    let ratio = match native.is_empty() {
        true => String::new(),
        false => format!("{:.2}x", quantile(&native, 0.5) / quantile(&penstock, 0.5)),
    };
    let peak = rounds.iter().map(|round| round.peak_mebibytes).fold(0.0, f64::max);
    format!(
        "| {} | {} | {} | {ratio} | {peak:.0} MiB |",
        rounds[0].name,
        cell(&native),
        cell(&penstock)
    )
}

fn quantile(sorted: &[f64], share: f64) -> f64 {
    sorted[((sorted.len() - 1) as f64 * share).round() as usize]
}
