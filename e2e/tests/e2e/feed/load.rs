//! Clients that do not read, and more clients than there is room for.

use penstock_e2e::{Client, Store, await_that};
use serde_json::json;

use crate::support::chat::{self, await_room, room, token_of};

#[test]
fn a_client_that_does_not_read_is_cut_off_and_can_resume() {
    let (pair, _worker, feed) = chat::start();
    let replica = feed.serving();
    let mut slow = Client::subscribe(replica.port, room(1), &token_of("ann"));
    let mut quick = Client::subscribe(replica.port, room(1), &token_of("bob"));
    for first in (10..2010).step_by(500) {
        pair.source.run(&format!(
            "INSERT INTO messages (id, room_id, body) SELECT n, 1, repeat('x', 4000) FROM generate_series({first}, {first} + 499) AS n"
        ));
        await_that("the other client", || {
            quick.read();
            quick.rows("messages").count() == first + 491
        });
    }
    await_that("the cut", || replica.metric("slow_clients_total") == 1.0);
    slow.await_end();
    // On a busy machine, the client may be too slow again.
    await_that("the missed rows", || {
        if slow.has_ended() {
            slow.connect(replica.port);
        }
        slow.read();
        slow.rows("messages").count() == 2001
    });
    await_room(&mut slow, &pair.source, 1, "true");
    assert_eq!([slow.count("reset"), quick.count("reset")], [2, 2]);
}

#[test]
fn past_its_memory_budget_a_replica_refuses_new_streams_and_serves_the_rest() {
    let (pair, _worker, feed) = chat::start();
    let replica = feed.start("--memory 50");
    replica.await_serving();
    let mut first = Client::subscribe(replica.port, room(1), &token_of("ann"));
    let another = Client::new(json!([room(1)[0]]), &token_of("bob"));
    let mut streams = Vec::new();
    let refusal = loop {
        match another.ask(replica.port) {
            answer if answer.status == 200 => streams.push(answer),
            refusal => break refusal,
        }
        assert!(streams.len() < 500);
    };
    assert!(streams.len() > 50 && refusal.header("retry-after").is_some());
    refusal.expect(503, "no room");
    pair.source.run("UPDATE messages SET likes = 1");
    await_room(&mut first, &pair.source, 1, "true");
    let connections =
        format!("count(*) <= 9 FROM pg_stat_activity WHERE usename = '{}'", feed.user);
    assert!(pair.target.admin().holds(&connections));
    drop(streams);
    await_that("room", || another.ask(replica.port).status == 200);
}
