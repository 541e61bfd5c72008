//! Times Penstock beside the databases' own replication. `docs/benchmark.md` has the method.

mod contest;
mod mysql;
mod postgres;
mod report;
mod scale;
mod sweeps;
mod workloads;

use penstock_e2e::Engine;

fn main() {
    if cfg!(debug_assertions) {
        eprintln!("Run this as `make bench`, which builds for speed.");
        std::process::exit(2);
    }
    // Builds it now, outside any timed run.
    penstock_e2e::program("penstock");
    let only = std::env::args().nth(1).unwrap_or_default();
    let rounds =
        std::env::var("ROUNDS").map_or(3, |rounds| rounds.parse().expect("ROUNDS is a number"));
    let chosen = workloads::ALL.iter().filter(|workload| workload.name.contains(&only));
    let mut lines = Vec::new();
    for workload in chosen {
        let run = if workload.engine == Engine::Postgres { postgres::run } else { mysql::run };
        let mut results = Vec::from_iter((0..rounds).flat_map(|round| run(workload, round)));
        results.sort_by_key(|round| round.name);
        lines.extend(results.chunk_by(|a, b| a.name == b.name).map(report::line));
    }
    if !lines.is_empty() {
        println!("{}\n{}\n", report::HEADER, lines.join("\n"));
    }
    if scale::NAME.contains(&only) {
        println!("{}", scale::run());
    }
}
