//! Fetches the identity provider's keys, and follows their rotation.

use std::cell::{Cell, RefCell};
use std::error::Error;
use std::rc::Rc;
use std::time::Duration;

use jsonwebtoken::jwk::{AlgorithmParameters, Jwk, PublicKeyUse};
use jsonwebtoken::{Algorithm, DecodingKey, Header};
use penstock_crds::{Problem, Reason};
use reqwest::redirect::Policy;
use reqwest::{Client, Url};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::model::Result;

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_BYTES: usize = 1 << 20;
const REFRESH_INTERVAL: Duration = Duration::from_mins(5);
/// Keys that could not be fetched again for this long may have been withdrawn, and are no longer used.
const MAX_AGE: Duration = Duration::from_mins(15);
/// Anyone can send a token that names an unknown key. That causes at most one request in this time.
const MIN_INTERVAL: Duration = Duration::from_secs(2);

pub struct KeySet {
    url: Url,
    client: Client,
    /// The keys, and when they were fetched.
    keys: RefCell<Option<(Vec<Key>, Instant)>>,
    /// When the last request ended, and how.
    last_attempt: Mutex<Option<(Instant, Result<()>)>>,
    /// When the next may begin. A request counts even if its client has left and so cancelled it.
    next_attempt: Cell<Instant>,
}

struct Key {
    id: Option<String>,
    /// The algorithm that the key is meant for, if the set says.
    algorithm: Option<String>,
    key: Rc<DecodingKey>,
}

impl KeySet {
    pub fn new(url: &str) -> Result<Self> {
        let url = Url::parse(url).map_err(|error| Reason::InvalidSpec.at("auth.jwksUrl", error))?;
        #[expect(deprecated, reason = "kube uses ring too, and two providers conflict")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = Client::builder().timeout(TIMEOUT).redirect(Policy::none()).build();
        Ok(Self {
            url,
            client: client.map_err(|error| unavailable(&error))?,
            keys: RefCell::default(),
            last_attempt: Mutex::default(),
            next_attempt: Instant::now().into(),
        })
    }

    pub fn is_secure(&self) -> bool {
        self.url.scheme() == "https"
            || matches!(self.url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
    }

    fn is_younger_than(&self, age: Duration) -> bool {
        self.keys.borrow().as_ref().is_some_and(|(_, fetched)| fetched.elapsed() < age)
    }

    /// Fetches the keys if that is due. It fails if there are none that may be used.
    pub async fn refresh(&self) -> Result<()> {
        if self.is_younger_than(REFRESH_INTERVAL) {
            return Ok(());
        }
        self.fetch()
            .await
            .or_else(|problem| if self.is_younger_than(MAX_AGE) { Ok(()) } else { Err(problem) })
    }

    /// Returns the keys that a token may have been signed with. A key that is not known may be a new one.
    pub async fn candidates(&self, header: &Header) -> Result<Vec<Rc<DecodingKey>>> {
        if !self.is_younger_than(MAX_AGE) || self.known(header).is_empty() {
            self.fetch().await?;
        }
        Ok(self.known(header))
    }

    fn known(&self, header: &Header) -> Vec<Rc<DecodingKey>> {
        let fits = |key: &&Key| {
            (header.kid.is_none() || key.id == header.kid)
                && key
                    .algorithm
                    .as_ref()
                    .is_none_or(|name| name.parse::<Algorithm>().ok() == Some(header.alg))
        };
        self.keys
            .borrow()
            .iter()
            .flat_map(|(keys, _)| keys)
            .filter(fits)
            .map(|key| key.key.clone())
            .collect()
    }

    async fn fetch(&self) -> Result<()> {
        let asked = Instant::now();
        let mut last_attempt = self.last_attempt.lock().await;
        if let Some((_, outcome)) = last_attempt.as_ref().filter(|(ended, _)| *ended >= asked) {
            return outcome.clone();
        }
        // A token may be newer than the last request, so it waits for the next.
        tokio::time::sleep_until(self.next_attempt.get()).await;
        self.next_attempt.set(Instant::now() + MIN_INTERVAL);
        let outcome = match self.download().await {
            Ok(keys) => {
                self.keys.replace(Some((keys, Instant::now())));
                Ok(())
            }
            Err(error) => Err(unavailable(&*error)),
        };
        *last_attempt = Some((Instant::now(), outcome.clone()));
        outcome
    }

    async fn download(&self) -> Result<Vec<Key>, Box<dyn Error>> {
        #[derive(Deserialize)]
        struct Set {
            keys: Vec<Value>,
        }
        let mut response =
            self.client.get(self.url.clone()).send().await.map_err(reqwest::Error::without_url)?;
        if !response.status().is_success() {
            return Err(
                format!("the server answered with status {}", response.status().as_u16()).into()
            );
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            body.extend(chunk);
            if body.len() > MAX_BYTES {
                return Err("the answer is larger than 1 MiB".into());
            }
        }
        let set: Set =
            serde_json::from_slice(&body).map_err(|_| "the answer is not a JSON Web Key Set")?;
        let keys = Vec::from_iter(set.keys.iter().filter_map(signing_key));
        if keys.is_empty() {
            return Err("the set has no RSA, P-256, P-384 or Ed25519 key for signatures".into());
        }
        Ok(keys)
    }
}

/// A set may have keys for other uses. A shared secret in it is public, and so proves nothing.
fn signing_key(entry: &Value) -> Option<Key> {
    let jwk = Jwk::deserialize(entry).ok()?;
    let is_for_signatures =
        matches!(jwk.common.public_key_use, None | Some(PublicKeyUse::Signature));
    if !is_for_signatures || matches!(jwk.algorithm, AlgorithmParameters::OctetKey(_)) {
        return None;
    }
    let key = DecodingKey::from_jwk(&jwk).ok()?.into();
    Some(Key { id: jwk.common.key_id, algorithm: entry["alg"].as_str().map(String::from), key })
}

fn unavailable(error: &(dyn Error + 'static)) -> Problem {
    let cause = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
    Reason::KeysUnavailable.at("auth.jwksUrl", cause)
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn clients_that_leave_at_once_cause_no_more_requests_than_those_that_wait() {
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let keys = KeySet::new(&format!("http://{}/keys", silent.local_addr().unwrap())).unwrap();
        let began = Instant::now();
        for _ in 0..10 {
            let header = Header::default();
            let asking = tokio::time::timeout(Duration::from_millis(50), keys.candidates(&header));
            assert!(asking.await.is_err());
        }
        let allowed = 1 + began.elapsed().div_duration_f64(MIN_INTERVAL) as usize;
        silent.set_nonblocking(true).unwrap();
        assert!(silent.incoming().map_while(Result::ok).count() <= allowed);
    }
}
