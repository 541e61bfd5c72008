//! Reads the server's messages from a replication connection.

use bytes::{Buf, Bytes, BytesMut};
use fallible_iterator::FallibleIterator;
use futures::FutureExt;
use penstock_crds::Problem;
use postgres_protocol::message::backend::{ErrorFields, Message};
use tokio::io::{AsyncReadExt, ReadHalf};

use super::probe::Backend;
use super::socket::Socket;
use crate::model::{Result, Side};
use crate::postgres::error::{ServerError, classify};
use crate::watchdog::watch;

/// Each frame starts with a tag byte and a four-byte length. The length counts itself, but not the tag.
const HEADER_BYTES: usize = 5;

pub enum Frame {
    /// The server has switched to streaming.
    CopyBoth,
    /// One message of the stream.
    CopyData(Bytes),
    Warning(ServerError),
    Other(Message),
}

/// The reading half of a replication connection. An error from the server is returned as an error.
pub struct Frames {
    socket: ReadHalf<Socket>,
    buffer: BytesMut,
    pub(super) backend: Backend,
}

impl Frames {
    /// A read stops gathering bytes once it has this many.
    const MAX_READ_BYTES: usize = 512 << 10;

    pub(super) fn new(socket: ReadHalf<Socket>, backend: Backend) -> Self {
        Self { socket, buffer: BytesMut::new(), backend }
    }

    /// Waits for bytes, buffers any more that have already arrived, and returns how many it read.
    pub async fn read(&mut self) -> Result<usize> {
        self.buffer.reserve(Self::MAX_READ_BYTES);
        let first = watch(&self.backend, self.socket.read_buf(&mut self.buffer)).await;
        let first = first.map_err(|silence| self.broken(silence))?;
        let mut total = first.map_err(|error| self.broken(error))?;
        if total == 0 {
            return Err(self.broken("the server closed the replication connection"));
        }
        while total < Self::MAX_READ_BYTES {
            match self.socket.read_buf(&mut self.buffer).now_or_never() {
                Some(Ok(count @ 1..)) => total += count,
                // A failure is left to the next read, because the buffer may have the server's reason for it.
                _ => break,
            }
        }
        Ok(total)
    }

    /// Returns the next frame, if the whole of it is in the buffer.
    pub fn buffered(&mut self) -> Result<Option<Frame>> {
        let Some(&[tag, ref length @ ..]) = self.buffer.first_chunk::<HEADER_BYTES>() else {
            return Ok(None);
        };
        let size = (1 + u32::from_be_bytes(*length) as usize).max(HEADER_BYTES);
        if self.buffer.len() < size {
            return Ok(None);
        }
        let mut bytes = self.buffer.split_to(size);
        let frame = match tag {
            b'W' => Frame::CopyBoth,
            b'd' => {
                bytes.advance(HEADER_BYTES);
                Frame::CopyData(bytes.freeze())
            }
            _ => self.parse(bytes)?,
        };
        Ok(Some(frame))
    }

    fn parse(&self, mut bytes: BytesMut) -> Result<Frame> {
        match Message::parse(&mut bytes).map_err(|error| self.broken(error))? {
            Some(Message::ErrorResponse(body)) => {
                let error = server_error(body.fields());
                Err(classify(Side::Source, self.backend.address.label(), &error))
            }
            Some(Message::NoticeResponse(body)) => Ok(Frame::Warning(server_error(body.fields()))),
            Some(message) => Ok(Frame::Other(message)),
            None => Err(self.broken("the server sent a truncated message")),
        }
    }

    /// Waits for the next frame.
    pub(super) async fn next(&mut self) -> Result<Frame> {
        loop {
            if let Some(frame) = self.buffered()? {
                return Ok(frame);
            }
            self.read().await?;
        }
    }

    pub(super) fn broken(&self, detail: impl std::fmt::Display) -> Problem {
        self.backend.address.unavailable(detail)
    }
}

fn server_error(mut fields: ErrorFields) -> ServerError {
    let mut error = ServerError::default();
    while let Ok(Some(field)) = fields.next() {
        let value = || String::from_utf8_lossy(field.value_bytes()).into();
        match field.type_() {
            b'C' => error.code = value(),
            b'R' => error.routine = value(),
            b'M' => error.message = value(),
            _ => {}
        }
    }
    error
}
