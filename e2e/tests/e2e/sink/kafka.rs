//! A Sink that produces to Kafka, read back with `kcat`.

use std::collections::BTreeMap;
use std::fs;

use penstock_e2e::{Broker, Pair, Sink, Store, await_value, free_port, output};
use serde_json::json;

use crate::support::chat::{self, Writer};
use crate::support::sinks::consume;

const TOPIC: &str = "shop.public.messages";

#[test]
fn a_topic_ends_equal_to_the_source_and_is_partitioned_as_the_java_client_would() {
    let pair = Pair::new(chat::SCHEMA, &chat::pipeline_spec());
    pair.source.run("INSERT INTO messages (id) SELECT n * n FROM generate_series(10, 400) AS n");
    let _worker = pair.streaming();
    let broker = Broker::start(3, Vec::new());
    let sink = Sink::new(
        &pair.target.add_reader().1,
        &format!("kafka: {{brokers: ['127.0.0.1:{}'], topicPrefix: shop}}", free_port()),
    );
    sink.check().expect(1, &["ReceiverUnavailable", "Connection refused"]);
    sink.set_spec(&format!("tables: [messages], {}", broker.spec()));
    sink.check().expect(1, &["TopicMissing", TOPIC]);
    let mut process = sink.start();
    process.await_log("TopicMissing");
    broker.create_topic(TOPIC);
    sink.check().expect(0, &[]);

    let mut writer = Writer::new(4);
    for sql in ["SELECT", "ALTER TABLE messages ADD pinned bool DEFAULT true", "SELECT"] {
        pair.source.run(sql);
        (0..60).for_each(|_| writer.write(&pair.source));
        await_value("the topic", || {
            consume(&broker, TOPIC).difference("public.messages", &pair.source, "TABLE messages")
        });
        process.kill();
        process = sink.start();
    }

    let partitions = |topic| {
        BTreeMap::from_iter(
            broker
                .messages(topic)
                .into_iter()
                .map(|message| (message.key.unwrap(), message.partition)),
        )
    };
    let mut own = partitions(TOPIC);
    own.remove("{}").expect("the new column has caused a truncate");
    fs::write(pair.path("keys"), String::from_iter(own.keys().map(|key| format!("{key}|1\n"))))
        .unwrap();
    output(broker.kcat("java", "-P -K | -X partitioner=murmur2 -l").arg(pair.path("keys")));
    assert_eq!(own, partitions("java"));
    assert_eq!(
        broker.messages(TOPIC).iter().filter(|message| message.value["op"] == "t").count() % 4,
        0
    );
}

#[test]
fn a_history_gives_debeziums_operations_with_a_tombstone_after_each_delete() {
    let pair = Pair::new(
        "CREATE TABLE t (id int PRIMARY KEY, v text)",
        "tables: [{name: t, target: changes, history: {}}]",
    );
    pair.source.log_whole_rows("t");
    pair.sync();
    pair.source.run(
        "INSERT INTO t VALUES (1, 'a'); UPDATE t SET v = 'b'; UPDATE t SET id = 2; DELETE FROM t",
    );
    pair.sync();
    let broker = Broker::start(1, Vec::new());
    broker.create_topic("shop.public.t");
    Sink::new(&pair.target.add_reader().1, &broker.spec()).drain().expect(0, &[]);
    let mut messages = broker.messages("shop.public.t");
    messages.sort_by_key(|message| message.key.clone());
    let row = |id: i32, v: &str| json!({"id": id, "v": v});
    let (one, two) = (r#"{"id":1}"#, r#"{"id":2}"#);
    assert_eq!(
        Vec::from_iter(messages.iter().map(|message| json!([
            message.key,
            message.value["op"],
            message.value["before"],
            message.value["after"]
        ]))),
        [
            json!([one, "c", null, row(1, "a")]),
            json!([one, "u", row(1, "a"), row(1, "b")]),
            json!([one, "d", row(1, "b"), null]),
            json!([one, null, null, null]),
            json!([two, "c", null, row(2, "b")]),
            json!([two, "d", row(2, "b"), null]),
            json!([two, null, null, null]),
        ]
    );
}
