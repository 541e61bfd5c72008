//! Who gets which rows.

use penstock_e2e::{Answer, Client, Feed, Store, await_that, token};
use serde_json::json;

use crate::support::chat::{self, await_room, room, token_of};

#[test]
fn a_request_that_lacks_anything_is_refused() {
    let (pair, _worker, feed) = chat::start();
    let replica = feed.serving();
    let ann = token_of("ann");
    let long = format!("messages?room_id={}", "1".repeat(2000));
    for (path, token, status, said) in [
        ("messages?room_id=1", "", 401, "Send a token"),
        ("messages", &ann, 400, "needs the parameter room_id"),
        ("messages?room_id=", &ann, 400, "the parameter room_id must be of the type int4"),
        ("messages?room_id=1+OR+true", &ann, 400, "the parameter room_id must be of the type int4"),
        (
            "messages?room_id=99999999999",
            &ann,
            400,
            "the parameter room_id must be of the type int4",
        ),
        ("messages?room_id=%00", &ann, 400, "NUL"),
        (&long, &ann, 400, "too long"),
        ("messages?room_id=1&room_id=2", &ann, 400, "two values"),
        ("messages?room_id=2", &ann, 403, "no access"),
        ("messages?room_id=2&user_id=bob&sub=bob", &ann, 400, "It takes: room_id"),
        ("messages?room_id=1", &token_of("' OR ''='"), 403, "no access"),
        ("messages?room_id=1", &token(json!({"sub": "ann"})), 403, "claim org"),
        ("messages?room_id=1", &token(json!({"sub": "ann", "org": null})), 403, "claim org"),
        ("messages?room_id=1", &token(json!({"sub": "ann", "org": [1]})), 403, "claim org"),
        ("members", &ann, 404, "no shape"),
    ] {
        Answer::get(replica.port, &format!("/v1/shapes/{path}"), token).expect(status, said);
    }
    let post = |shapes| Client::new(shapes, &ann).ask(replica.port);
    post(json!([room(1)[0], room(2)[0]])).expect(403, "no access");
    post(json!(vec![&room(1)[0]; 33])).expect(400, "between 1 and 32");
    post(json!("messages")).expect(400, "must be JSON");
    pair.target.run(&format!("REVOKE SELECT ON totals FROM {}", feed.user));
    post(room(1)).expect(503, "MissingPrivilege");
    assert_eq!(replica.metric("snapshots_total"), 0.0);
    assert!(!replica.worker.log().contains(&ann));
}

#[test]
fn a_client_gets_only_its_own_rows_and_columns() {
    let (pair, _worker, feed) = chat::start();
    let replica = feed.serving();
    // The database reads this as 1, and so must the routing of changes.
    let shapes = json!([{"name": "messages", "parameters": {"room_id": " 01"}}]);
    let mut client = Client::subscribe(replica.port, shapes, &token_of("ann"));
    pair.source.run("INSERT INTO messages (id, room_id, org, body) VALUES (3, 1, 2, 'hush'), (4, 2, 1, 'hush'), (5, 1, 1, 'hi')");
    pair.await_mirrored("messages");
    pair.source.run("UPDATE messages SET room_id = 2, body = 'hush' WHERE id = 1");
    client.await_rows(
        "messages",
        &pair.source,
        "SELECT id, body, likes, version FROM messages WHERE id = 5",
    );
    assert!(!["hush", "elsewhere", "org"].iter().any(|text| client.has_been_sent(text)));
    assert!(!replica.worker.log().contains("hello"));
}

#[test]
fn nothing_is_sent_once_the_required_row_has_gone() {
    let (pair, _worker, feed) = chat::start();
    let replica = feed.serving();
    let mut ann = Client::subscribe(replica.port, room(1), &token_of("ann"));
    let mut bob = Client::subscribe(replica.port, room(1), &token_of("bob"));
    pair.source.run("INSERT INTO messages (id, room_id, body) VALUES (3, 1, 'hush'); DELETE FROM members WHERE user_id = 'ann'");
    ann.await_end();
    assert_eq!(ann.count("revoked"), 2);
    await_room(&mut bob, &pair.source, 1, "true");
    ann.ask(replica.port).expect(403, "no access");
    ann.last_id.clone_from(&bob.last_id);
    ann.ask(replica.port).expect(403, "no access");

    // What came and went while she was out is not hers, even though she resumes from before it.
    let mut away = Client::subscribe(replica.port, room(1), &token_of("bob"));
    away.disconnect();
    for sql in [
        "DELETE FROM members",
        "UPDATE messages SET body = 'private' WHERE id = 1",
        "DELETE FROM messages WHERE id = 1; INSERT INTO members VALUES ('bob', 1)",
    ] {
        pair.source.run(sql);
        ["members", "messages"].into_iter().for_each(|table| pair.await_mirrored(table));
    }
    away.connect(replica.port);
    await_room(&mut away, &pair.source, 1, "true");
    assert!(!away.has_been_sent("private") && !ann.has_been_sent("hush"));

    pair.source.run("TRUNCATE members; UPDATE messages SET body = 'private'");
    away.await_end();
    assert!(!away.has_been_sent("private"));
}

