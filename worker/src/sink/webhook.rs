//! Posts changes to a URL, signed as Standard Webhooks specifies.

use std::hash::BuildHasher;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::fast::FixedState;
use futures::future::join_all;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use penstock_crds::{Problem, Reason};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::redirect::Policy;
use reqwest::{Client, Response, StatusCode, Url};
use ring::{digest, hmac};

use super::change::Change;
use super::progress::Progress;
use super::request::{Attempts, BatchSize, Encoded, Failure, batch_length, send_in_order};
use super::tls::{self, causes};
use crate::config::WebhookConfig;
use crate::model::Result;

const OPENING: &str = r#"{"changes":["#;
const CLOSING: &str = "]}";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_RETRY_AFTER: Duration = Duration::from_hours(1);
/// The Sink sets these itself.
const OWN_HEADERS: [&str; 6] = [
    "content-type",
    "content-length",
    "transfer-encoding",
    "webhook-id",
    "webhook-timestamp",
    "webhook-signature",
];

pub struct Webhook {
    client: Client,
    url: Url,
    keys: Vec<hmac::Key>,
    size: BatchSize,
    lanes: usize,
}

impl Webhook {
    pub fn new(
        WebhookConfig { spec, url, signing_keys, headers, certificates }: &WebhookConfig,
    ) -> Result<Self> {
        let url = Url::parse(url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| {
                Reason::InvalidSpec
                    .at("the webhook's URL", "it is not an https or http URL")
                    .fix("Write it as https://HOST/PATH.")
            })?;
        let client = Client::builder()
            .user_agent(concat!("penstock/", env!("CARGO_PKG_VERSION")))
            .default_headers(header_map(headers)?)
            .tls_backend_preconfigured(tls::config(certificates)?)
            .redirect(Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(spec.request_timeout())
            .build()
            .map_err(|error| Reason::UnexpectedError.at("the webhook", error))?;
        let bytes =
            spec.max_batch_bytes.unwrap_or(1_000_000) as usize - OPENING.len() - CLOSING.len();
        Ok(Self {
            client,
            url,
            keys: signing_keys.iter().map(|key| hmac::Key::new(hmac::HMAC_SHA256, key)).collect(),
            size: BatchSize { rows: spec.max_batch_rows.unwrap_or(500) as usize, bytes },
            lanes: spec.concurrency.unwrap_or(4) as usize,
        })
    }

    /// The rest of a URL may be a secret.
    pub fn describe(&self) -> String {
        format!("the webhook at {}", self.url.origin().ascii_serialization())
    }

    /// Posts a request that has no changes.
    pub async fn check(&self) -> Result<()> {
        self.post(&[]).await.map_err(|failure| failure.problem)
    }

    pub async fn send(&self, changes: &[Change], progress: &Progress) {
        for run in changes
            .chunk_by(|one, next| !one.concerns_several_keys() && !next.concerns_several_keys())
        {
            let encode = |change| {
                let message = Change::to_json(change);
                Encoded { change, bytes: message.len() + 1, message }
            };
            let lanes = self.spread(run.iter().map(encode).collect());
            let send = async |(number, lane): (usize, &Vec<_>)| {
                send_in_order(
                    lane,
                    self.size,
                    Attempts::new(&number.to_string(), progress),
                    async |batch| self.post(batch).await,
                )
                .await;
            };
            join_all(lanes.iter().enumerate().map(send)).await;
        }
    }

    /// All changes of one key go into one lane. Changes that fit in one request stay together.
    fn spread<'c>(&self, changes: Vec<Encoded<'c, Vec<u8>>>) -> Vec<Vec<Encoded<'c, Vec<u8>>>> {
        if batch_length(&changes, self.size) == changes.len() {
            return vec![changes];
        }
        let mut lanes = Vec::from_iter((0..self.lanes).map(|_| Vec::new()));
        for encoded in changes {
            let hash = FixedState::default().hash_one((&encoded.change.table, &encoded.change.key));
            lanes[hash as usize % self.lanes].push(encoded);
        }
        lanes
    }

    async fn post(&self, batch: &[Encoded<'_, Vec<u8>>]) -> Result<(), Failure> {
        let changes = Vec::from_iter(batch.iter().map(|encoded| &*encoded.message)).join(&b',');
        let body = [OPENING.as_bytes(), &changes, CLOSING.as_bytes()].concat();
        let ids = Vec::from_iter(batch.iter().map(|encoded| &*encoded.change.id)).join(" ");
        let id = format!(
            "msg_{}",
            hex::encode(&digest::digest(&digest::SHA256, ids.as_bytes()).as_ref()[..16])
        );
        let timestamp = Timestamp::now().as_second();
        let mut request =
            self.client.post(self.url.clone()).header(CONTENT_TYPE, "application/json");
        request = request.header("webhook-id", &id).header("webhook-timestamp", timestamp);
        if !self.keys.is_empty() {
            request =
                request.header("webhook-signature", signatures(&self.keys, &id, timestamp, &body));
        }
        let mut response =
            request.body(body).send().await.map_err(|error| self.unreachable(error))?;
        if !response.status().is_success() {
            return Err(self.refusal(&response));
        }
        // A connection is used again only if its response has been read.
        while let Ok(Some(_)) = response.chunk().await {}
        Ok(())
    }

    fn unreachable(&self, error: reqwest::Error) -> Problem {
        let error = error.without_url();
        let cause = causes(&error).last().unwrap_or(&error);
        let detail =
            if error.is_timeout() { "it did not answer in time".into() } else { cause.to_string() };
        let mut fix =
            "Check the URL, that the receiver is running, and that the Sink can reach it."
                .to_owned();
        if self.url.scheme() == "https" {
            fix += " It must speak TLS on that port. If its certificate is from a private CA, set webhook.tls.caSecretRef.";
        }
        Reason::ReceiverUnavailable.at(self.describe(), detail).fix(fix)
    }

    /// The response's body is never shown, because it may quote a row.
    fn refusal(&self, response: &Response) -> Failure {
        let status = response.status();
        let at =
            |reason: Reason| reason.at(self.describe(), format!("it answered with HTTP {status}"));
        let problem = match status.as_u16() {
            408 | 425 | 429 | 500.. => at(Reason::ReceiverUnavailable).fix("Look at the receiver's log. The Sink keeps trying."),
            300..=399 => at(Reason::ReceiverRefused).fix("A Sink follows no redirect. Give it the URL that the redirect leads to."),
            401 | 403 => at(Reason::ReceiverRefused).fix("Check that the receiver has the same signing secret, and expects the headers that the Sink sends."),
            404 | 405 | 410 => at(Reason::ReceiverRefused).fix("Correct the URL's path. The receiver must accept POST there."),
            413 => at(Reason::ChangeTooLarge),
            _ => at(Reason::ReceiverRefused),
        };
        let is_about_content = [
            StatusCode::BAD_REQUEST,
            StatusCode::CONFLICT,
            StatusCode::PAYLOAD_TOO_LARGE,
            StatusCode::UNPROCESSABLE_ENTITY,
        ]
        .contains(&status);
        let retry_after = response
            .headers()
            .get(RETRY_AFTER)
            .and_then(|value| retry_after(value.to_str().ok()?, Timestamp::now()));
        Failure { problem, is_about_content, retry_after }
    }
}

