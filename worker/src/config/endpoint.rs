//! A database's address and credentials, with every Secret reference replaced by its value.

use penstock_crds::{Connection, PipelineSpec, Problem, Reason, SecretKeyRef, Side, TlsSpec};

use crate::model::{MaskKey, Result};

/// This type does not implement `Debug`, so that its password cannot reach a log.
#[derive(Clone, PartialEq)]
pub struct Endpoint {
    pub side: Side,
    pub url: String,
    pub username: Option<String>,
    pub password: Option<String>,
    pub ca: Option<String>,
    pub client_certificate: Option<String>,
    pub client_key: Option<String>,
    /// Whether the URL may name local files and Unix sockets. This is false in a worker Pod.
    pub local_files: bool,
}

/// Each is in PEM format.
#[derive(Clone, PartialEq)]
pub struct Certificates {
    pub ca: Option<String>,
    pub client_certificate: Option<String>,
    pub client_key: Option<String>,
}

#[derive(Clone, PartialEq)]
pub struct Endpoints {
    pub source: Endpoint,
    pub target: Endpoint,
    pub mask_key: Option<MaskKey>,
}

impl Endpoints {
    /// `look_up` returns the value of a Secret's key, or `None` if the Secret or the key is missing.
    pub fn resolve(
        spec: &PipelineSpec,
        local_files: bool,
        look_up: impl Fn(&SecretKeyRef) -> Option<Vec<u8>>,
    ) -> Result<Self> {
        let resolver = Resolver { look_up: &look_up, local_files };
        Ok(Self {
            source: resolver.endpoint(Side::Source, &spec.source.connection)?,
            target: resolver.endpoint(Side::Target, &spec.target.connection)?,
            mask_key: resolver
                .key(spec.mask_key_secret_ref.as_ref(), "mask key")?
                .map(|key| MaskKey::new(&key)),
        })
    }
}

pub(super) struct Resolver<'a> {
    pub look_up: &'a dyn Fn(&SecretKeyRef) -> Option<Vec<u8>>,
    pub local_files: bool,
}

impl Resolver<'_> {
    pub fn endpoint(&self, side: Side, connection: &Connection) -> Result<Endpoint> {
        let url_from_secret = self.text(connection.url_secret_ref.as_ref())?;
        let url = url_from_secret.or(connection.url.clone()).unwrap_or_default();
        let Certificates { ca, client_certificate, client_key } =
            self.certificates(connection.tls.as_ref())?;
        Ok(Endpoint {
            side,
            url: url.trim().trim_start_matches("jdbc:").to_owned(),
            username: self.text(connection.username_secret_ref.as_ref())?,
            password: self.text(connection.password_secret_ref.as_ref())?,
            ca,
            client_certificate,
            client_key,
            local_files: self.local_files,
        })
    }

    pub fn certificates(&self, tls: Option<&TlsSpec>) -> Result<Certificates> {
        let client = tls.and_then(|tls| tls.client_cert_secret_ref.as_ref());
        Ok(Certificates {
            ca: self.text(tls.and_then(|tls| tls.ca_secret_ref.as_ref()))?,
            client_certificate: self.text(client.map(|secret| secret.certificate()).as_ref())?,
            client_key: self.text(client.map(|secret| secret.private_key()).as_ref())?,
        })
    }

    /// Reads a key that hashes or signs. `what` names it in a message.
    pub fn key(&self, reference: Option<&SecretKeyRef>, what: &str) -> Result<Option<Vec<u8>>> {
        let Some(reference) = reference else { return Ok(None) };
        let bytes = self.bytes(reference)?;
        if bytes.is_empty() {
            return Err(secret_problem(reference, &format!("the {what} is empty"))
                .fix("Store a long random value under that key of the Secret."));
        }
        Ok(Some(bytes))
    }

    pub fn text(&self, reference: Option<&SecretKeyRef>) -> Result<Option<String>> {
        let Some(reference) = reference else { return Ok(None) };
        match String::from_utf8(self.bytes(reference)?) {
            Ok(text) => Ok(Some(text)),
            Err(_) => Err(secret_problem(reference, "the value is not UTF-8 text")
                .fix("Store the value in the Secret as UTF-8 text.")),
        }
    }

    fn bytes(&self, reference: &SecretKeyRef) -> Result<Vec<u8>> {
        let Some(mut bytes) = (self.look_up)(reference) else {
            let detail = "the namespace has no such Secret, or the Secret has no such key";
            return Err(secret_problem(reference, detail));
        };
        // `echo` and text editors add a line ending that is not part of the value.
        while matches!(bytes.last(), Some(b'\r' | b'\n')) {
            bytes.pop();
        }
        Ok(bytes)
    }
}

pub(super) fn secret_problem(reference: &SecretKeyRef, detail: &str) -> Problem {
    Reason::SecretMissing.at(format!("key {} of Secret {}", reference.key, reference.name), detail)
}
