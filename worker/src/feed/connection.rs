//! Serves one client's connection: HTTP requests, until one of them is answered with a stream of events.

use std::cell::Cell;
use std::convert::Infallible;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::header::CONTENT_TYPE;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use socket2::SockRef;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Notify;

use super::budget::Claim;
use super::http::handle;
use super::outbox::PATIENCE;
use super::refusal::Refusal;
use super::request::MAX_HEAD_BYTES;
use super::response::{Body, EVENT_STREAM, Response, refuse};
use super::state::Feed;

/// A connection may wait this long for its next request. It is longer than the usual proxy keeps an idle one.
const IDLE_TIMEOUT: Duration = Duration::from_secs(75);
/// By default, the kernel would keep megabytes for a client that does not read.
const SEND_BUFFER_BYTES: usize = 64 << 10;

/// `feed` is the refusal for every request, if the Feed's spec cannot be run.
pub async fn serve_connection(
    mut socket: TcpStream,
    feed: Result<Rc<Feed>, Refusal>,
    [_counted, buffers]: [Claim; 2],
) {
    let _ = socket.set_nodelay(true);
    let _ = SockRef::from(&socket).set_send_buffer_size(SEND_BUFFER_BYTES);
    #[cfg(target_os = "linux")]
    let _ = SockRef::from(&socket).set_tcp_user_timeout(Some(3 * PATIENCE));
    let cut = Rc::new(Notify::new());
    let serving = async {
        // The HTTP server's buffers are twice the size of all else that a stream needs, so they go before it begins.
        let Some(events) = Box::pin(answer_requests(&mut socket, feed, &cut)).await else {
            return Ok(());
        };
        drop(buffers);
        send_events(&mut socket, events).await
    };
    tokio::select! {
        _ = serving => {}
        () = cut.notified() => {}
    }
}

/// Returns the first stream of events, with its head sent. Its body ends with the connection.
async fn answer_requests(
    socket: &mut TcpStream,
    feed: Result<Rc<Feed>, Refusal>,
    cut: &Rc<Notify>,
) -> Option<Body> {
    let (stream, has_stream) = (Cell::new(None), Notify::new());
    let service = service_fn(|request| async {
        let response = match feed.clone() {
            Ok(feed) => Box::pin(handle(feed, cut.clone(), request)).await,
            Err(refusal) => refuse(&refusal),
        };
        if response.headers()[CONTENT_TYPE] != EVENT_STREAM {
            return Ok::<_, Infallible>(response);
        }
        stream.set(Some(response));
        has_stream.notify_one();
        std::future::pending().await
    });
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
    tokio::select! {
        _ = server.serve_connection(TokioIo::new(&mut *socket), service) => {}
        () = has_stream.notified() => {}
    }
    let response = stream.take()?;
    socket.write_all(&head(&response)).await.ok()?;
    Some(response.into_body())
}

fn head(response: &Response) -> Vec<u8> {
    let mut head = b"HTTP/1.1 200 OK\r\nconnection: close\r\n".to_vec();
    for (name, value) in response.headers() {
        head.extend([name.as_ref(), b": ".as_slice(), value.as_bytes(), b"\r\n"].concat());
    }
    head.extend(b"\r\n");
    head
}

async fn send_events(socket: &mut TcpStream, mut events: Body) -> io::Result<()> {
    let mut byte = [0];
    loop {
        tokio::select! {
            biased;
            frame = events.frame() => match frame.and_then(|frame| frame.ok()?.into_data().ok()) {
                Some(bytes) => socket.write_all(&bytes).await?,
                None => return Ok(()),
            },
            // A client has nothing more to send, so it has gone.
            _ = socket.read(&mut byte) => return Ok(()),
        }
    }
}
