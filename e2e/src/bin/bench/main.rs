//! Times Penstock beside the databases' own replication. `docs/reference/benchmark.md` has the method.
//!
//! `workloads` lists what is replicated. For each workload, `postgres` or `mysql` starts servers and
//! sets up the contenders, `contest` times them, and `report` compares the results.

mod backfill;
mod busy;
mod chart;
mod contest;
mod cutover;
mod feed;
mod limits;
mod moves;
mod mysql;
mod peers;
mod penstock;
mod postgres;
mod postgres_setup;
mod report;
mod resync;
mod scale;
mod sink;
mod standby;
mod table;
mod usage;
mod variants;
mod views;
mod wide_rows;
mod workload;
mod workloads;

use penstock_e2e::{Engine, program};
use report::Results;

/// Runs a measurement, and returns its table.
type Experiment = fn() -> String;

/// The measurements that are no contest.
const EXPERIMENTS: [(&str, Experiment); 10] = [
    ("moves", moves::run),
    ("views", views::run),
    ("feed", feed::run),
    ("sink", sink::run),
    ("backfill", backfill::run),
    ("wide-rows", wide_rows::run),
    ("cutover", cutover::run),
    ("busy", busy::run),
    ("standby", standby::run),
    ("scale", scale::run),
];

fn main() {
    if cfg!(debug_assertions) {
        eprintln!("Run this as `make bench`, which builds for speed.");
        std::process::exit(2);
    }
    // `program` builds Penstock, which must happen outside any timed run.
    let chart = program("penstock").with_file_name("benchmark.svg");
    let only = Vec::from_iter(std::env::args().skip(1));
    let is_chosen = |name: &str| only.is_empty() || only.iter().any(|only| only == name);
    let mut results = Results::default();
    for workload in workloads::all().iter().filter(|workload| is_chosen(workload.name)) {
        let run = if workload.source == Engine::Postgres { postgres::run } else { mysql::run };
        run(workload, &mut results);
    }
    if workloads::all().iter().any(|workload| is_chosen(workload.name)) {
        println!("{}\n", results.table());
        std::fs::write(&chart, chart::draw(&results.goals())).unwrap();
        eprintln!("The chart is {}", chart.display());
    }
    for (name, run) in EXPERIMENTS {
        if is_chosen(name) {
            println!("{}\n", run());
        }
    }
}
