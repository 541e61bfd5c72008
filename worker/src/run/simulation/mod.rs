//! Runs the real engine between a source and a target in memory, on a clock that does not wait.
//!
//! A seed gives one run of writes, schema changes, refused rows, spec edits, faults and crashes. The
//! pipeline has two keyed tables, a table without a key and a history. The oracle checks every commit,
//! and in the end the target has to equal the source.
//! `SEEDS=7..8 cargo test --workspace simulation` picks other seeds.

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
use source::SimulatedSource;
use target::SimulatedTarget;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use world::{HISTORY_TARGET, KEYLESS, RECORDED, TABLES, TargetData, World, chance, pick, world};

use super::retry::replicate;
use crate::config::{Endpoints, PipelineConfig, ResyncRequest, SpecEdits};
use crate::connector::Claim;
use crate::status::{StatusReporter, StatusSnapshot};

struct Simulated;

impl crate::connector::Engine for Simulated {
    type Source = SimulatedSource;
    type Target = SimulatedTarget;
}

#[test]
fn every_seeded_run_converges() {
    let seeds = std::env::var("SEEDS").unwrap_or("0..1000".into());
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
        let mut pipeline = Pipeline {
            spec: world(|world| random_spec(world)),
            resync: Default::default(),
            edits: Default::default(),
            state: None.into(),
        };
        let mut backup = TargetData::default();
        for _ in 0..1 + pick(4) {
            let life = Duration::from_millis(pick(if chance(20) { 7000 } else { 1200 }) as u64);
            let _ = timeout(
                life,
                futures::future::join(pipeline.run(None), write_load(&pipeline.edits)),
            )
            .await;
            if let Some(edit) = std::mem::take(&mut pipeline.edits).latest() {
                pipeline.spec = (*edit.spec).clone();
            }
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
    world(|world| if chance(2) { world.crash_target() } else { world.flushed = None });
    world(|world| match pick(10) {
        0..4 => pipeline.spec = random_spec(world),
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
    edits: SpecEdits,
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
        let config = PipelineConfig {
            id: "simulated",
            spec: &self.spec,
            endpoints,
            resync: &self.resync,
            edits: &self.edits,
            is_reverse: false,
        };
        let claim = Claim { owner: "owner".into(), term: 1 };
        loop {
            let Err(problem) = replicate::<Simulated, Simulated>(config, &claim, status).await
            else {
                unreachable!("the simulation has no cutover")
            };
            world(|world| {
                let is_refusal = problem.reason == Reason::TargetRejectedRow
                    && !world.suspends_tables
                    && (world.source_repeats_codes || world.has_refused_rows);
                let is_expected = problem.reason.is_transient() || is_refusal;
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

async fn write_load(edits: &SpecEdits) -> Infallible {
    loop {
        if chance(60) {
            let generation = edits.latest().map_or(1, |edit| edit.generation + 1);
            edits.publish(world(|world| random_spec(world)), generation);
        }
        sleep(Duration::from_millis(pick(if chance(20) { 1500 } else { 40 }) as u64)).await;
        world(workload::write);
    }
}

/// The history's entry stays the same through a run, so that the oracle knows what it has to record.
fn random_spec(world: &World) -> PipelineSpec {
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
        "where": world.history_filter,
        "includeColumns": ["body"],
        "history": {},
    }));
    let copy = json!({
        "chunkRows": 1 + pick(6),
        "parallelism": 1 + pick(3),
        "maxRowsPerSecond": chance(2).then_some(40),
    });
    let on_table_error = if world.suspends_tables { "SuspendTable" } else { "Stall" };
    let spec = json!({"source": {}, "target": {}, "tables": tables, "copy": copy, "onPositionLost": "Resync", "onTableError": on_table_error});
    serde_json::from_value(spec).unwrap()
}
