//! Produces changes to Kafka. Each partition has one request in flight, which all in-sync replicas acknowledge.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use foldhash::HashMap;
use futures::future::join_all;
use penstock_crds::{KafkaSpec, Reason, SaslMechanism};
use rskafka::chrono::DateTime;
use rskafka::client::error::{Error, ProtocolError};
use rskafka::client::partition::{Compression, PartitionClient, UnknownTopicHandling};
use rskafka::client::{Client, ClientBuilder, Credentials, SaslConfig};
use rskafka::record::Record;
use rskafka::{BackoffConfig, ConnectionError};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::change::{Action, Change};
use super::debezium::{self, Message};
use super::progress::Progress;
use super::request::{Attempts, BatchSize, Encoded, Failure, send_in_order};
use super::tls::{self, causes};
use crate::config::KafkaConfig;
use crate::model::{Name, Result};

/// By default, a broker takes a batch of up to 1 MiB.
const BATCH: BatchSize = BatchSize { rows: usize::MAX, bytes: 900_000 };
/// The framing of a record, and its header.
const RECORD_OVERHEAD: usize = 100;
/// The client repeats a request by itself for this long, as when a leader has moved.
const RETRY_PERIOD: Duration = Duration::from_secs(1);
/// A broker is told to answer within 30 seconds.
const TIMEOUT: Duration = Duration::from_secs(35);
/// Partitions that are added to a topic come into use within this time, as with the Java client.
const METADATA_MAX_AGE: Duration = Duration::from_mins(5);

pub struct Kafka {
    spec: KafkaSpec,
    tls: Option<std::sync::Arc<rustls::ClientConfig>>,
    sasl: Option<SaslConfig>,
    /// A failure drops it, and the next request connects again.
    cluster: Mutex<Option<Rc<Cluster>>>,
}

struct Cluster {
    client: Client,
    connected_at: Instant,
    /// How many partitions each topic has.
    topics: HashMap<String, usize>,
    leaders: RefCell<HashMap<(String, usize), Rc<PartitionClient>>>,
}

struct Topic {
    name: String,
    table: Name,
    partitions: usize,
}

impl Kafka {
    pub fn new(KafkaConfig { spec, password, certificates }: &KafkaConfig) -> Result<Self> {
        let sasl = spec.sasl.as_ref().zip(password.clone()).map(|(sasl, password)| {
            let credentials = Credentials::new(sasl.username.clone(), password);
            match sasl.mechanism {
                SaslMechanism::Plain => SaslConfig::Plain(credentials),
                SaslMechanism::ScramSha256 => SaslConfig::ScramSha256(credentials),
                SaslMechanism::ScramSha512 => SaslConfig::ScramSha512(credentials),
            }
        });
        let tls = spec.tls.as_ref().map(|_| tls::config(certificates)).transpose()?;
        Ok(Self { spec: spec.clone(), tls: tls.map(Into::into), sasl, cluster: Mutex::default() })
    }

    pub fn describe(&self) -> String {
        format!("Kafka at {}", self.spec.brokers.join(", "))
    }

    /// Returns what is wrong with the brokers, or else with each table's topic.
    pub async fn check(&self, tables: &[String]) -> Vec<penstock_crds::Problem> {
        match self.cluster().await {
            Ok(cluster) => {
                tables.iter().filter_map(|table| self.topic(&cluster, table).err()).collect()
            }
            Err(failure) => vec![failure.problem],
        }
    }

    pub async fn send(&self, changes: &[Change], progress: &Progress) {
        let mut topics = HashMap::default();
        for change in changes {
            if !topics.contains_key(&change.table) {
                topics.insert(&change.table, self.await_topic(change, progress).await);
            }
        }
        let mut lanes = BTreeMap::<(&str, usize), Vec<Encoded<Record>>>::new();
        for change in changes {
            let topic = &topics[&change.table];
            for message in debezium::messages(change, &self.spec.topic_prefix, &topic.table) {
                // The rows of a table without a key stay in order by staying in one partition.
                let own = message
                    .key
                    .as_ref()
                    .map_or(0, |key| debezium::partition(key.as_bytes(), topic.partitions));
                let encoded = encode(change, message);
                if change.action == Action::Truncate {
                    for other in (0..topic.partitions).filter(|&other| other != own) {
                        lanes
                            .entry((&topic.name, other))
                            .or_default()
                            .push(Encoded { message: encoded.message.clone(), ..encoded });
                    }
                }
                lanes.entry((&topic.name, own)).or_default().push(encoded);
            }
        }
        let send = async |(&(topic, partition), lane): (&(&str, usize), &Vec<_>)| {
            let name = format!("{topic}/{partition}");
            send_in_order(lane, BATCH, Attempts::new(&name, progress), async |batch| {
                self.produce(topic, partition, batch).await
            })
            .await;
        };
        join_all(lanes.iter().map(send)).await;
    }

    /// Returns once the change's topic exists.
    async fn await_topic(&self, change: &Change, progress: &Progress) -> Topic {
        let mut attempts = Attempts::new("topics", progress);
        loop {
            let found = async { Ok(self.topic(&*self.cluster().await?, &change.table)?) };
            match found.await {
                Ok(topic) => {
                    attempts.succeed();
                    return topic;
                }
                Err(Failure { problem, .. }) => {
                    self.disconnect();
                    attempts.fail(problem, None).await;
                }
            }
        }
    }

