//! The kinds of fault, and the seeded order in which they come.

use Fault::*;
use fastrand::Rng;
use penstock_e2e::Engine;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Kill,
    Freeze,
    /// The worker is frozen and cut off with uncommitted changes, then replaced, and then woken.
    Zombie,
    CrashSource,
    CrashTarget,
    CutSource,
    CutTarget,
    CutCommit,
    /// The connections to one database go silent, and then recover or are cut.
    Stall,
    /// The connections to one database stay silent until the worker gives up on them.
    BlackHole,
    ApiOutage,
    Edit,
    Alter,
    /// A schema change comes while a long reader has the target table.
    AlterUnderReader,
    Repartition,
    /// A target table is dropped, and loaded again as if it were large.
    Reload,
    /// A row that the target rejects is written. The next such fault, or an audit, corrects it.
    Reject,
    /// A commit is in the WAL, and other sessions cannot see it yet.
    InvisibleCommit,
    KillBackfill,
    KillFeed,
    KillSink,
    /// The Feed or the Sink is frozen.
    FreezeReader,
    /// The Sink's receiver drops every request for a while.
    ReceiverOutage,
}

impl Fault {
    fn is_possible(self, [source, target]: [Engine; 2]) -> bool {
        match self {
            InvisibleCommit => source == Engine::Postgres,
            KillFeed | KillSink | FreezeReader | ReceiverOutage => target == Engine::Postgres,
            _ => true,
        }
    }
}

/// Each fault with its weight in the random draw.
const MIX: [(Fault, usize); 22] = [
    (Kill, 8),
    (Freeze, 2),
    (Zombie, 2),
    (CrashSource, 1),
    (CrashTarget, 1),
    (CutSource, 1),
    (CutTarget, 1),
    (CutCommit, 2),
    (Stall, 2),
    (ApiOutage, 1),
    (Edit, 3),
    (Alter, 3),
    (AlterUnderReader, 1),
    (Repartition, 2),
    (Reload, 2),
    (Reject, 2),
    (InvisibleCommit, 1),
    (KillBackfill, 2),
    (KillFeed, 2),
    (KillSink, 2),
    (FreezeReader, 1),
    (ReceiverOutage, 1),
];
/// A black hole lasts a minute and a half, so only a run with this many faults has one.
const WITH_A_BLACK_HOLE: usize = 100;

pub struct Schedule {
    pub faults: Vec<Fault>,
    /// From this index on, no fault replaces the worker, the Feed or the Sink, so a leak would show in one process.
    pub calm_from: usize,
}

impl Schedule {
    /// Each kind of fault comes at least once, and the last tenth is calm.
    pub fn new(count: usize, engines: [Engine; 2], random: &mut Rng) -> Self {
        let mut faults = Vec::new();
        let mut weighted = Vec::new();
        for (fault, weight) in MIX {
            if fault.is_possible(engines) {
                faults.push(fault);
                weighted.extend(vec![fault; weight]);
            }
        }
        if count >= WITH_A_BLACK_HOLE {
            faults.push(BlackHole);
        }
        let mut calm = Vec::new();
        while calm.len() < (count / 10).max(1) {
            let fault = *random.choice(&weighted).unwrap();
            if ![Kill, Zombie, KillFeed, KillSink].contains(&fault) {
                calm.push(fault);
            }
        }
        while faults.len() + calm.len() < count {
            faults.push(*random.choice(&weighted).unwrap());
        }
        random.shuffle(&mut faults);
        let calm_from = faults.len();
        faults.extend(calm);
        Self { faults, calm_from }
    }
}
