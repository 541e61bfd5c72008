//! Electric's HTTP protocol: a snapshot, and then one long poll after another.
//!
//! An offset is a position of the log. A handle is the stream's fingerprint and a random part, because a client
//! never accepts a handle again once it has been told to start over.

use std::rc::Rc;
use std::time::Duration;

use hyper::StatusCode;
use hyper::header::HeaderValue;
use serde_json::{Map, json};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};

use super::admission::{Admitted, admit_all, refuse_unknown_parameters};
use super::auth::Identity;
use super::encode::{Protocol, parse_position};
use super::outbox::Outbox;
use super::refusal::Refusal;
use super::replay::Replay;
use super::request::Query;
use super::response::{Body, JSON, Response, respond};
use super::shapes::Shape;
use super::snapshot::{Interruption, Snapshot};
use super::state::Feed;
use super::subscribers::Subscriber;
use crate::model::changelog::LogPosition;
use crate::model::random_token;

/// The response headers that a page of another origin has to be able to read.
pub const EXPOSED_HEADERS: &str = "electric-cursor, electric-handle, electric-offset, electric-schema, electric-up-to-date, retry-after";
/// Electric's clients send these parameters, which change nothing in a Feed's answer.
const IGNORED_NAMES: [&str; 6] =
    ["cursor", "expired_handle", "cache-buster", "replica", "secret", "source_id"];
const LONG_POLL: Duration = Duration::from_secs(20);

struct Poll {
    /// `None` asks for a snapshot.
    offset: Option<String>,
    handle: Option<String>,
    is_live: bool,
}

impl Poll {
    /// Takes the protocol's own names out of the query.
    fn take_from(query: &mut Query) -> Result<Self, Refusal> {
        let is_unserved = |name: &&str| {
            ["where", "columns", "live_sse", "experimental_live_sse"].contains(name)
                || name.starts_with("params[")
                || name.starts_with("subset__")
        };
        if query.names().any(|name| is_unserved(&name)) {
            return Err(Refusal::bad_request(
                "A shape's rows and columns are set in the Feed. where, params, columns, subsets and live_sse are not served.",
            ));
        }
        if query.take("log").is_some_and(|mode| mode != "full") {
            return Err(Refusal::bad_request("Only log=full is served."));
        }
        IGNORED_NAMES.iter().for_each(|name| drop(query.take(name)));
        let offset = query.take("offset").ok_or_else(|| {
            Refusal::bad_request("Give an offset. It is -1 in the first request.")
        })?;
        if offset == "now" {
            return Err(Refusal::bad_request("offset=now is not served."));
        }
        Ok(Self {
            offset: Some(offset).filter(|offset| offset != "-1"),
            handle: query.take("handle"),
            is_live: query.take("live").is_some_and(|live| live == "true"),
        })
    }
}

/// What a response's head depends on: the position that its body ends at, or `None` if the client has to start over.
type Head = Result<Option<LogPosition>, Refusal>;

