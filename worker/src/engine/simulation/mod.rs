//! The real engine, between a source and a target in memory and on a clock that does not wait.
//!
//! A seed gives one history of writes, edits, faults and crashes. The target checks each commit,
//! and in the end it has to equal the source. `SEEDS=7..8 cargo test simulation` picks others.

mod source;
mod target;
mod world;

use std::cell::RefCell;
use std::convert::Infallible;
use std::time::Duration;

use penstock_crds::state::Cursors;
use penstock_crds::{PipelineSpec, Reason};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::{Claim, Job, Journal, Resync, replicate};
use crate::model::Endpoints;
use world::{TABLES, World, chance, pick, world};

#[test]
fn every_history_converges() {
    let seeds = std::env::var("SEEDS").unwrap_or("0..2000".into());
    let [first, end] =
        <[&str; 2]>::from(seeds.split_once("..").unwrap()).map(|seed| seed.parse::<u64>().unwrap());
    std::thread::scope(|scope| {
        for start in [first, first + 1] {
            scope.spawn(move || (start..end).step_by(2).for_each(live_through));
        }
    });
}

fn live_through(seed: u64) {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    World::begin(seed);
    runtime.block_on(async {
        let mut pipeline =
            Pipeline { spec: random_spec(), resync: Resync::default(), state: None.into() };
        let mut backup = world(|world| world.target.clone());
        for _ in 0..1 + pick(4) {
            let life = Duration::from_millis(pick(if chance(20) { 7000 } else { 1200 }) as u64);
            let _ = timeout(life, futures::future::join(pipeline.run(None), write_load())).await;
            (0..pick(4)).for_each(|_| world(World::write));
            match pick(10) {
                0..4 => pipeline.spec = random_spec(),
                4 => world(|world| world.slot = None),
                5 => backup = world(|world| world.target.clone()),
                6 if backup.record.is_some() => world(|world| world.target = backup.clone()),
                7 => {
                    world(World::drift);
                    pipeline.resync.token = Some(pick(1 << 30).to_string());
                    backup.record = None;
                }
                _ => {}
            }
        }

        world(World::calm_down);
        let settled = tokio::sync::Notify::new();
        tokio::select! {
            biased;
            never = pipeline.run(Some(&settled)) => match never {},
            () = settled.notified() => {}
            () = sleep(Duration::from_secs(300)) => panic!("history {seed} never settled"),
        }
        world(|world| world.assert_mirrored(&pipeline.spec));
    });
}

struct Pipeline {
    spec: PipelineSpec,
    resync: Resync,
    /// What a ConfigMap would hold.
    state: RefCell<Option<Cursors>>,
}

impl Pipeline {
    /// One life of a worker. Dropping it is a SIGKILL.
    async fn run(&self, settled: Option<&tokio::sync::Notify>) -> Infallible {
        let endpoints = &Endpoints::resolve(&self.spec, false, |_| None).unwrap();
        let job = Job { id: "simulated", spec: &self.spec, endpoints, resync: &self.resync };
        let (claim, journal) =
            (Claim { owner: "owner".into(), term: 1 }, Journal::new(self.state.borrow().clone()));
        let work = async {
            loop {
                let Err(problem) =
                    replicate::<source::Source, target::Target>(job, &claim, &journal).await;
                let collides =
                    problem.reason == Reason::TargetRejectedRow && world(|world| world.lax);
                assert!(
                    problem.reason.is_transient() || collides,
                    "history {}: {problem}",
                    world(|world| world.seed)
                );
                sleep(Duration::from_millis(100)).await;
            }
        };
        let keep = async {
            loop {
                let _ = timeout(Duration::from_secs(1), journal.flush_requested()).await;
                let store = async |page: super::Page| {
                    if let Some(settled) =
                        settled.filter(|_| page.report.is_synced() && page.report.caught_up)
                    {
                        settled.notify_one();
                    }
                    self.state.replace(page.cursors);
                    Ok::<(), Infallible>(())
                };
                let Ok(()) = journal.save(store).await;
            }
        };
        tokio::select! { biased; never = work => never, never = keep => never }
    }
}

async fn write_load() -> Infallible {
    loop {
        sleep(Duration::from_millis(pick(if chance(20) { 1500 } else { 60 }) as u64)).await;
        world(World::write);
    }
}

fn random_spec() -> PipelineSpec {
    let entry = |name: &&str| {
        let excluded = Vec::from_iter(["zone", "body", "parent"].into_iter().filter(|_| chance(4)));
        json!({"name": name, "where": (!chance(4)).then(|| pick(3).to_string()), "excludeColumns": excluded})
    };
    let tables = Vec::from_iter(TABLES[usize::from(chance(3))..].iter().map(entry));
    let copy = json!({"chunkRows": 1 + pick(6), "parallelism": 1 + pick(3), "maxRowsPerSecond": chance(2).then_some(40)});
    let spec = json!({"source": {}, "target": {}, "tables": tables, "copy": copy, "onPositionLost": "Resync"});
    serde_json::from_value(spec).unwrap()
}
