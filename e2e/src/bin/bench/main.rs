//! Times Penstock beside the databases' own replication. `docs/benchmark.md` has the method.

mod contest;
mod mysql;
mod postgres;
mod report;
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
    let lines: Vec<String> = chosen
        .map(|workload| {
            let run = if workload.engine == Engine::Postgres { postgres::run } else { mysql::run };
            report::line(workload, &Vec::from_iter((0..rounds).map(|round| run(workload, round))))
        })
        .collect();
    println!("{}\n{}", report::HEADER, lines.join("\n"));
}
