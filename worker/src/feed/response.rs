//! The responses that a Feed sends.

use std::convert::Infallible;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::StatusCode;
use hyper::body::{Frame, SizeHint};
use hyper::header::{
    CACHE_CONTROL, CONNECTION, CONTENT_TYPE, HeaderValue, RETRY_AFTER, WWW_AUTHENTICATE,
    X_CONTENT_TYPE_OPTIONS,
};
use serde_json::json;
use tokio::task::{AbortHandle, spawn_local};

use super::outbox::Outbox;
use super::refusal::Refusal;

pub type Response = hyper::Response<Body>;

pub const EVENT_STREAM: &str = "text/event-stream";
pub const JSON: &str = "application/json";

pub enum Body {
    Whole(Option<Bytes>),
    /// A task fills the outbox, for as long as the client is there.
    Streamed(Rc<Outbox>, AbortHandle),
}

impl Body {
    pub fn whole(bytes: impl Into<Bytes>) -> Self {
        Self::Whole(Some(bytes.into()))
    }

    pub fn streamed(outbox: Rc<Outbox>, fill: impl Future<Output = ()> + 'static) -> Self {
        Self::Streamed(outbox, spawn_local(fill).abort_handle())
    }
}

impl Drop for Body {
    fn drop(&mut self) {
        if let Self::Streamed(_, task) = self {
            task.abort();
        }
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let bytes = match &mut *self {
            Self::Whole(bytes) => Poll::Ready(bytes.take()),
            Self::Streamed(outbox, _) => outbox.poll_frame(context),
        };
        bytes.map(|bytes| bytes.map(|bytes| Ok(Frame::data(bytes))))
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.as_ref().map_or(0, Bytes::len) as u64),
            Self::Streamed(..) => SizeHint::new(),
        }
    }
}

/// No proxy may keep, compress or hold back a response: it is one user's, and may never end.
pub fn respond(status: StatusCode, content_type: &'static str, body: Body) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store, no-transform"));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

pub fn refuse(refusal: &Refusal) -> Response {
    let body = json!({"error": refusal.error, "message": refusal.message});
    let mut response = respond(refusal.status, JSON, Body::whole(body.to_string()));
    let headers = response.headers_mut();
    if refusal.is_temporary() {
        // The clients come back at different times, and perhaps to another replica.
        headers.insert(RETRY_AFTER, fastrand::u16(1..=3).into());
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
    } else if refusal.status == StatusCode::UNAUTHORIZED {
        headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}
