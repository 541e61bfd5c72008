//! Answers one request: its route, its token, and the answers that browsers need across origins.

use std::rc::Rc;

use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, AUTHORIZATION, HeaderValue, ORIGIN,
    VARY,
};
use hyper::{Method, Request, StatusCode};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::outbox::{Outbox, PATIENCE};
use super::refusal::Refusal;
use super::request::{MAX_BODY_BYTES, Query, parse_body};
use super::response::{Body, Response, refuse, respond};
use super::state::Feed;
use super::{electric, events};

pub async fn handle(feed: Rc<Feed>, cut: Rc<Notify>, request: Request<Incoming>) -> Response {
    let spec = feed.hub.spec();
    let is_allowed = |origin: &&HeaderValue| {
        spec.allowed_origins.iter().flatten().any(|allowed| allowed == "*" || allowed == *origin)
    };
    let origin = request.headers().get(ORIGIN).filter(is_allowed).cloned();
    let mut response = route(&feed, cut, request).await.unwrap_or_else(|refusal| {
        feed.metrics.refusals.get_or_create(&[("error", refusal.error)]).inc();
        refuse(&refusal)
    });
    let headers = response.headers_mut();
    headers.insert(VARY, HeaderValue::from_static("origin"));
    if let Some(origin) = origin {
        headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(
            ACCESS_CONTROL_EXPOSE_HEADERS,
            HeaderValue::from_static(electric::EXPOSED_HEADERS),
        );
    }
    response
}

enum Route {
    Shape(String),
    Stream,
    Electric,
}

async fn route(
    feed: &Rc<Feed>,
    cut: Rc<Notify>,
    request: Request<Incoming>,
) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    let route = match (&head.method, head.uri.path()) {
        (&Method::OPTIONS, _) => return Ok(preflight()),
        (&Method::GET, "/readyz") => return Ok(readiness(feed)),
        (&Method::GET, "/v1/shape") => Route::Electric,
        (&Method::POST, "/v1/stream") => Route::Stream,
        (&Method::GET, path) if let Some(name) = path.strip_prefix("/v1/shapes/") => {
            Route::Shape(name.into())
        }
        _ => {
            return Err(Refusal::not_found(
                "Use GET /v1/shapes/NAME, POST /v1/stream or GET /v1/shape.",
            ));
        }
    };
    if !feed.budget.has_room_for_stream() {
        return Err(Refusal::overloaded());
    }
    let mut query = Query::parse(head.uri.query().unwrap_or_default())?;
    let header = |name: &str| head.headers.get(name).and_then(|value| value.to_str().ok());
    let bearer = header(AUTHORIZATION.as_str())
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let (query_token, query_id) = (query.take("access_token"), query.take("last_event_id"));
    let identity =
        feed.auth.verify(bearer.map(|(_, token)| token.trim()).or(query_token.as_deref())).await?;
    // An EventSource reconnects to the same URL, so the header has the later id.
    let last_event_id = header("last-event-id").or(query_id.as_deref());

    let outbox = Outbox::new(cut, feed.budget.clone());
    let wanted = match route {
        Route::Electric => return electric::poll(feed.clone(), outbox, query, identity).await,
        Route::Shape(name) => vec![query.into_wanted(name)],
        Route::Stream => {
            let body = timeout(PATIENCE, Limited::new(body, MAX_BODY_BYTES).collect())
                .await
                .ok()
                .and_then(Result::ok);
            parse_body(
                &body
                    .ok_or_else(|| {
                        Refusal::bad_request("The body is larger than 16 KiB, or did not arrive.")
                    })?
                    .to_bytes(),
            )?
        }
    };
    events::open(feed.clone(), outbox, wanted, identity, last_event_id).await
}

fn preflight() -> Response {
    let mut response = respond(StatusCode::NO_CONTENT, "text/plain", Body::Whole(None));
    let headers = response.headers_mut();
    headers.insert(ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST"));
    headers.insert(
        ACCESS_CONTROL_ALLOW_HEADERS,
        HeaderValue::from_static("authorization, content-type, last-event-id, cache-control"),
    );
    headers.insert(ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("3600"));
    response
}

/// A replica stays ready if it loses its database. The others lose it too, and a 503 tells a client more than no answer.
fn readiness(feed: &Feed) -> Response {
    let status =
        if feed.hub.epoch() > 0 { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    respond(status, "text/plain", Body::whole(status.canonical_reason().unwrap_or_default()))
}
