//! Verifies a client's token: its signature, algorithm, issuer, audience and lifetime.

mod keys;

use std::time::Duration;

use jiff::Timestamp;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use keys::KeySet;
use penstock_crds::{AuthSpec, Problem, Reason};
use serde_json::{Map, Value};
use tokio::time::Instant;

use super::refusal::Refusal;
use crate::config::FeedConfig;
use crate::model::Result;

/// RFC 7518 wants an HS256 key to be as long as the hash.
const MIN_SECRET_BYTES: usize = 32;
/// The issuer's clock may be this far ahead.
const CLOCK_SKEW_SECONDS: f64 = 30.0;
/// A stream ends after this long at the latest, and its client then resumes.
const MAX_LIFETIME: Duration = Duration::from_hours(24 * 30);

pub struct Auth {
    spec: AuthSpec,
    keys: Keys,
}

enum Keys {
    None,
    Secret(DecodingKey, usize),
    Fetched(Box<KeySet>),
}

/// What a valid token says.
pub struct Identity {
    claims: Map<String, Value>,
    pub expires: Instant,
    /// The size of the token that the claims are from.
    pub token_bytes: usize,
}

impl Auth {
    pub fn new(config: &FeedConfig) -> Result<Self> {
        let spec = config.spec.auth.clone();
        let keys = match (&spec.jwks_url, &config.signing_secret, spec.public) {
            (Some(url), ..) => Keys::Fetched(KeySet::new(url)?.into()),
            (_, Some(secret), _) => Keys::Secret(DecodingKey::from_secret(secret), secret.len()),
            (.., Some(true)) => Keys::None,
            _ => {
                return Err(Reason::InvalidSpec
                    .at("spec.auth", "it has none of jwksUrl, secretRef and public: true"));
            }
        };
        Ok(Self { spec, keys })
    }

    pub fn warning(&self) -> Option<Problem> {
        match &self.keys {
            Keys::Secret(_, length) if *length < MIN_SECRET_BYTES => {
                Some(Reason::WeakAuth.at("auth.secretRef", "the secret is so short that it may be guessed from a token").fix("Use a random secret of at least 32 bytes."))
            }
            Keys::Fetched(keys) if !keys.is_secure() => {
                Some(Reason::WeakAuth.at("auth.jwksUrl", "the keys are fetched without TLS, so whoever controls the network can forge tokens").fix("Use an https URL."))
            }
            _ => None,
        }
    }

    /// Fetches the keys if that is due. It fails if there are none that may be used.
    pub async fn refresh(&self) -> Result<()> {
        match &self.keys {
            Keys::Fetched(keys) => keys.refresh().await,
            Keys::None | Keys::Secret(..) => Ok(()),
        }
    }

    pub async fn verify(&self, token: Option<&str>) -> Result<Identity, Refusal> {
        let missing = || {
            Refusal::unauthorized(
                "Send a token, as Authorization: Bearer or as access_token in the query.",
            )
        };
        match &self.keys {
            Keys::None => Ok(Identity {
                claims: Map::new(),
                expires: Instant::now() + MAX_LIFETIME,
                token_bytes: 0,
            }),
            Keys::Secret(key, _) => self.decode(token.ok_or_else(missing)?, key, Algorithm::HS256),
            Keys::Fetched(keys) => {
                let token = token.ok_or_else(missing)?;
                let header =
                    jsonwebtoken::decode_header(token).map_err(|error| invalid(error.kind()))?;
                let mut refusal =
                    Refusal::unauthorized("The token is not signed with any of the issuer's keys.");
                for key in keys.candidates(&header).await? {
                    match self.decode(token, &key, header.alg) {
                        Ok(identity) => return Ok(identity),
                        Err(own) => refusal = own,
                    }
                }
                Err(refusal)
            }
        }
    }

    fn decode(
        &self,
        token: &str,
        key: &DecodingKey,
        algorithm: Algorithm,
    ) -> Result<Identity, Refusal> {
        let mut validation = Validation::new(algorithm);
        validation.validate_exp = false;
        validation.validate_aud = self.spec.audience.is_some();
        validation.required_spec_claims.clear();
        if let Some(issuer) = &self.spec.issuer {
            validation.set_issuer(&[issuer]);
            validation.required_spec_claims.insert("iss".into());
        }
        if let Some(audience) = &self.spec.audience {
            validation.set_audience(&[audience]);
            validation.required_spec_claims.insert("aud".into());
        }
        let decoded = jsonwebtoken::decode::<Map<String, Value>>(token, key, &validation);
        let claims = decoded.map_err(|error| invalid(error.kind()))?.claims;
        let expires = Instant::now() + lifetime(&claims, Timestamp::now())?;
        Ok(Identity { claims, expires, token_bytes: token.len() })
    }
}

/// How much longer the token holds. The library would ignore a time of the wrong type.
fn lifetime(claims: &Map<String, Value>, now: Timestamp) -> Result<Duration, Refusal> {
    let now = now.as_duration().as_secs_f64();
    if claims
        .get("nbf")
        .is_some_and(|start| start.as_f64().is_none_or(|start| start > now + CLOCK_SKEW_SECONDS))
    {
        return Err(Refusal::unauthorized("The token is not valid yet."));
    }
    let Some(end) = claims.get("exp").and_then(Value::as_f64) else {
        return Err(Refusal::unauthorized("The token needs an exp claim that is a number."));
    };
    if end <= now {
        return Err(Refusal::unauthorized("The token has expired."));
    }
    Ok(Duration::from_secs_f64((end - now).min(MAX_LIFETIME.as_secs_f64())))
}

fn invalid(cause: &ErrorKind) -> Refusal {
    Refusal::unauthorized(match cause {
        ErrorKind::InvalidSignature => "The token's signature is wrong.".into(),
        ErrorKind::InvalidAlgorithm => {
            "The token's algorithm is not the one that this Feed accepts.".into()
        }
        ErrorKind::InvalidIssuer => "The token is from another issuer.".into(),
        ErrorKind::InvalidAudience => "The token is for another audience.".into(),
        ErrorKind::MissingRequiredClaim(name) => format!("The token needs an {name} claim."),
        _ => "The token is not a signed JWT.".to_owned(),
    })
}

impl Identity {
    /// A claim's own name may have dots in it, so that is tried before the path into nested claims.
    pub fn claim(&self, name: &str) -> Option<&Value> {
        self.claims.get(name).or_else(|| {
            let (first, rest) = name.split_once('.')?;
            rest.split('.').try_fold(self.claims.get(first)?, |value, part| value.get(part))
        })
    }
}
