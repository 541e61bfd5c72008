//! Electric's protocol, request by request. `make node` runs its real client.

use penstock_e2e::{Answer, Store};
use serde_json::json;

use crate::support::chat::{self, token_of};

#[test]
fn a_poll_gives_a_snapshot_then_changes_then_a_refetch_or_a_refusal() {
    let (pair, _worker, feed) = chat::start();
    let replica = feed.serving();
    let get = |query: &str| {
        Answer::get(
            replica.port,
            &format!("/v1/shape?table=messages&room_id=1&{query}"),
            &token_of("ann"),
        )
    };
    let next = |answer: &Answer| {
        let [handle, offset] =
            ["electric-handle", "electric-offset"].map(|name| answer.header(name).unwrap());
        format!("live=true&handle={handle}&offset={offset}")
    };
    let snapshot = get("offset=-1");
    assert!(snapshot.header("electric-schema").unwrap().contains(r#""id":{"type":"int4"}"#));
    let first = next(&snapshot);
    let messages = snapshot.json();
    assert_eq!(
        messages[0]["value"],
        json!({"id": "1", "body": "hello", "likes": "0", "version": "0"})
    );
    assert_eq!(messages[1]["headers"]["control"], "up-to-date");

    pair.source.run("UPDATE messages SET room_id = 2, body = 'hush' WHERE id = 1");
    let change = get(&first);
    let second = next(&change);
    assert_eq!(
        change.json()[0],
        json!({"key": messages[0]["key"], "value": {"id": "1"}, "headers": {"operation": "delete"}})
    );

    pair.source.run("TRUNCATE messages");
    assert_eq!(get(&second).status, 409);
    get("offset=-1&where=true").expect(400, "not served");
    get("offset=-1&author_id=3").expect(400, "does not take");
    pair.source.run("DELETE FROM members");
    pair.await_mirrored("members");
    get(&second).expect(403, "no access");
}
