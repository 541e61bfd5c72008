//! Signs tokens, and publishes keys as an identity provider does.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::{Algorithm, EncodingKey, Header, encode, get_current_timestamp};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::host::{output, tool};

pub(super) const SECRET: &str = "a secret that is only for the tests";

/// A token for [`Feed::AUTH`](super::Feed::AUTH). It lasts an hour, unless `claims` has an `exp`.
pub fn token(claims: Value) -> String {
    sign(&Header::default(), claims, &EncodingKey::from_secret(SECRET.as_bytes()))
}

fn sign(header: &Header, mut claims: Value, key: &EncodingKey) -> String {
    let in_an_hour = get_current_timestamp() + 3600;
    claims.as_object_mut().unwrap().entry("exp").or_insert(in_an_hour.into());
    encode(header, &claims, key).unwrap()
}

pub struct SigningKey {
    header: Header,
    key: EncodingKey,
    public: Value,
}

impl SigningKey {
    pub fn rsa(id: &str) -> Self {
        let [private, public] = generate("RSA -pkeyopt rsa_keygen_bits:2048", "rsa -traditional");
        // The modulus is followed by the five bytes of the exponent.
        let modulus = &public[public.len() - 261..public.len() - 5];
        let public = json!({"kty": "RSA", "kid": id, "n": base64(modulus), "e": "AQAB"});
        Self::new(id, Algorithm::RS256, EncodingKey::from_rsa_der(&private), public)
    }

    pub fn p256(id: &str) -> Self {
        let [private, public] =
            generate("EC -pkeyopt ec_paramgen_curve:P-256", "pkcs8 -topk8 -nocrypt");
        let (x, y) = public[public.len() - 64..].split_at(32);
        let public =
            json!({"kty": "EC", "kid": id, "crv": "P-256", "x": base64(x), "y": base64(y)});
        Self::new(id, Algorithm::ES256, EncodingKey::from_ec_der(&private), public)
    }

    /// A shared secret, which a careless issuer might publish.
    pub fn symmetric(id: &str) -> Self {
        let public = json!({"kty": "oct", "kid": id, "k": base64(SECRET.as_bytes())});
        Self::new(id, Algorithm::HS256, EncodingKey::from_secret(SECRET.as_bytes()), public)
    }

    fn new(id: &str, algorithm: Algorithm, key: EncodingKey, public: Value) -> Self {
        Self { header: Header { kid: Some(id.into()), ..Header::new(algorithm) }, key, public }
    }

    pub fn token(&self, claims: Value) -> String {
        sign(&self.header, claims, &self.key)
    }
}

fn base64(bytes: &[u8]) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

/// Returns a new private key, as the OpenSSL command `format` writes it, and its public key. Both are DER.
fn generate(algorithm: &str, format: &str) -> [Vec<u8>; 2] {
    let folder = TempDir::new().unwrap();
    for arguments in [
        format!("genpkey -out key -algorithm {algorithm}"),
        format!("{format} -in key -outform DER -out private"),
        "pkey -pubout -in key -outform DER -out public".into(),
    ] {
        output(Command::new(tool("openssl")).args(arguments.split(' ')).current_dir(&folder));
    }
    ["private", "public"].map(|name| fs::read(folder.path().join(name)).unwrap())
}

/// Serves a JSON Web Key Set on this machine. It answers 500 while it has no keys.
pub struct Issuer {
    pub url: String,
    keys: Arc<Mutex<Vec<Value>>>,
}

impl Issuer {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/keys", listener.local_addr().unwrap());
        let issuer = Self { url, keys: Arc::default() };
        let keys = issuer.keys.clone();
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
                let keys = keys.lock().unwrap();
                let status = if keys.is_empty() { 500 } else { 200 };
                let _ = write!(stream, "HTTP/1.0 {status} -\r\n\r\n{}", json!({"keys": *keys}));
            }
        });
        issuer
    }

    pub fn publish(&self, keys: &[&SigningKey]) {
        *self.keys.lock().unwrap() = keys.iter().map(|key| key.public.clone()).collect();
    }
}
