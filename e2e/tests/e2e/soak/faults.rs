//! What goes wrong. The load runs until the very moment of each fault.

use fastrand::Rng;
use penstock_e2e::{Engine, Store, await_that, free_port};

use super::Soak;
use super::bank::UNTOUCHED;
use super::endpoint::Host;
use Fault::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Kill,
    Freeze,
    /// It is frozen and cut off with changes in hand, replaced, and woken.
    Zombie,
    CrashSource,
    CrashTarget,
    CutSource,
    CutTarget,
    CutCommit,
    /// The connections to one database go silent, and then recover or are cut.
    Stall,
    /// They stay silent, until the worker gives up on them.
    BlackHole,
    ApiOutage,
    Edit,
    Alter,
    /// A commit is in the log, and other sessions cannot see it yet.
    InvisibleCommit,
}

/// Each with its weight.
const MIX: [(Fault, usize); 13] = [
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
    (InvisibleCommit, 1),
];
/// It takes a minute and a half, so only a run this long has one.
const WITH_A_BLACK_HOLE: usize = 100;

impl Fault {
    /// Returns the faults, and from which of them on the worker is not replaced.
    pub fn schedule(count: usize, source: Engine, random: &mut Rng) -> (Vec<Self>, usize) {
        let mix = MIX
            .into_iter()
            .filter(|(fault, _)| *fault != InvisibleCommit || source == Engine::Postgres);
        let weighted = Vec::from_iter(mix.clone().flat_map(|(fault, weight)| vec![fault; weight]));
        let mut faults = Vec::from_iter(mix.map(|(fault, _)| fault));
        faults.extend((count >= WITH_A_BLACK_HOLE).then_some(BlackHole));
        let mut drawn = std::iter::repeat_with(|| *random.choice(&weighted).unwrap());
        let calm = Vec::from_iter(
            drawn
                .by_ref()
                .filter(|fault| ![Kill, Zombie].contains(fault))
                .take((count / 10).max(1)),
        );
        faults.extend(drawn.take(count.saturating_sub(faults.len() + calm.len())));
        random.shuffle(&mut faults);
        ([&faults[..], &calm].concat(), faults.len())
    }
}

impl Soak<'_> {
    pub fn inject(&mut self, fault: Fault, random: &mut Rng) {
        let [source, target] = self.ends;
        let either = &self.ends[random.usize(..2)];
        // The others also strike a worker that is starting or recovering.
        if matches!(fault, Zombie | CutCommit | BlackHole | InvisibleCommit) || random.bool() {
            self.work_until_streaming(random);
        }
        match fault {
            Kill => {
                self.worker.take().unwrap().kill();
                self.start_worker();
            }
            Freeze => {
                self.worker().freeze();
                self.work(random, 2000);
                self.worker().wake();
            }
            Zombie => self.replace_a_living_worker(random),
            CrashSource => {
                source.crash();
                self.pair.source.reconnect();
            }
            CrashTarget => {
                target.crash();
                self.pair.target.reconnect();
            }
            CutSource => source.relay.hold().cut(),
            CutTarget => target.relay.hold().cut(),
            CutCommit => {
                target.relay.cut_a_commit();
                self.work(random, 100);
                await_that("a commit", || target.relay.has_cut_the_commit());
            }
            Stall => {
                let held = either.relay.hold();
                self.work(random, 2000);
                if random.bool() { held.release() } else { held.cut() }
            }
            BlackHole => {
                let held = either.relay.hold();
                self.work_until_streaming(random);
                held.cut();
            }
            ApiOutage => self.stop_the_api_server(random),
            Edit => {
                self.bank.edit(random);
                self.apply();
            }
            Alter => self.bank.alter(&self.pair.source, random),
            InvisibleCommit => self.commit_invisibly(random),
        }
    }

    fn replace_a_living_worker(&mut self, random: &mut Rng) {
        let late = self.ends[1].relay.hold();
        self.work(random, 200);
        let deaf = self.ends[0].relay.hold();
        self.worker().freeze();
        let zombie = self.start_worker().unwrap();
        self.work_until_streaming(random);
        late.release();
        zombie.wake();
        self.work(random, 600);
        zombie.kill();
        deaf.cut();
        // It may have taken the lease back, being of the same name.
        self.worker.take().unwrap().kill();
        self.start_worker();
    }

    fn stop_the_api_server(&mut self, random: &mut Rng) {
        let mut operator = self.operator.lock().unwrap();
        self.cluster.signal_api_server("STOP");
        self.work(random, 7000);
        self.cluster.signal_api_server("CONT");
        // It exits if outages have kept it from its lease.
        self.work(random, 400);
        if operator.has_exited() {
            *operator = self.cluster.start_operator("soak", free_port());
        }
    }

    /// The letter enters the filter without its body, so it has to be read from the table.
    fn commit_invisibly(&mut self, random: &mut Rng) {
        let Host::Postgres(server) = self.ends[0].host else { unreachable!("it is not scheduled") };
        let set_zone =
            |zone: u8| format!("UPDATE letters SET zone = {zone} WHERE id = {UNTOUCHED}");
        self.pair.source.run(&set_zone(0));
        self.audit();
        let mut client = server.connect(&self.pair.source.value("SELECT current_database()"));
        let sql = format!("SET synchronous_commit = on; {}", set_zone(1));
        let commit = std::thread::spawn(move || client.batch_execute(&sql).unwrap());
        self.work(random, 1500);
        let cancel =
            "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
        await_that("the commit", || {
            server.connect("postgres").batch_execute(cancel).is_ok() && commit.is_finished()
        });
        commit.join().unwrap();
        self.audit();
    }
}
