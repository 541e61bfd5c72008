//! A Sink's spec, with every Secret reference replaced by its value. No type here implements `Debug`, so that no secret can reach a log.

use base64::prelude::{BASE64_STANDARD, Engine};
use penstock_crds::{KafkaSpec, Reason, SecretKeyRef, Side, SinkSpec, WebhookSpec};

use super::endpoint::{Certificates, Endpoint, Resolver, secret_problem};
use crate::model::Result;

#[derive(Clone, PartialEq)]
pub struct SinkConfig {
    pub spec: SinkSpec,
    pub database: Endpoint,
    pub receiver: ReceiverConfig,
}

#[derive(Clone, PartialEq)]
pub enum ReceiverConfig {
    Webhook(WebhookConfig),
    Kafka(KafkaConfig),
    Stdout,
}

#[derive(Clone, PartialEq)]
pub struct WebhookConfig {
    pub spec: WebhookSpec,
    pub url: String,
    pub signing_keys: Vec<Vec<u8>>,
    /// Each header's name and value.
    pub headers: Vec<(String, String)>,
    pub certificates: Certificates,
}

#[derive(Clone, PartialEq)]
pub struct KafkaConfig {
    pub spec: KafkaSpec,
    pub password: Option<String>,
    pub certificates: Certificates,
}

impl SinkConfig {
    /// `look_up` returns the value of a Secret's key, or `None` if the Secret or the key is missing.
    /// With `to_stdout`, the spec's receiver is ignored.
    pub fn resolve(
        spec: &SinkSpec,
        to_stdout: bool,
        local_files: bool,
        look_up: impl Fn(&SecretKeyRef) -> Option<Vec<u8>>,
    ) -> Result<Self> {
        let resolver = Resolver { look_up: &look_up, local_files };
        let receiver = match (&spec.webhook, &spec.kafka) {
            _ if to_stdout => ReceiverConfig::Stdout,
            (Some(spec), _) => ReceiverConfig::Webhook(webhook(spec, &resolver)?),
            (_, Some(spec)) => ReceiverConfig::Kafka(KafkaConfig {
                spec: spec.clone(),
                password: resolver
                    .text(spec.sasl.as_ref().map(|sasl| &sasl.password_secret_ref))?,
                certificates: resolver.certificates(spec.tls.as_ref())?,
            }),
            (None, None) => {
                return Err(Reason::InvalidSpec.at("the Sink", "it has no receiver").fix("Set spec.webhook or spec.kafka. Or run penstock deliver --stdout, which needs neither."));
            }
        };
        Ok(Self {
            spec: spec.clone(),
            database: resolver.endpoint(Side::Target, &spec.database.connection)?,
            receiver,
        })
    }
}

fn webhook(spec: &WebhookSpec, resolver: &Resolver) -> Result<WebhookConfig> {
    let url = resolver.text(spec.url_secret_ref.as_ref())?.or(spec.url.clone());
    let mut headers = Vec::new();
    for header in spec.headers.iter().flatten() {
        headers.push((
            header.name.clone(),
            resolver.text(Some(&header.value_secret_ref))?.unwrap_or_default(),
        ));
    }
    let signing_keys =
        spec.signing_secret_ref.as_ref().map(|reference| signing_keys(reference, resolver));
    Ok(WebhookConfig {
        spec: spec.clone(),
        url: url.unwrap_or_default().trim().into(),
        signing_keys: signing_keys.transpose()?.unwrap_or_default(),
        headers,
        certificates: resolver.certificates(spec.tls.as_ref())?,
    })
}

fn signing_keys(reference: &SecretKeyRef, resolver: &Resolver) -> Result<Vec<Vec<u8>>> {
    let text = resolver.text(Some(reference))?.unwrap_or_default();
    let decode = |secret: &str| {
        BASE64_STANDARD
            .decode(secret.trim_start_matches("whsec_"))
            .ok()
            .filter(|key| !key.is_empty())
    };
    let keys: Option<Vec<_>> = text.split_whitespace().map(decode).collect();
    keys.filter(|keys| !keys.is_empty()).ok_or_else(|| {
        secret_problem(reference, "a signing secret must be whsec_ followed by base64")
            .fix("Make one with: echo whsec_$(openssl rand -base64 32)")
    })
}
