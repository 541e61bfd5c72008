//! Runs the real engine between a source and a target in memory, on a clock that does not wait.
//!
//! A seed gives one run of writes, spec edits, faults and crashes. The pipeline has two keyed tables, a
//! table without a key and a history. The oracle checks every commit, and in the end the target has to
//! equal the source. `SEEDS=7..8 cargo test --workspace simulation` picks other seeds.

mod oracle;
mod source;
mod source_reader;
mod stream;
mod target;
mod target_writer;
mod workload;
mod world;

use std::cell::RefCell;
use std::convert::Infallible;
use std::time::Duration;

use penstock_crds::state::Cursors;
use penstock_crds::{PipelineSpec, Reason};
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::retry::replicate;
use crate::config::{Endpoints, PipelineConfig, ResyncRequest};
use crate::connector::Claim;
use crate::status::{StatusReporter, StatusSnapshot};
use source::SimulatedSource;
use target::SimulatedTarget;
use world::{HISTORY_TARGET, KEYLESS, RECORDED, TABLES, TargetData, World, chance, pick, world};

#[test]
fn every_seeded_run_converges() {
    let seeds = std::env::var("SEEDS").unwrap_or("0..2000".into());
    let (first, end) = seeds.split_once("..").unwrap();
    let [first, end] = [first, end].map(|seed| seed.parse::<u64>().unwrap());
    std::thread::scope(|scope| {
        for start in [first, first + 1] {
            scope.spawn(move || (start..end).step_by(2).for_each(run_seed));
        }
    });
}

fn run_seed(seed: u64) {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    World::begin(seed);
    runtime.block_on(async {
        let mut pipeline =
            Pipeline { spec: random_spec(), resync: Default::default(), state: None.into() };
        let mut backup = TargetData::default();
        for _ in 0..1 + pick(4) {
            let life = Duration::from_millis(pick(if chance(20) { 7000 } else { 1200 }) as u64);
            let _ = timeout(life, futures::future::join(pipeline.run(None), write_load())).await;
            for _ in 0..pick(4) {
                world(workload::write);
            }
            disturb(&mut pipeline, &mut backup);
        }

        world(workload::calm_down);
        let settled = Notify::new();
        tokio::select! {
            biased;
            never = pipeline.run(Some(&settled)) => match never {},
            () = settled.notified() => {}
            () = sleep(Duration::from_secs(300)) => panic!("seed {seed} never settled"),
        }
        world(|world| oracle::check_end(world, &pipeline.spec));
    });
}

/// What may happen while no worker is running.
fn disturb(pipeline: &mut Pipeline, backup: &mut TargetData) {
    world(|world| match pick(10) {
        0..4 => pipeline.spec = spec_with_history_filter(world.history_filter.clone()),
        4 => {
            world.retained_from = None;
            world.may_have_gap = true;
        }
        5 => *backup = world.target.clone(),
        6 if backup.checkpoint.is_some() => {
            world.target = backup.clone();
            world.may_have_gap = true;
        }
        7 => {
            workload::write_to_target(world);
            pipeline.resync.token = Some(pick(1 << 30).to_string());
            // Restoring an older backup would undo the resync, and nobody would ask for another.
            backup.checkpoint = None;
        }
        _ => {}
    });
}

struct Pipeline {
    spec: PipelineSpec,
    resync: ResyncRequest,
    /// What a ConfigMap would have.
    state: RefCell<Option<Cursors>>,
}

impl Pipeline {
    /// One life of a worker. Dropping the future is a SIGKILL.
    async fn run(&self, settled: Option<&Notify>) -> Infallible {
        let status = StatusReporter::new(self.state.borrow().clone());
        tokio::select! {
            biased;
            never = self.keep_replicating(&status) => never,
            never = self.keep_saving(&status, settled) => never,
        }
    }

    async fn keep_replicating(&self, status: &StatusReporter) -> Infallible {
        let endpoints = &Endpoints::resolve(&self.spec, false, |_| None).unwrap();
        let config =
            PipelineConfig { id: "simulated", spec: &self.spec, endpoints, resync: &self.resync };
        let claim = Claim { owner: "owner".into(), term: 1 };
        loop {
            let Err(problem) =
                replicate::<SimulatedSource, SimulatedTarget>(config, &claim, status).await;
            world(|world| {
                let is_duplicate =
                    problem.reason == Reason::TargetRejectedRow && world.source_repeats_codes;
                let is_expected = problem.reason.is_transient() || is_duplicate;
                assert!(is_expected, "seed {}: {problem}", world.seed);
            });
            sleep(Duration::from_millis(100)).await;
        }
    }

    async fn keep_saving(&self, status: &StatusReporter, settled: Option<&Notify>) -> Infallible {
        loop {
            let _ = timeout(Duration::from_secs(1), status.save_requested()).await;
            let store = async |snapshot: StatusSnapshot| {
                if let Some(settled) = settled
                    && snapshot.report.is_synced()
                    && snapshot.report.caught_up
                {
                    settled.notify_one();
                }
                self.state.replace(snapshot.cursors);
                Ok::<(), Infallible>(())
            };
            let Ok(()) = status.save(store).await;
        }
    }
}

async fn write_load() -> Infallible {
    loop {
        sleep(Duration::from_millis(pick(if chance(20) { 1500 } else { 40 }) as u64)).await;
        world(workload::write);
    }
}

fn random_spec() -> PipelineSpec {
    spec_with_history_filter(world(|world| world.history_filter.clone()))
}

/// The history's entry stays the same through a run, so that the oracle knows what it has to record.
fn spec_with_history_filter(history_filter: Option<String>) -> PipelineSpec {
    let mut tables = Vec::new();
    for (index, name) in TABLES.iter().enumerate() {
        if index != RECORDED && chance(3) {
            continue;
        }
        // A table without a key needs at least one column.
        let optional =
            if index == KEYLESS { &["zone", "body"][..] } else { &["zone", "body", "parent"] };
        let excluded = Vec::from_iter(optional.iter().filter(|_| chance(4)));
        tables.push(
            json!({"name": name, "where": world::random_filter(), "excludeColumns": excluded}),
        );
    }
    tables.push(json!({
        "name": TABLES[RECORDED],
        "target": HISTORY_TARGET,
        "where": history_filter,
        "includeColumns": ["body"],
        "history": {},
    }));
    let copy = json!({
        "chunkRows": 1 + pick(6),
        "parallelism": 1 + pick(3),
        "maxRowsPerSecond": chance(2).then_some(40),
    });
    let spec = json!({"source": {}, "target": {}, "tables": tables, "copy": copy, "onPositionLost": "Resync"});
    serde_json::from_value(spec).unwrap()
}
