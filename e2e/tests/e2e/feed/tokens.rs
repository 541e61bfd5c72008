//! Which tokens a Feed accepts, and for how long.

use std::time::{SystemTime, UNIX_EPOCH};

use penstock_e2e::{Answer, Client, Issuer, SigningKey, token};
use serde_json::{Value, json};

use crate::support::chat::{self, room};

const PATH: &str = "/v1/shapes/messages?room_id=1";

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

/// Valid claims, but for one.
fn claims_with(name: &str, value: Value) -> Value {
    let mut claims =
        json!({"iss": "https://id.example.com", "aud": ["shop", "other"], "sub": "ann", "org": 1});
    claims[name] = value;
    claims
}

#[test]
fn a_token_needs_the_issuers_current_key_and_the_right_claims() {
    let (_pair, _worker, feed) = chat::start();
    let issuer = Issuer::start();
    feed.set_spec(&format!(
        "auth: {{jwksUrl: '{}', issuer: 'https://id.example.com', audience: shop}}, {}",
        issuer.url,
        chat::SHAPES
    ));
    let (old, new, shared) =
        (SigningKey::rsa("old"), SigningKey::p256("new"), SigningKey::symmetric("shared"));
    let valid = claims_with("name", "Ann".into());
    feed.check().expect(1, &["KeysUnavailable", "status 500"]);
    let replica = feed.start("");
    let get = |token: &str| Answer::get(replica.port, PATH, token);
    get(&old.token(valid.clone())).expect(503, "KeysUnavailable");

    issuer.publish(&[&old, &shared]);
    replica.await_serving();
    assert_eq!(get(&old.token(valid.clone())).status, 200);
    for (name, value, said) in [
        ("iss", json!("https://id.example.net"), "another issuer"),
        ("iss", json!(null), "iss claim"),
        ("aud", json!("other"), "another audience"),
        ("aud", json!(7), "aud claim"),
        ("exp", json!(now() - 1), "has expired"),
        ("exp", json!("never"), "exp claim"),
        ("nbf", json!(now() + 600), "not valid yet"),
    ] {
        get(&old.token(claims_with(name, value))).expect(401, said);
    }
    get(&SigningKey::rsa("old").token(valid.clone())).expect(401, "signature is wrong");
    get(&SigningKey::symmetric("old").token(valid.clone())).expect(401, "algorithm");
    get(&shared.token(valid.clone())).expect(401, "not signed with any");
    // The header says that the algorithm is `none`.
    let payload = old.token(valid.clone()).split('.').nth(1).unwrap().to_owned();
    get(&format!("eyJhbGciOiJub25lIn0.{payload}.")).expect(401, "not a signed JWT");

    issuer.publish(&[&new]);
    assert_eq!(get(&new.token(valid.clone())).status, 200);
    get(&old.token(valid)).expect(401, "not signed with any");
}

#[test]
fn a_stream_ends_when_its_token_expires() {
    let (_pair, _worker, feed) = chat::start();
    let replica = feed.serving();
    let end = now() + 5;
    let mut client =
        Client::subscribe(replica.port, room(1), &token(claims_with("exp", end.into())));
    client.await_end();
    assert!(now() >= end);
    client.ask(replica.port).expect(401, "has expired");
}
