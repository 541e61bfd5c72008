//! The three kinds of receiver.

use std::io::{self, Write};

use penstock_crds::{Problem, Reason};
use tokio::task::spawn_blocking;

use super::change::Change;
use super::kafka::Kafka;
use super::progress::Progress;
use super::webhook::Webhook;
use crate::config::ReceiverConfig;
use crate::model::Result;

pub enum Receiver {
    Webhook(Webhook),
    Kafka(Box<Kafka>),
    Stdout,
}

impl Receiver {
    pub fn new(config: &ReceiverConfig) -> Result<Self> {
        Ok(match config {
            ReceiverConfig::Webhook(config) => Self::Webhook(Webhook::new(config)?),
            ReceiverConfig::Kafka(config) => Self::Kafka(Kafka::new(config)?.into()),
            ReceiverConfig::Stdout => Self::Stdout,
        })
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Webhook(webhook) => webhook.describe(),
            Self::Kafka(kafka) => kafka.describe(),
            Self::Stdout => "standard output".into(),
        }
    }

    /// Finds what would keep the changes of these tables from being delivered.
    pub async fn check(&self, tables: &[String]) -> Vec<Problem> {
        match self {
            Self::Webhook(webhook) => Vec::from_iter(webhook.check().await.err()),
            Self::Kafka(kafka) => kafka.check(tables).await,
            Self::Stdout => Vec::new(),
        }
    }

    /// Returns once every change has been accepted, however long that takes. It fails only if trying again is useless.
    pub async fn send(&self, changes: &[Change], progress: &Progress) -> Result<()> {
        match self {
            Self::Webhook(webhook) => webhook.send(changes, progress).await,
            Self::Kafka(kafka) => kafka.send(changes, progress).await,
            Self::Stdout => print(changes).await?,
        }
        Ok(())
    }
}

async fn print(changes: &[Change]) -> Result<()> {
    let mut lines = Vec::new();
    for change in changes {
        lines.extend(change.to_json());
        lines.push(b'\n');
    }
    let written = spawn_blocking(move || io::stdout().write_all(&lines)).await;
    written.map_err(io::Error::from).flatten().map_err(|error| {
        Reason::ReceiverRefused
            .at("standard output", error)
            .fix("Keep the program that reads the output running.")
    })
}
