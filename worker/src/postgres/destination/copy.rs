//! Sends whole rows with COPY FROM STDIN.

use std::pin::pin;

use bytes::{BufMut, Bytes};
use futures::SinkExt;

use crate::model::{Cell, Encoding, Row, put_line};
use crate::postgres::connect::{Reply, Session};

/// The header and the trailer enclose the rows of a binary COPY.
const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const TRAILER: &[u8] = b"\xff\xff";

/// Rows are sent in messages of about this size, so that the server works on one while the next is built.
const MESSAGE_BYTES: usize = 64 << 10;

/// `sql` is the COPY statement, for rows of `width` cells. A row in text may be followed by a `constant`.
pub async fn send(
    session: &Session,
    sql: &str,
    rows: &[Row],
    width: usize,
    encoding: Encoding,
    constant: Option<&str>,
) -> Reply<u64> {
    let statement = session.prepared(sql).await?;
    let copied = session.call(async |client| {
        let mut sink = pin!(client.copy_in(&statement).await?);
        for message in messages(rows, width, encoding, constant) {
            sink.feed(message).await?;
        }
        sink.finish().await
    });
    copied.await
}

fn messages(
    rows: &[Row],
    width: usize,
    encoding: Encoding,
    constant: Option<&str>,
) -> impl Iterator<Item = Bytes> {
    let mut rows = rows.iter().peekable();
    let body = std::iter::from_fn(move || {
        rows.peek()?;
        let mut message = Vec::with_capacity(MESSAGE_BYTES + MESSAGE_BYTES / 8);
        while message.len() < MESSAGE_BYTES {
            let Some(row) = rows.next() else { break };
            if encoding == Encoding::Text {
                put_line(
                    row.cells().chain(constant.map(|text| Cell::Value(text.as_bytes()))),
                    &mut message,
                );
                continue;
            }
            message.put_i16(width as i16);
            if row.weight() >= MESSAGE_BYTES {
                return Some([message.into(), row.clone().into_packed()]);
            }
            message.put_slice(row.packed());
        }
        Some([message.into(), Bytes::new()])
    });
    let framing = move |bytes| (encoding == Encoding::Native).then(|| Bytes::from_static(bytes));
    framing(HEADER).into_iter().chain(body.flatten().flat_map(slices)).chain(framing(TRAILER))
}

/// The driver copies each message, so a very large row is sent in parts.
fn slices(mut bytes: Bytes) -> impl Iterator<Item = Bytes> {
    std::iter::from_fn(move || {
        let length = bytes.len().min(2 * MESSAGE_BYTES);
        (length > 0).then(|| bytes.split_to(length))
    })
}
