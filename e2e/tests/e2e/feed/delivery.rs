//! Snapshots, changes and resuming.

use std::collections::BTreeMap;

use penstock_e2e::{Client, Feed, Pair, Store, await_that};
use serde_json::{Value, json};

use crate::support::chat::{self, Writer, await_room, room, token_of};

/// A client that checks its copy at every commit.
struct Witness {
    client: Client,
    /// The highest version that it has seen of each message.
    versions: BTreeMap<i64, i64>,
}

impl Witness {
    fn read(&mut self) {
        while let Some(event) = self.client.step() {
            if event == "commit" {
                self.check();
            }
        }
    }

    fn check(&mut self) {
        let number = |row: &Value, column: &str| row[column].as_i64().unwrap();
        let mut sums = [0, 0];
        for row in self.client.rows("messages") {
            let seen = self.versions.insert(number(row, "id"), number(row, "version"));
            assert!(seen <= Some(number(row, "version")), "{row} has gone back from {seen:?}");
            sums = [sums[0] + 1, sums[1] + number(row, "likes")];
        }
        let total = self.client.rows("totals").next();
        assert_eq!(
            sums,
            total.map_or([0, 0], |row| [number(row, "messages"), number(row, "likes")])
        );
    }
}

#[test]
fn every_commit_is_consistent_whenever_a_client_joins_resumes_or_meets_a_sweep() {
    let (pair, mut worker, feed) = chat::start();
    let mut replicas = [feed.serving(), feed.serving()];
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    let (mut writer, mut random) = (Writer::new(seed), fastrand::Rng::with_seed(seed));
    let mut witnesses = Vec::<Witness>::new();
    for round in 0..120 {
        (0..4).for_each(|_| writer.write(&pair.source));
        match round {
            40 | 80 => {
                worker.kill();
                let filter = if round == 40 { "likes % 3 > 0" } else { "id % 5 > 0" };
                let spec = chat::pipeline_spec() + ", copy: {chunkRows: 3, maxRowsPerSecond: 40}";
                pair.set_spec(
                    &spec.replace("name: messages", &format!("name: messages, where: '{filter}'")),
                );
                worker = pair.start();
                worker.await_log("streaming");
            }
            60 => replicas[0] = feed.serving(),
            _ if round % 15 == 0 => {
                let client = Client::new(room(1), &token_of("ann"));
                witnesses.push(Witness { client, versions: BTreeMap::new() });
            }
            _ => {}
        }
        for witness in &mut witnesses {
            witness.read();
            if witness.client.has_ended() || random.u32(..20) == 0 {
                witness.client.connect(replicas[random.usize(..2)].port);
            }
        }
    }
    for mut witness in witnesses {
        await_room(&mut witness.client, &pair.source, 1, "id % 5 > 0");
        witness.check();
    }
}

#[test]
fn a_row_is_encoded_alike_in_a_snapshot_and_as_a_change() {
    let pair = Pair::new(
        r#"CREATE TABLE t (id bigint PRIMARY KEY, n numeric, f float8, "a ""b" text, at timestamptz, j jsonb, raw json, list int[], bytes bytea, flag bool)"#,
        "tables: [{name: t}], changelog: {table: changes}",
    );
    let _worker = pair.streaming();
    let replica =
        Feed::over(&pair.target, "auth: {public: true}, shapes: [{name: all, table: t}]").serving();
    let subscribe = || Client::subscribe(replica.port, json!([{"name": "all"}]), "");
    let mut live = subscribe();
    pair.source.run(
        r#"INSERT INTO t VALUES
           (9007199254740993, 123456789012345678901234567890.10, 1e100, E'x\r\n\nevent: revoked\ndata: {}\n\n\u2028', '2025-01-02 03:04:05.6+02',
            '{"z": 1e3, "aa": [1.50]}', E'{"b":\n 1,  "a": 2}', '{1,NULL}', '\x00ff', true),
           (2, 'NaN', '-0', '', 'infinity', 'null', '"\u00e9"', '{}', '', NULL),
           (3, 1e-20, 1.5e-7, E'\\ \t \x01 é', NULL, '"text"', NULL, NULL, NULL, false)"#,
    );
    await_that("the rows", || {
        live.read();
        live.rows("all").count() == 3
    });
    let upserts = |client: &Client| {
        let upserts = client.events.iter().filter(|event| event.name == "upsert");
        std::collections::BTreeSet::from_iter(upserts.map(|event| event.data.clone()))
    };
    assert_eq!(upserts(&live), upserts(&subscribe()));
    assert!(
        live.has_been_sent(
            r#""row":{"id":9007199254740993,"n":123456789012345678901234567890.10,"#
        )
    );
    assert_eq!(live.count("revoked"), 0);
}

