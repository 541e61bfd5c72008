//! Measures one replica of a Feed. Each stream has seven shapes, which select one room's rows from seven tables.

mod crowd;

use std::ops::Range;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crowd::{Crowd, Request};
use penstock_e2e::{Feed, Pair, Replica, Server, Store, token};
use serde_json::json;

const SHAPES: usize = 7;
const ROOMS: usize = 16_000;
/// New clients arrive in groups of this size.
const WAVE: usize = 500;

struct Site<'a> {
    pair: Pair<'a>,
    feed: Feed,
}

pub fn run() -> String {
    raise_file_limit();
    let servers = [Server::durable(""), Server::durable("")];
    let for_each_table = |text: &str, separator: &str| {
        Vec::from_iter((0..SHAPES).map(|n| text.replace('#', &n.to_string()))).join(separator)
    };
    let schema = for_each_table(
        &format!(
            "CREATE TABLE t# (id serial PRIMARY KEY, room int, org int DEFAULT 1, body text DEFAULT repeat('x', 100), sent bigint);
             CREATE INDEX ON t# (room); INSERT INTO t# (room) SELECT generate_series(0, {ROOMS})"
        ),
        "; ",
    );
    let spec = "tables: [{name: '*'}], createTables: Complete, changelog: {table: changes}";
    let pair = Pair::on(&servers[0], &servers[1], &schema, spec);
    let _worker = pair.streaming();
    let shapes =
        for_each_table("{name: s#, table: t#, parameters: [room], claims: {org: org}}", ", ");
    let feed = Feed::over(&pair.target, &format!("{}, shapes: [{shapes}]", Feed::AUTH));
    let site = Site { pair, feed };
    let rows = [Site::capacity, Site::latency, Site::resuming, Site::deliveries, Site::routing]
        .map(|measure| {
            let (what, result) = measure(&site);
            eprintln!("{what}: {result}");
            format!("| {what} | {result} |")
        });
    format!("| One replica of a Feed | Result |\n|---|---|\n{}", rows.join("\n"))
}

fn raise_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
}

fn request(room: usize) -> Request {
    let shapes = Vec::from_iter(
        (0..SHAPES).map(|n| json!({"name": format!("s{n}"), "parameters": {"room": room}})),
    );
    Request {
        token: token(json!({"org": 1})),
        body: json!({"shapes": shapes}).to_string(),
        last_id: String::new(),
    }
}

impl Site<'_> {
    fn replica(&self) -> Replica {
        let replica = self.feed.start("--memory 256");
        replica.await_serving();
        replica
    }

    /// Starts a replica, and returns once each client has its snapshot or a refusal.
    fn gather(&self, streams: usize, rooms: Range<usize>) -> (Replica, Crowd) {
        let replica = self.replica();
        let crowd = Crowd::at(replica.port);
        let mut rooms = rooms.cycle();
        for count in (WAVE..=streams).step_by(WAVE) {
            crowd.add(rooms.by_ref().take(WAVE).map(request));
            crowd.await_count(count, |tally| tally.live + tally.refused);
        }
        crowd.tally().upserts = 0;
        crowd.tally().latencies.clear();
        (replica, crowd)
    }

    /// Commits `count` rows one by one, as fast as the source can, to each of the rooms in turn.
    fn write(&self, count: usize, rooms: Range<usize>) {
        let (first, width) = (rooms.start, rooms.len());
        self.pair.source.run(&format!(
            "DO $$ BEGIN FOR n IN 1..{count} LOOP
                 SET LOCAL synchronous_commit = off; INSERT INTO t0 (room) VALUES ({first} + n % {width}); COMMIT;
             END LOOP; END $$"
        ));
    }

    fn capacity(&self) -> (&'static str, String) {
        let (replica, crowd) = self.gather(ROOMS, 0..ROOMS);
        let (live, peak) = (crowd.tally().live, replica.worker.peak_mebibytes().unwrap());
        (
            "Open streams, with `--memory 256`",
            format!("{live}, in {peak:.0} MiB of the process's own"),
        )
    }

    fn latency(&self) -> (&'static str, String) {
        const COMMITS: usize = 1000;
        let (_replica, crowd) = self.gather(5000, 0..500);
        for n in 0..COMMITS {
            self.pair.source.run(&format!(
                "INSERT INTO t1 (room, sent) VALUES ({}, extract(epoch FROM clock_timestamp()) * 1000000)",
                n % 500
            ));
            sleep(Duration::from_millis(10));
        }
        crowd.await_count(10 * COMMITS, |tally| tally.latencies.len());
        let latencies = &mut crowd.tally().latencies;
        latencies.sort();
        let [median, p99] = [50, 99]
            .map(|percent| latencies[latencies.len() * percent / 100].as_secs_f64() * 1000.0);
        (
            "Source commit to client, with 5,000 streams",
            format!("median {median:.1} ms, p99 {p99:.1} ms"),
        )
    }

    fn resuming(&self) -> (&'static str, String) {
        const STREAMS: usize = 10_000;
        let (killed, before) = self.gather(STREAMS, 0..STREAMS);
        drop(killed);
        let requests = std::mem::take(&mut before.tally().requests);
        drop(before);
        self.write(STREAMS, 0..STREAMS);
        self.pair.await_mirrored("t0");
        let replica = self.replica();
        let (crowd, began) = (Crowd::at(replica.port), Instant::now());
        crowd.add(requests);
        crowd.await_count(2 * STREAMS, |tally| tally.live + tally.upserts);
        assert_eq!(crowd.tally().resets, 0);
        (
            "Resuming 10,000 streams on a new replica",
            format!("{:.1} s", began.elapsed().as_secs_f64()),
        )
    }

    fn deliveries(&self) -> (&'static str, String) {
        const COMMITS: usize = 50_000;
        let (_replica, crowd) = self.gather(5000, 1000..1050);
        let began = Instant::now();
        self.write(COMMITS, 1000..1050);
        crowd.await_count(100 * COMMITS, |tally| tally.upserts);
        (
            "Deliveries a second",
            format!("{:.0}", (100 * COMMITS) as f64 / began.elapsed().as_secs_f64()),
        )
    }

    fn routing(&self) -> (&'static str, String) {
        const COMMITS: usize = 100_000;
        let [few, many] = [(1000, 2000), (10_000, 3000)].map(|(streams, first)| {
            let (replica, crowd) = self.gather(streams, first..first + streams);
            let before = replica.worker.ticks();
            self.write(COMMITS, first..first + 1000);
            crowd.await_count(COMMITS, |tally| tally.upserts);
            (replica.worker.ticks() - before) as f64 * 10_000.0 / COMMITS as f64
        });
        ("CPU for one change, with 1,000 and 10,000 streams", format!("{few:.1} and {many:.1} µs"))
    }
}
