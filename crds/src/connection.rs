//! `spec.source` and `spec.target`: where the two databases are, and how to sign in to them.

use kube::KubeSchema;
use serde::{Deserialize, Serialize};

/// Requires the URL either in the spec or in a Secret.
pub fn one_url() -> kube::core::Rule {
    kube::core::Rule::new("has(self.url) != has(self.urlSecretRef)")
        .message("set exactly one of url and urlSecretRef")
}

/// Refuses a URL that contains a password, as an option, as a `key=value` pair or as `user:password@`. The last pattern
/// lets through `host:port/database?user=a@b`, whose colon belongs to a port or an IPv6 address and
/// whose `@` is inside an option.
pub fn no_password_in_url() -> kube::core::Rule {
    kube::core::Rule::new(
        "!has(self.url) || !self.url.matches('(^|[?&[:space:]\\x27])password[[:space:]]*=') && (!self.url.matches('://[^/@:]*:[^@]*@') \
         || self.url.matches('^[a-z:]+//[^/?@]*(:[0-9]+(,[^/?@:]*)*|[]])/[^?@]*[?]([^@]*&)?(user|dbname|options|[a-z_]*application_name)=[^&]*@'))",
    )
        .message("url must not hold a password: put the password in a Secret, and use passwordSecretRef or urlSecretRef")
}

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct SourceSpec {
    #[serde(flatten)]
    pub connection: Connection,

    /// PostgreSQL only. The name of an existing publication to use, for a source user that does not
    /// own the tables and so cannot create one. The publication must publish every operation on the
    /// selected tables, with no row filter or column list. Penstock checks the publication, and
    /// never alters or drops it. By default, Penstock creates its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub publication: Option<String>,
}

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct TargetSpec {
    #[serde(flatten)]
    pub connection: Connection,

    /// The schema (on MySQL, the database) that holds the target tables. From PostgreSQL to
    /// PostgreSQL, the default is the schema of each source table. Otherwise the default is public
    /// on a PostgreSQL target, and the URL's database on a MySQL target.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256))]
    #[x_kube(validation = Rule::new("self != ''").message("schema must not be empty"))]
    pub schema: Option<String>,
}

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Connection {
    /// The connection URL, without a password, such as postgres://user@host/database or
    /// mysql://user@host/database. The scheme is postgres, postgresql, mysql or mariadb. Set
    /// exactly one of url and urlSecretRef.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2048))]
    pub url: Option<String>,

    /// The Secret key that contains the whole connection URL, which may include the password. Set
    /// exactly one of url and urlSecretRef.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url_secret_ref: Option<SecretKeyRef>,

    /// The Secret key that contains the user name. Overrides the user name in the URL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub username_secret_ref: Option<SecretKeyRef>,

    /// The Secret key that contains the password. Overrides the password in the URL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password_secret_ref: Option<SecretKeyRef>,

    /// Certificates for TLS. The URL's sslmode (PostgreSQL) or ssl-mode (MySQL) decides whether TLS
    /// is used and what is verified.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<TlsSpec>,
}

impl Connection {
    /// Every Secret key that the connection refers to.
    pub(crate) fn secret_keys(&self) -> impl Iterator<Item = SecretKeyRef> {
        let own = [&self.url_secret_ref, &self.username_secret_ref, &self.password_secret_ref];
        own.into_iter().flatten().cloned().chain(self.tls.iter().flat_map(TlsSpec::secret_keys))
    }
}

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct TlsSpec {
    /// The Secret key that contains the CA certificates, in PEM format, to verify the server with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca_secret_ref: Option<SecretKeyRef>,

    /// A Secret that contains a client certificate in tls.crt and its private key in tls.key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client_cert_secret_ref: Option<SecretRef>,
}

impl TlsSpec {
    pub(crate) fn secret_keys(&self) -> impl Iterator<Item = SecretKeyRef> {
        let client = self.client_cert_secret_ref.iter();
        let pair = client.flat_map(|secret| [secret.certificate(), secret.private_key()]);
        self.ca_secret_ref.clone().into_iter().chain(pair)
    }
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