fn header_map(headers: &[(String, String)]) -> Result<HeaderMap> {
    let mut map = HeaderMap::new();
    for (name, value) in headers {
        let invalid = |detail: &str| {
            Reason::InvalidSpec
                .at(format!("header {name:?} of the webhook"), detail)
                .fix("Correct the header or its Secret, or remove it.")
        };
        let name = HeaderName::try_from(name).map_err(|_| invalid("that is not a valid name"))?;
        if OWN_HEADERS.contains(&name.as_str()) {
            return Err(invalid("the Sink sets this header itself"));
        }
        let mut value = HeaderValue::try_from(value)
            .map_err(|_| invalid("its value has a line break or another control character"))?;
        value.set_sensitive(true);
        map.insert(name, value);
    }
    Ok(map)
}

fn signatures(keys: &[hmac::Key], id: &str, timestamp: i64, body: &[u8]) -> String {
    let sign = |key| {
        let mut context = hmac::Context::with_key(key);
        context.update(format!("{id}.{timestamp}.").as_bytes());
        context.update(body);
        format!("v1,{}", BASE64_STANDARD.encode(context.sign()))
    };
    Vec::from_iter(keys.iter().map(sign)).join(" ")
}

/// The header has either seconds or a date.
fn retry_after(text: &str, now: Timestamp) -> Option<Duration> {
    let until_date =
        || DateTimeParser::new().parse_timestamp(text).ok()?.duration_since(now).try_into().ok();
    Some(
        text.trim().parse().ok().map(Duration::from_secs).or_else(until_date)?.min(MAX_RETRY_AFTER),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The example is from the tests of Standard Webhooks' libraries.
    #[test]
    fn the_signature_is_the_standards() {
        let key = hmac::Key::new(
            hmac::HMAC_SHA256,
            &BASE64_STANDARD.decode("MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw").unwrap(),
        );
        let signed = signatures(
            &[key],
            "msg_p5jXN8AQM9LWM0D4loKWxJek",
            1614265330,
            br#"{"test": 2432232314}"#,
        );
        assert_eq!(signed, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
    }

    #[test]
    fn retry_after_is_seconds_or_a_date_and_is_bounded() {
        let now = "2025-01-31T23:59:00Z".parse().unwrap();
        for (text, seconds) in [
            ("7", Some(7)),
            ("Fri, 31 Jan 2025 23:59:30 GMT", Some(30)),
            ("Fri, 31 Jan 2025 00:00:00 GMT", None),
            ("99999999999", Some(3600)),
            ("soon", None),
        ] {
            assert_eq!(retry_after(text, now), seconds.map(Duration::from_secs), "{text}");
        }
    }
}