    fn topic(&self, cluster: &Cluster, table: &str) -> Result<Topic> {
        let table = Name::parse(table, "")?;
        let name = debezium::topic(&self.spec.topic_prefix, &table);
        match cluster.topics.get(&name) {
            Some(&partitions) if partitions > 0 => Ok(Topic { name, table, partitions }),
            _ => Err(Reason::TopicMissing.at(
                format!("topic {name}"),
                format!("{} has no such topic, or hides it from this user", self.describe()),
            )),
        }
    }

    async fn cluster(&self) -> Result<Rc<Cluster>, Failure> {
        let mut slot = self.cluster.lock().await;
        if let Some(cluster) =
            slot.as_ref().filter(|cluster| cluster.connected_at.elapsed() < METADATA_MAX_AGE)
        {
            return Ok(cluster.clone());
        }
        let backoff = BackoffConfig {
            deadline: Some(RETRY_PERIOD),
            max_backoff: RETRY_PERIOD,
            ..BackoffConfig::default()
        };
        let mut builder = ClientBuilder::new(self.spec.brokers.clone())
            .client_id("penstock")
            .backoff_config(backoff);
        if let Some(tls) = &self.tls {
            builder = builder.tls_config(tls.clone());
        }
        if let Some(sasl) = &self.sasl {
            builder = builder.sasl_config(sasl.clone());
        }
        let client = self.request(builder.build()).await?;
        let topics = self.request(client.list_topics()).await?;
        let topics = topics.into_iter().map(|topic| (topic.name, topic.partitions.len())).collect();
        Ok(slot
            .insert(Rc::new(Cluster {
                client,
                connected_at: Instant::now(),
                topics,
                leaders: RefCell::default(),
            }))
            .clone())
    }

    /// If the lock is taken, a new connection is being made anyway.
    fn disconnect(&self) {
        if let Ok(mut slot) = self.cluster.try_lock() {
            *slot = None;
        }
    }

    async fn produce(
        &self,
        topic: &str,
        partition: usize,
        batch: &[Encoded<'_, Record>],
    ) -> Result<(), Failure> {
        let cluster = self.cluster().await?;
        let producing = async {
            let place = (topic.to_owned(), partition);
            let known = cluster.leaders.borrow().get(&place).cloned();
            let leader = match known {
                Some(leader) => leader,
                None => Rc::new(
                    cluster
                        .client
                        .partition_client(topic, partition as i32, UnknownTopicHandling::Error)
                        .await?,
                ),
            };
            cluster.leaders.borrow_mut().insert(place, leader.clone());
            leader
                .produce(
                    batch.iter().map(|encoded| encoded.message.clone()).collect(),
                    Compression::NoCompression,
                )
                .await
        };
        self.request(producing).await.map(drop).inspect_err(|failure| {
            if !failure.is_about_content {
                self.disconnect();
            }
        })
    }

    async fn request<T>(
        &self,
        request: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Failure> {
        let reply = timeout(TIMEOUT, request).await.unwrap_or(Err(Error::Timeout));
        reply.map_err(|error| explain(&self.describe(), &error))
    }
}

fn encode(change: &Change, Message { key, value }: Message) -> Encoded<'_, Record> {
    let message = Record {
        key: key.map(Into::into),
        value: value.map(Into::into),
        headers: [("id".into(), change.id.clone().into())].into(),
        timestamp: DateTime::from_timestamp_millis(jiff::Timestamp::now().as_millisecond())
            .unwrap_or_default(),
    };
    let bytes = [&message.key, &message.value].into_iter().flatten().map(Vec::len).sum::<usize>()
        + RECORD_OVERHEAD;
    Encoded { change, bytes, message }
}

/// A broker's own text is not shown, because it may quote a record.
fn explain(object: &str, error: &Error) -> Failure {
    use ProtocolError::*;
    let code = causes(error).find_map(|cause| match cause.downcast_ref() {
        Some(Error::ServerError { protocol_error, .. }) => Some(*protocol_error),
        _ => None,
    });
    let Some(code) = code else {
        let is_sasl = causes(error)
            .any(|cause| matches!(cause.downcast_ref(), Some(ConnectionError::SaslFailed(_))));
        let reason = if is_sasl { Reason::ReceiverRefused } else { Reason::ReceiverUnavailable };
        let fix = "Check the brokers' addresses, that the Sink can reach the addresses that they advertise, and that kafka.tls and kafka.sasl fit their listener.";
        return reason.at(object, causes(error).last().unwrap_or(error)).fix(fix).into();
    };
    let (reason, is_about_content) = match code {
        MessageTooLarge | RecordListTooLarge => (Reason::ChangeTooLarge, true),
        InvalidRecord | CorruptMessage => (Reason::ReceiverRefused, true),
        TopicAuthorizationFailed | ClusterAuthorizationFailed | SaslAuthenticationFailed => {
            (Reason::ReceiverRefused, false)
        }
        UnknownTopicOrPartition => (Reason::TopicMissing, false),
        _ => (Reason::ReceiverUnavailable, false),
    };
    Failure {
        problem: reason.at(object, format!("a broker answered with the error {code:?}")),
        is_about_content,
        retry_after: None,
    }
}
