//! Whole rows as the input of COPY.

use bytes::{BufMut, Bytes};

use crate::model::{Encoding, Row, put_line};

const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const TRAILER: &[u8] = b"\xff\xff";

/// The server starts on one message while the next is being written.
const MESSAGE: usize = 64 << 10;

pub fn messages(rows: &[Row], width: usize, encoding: Encoding) -> impl Iterator<Item = Bytes> {
    let mut rows = rows.iter().peekable();
    let body = std::iter::from_fn(move || {
        rows.peek()?;
        let mut message = Vec::with_capacity(MESSAGE + MESSAGE / 8);
        while let Some(row) = rows.next_if(|_| message.len() < MESSAGE) {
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
