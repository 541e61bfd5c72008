//! Where a database is and how to sign in, with every Secret reference resolved.

use penstock_crds::{Connection, PipelineSpec, Reason, SecretKeyRef, Side};

use super::{MaskKey, Result};

/// Has no `Debug`, because it holds passwords.
#[derive(Clone, PartialEq)]
pub struct Endpoint {
    pub side: Side,
    pub url: String,
    pub username: Option<String>,
    pub password: Option<String>,
    pub ca: Option<String>,
    pub client_certificate: Option<String>,
    pub client_key: Option<String>,
    /// Whether the URL may name files and sockets. In a Pod it may not.
    pub local_files: bool,
}

#[derive(Clone, PartialEq)]
pub struct Endpoints {
    pub source: Endpoint,
    pub target: Endpoint,
    pub mask_key: Option<MaskKey>,
}

impl Endpoints {
    pub fn resolve(
        spec: &PipelineSpec,
        local_files: bool,
        secret: impl Fn(&SecretKeyRef) -> Option<Vec<u8>>,
    ) -> Result<Self> {
        let missing = |SecretKeyRef { name, key }: &SecretKeyRef, detail: &str| {
            Reason::SecretMissing.at(format!("key {key} of Secret {name}"), detail)
        };
        let bytes = |reference: &SecretKeyRef| {
            let mut bytes = secret(reference).ok_or_else(|| {
                missing(
                    reference,
                    "the Pipeline's namespace has no such Secret, or it has no such key",
                )
            })?;
            // `echo` and editors leave a line ending that is no part of the value.
            while bytes.pop_if(|byte| b"\r\n".contains(byte)).is_some() {}
            Ok(bytes)
        };
        let read = |reference: &SecretKeyRef| {
            String::from_utf8(bytes(reference)?)
                .map_err(|_| missing(reference, "it is not UTF-8 text"))
        };
        let mask_key = |reference: &SecretKeyRef| match &bytes(reference)?[..] {
            [] => Err(missing(reference, "it is empty")),
            secret => Ok(MaskKey::new(secret)),
        };
        let optional = |reference: Option<&SecretKeyRef>| reference.map(read).transpose();
        let endpoint = |side, connection: &Connection| -> Result<Endpoint> {
            let url = optional(connection.url_secret_ref.as_ref())?.or(connection.url.clone());
            let tls = connection.tls.as_ref();
            let client = tls.and_then(|tls| tls.client_cert_secret_ref.as_ref());
            Ok(Endpoint {
                side,
                url: url.unwrap_or_default().trim().trim_start_matches("jdbc:").to_owned(),
                username: optional(connection.username_secret_ref.as_ref())?,
                password: optional(connection.password_secret_ref.as_ref())?,
                ca: optional(tls.and_then(|tls| tls.ca_secret_ref.as_ref()))?,
                client_certificate: optional(client.map(|secret| secret.certificate()).as_ref())?,
                client_key: optional(client.map(|secret| secret.private_key()).as_ref())?,
                local_files,
            })
        };
        Ok(Self {
            source: endpoint(Side::Source, &spec.source.connection)?,
            target: endpoint(Side::Target, &spec.target.connection)?,
            mask_key: spec.mask_key_secret_ref.as_ref().map(mask_key).transpose()?,
        })
    }
}
