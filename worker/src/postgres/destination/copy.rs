//! Encodes whole rows as the input of COPY FROM STDIN.

use bytes::{BufMut, Bytes};

use crate::model::{Encoding, Row, put_line};

/// The header and the trailer enclose the rows of a binary COPY.
const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const TRAILER: &[u8] = b"\xff\xff";

/// Rows are sent in messages of about this size, so that the server works on one while the next is built.
const MESSAGE_BYTES: usize = 64 << 10;

pub fn messages(rows: &[Row], width: usize, encoding: Encoding) -> impl Iterator<Item = Bytes> {
    let mut rows = rows.iter().peekable();
    let body = std::iter::from_fn(move || {
        rows.peek()?;
        let mut message = Vec::with_capacity(MESSAGE_BYTES + MESSAGE_BYTES / 8);
        while message.len() < MESSAGE_BYTES {
            let Some(row) = rows.next() else { break };
            match encoding {
                Encoding::Native => {
                    message.put_i16(width as i16);
                    message.put_slice(row.packed());
                }
                Encoding::Text => put_line(row.cells(), &mut message),
            }
        }
        Some(message.into())
    });
    let framing = move |bytes| (encoding == Encoding::Native).then(|| Bytes::from_static(bytes));
    framing(HEADER).into_iter().chain(body).chain(framing(TRAILER))
}
