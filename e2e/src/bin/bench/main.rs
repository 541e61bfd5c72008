//! Times Penstock beside PostgreSQL's own logical replication. `docs/benchmark.md` has the method.

mod contest;
mod report;
mod workloads;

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
            report::line(
                workload,
                &Vec::from_iter((0..rounds).map(|round| contest::run(workload, round))),
            )
        })
        .collect();
    println!("{}\n{}", report::HEADER, lines.join("\n"));
}
