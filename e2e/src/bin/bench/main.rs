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
    if is_chosen("views") {
        println!("{}\n", views::run());
    }
    if is_chosen("feed") {
        println!("{}\n", feed::run());
    }
    if is_chosen("sink") {
        println!("{}\n", sink::run());
    }
    if is_chosen("backfill") {
        println!("{}\n", backfill::run());
    }
    if is_chosen("wide-rows") {
        println!("{}\n", wide_rows::run());
    }
    if is_chosen("cutover") {
        println!("{}\n", cutover::run());
    }
    if is_chosen("busy") {
        println!("{}\n", busy::run());
    }
    if is_chosen("standby") {
        println!("{}\n", standby::run());
    }
    if is_chosen("scale") {
        println!("{}", scale::run());
    }
}
