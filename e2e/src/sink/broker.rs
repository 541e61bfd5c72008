//! librdkafka's mock cluster, which speaks Kafka's protocol, and `kcat` as its client.

use std::process::Command;

use serde_json::{Value, json};

use crate::host::{installed, output};
use crate::wait::await_value;
use crate::worker::Worker;

pub struct Broker {
    /// Each broker's `host:port`, with commas between them.
    pub addresses: String,
    pub process: Worker,
    launcher: Vec<String>,
}

#[derive(Debug)]
pub struct KafkaMessage {
    pub partition: i64,
    pub id: String,
    pub key: Option<String>,
    /// `Null` for a tombstone.
    pub value: Value,
}

fn kcat(launcher: &[String]) -> Command {
    let mut command = Command::new("env");
    command.args(launcher).arg(installed("clients/usr/bin/kcat"));
    command.env("LD_LIBRARY_PATH", installed("clients/usr/lib/x86_64-linux-gnu"));
    command
}

impl Broker {
    /// `launcher` is the prefix that makes a command run in a cluster's network, or is empty.
    pub fn start(brokers: u32, launcher: Vec<String>) -> Self {
        // A consumer that waits for ever keeps the mock cluster alive.
        let arguments = format!("-C -b unused -t idle -X test.mock.num.brokers={brokers}");
        let process = Worker::start(kcat(&launcher).args(arguments.split(' ')));
        let addresses = await_value("the brokers' addresses", || {
            let log = process.log();
            let rest = log.split_once("replaced with ").and_then(|(_, rest)| rest.split_once('\n'));
            rest.map(|(addresses, _)| addresses.to_owned()).ok_or(log.clone())
        });
        Self { addresses, process, launcher }
    }

    /// The spec's `kafka` entry, with the prefix `shop`.
    pub fn spec(&self) -> String {
        format!(
            "kafka: {{brokers: {}, topicPrefix: shop}}",
            json!(Vec::from_iter(self.addresses.split(',')))
        )
    }

    pub fn kcat(&self, topic: &str, arguments: &str) -> Command {
        let mut command = kcat(&self.launcher);
        command.args(["-q", "-b", &self.addresses, "-t", topic]).args(arguments.split(' '));
        command
    }

    /// A topic has four partitions.
    pub fn create_topic(&self, topic: &str) {
        output(&mut self.kcat(topic, "-L"));
    }

    /// All of a topic's messages. Those of one partition are in order.
    pub fn messages(&self, topic: &str) -> Vec<KafkaMessage> {
        let message = |line: &str| {
            let message: Value = serde_json::from_str(line).unwrap();
            KafkaMessage {
                partition: message["partition"].as_i64().unwrap(),
                id: message["headers"][1].as_str().unwrap_or_default().into(),
                key: message["key"].as_str().map(String::from),
                value: serde_json::from_str(message["payload"].as_str().unwrap_or("null"))
                    .unwrap_or_default(),
            }
        };
        output(&mut self.kcat(topic, "-C -J -e -o beginning -X fetch.wait.max.ms=10"))
            .lines()
            .map(message)
            .collect()
    }
}

impl KafkaMessage {
    /// The form that a webhook gets. A tombstone has none.
    pub fn to_change(&self) -> Option<Value> {
        let Self { id, key, value, .. } = self;
        let (action, record) = match value["op"].as_str()? {
            "t" => ("truncate", &Value::Null),
            "d" => ("delete", &value["before"]),
            _ => ("upsert", &value["after"]),
        };
        let table = format!(
            "{}.{}",
            value["source"]["schema"].as_str()?,
            value["source"]["table"].as_str()?
        );
        let key: Value = serde_json::from_str(key.as_ref()?).unwrap();
        Some(json!({"id": id, "table": table, "action": action, "key": key, "record": record}))
    }
}
