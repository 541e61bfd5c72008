//! The example page in Chromium, and Electric's own client, against two replicas on a real node.

use std::fs;
use std::path::Path;

use penstock_e2e::{
    Cluster, Database, Engine, Feed, Link, MysqlDatabase, MysqlServer, Server, Store, Worker,
    await_that, await_value, checkout, installed,
};
use serde_json::{Value, json};

use crate::support::chat::{self, Writer};

const REPLICAS: &str = "app.kubernetes.io/name=penstock-feed";

/// What a client should show of room 1.
fn room(source: &dyn Store, filter: &str) -> Value {
    let rows = format!("FROM messages WHERE room_id = 1 AND {filter}");
    let messages = source
        .try_rows(&format!("SELECT concat(coalesce(body, ''), '♥ ', likes) {rows} ORDER BY id"));
    let totals = source
        .value(&format!("SELECT concat(count(*), ' messages, ', sum(likes), ' likes') {rows}"));
    json!({"messages": messages.unwrap(), "totals": totals})
}

#[test]
#[ignore = "`make node` runs it"]
fn a_page_and_electrics_client_follow_a_room_until_the_membership_ends() {
    let cluster = Cluster::with_node(&[]);
    cluster.kubectl("label namespace default pod-security.kubernetes.io/enforce=restricted");
    let servers = (MysqlServer::beside(&cluster, Engine::Mysql), Server::beside(&cluster));
    let (source, target) = (MysqlDatabase::source(&servers.0), Database::target(&servers.1));
    let pair = Link::join(source, target, chat::SCHEMA, &chat::pipeline_spec());
    let spec = format!(
        "replicas: 2, allowedOrigins: ['http://127.0.0.1:8000'], {}, {}",
        Feed::AUTH,
        chat::SHAPES
    );
    let feed = Feed::over(&pair.target, &spec);
    cluster.apply("default", &format!("{}\n---\n{}", feed.manifest(), pair.manifest())).unwrap();
    cluster.kubectl("wait --for=jsonpath={.status.readyReplicas}=2 feed/live --timeout=3m");

    let pods = |selector: &str| {
        cluster.kubectl(&format!("get pods -l {selector} -o jsonpath={{.items[*].metadata.name}}"))
    };
    let endpoints = await_value("both endpoints", || {
        let listed = cluster.kubectl(
            "get endpointslices -l kubernetes.io/service-name=live-penstock-feed -o jsonpath={.items[*].endpoints[*].addresses[0]}",
        );
        if listed.split(' ').count() == 2 { Ok(listed) } else { Err(listed) }
    });
    fs::write(pair.path("endpoints"), endpoints).unwrap();
    let mut node = cluster.command(installed("browser/bin/node"));
    node.arg(checkout().join("e2e/scripts/browser.mjs")).arg(installed("browser"));
    let _clients = Worker::start(node.arg(pair.path("")).arg(chat::token_of("ann")));
    let seen = || {
        let text = fs::read_to_string(pair.path("seen.json")).unwrap_or_default();
        serde_json::from_str::<Value>(&text).unwrap_or_default()
    };
    let await_room = |filter: &str| {
        let wanted = room(&pair.source, filter);
        await_value(&format!("both clients to show {wanted}"), || {
            let seen = seen();
            if seen["page"] == wanted && seen["electric"] == wanted { Ok(()) } else { Err(seen) }
        });
    };
    await_room("true");

    let mut writer = Writer::new(3);
    let mut write = || (0..100).for_each(|_| writer.write(&pair.source));
    let victims = format!("{} {}", pods(REPLICAS), pods("app.kubernetes.io/name=penstock-worker"));
    for pod in victims.split(' ') {
        write();
        cluster.signal_pod(pod, "SIGKILL");
        write();
        await_room("true");
    }
    pair.edit("name: messages", "name: messages, where: 'length(body) < 100'");
    cluster.apply("default", &pair.manifest()).unwrap();
    write();
    await_room("length(body) < 100");

    fs::remove_file(pair.path("page.png")).unwrap();
    await_that("a screenshot", || {
        fs::metadata(pair.path("page.png")).is_ok_and(|file| file.len() > 0)
    });
    fs::copy(pair.path("page.png"), Path::new(env!("CARGO_TARGET_TMPDIR")).join("chat.png"))
        .unwrap();

    pair.source.run("DELETE FROM members WHERE user_id = 'ann'; UPDATE messages SET body = 'hush'");
    await_that("the end of access", || {
        seen()["status"] == "You are no longer in this room" && seen()["refusal"] == 403
    });
    assert_eq!((&seen()["hasLeaked"], &seen()["page"]["messages"]), (&json!(false), &json!([])));
    cluster.kubectl("exec deployment/live-penstock-feed -- penstock check");
    cluster.kubectl("delete feed/live --cascade=foreground --timeout=100s");
    await_that("the Pods to go", || pods(REPLICAS).is_empty());
}