#[test]
fn the_id_of_another_stream_gives_only_a_snapshot_of_ones_own_rows() {
    let (pair, _worker, feed) = chat::start();
    let replica = feed.serving();
    let bob = Client::subscribe(replica.port, room(2), &token_of("bob"));
    pair.source.run("UPDATE messages SET likes = 1");
    pair.await_mirrored("messages");
    for id in [&bob.last_id, "0_0_0", "-9223372036854775808_1_x", "nonsense"] {
        let mut ann = Client::new(room(1), &token_of("ann"));
        ann.last_id = id.into();
        ann.connect(replica.port);
        await_room(&mut ann, &pair.source, 1, "true");
        assert!(ann.count("reset") == 2 && !ann.has_been_sent("elsewhere"));
    }
}

#[test]
fn while_the_required_table_is_not_synced_a_client_gets_only_delay() {
    let (pair, worker, feed) = chat::start();
    let replica = feed.serving();
    let mut ann = Client::subscribe(replica.port, room(1), &token_of("ann"));
    worker.kill();
    pair.source.run("INSERT INTO members SELECT 'a' || n, 9 FROM generate_series(1, 60) AS n; INSERT INTO members VALUES ('zed', 1)");
    pair.sync();
    let mut zed = Client::subscribe(replica.port, room(1), &token_of("zed"));
    let spec = chat::pipeline_spec() + ", copy: {chunkRows: 5, maxRowsPerSecond: 20}";
    pair.set_spec(&spec.replace("name: members", r#"name: members, where: "user_id <> 'zed'""#));
    let _worker = pair.start();
    zed.await_event("delay");
    pair.source.run("UPDATE messages SET body = 'hush'");
    zed.await_end();
    assert!(zed.count("revoked") == 2 && !zed.has_been_sent("hush"));
    await_room(&mut ann, &pair.source, 1, "true");
}

#[test]
fn without_its_database_a_feed_tells_clients_to_retry() {
    let (pair, _worker, feed) = chat::start();
    let replica = feed.serving();
    let mut client = Client::subscribe(replica.port, room(1), &token_of("ann"));
    let (admin, user) = (pair.target.admin(), &feed.user);
    admin.run(&format!("ALTER ROLE {user} NOLOGIN"));
    admin.run(&format!(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{user}'"
    ));
    await_that("the loss to show", || replica.metric("following") == 0.0);
    let refusal = client.ask(replica.port);
    assert!(refusal.header("retry-after").is_some());
    refusal.expect(503, "cannot read its change log");
    pair.source.run("UPDATE messages SET likes = 3");
    admin.run(&format!("ALTER ROLE {user} LOGIN"));
    await_room(&mut client, &pair.source, 1, "true");
    assert_eq!(client.count("reset"), 2);
}

#[test]
fn only_the_allowed_origins_may_read_a_response() {
    let (_pair, _worker, feed) = chat::start();
    feed.set_spec(&format!(
        "{}, {}, allowedOrigins: ['https://shop.example.com']",
        Feed::AUTH,
        chat::SHAPES
    ));
    let replica = feed.serving();
    let stream = format!("GET /v1/shapes/messages?room_id=1&access_token={}", token_of("ann"));
    for (line, status) in
        [(&*stream, 200), ("OPTIONS /v1/stream", 204), ("GET /v1/shapes/messages", 401)]
    {
        for (origin, is_allowed) in
            [("https://shop.example.com", true), ("https://shop.example.com.example.net", false)]
        {
            let answer = Answer::request(replica.port, line, &[&format!("origin: {origin}")], "");
            let allowed = answer.header("access-control-allow-origin");
            assert_eq!((answer.status, allowed), (status, is_allowed.then_some(origin)));
        }
    }
}
