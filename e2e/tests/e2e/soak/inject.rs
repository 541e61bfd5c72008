//! Causes each kind of fault. The load runs until the very moment of each fault.

use fastrand::Rng;
use penstock_e2e::{Engine, Store, await_that, free_port};

use super::bank::UNTOUCHED;
use super::endpoint::Host;
use super::faults::Fault::{self, *};
use super::harness::Soak;
use crate::support::pretend_to_be_large;

impl Soak<'_> {
    pub fn inject(&mut self, fault: Fault, random: &mut Rng) {
        let [source, target] = self.endpoints;
        let either = &self.endpoints[random.usize(..2)];
        // The other faults may also hit a worker that is starting or recovering.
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
            AlterUnderReader => {
                let reader = self.pair.target.another();
                reader.run("BEGIN; SELECT count(*) FROM letters");
                self.bank.alter(&self.pair.source, random);
                for _ in 0..random.u32(20..80) {
                    self.bank.transfer(&self.pair, random);
                }
                reader.run("COMMIT");
            }
            Repartition => self.bank.tally.repartition(&self.pair.source, random),
            Reload => self.drop_a_target_table(random),
            Reject => self.bank.tally.toggle_bad_row(&self.pair.source),
            InvisibleCommit => self.commit_invisibly(random),
            KillBackfill => self.filler.kill(),
            KillFeed => self.readers().replace_feed(),
            KillSink => self.readers().replace_sink(),
            FreezeReader => {
                let which = random.usize(..2);
                self.readers().processes()[which].freeze();
                self.work(random, 2000);
                self.readers().processes()[which].wake();
            }
            ReceiverOutage => {
                self.readers().refuse_deliveries(true);
                self.work(random, 2000);
                self.readers().refuse_deliveries(false);
            }
        }
    }

    fn replace_a_living_worker(&mut self, random: &mut Rng) {
        let held_target = self.endpoints[1].relay.hold();
        self.work(random, 200);
        let held_source = self.endpoints[0].relay.hold();
        self.worker().freeze();
        let zombie = self.start_worker().unwrap();
        self.work_until_streaming(random);
        held_target.release();
        zombie.wake();
        self.work(random, 600);
        zombie.kill();
        held_source.cut();
        // The zombie has the same name as its successor, so it may have taken the lease back.
        self.worker.take().unwrap().kill();
        self.start_worker();
    }

    /// It returns once the table exists again, so that the next faults hit its load.
    fn drop_a_target_table(&mut self, random: &mut Rng) {
        if self.pair.source.engine() == Engine::Postgres {
            pretend_to_be_large(&self.pair.source, "letters");
        }
        self.pair.target.run("DROP TABLE letters");
        await_that("the new table", || {
            self.bank.transfer(&self.pair, random);
            self.pair.target.holds("count(*) >= 0 FROM letters")
        });
    }

    fn stop_the_api_server(&mut self, random: &mut Rng) {
        let mut operator = self.operator.lock().unwrap();
        self.cluster.signal_api_server("STOP");
        self.work(random, 7000);
        self.cluster.signal_api_server("CONT");
        // The operator exits if outages have kept it from its lease.
        self.work(random, 400);
        if operator.has_exited() {
            *operator = self.cluster.start_operator("soak", free_port());
        }
    }

    /// The letter enters the filter without its body, so it has to be read from the table.
    fn commit_invisibly(&mut self, random: &mut Rng) {
        let Host::Postgres(server) = self.endpoints[0].host else {
            unreachable!("this fault is scheduled only for a PostgreSQL source")
        };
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