pub async fn poll(
    feed: Rc<Feed>,
    outbox: Rc<Outbox>,
    mut query: Query,
    identity: Identity,
) -> Result<Response, Refusal> {
    let shape = query
        .take("table")
        .ok_or_else(|| Refusal::bad_request("Give the shape's name as table."))?;
    let Poll { offset, handle, is_live } = Poll::take_from(&mut query)?;
    let theirs = handle
        .as_deref()
        .and_then(|handle| handle.split_once('-'))
        .filter(|(_, random)| random.bytes().all(|byte| byte.is_ascii_hexdigit()));
    let resume =
        offset.as_deref().and_then(parse_position).zip(theirs.map(|(fingerprint, _)| fingerprint));
    let wanted = [query.into_wanted(shape)];
    refuse_unknown_parameters(&feed, &wanted)?;
    let admitted = admit_all(&feed, &wanted, &identity, resume).await?;
    let new_handle = format!("{}-{}", admitted.fingerprint, random_token());
    let is_own = theirs.is_some_and(|(fingerprint, _)| *fingerprint == *admitted.fingerprint);
    let schema = schema(&admitted.subscriptions[0].shape);

    let (sender, head) = oneshot::channel();
    let deadline = is_live.then(|| identity.expires.min(Instant::now() + LONG_POLL));
    let body = Body::streamed(
        outbox.clone(),
        answer(feed, outbox, admitted, offset.is_none(), deadline, sender),
    );
    let Some(position) = head.await.unwrap_or_else(|_| Err(Refusal::overloaded()))? else {
        let refetch = Body::whole(r#"[{"headers":{"control":"must-refetch"}}]"#);
        return Ok(with_headers(
            respond(StatusCode::CONFLICT, JSON, refetch),
            [("electric-handle", new_handle)],
        ));
    };
    let headers = [
        ("electric-handle", handle.filter(|_| is_own).unwrap_or(new_handle)),
        ("electric-offset", format!("{}_{}", position.seq, position.stamp)),
        ("electric-cursor", fastrand::u32(..).to_string()),
        ("electric-up-to-date", String::new()),
    ];
    Ok(with_headers(
        respond(StatusCode::OK, JSON, body),
        headers.into_iter().chain((!is_live).then_some(("electric-schema", schema))),
    ))
}

/// Says through `head` what the response is, and then fills its body. A live poll has a `deadline`.
async fn answer(
    feed: Rc<Feed>,
    outbox: Rc<Outbox>,
    admitted: Admitted,
    wants_snapshot: bool,
    deadline: Option<Instant>,
    head: oneshot::Sender<Head>,
) {
    let content = match prepare(&feed, &admitted, wants_snapshot, deadline).await {
        Ok(Some(content)) => content,
        Ok(None) => return drop(head.send(Ok(None))),
        Err(refusal) => return drop(head.send(Err(refusal))),
    };
    let position = match &content {
        Content::Snapshot(snapshot) => snapshot.position,
        Content::Changes(replay) => replay.until,
    };
    let _ = head.send(Ok(Some(position)));
    let sending = async {
        outbox.push("[");
        match content {
            Content::Snapshot(snapshot) => {
                Box::pin(snapshot.send(Protocol::Electric, &outbox)).await?
            }
            Content::Changes(replay) => {
                replay.send(Protocol::Electric, &outbox, |_| String::new()).await?
            }
        }
        outbox.push(format!("{}]", json!({"headers": {"control": "up-to-date", "global_last_seen_lsn": position.seq.to_string()}})));
        Ok::<_, Interruption>(outbox.finish().await?)
    };
    if let Err(interruption) = sending.await {
        feed.metrics.slow_clients.inc_by(matches!(interruption, Interruption::Cut).into());
        outbox.cut();
    }
}

enum Content<'a> {
    Snapshot(Box<Snapshot<'a>>),
    Changes(Replay<'a>),
}

/// Returns `None` if the client has to start over.
async fn prepare<'a>(
    feed: &'a Feed,
    admitted: &'a Admitted,
    wants_snapshot: bool,
    mut deadline: Option<Instant>,
) -> Result<Option<Content<'a>>, Refusal> {
    let (hub, subscriptions) = (&feed.hub, &admitted.subscriptions);
    let shape = &subscriptions[0].shape;
    let confirmed_at = admitted.confirmed_at.ok_or_else(|| {
        Refusal::unavailable("Access cannot be confirmed until a table is synced.")
    })?;
    if wants_snapshot {
        return Ok(Some(Content::Snapshot(
            Box::pin(Snapshot::open(feed, subscriptions)).await?.into(),
        )));
    }
    let Some(mut position) = admitted.position else { return Ok(None) };
    loop {
        hub.reach(confirmed_at.max(position.seq)).await?;
        if admitted.epoch != hub.epoch() || !hub.shapes().has(shape) {
            return Ok(None);
        }
        hub.check_ready(shape)?;
        let Some(replay) = Replay::plan(feed, subscriptions, position).await? else {
            return Ok(None);
        };
        let Some(end) = deadline.filter(|_| replay.is_empty()) else {
            return Ok(Some(Content::Changes(replay)));
        };
        let joined = hub.join(Subscriber::new(subscriptions.clone(), None));
        let is_over = tokio::select! {
            _ = joined.subscriber.released() => false,
            () = sleep_until(end) => true,
            () = feed.closed() => true,
        };
        position = joined.position();
        deadline = deadline.filter(|_| !is_over);
    }
}

/// Describes the columns. A header has to be ASCII, so every other character is escaped.
fn schema(shape: &Shape) -> String {
    let mut columns = Map::new();
    for column in &shape.columns {
        let described = match column
            .type_name
            .strip_prefix('_')
            .or_else(|| Some(column.type_name.split_once("._")?.1))
        {
            Some(element) => json!({"type": element, "dims": 1}),
            None => json!({"type": column.type_name}),
        };
        columns.insert(column.name.clone(), described);
    }
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ b' '..=b'~') => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    json!(columns).to_string().encode_utf16().map(escape).collect()
}

fn with_headers(
    mut response: Response,
    headers: impl IntoIterator<Item = (&'static str, String)>,
) -> Response {
    for (name, value) in headers {
        response
            .headers_mut()
            .insert(name, HeaderValue::try_from(value).expect("the value is printable ASCII"));
    }
    response
}