#[test]
fn a_client_resumes_without_a_snapshot_until_the_log_is_made_again() {
    let (pair, worker, feed) = chat::start();
    let first = feed.serving();
    let mut client = Client::subscribe(first.port, room(1), &token_of("ann"));
    first.worker.terminate().expect(0, &[]);
    client.await_end();
    // A new replica has fewer rows than these in memory, so it has to read the log for the client.
    pair.source.run(
        "UPDATE messages SET body = 'missed' WHERE id = 1;
         INSERT INTO messages (id, room_id) SELECT n, 1 + n % 1000 FROM generate_series(10, 21000) AS n",
    );
    pair.await_mirrored("messages");
    let second = feed.serving();
    client.connect(second.port);
    await_room(&mut client, &pair.source, 1, "true");
    assert_eq!((client.count("reset"), second.metric("snapshots_total")), (2, 0.0));

    worker.kill();
    pair.target.run("DROP TABLE changes");
    pair.source.run("DELETE FROM messages WHERE id > 1");
    let _worker = pair.streaming();
    await_room(&mut client, &pair.source, 1, "true");
    assert!(client.count("reset") > 2);
}

#[test]
fn a_client_that_was_away_for_longer_than_the_retention_gets_a_snapshot() {
    let pair = Pair::new(
        chat::SCHEMA,
        &chat::pipeline_spec().replace("table: changes", "table: changes, retention: 2s"),
    );
    let _worker = pair.streaming();
    let replica = Feed::over(&pair.target, &format!("{}, {}", Feed::AUTH, chat::SHAPES)).serving();
    let mut client = Client::subscribe(replica.port, room(1), &token_of("ann"));
    client.disconnect();
    pair.source.run("UPDATE messages SET likes = 5");
    pair.await_mirrored("messages");
    await_that("the expiry", || pair.target.holds("count(*) = 0 FROM changes"));
    client.connect(replica.port);
    await_room(&mut client, &pair.source, 1, "true");
    assert_eq!(client.count("reset"), 4);
}

#[test]
fn a_shape_that_is_asked_for_twice_has_the_rows_of_both() {
    let (pair, _worker, feed) = chat::start();
    let replica = feed.serving();
    let mut client =
        Client::subscribe(replica.port, json!([room(1)[0], room(2)[0]]), &token_of("bob"));
    pair.source.run("UPDATE messages SET room_id = 3 - room_id, likes = id");
    client.await_rows("messages", &pair.source, "SELECT id, body, likes, version FROM messages");
    assert_eq!(client.count("reset"), 1);
}

#[test]
fn a_stream_follows_a_truncate_and_a_new_column() {
    let (pair, _worker, feed) = chat::start();
    feed.set_spec("auth: {public: true}, shapes: [{name: all, table: messages}]");
    let replica = feed.serving();
    let mut client = Client::subscribe(replica.port, json!([{"name": "all"}]), "");
    for sql in [
        "TRUNCATE messages; INSERT INTO messages (id) VALUES (7)",
        "ALTER TABLE messages ADD pinned bool DEFAULT true; INSERT INTO messages (id) VALUES (8)",
        "ALTER TABLE messages DROP body; INSERT INTO messages (id) VALUES (9)",
    ] {
        pair.source.run(sql);
        client.await_rows("all", &pair.source, "TABLE messages");
    }
}

#[test]
fn clients_are_told_when_changes_are_late_and_when_that_ends() {
    let (pair, worker, feed) = chat::start();
    let replica = feed.serving();
    let mut client = Client::subscribe(replica.port, room(1), &token_of("ann"));
    worker.kill();
    client.await_event("delay");
    assert!(replica.metric("delay_seconds") >= 10.0);
    let _worker = pair.start();
    await_that("the delay to end", || {
        client.read();
        client.has_been_sent(r#"{"seconds":0}"#)
    });
}
