//! Where the two databases are, and how to sign in.

use kube::KubeSchema;
use serde::{Deserialize, Serialize};

pub fn one_url() -> kube::core::Rule {
    kube::core::Rule::new("has(self.url) != has(self.urlSecretRef)")
        .message("set exactly one of url and urlSecretRef")
}

/// The second pattern is a port or an IPv6 address before a database. An @ after that is in an option.
pub fn no_password_in_url() -> kube::core::Rule {
    kube::core::Rule::new(
        "!has(self.url) || !self.url.matches('[?&]password=') && (!self.url.matches('://[^/@:]*:[^@]*@') \
         || self.url.matches('^[a-z:]+//[^/?@]*(:[0-9]+(,[^/?@:]*)*|[]])/[^?@]*[?]([^@]*&)?(user|dbname|options|[a-z_]*application_name)=[^&]*@'))",
    )
        .message("url must not hold a password: use passwordSecretRef or urlSecretRef")
}

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct SourceSpec {
    #[serde(flatten)]
    pub connection: Connection,

    /// A PostgreSQL publication that a DBA made, for a user who owns no tables. It must publish
    /// every change of the tables, whole. It is checked, and never altered or dropped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub publication: Option<String>,
}

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct TargetSpec {
    #[serde(flatten)]
    pub connection: Connection,

    /// The schema that target tables go to. From PostgreSQL to PostgreSQL each table keeps its
    /// source's by default. Otherwise the default is public, or a MySQL URL's database.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256))]
    #[x_kube(validation = Rule::new("self != ''").message("schema must not be empty"))]
    pub schema: Option<String>,
}

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Connection {
    /// A connection URL without a password, such as postgres://user@host/database?sslmode=require.
    /// The scheme is postgres, postgresql, mysql or mariadb.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2048))]
    pub url: Option<String>,

    /// A Secret key that holds the whole URL, which may include the password.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url_secret_ref: Option<SecretKeyRef>,

    /// A Secret key that holds the user name. It overrides the URL's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub username_secret_ref: Option<SecretKeyRef>,

    /// A Secret key that holds the password. It overrides the URL's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password_secret_ref: Option<SecretKeyRef>,

    /// Certificates for TLS. The URL's sslmode decides whether TLS is used and what is verified.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<TlsSpec>,
}

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct TlsSpec {
    /// A Secret key that holds the PEM certificates to verify the server against.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca_secret_ref: Option<SecretKeyRef>,

    /// A Secret that holds a client certificate in tls.crt and its private key in tls.key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client_cert_secret_ref: Option<SecretRef>,
}

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SecretKeyRef {
    /// The name of a Secret in the Pipeline's namespace.
    #[schemars(length(max = 253), regex(pattern = SECRET_NAME))]
    pub name: String,

    /// The key within that Secret.
    #[schemars(length(max = 253), regex(pattern = r"^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$"))]
    pub key: String,
}

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct SecretRef {
    /// The name of a Secret in the Pipeline's namespace.
    #[schemars(length(max = 253), regex(pattern = SECRET_NAME))]
    pub name: String,
}

const SECRET_NAME: &str = r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$";

impl SecretRef {
    pub fn certificate(&self) -> SecretKeyRef {
        SecretKeyRef { name: self.name.clone(), key: "tls.crt".into() }
    }

    pub fn private_key(&self) -> SecretKeyRef {
        SecretKeyRef { name: self.name.clone(), key: "tls.key".into() }
    }
}
