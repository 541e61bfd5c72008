//! `penstock`: the worker that a Pipeline's Pod runs, and the command-line tool.
//!
//! Start reading at `run`. `docs/concepts/architecture.md` lists the folders from the top layer down, and
//! follows one row through them.

mod apply;
mod backfill;
mod batch;
mod checkpoint;
mod chunk;
mod cli;
mod commands;
mod config;
mod connector;
mod context;
mod copy;
mod feed;
#[cfg(test)]
mod fuzz;
mod isolation;
mod memory;
mod model;
mod mysql;
mod plan;
mod postgres;
mod registry;
mod run;
mod sink;
mod state;
mod status;
mod stream;
mod transform;
mod verify;
mod watchdog;

// One thread is enough to keep both databases busy, and lets the engine share state without locks.
#[tokio::main(flavor = "current_thread")]
async fn main() -> std::process::ExitCode {
    memory::configure();
    cli::main().await
}

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
