//! A Sink's `spec.webhook` and `spec.kafka`.

use std::time::Duration;

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::connection::{SecretKeyRef, TlsSpec};
use crate::health::{duration, duration_rule};

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct WebhookSpec {
    /// The https or http URL to post to. Redirects are not followed. Set exactly one of url and urlSecretRef.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2048))]
    #[x_kube(validation = Rule::new("self.matches('^https?://[^/@]+(/|$)')").message("url must start with https:// or http://, and must not hold a user name or a password"))]
    pub url: Option<String>,

    /// The Secret key that contains the URL, for a URL that has a token in it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url_secret_ref: Option<SecretKeyRef>,

    /// The Secret key that contains the secret with which requests are signed, as Standard Webhooks
    /// specifies: whsec_ and then base64. Several secrets, separated by spaces, give several signatures.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signing_secret_ref: Option<SecretKeyRef>,

    /// More headers for each request, such as Authorization.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32))]
    pub headers: Option<Vec<HeaderSpec>>,

    /// Certificates for an https URL. By default, the system's CAs are trusted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<TlsSpec>,

    /// The most changes in one request. The default is 500.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[x_kube(validation = Rule::new("self >= 1 && self <= 4000").message("maxBatchRows must be between 1 and 4000"))]
    pub max_batch_rows: Option<i32>,

    /// The largest body of a request with several changes. A larger change is sent by itself. The default is 1000000.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[x_kube(validation = Rule::new("self >= 1000").message("maxBatchBytes must be at least 1000"))]
    pub max_batch_bytes: Option<i32>,

    /// The most requests in flight at once. The changes of one key are never in two of them. The default is 4.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[x_kube(validation = Rule::new("self >= 1 && self <= 64").message("concurrency must be between 1 and 64"))]
    pub concurrency: Option<i32>,

    /// How long a request may take before it is sent again. The default is 30s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 40))]
    #[x_kube(validation = duration_rule())]
    pub timeout: Option<String>,
}

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct HeaderSpec {
    /// The header's name.
    #[schemars(length(min = 1, max = 256))]
    pub name: String,

    /// The Secret key that contains the header's value.
    pub value_secret_ref: SecretKeyRef,
}

impl WebhookSpec {
    /// `timeout`, or its default.
    pub fn request_timeout(&self) -> Duration {
        self.timeout.as_deref().and_then(duration).unwrap_or(Duration::from_secs(30))
    }

    pub(crate) fn secret_keys(&self) -> impl Iterator<Item = SecretKeyRef> {
        let headers = self.headers.iter().flatten().map(|header| &header.value_secret_ref);
        let own = self.url_secret_ref.iter().chain(&self.signing_secret_ref).chain(headers);
        own.cloned().chain(self.tls.iter().flat_map(TlsSpec::secret_keys))
    }
}

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct KafkaSpec {
    /// Some of the cluster's brokers, each as host:port.
    #[schemars(length(max = 100), inner(length(max = 300)))]
    #[x_kube(validation = Rule::new("size(self) > 0 && self.all(broker, broker.matches('^[^/@, ]+:[0-9]+$'))").message("list at least one broker, and write each as host:port"))]
    pub brokers: Vec<String>,

    /// A table's topic is PREFIX.SCHEMA.TABLE. The topics must exist.
    #[schemars(length(max = 100))]
    #[x_kube(validation = Rule::new("self.matches('^[-_.a-zA-Z0-9]+$')").message("topicPrefix may contain only letters, digits and - _ ."))]
    pub topic_prefix: String,

    /// Connect with TLS. With tls: {}, the system's CAs are trusted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<TlsSpec>,

    /// Sign in with SASL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sasl: Option<SaslSpec>,
}

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct SaslSpec {
    /// The SASL mechanism.
    pub mechanism: SaslMechanism,

    /// The user to sign in as.
    #[schemars(length(min = 1, max = 256))]
    pub username: String,

    /// The Secret key that contains the password.
    pub password_secret_ref: SecretKeyRef,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
pub enum SaslMechanism {
    #[serde(rename = "PLAIN")]
    Plain,
    #[serde(rename = "SCRAM-SHA-256")]
    ScramSha256,
    #[serde(rename = "SCRAM-SHA-512")]
    ScramSha512,
}

impl KafkaSpec {
    pub(crate) fn secret_keys(&self) -> impl Iterator<Item = SecretKeyRef> {
        let password = self.sasl.iter().map(|sasl| sasl.password_secret_ref.clone());
        password.chain(self.tls.iter().flat_map(TlsSpec::secret_keys))
    }
}
