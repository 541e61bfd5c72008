//! The replication protocol's connection, which tokio-postgres does not speak: sign-in, simple
//! commands, and then frames in both directions.

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use fallible_iterator::FallibleIterator;
use futures::FutureExt;
use penstock_crds::{Problem, Reason};
use postgres_protocol::authentication::{md5_hash, sasl};
use postgres_protocol::message::backend::{ErrorFields, Message};
use postgres_protocol::message::frontend;
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio_postgres::config::ChannelBinding;

use super::probe::Backend;
use super::server::{Server, Settings};
use super::socket::Socket;
use crate::model::{Result, Side};
use crate::postgres::error::{ServerError, classify};
use crate::watchdog::watch;

pub enum Frame {
    CopyBoth,
    CopyData(Bytes),
    Warning(ServerError),
    Other(Message),
}

/// The reading half. An error from the server comes out as an error.
pub struct Frames {
    socket: ReadHalf<Socket>,
    buffer: BytesMut,
    backend: Backend,
}

impl Frames {
    /// One read takes up to this much.
    pub const GULP: usize = 512 << 10;

    /// Waits for bytes, takes whatever else is there, and returns how many that made.
    pub async fn read(&mut self) -> Result<usize> {
        self.buffer.reserve(Self::GULP);
        let first = watch(&self.backend, self.socket.read_buf(&mut self.buffer)).await;
        let first = first.map_err(|silence| self.broken(silence))?;
        let mut total = first.map_err(|error| self.broken(error))?;
        if total == 0 {
            return Err(self.broken("it closed the replication connection"));
        }
        // A failure is left to the next read, because these bytes may hold the server's reason for it.
        while total < Self::GULP
            && let Some(Ok(count @ 1..)) = self.socket.read_buf(&mut self.buffer).now_or_never()
        {
            total += count;
        }
        Ok(total)
    }

    /// The next frame that has been read whole.
    pub fn buffered(&mut self) -> Result<Option<Frame>> {
        let Some(&[tag, a, b, c, d]) = self.buffer.first_chunk() else { return Ok(None) };
        let length = (u32::from_be_bytes([a, b, c, d]) as usize).max(4) + 1;
        if self.buffer.len() < length {
            return Ok(None);
        }
        let mut frame = self.buffer.split_to(length);
        Ok(Some(match tag {
            b'W' => Frame::CopyBoth,
            b'd' => {
                frame.advance(5);
                Frame::CopyData(frame.freeze())
            }
            _ => match Message::parse(&mut frame).map_err(|error| self.broken(error))? {
                Some(Message::ErrorResponse(body)) => {
                    return Err(classify(
                        Side::Source,
                        self.backend.server.label(),
                        &fields(body.fields()),
                    ));
                }
                Some(Message::NoticeResponse(body)) => Frame::Warning(fields(body.fields())),
                Some(message) => Frame::Other(message),
                None => return Err(self.broken("it sent a truncated message")),
            },
        }))
    }

    async fn next(&mut self) -> Result<Frame> {
        loop {
            match self.buffered()? {
                Some(frame) => return Ok(frame),
                None => self.read().await?,
            };
        }
    }

    pub fn broken(&self, detail: impl std::fmt::Display) -> Problem {
        self.backend.server.unavailable(detail)
    }
}

fn fields(mut fields: ErrorFields) -> ServerError {
    let mut error = ServerError::default();
    while let Ok(Some(field)) = fields.next() {
        match field.type_() {
            b'C' => error.code = String::from_utf8_lossy(field.value_bytes()).into(),
            b'R' => error.routine = String::from_utf8_lossy(field.value_bytes()).into(),
            b'M' => error.message = String::from_utf8_lossy(field.value_bytes()).into(),
            _ => {}
        }
    }
    error
}

pub struct Replication {
    frames: Frames,
    writer: WriteHalf<Socket>,
}

impl Replication {
    pub async fn open(server: &Server, tag: &str, settings: Settings<'_>) -> Result<Self> {
        let opened = async {
            let (url, label) = (&server.url, server.label());
            let socket = Socket::open(url, &server.host, server.encrypted, &label).await?;
            let binding = socket
                .channel_binding
                .clone()
                .filter(|_| url.channel_binding != ChannelBinding::Disable);
            // Acknowledgements go out whether or not anybody hears them, so they are no sign of life.
            let backend = Backend::new(server, Default::default());
            let (socket, writer) = tokio::io::split(socket);
            let mut connection =
                Self { frames: Frames { socket, buffer: BytesMut::new(), backend }, writer };

            let mut parameters = vec![
                ("user", url.user.as_str()),
                ("database", &url.database),
                ("replication", "database"),
                ("application_name", tag),
                ("client_encoding", "UTF8"),
            ];
            parameters.extend(url.options.as_deref().map(|options| ("options", options)));
            connection.send(|out| frontend::startup_message(parameters, out)).await?;
            connection.authenticate(server, binding).await?;
            connection.finish_command().await?;
            let greeting = connection.command(&server.greeting(settings)).await?;
            connection.frames.backend.process =
                greeting.get(1).and_then(|id| id.parse().ok()).unwrap_or_default();
            server.confirm(greeting.first().map_or("", String::as_str)).map(|()| connection)
        };
        let opened = tokio::time::timeout(server.url.connect_timeout, opened).await;
        opened.map_err(|_| server.unavailable("it did not answer in time"))?
    }

    async fn authenticate(&mut self, server: &Server, binding: Option<Vec<u8>>) -> Result<()> {
        let refused = |detail: &dyn std::fmt::Display| {
            Reason::AuthenticationFailed.at(server.label(), detail)
        };
        let password = server.url.password.as_deref().unwrap_or_default().as_bytes();
        let must_bind = server.url.channel_binding == ChannelBinding::Require;
        // `proven` once the server has shown that it knows the password too.
        let (mut scram, mut proven) = (None::<sasl::ScramSha256>, false);
        loop {
            let Frame::Other(message) = self.frames.next().await? else { continue };
            match (message, &mut scram) {
                (Message::AuthenticationOk, Some(_)) if proven => return Ok(()),
                (Message::AuthenticationOk, None) if !must_bind => return Ok(()),
                (Message::AuthenticationCleartextPassword, None) if !must_bind => {
                    self.send(|out| frontend::password_message(password, out)).await?;
                }
                (Message::AuthenticationMd5Password(body), None) if !must_bind => {
                    let hash = md5_hash(server.user().as_bytes(), password, body.salt());
                    self.send(|out| frontend::password_message(hash.as_bytes(), out)).await?;
                }
                (Message::AuthenticationSasl(body), None) => {
                    let offered =
                        body.mechanisms().any(|name| Ok(name == sasl::SCRAM_SHA_256_PLUS));
                    let (mechanism, binding) =
                        match (binding.clone(), offered.map_err(|e| refused(&e))?) {
                            (Some(binding), true) => (
                                sasl::SCRAM_SHA_256_PLUS,
                                sasl::ChannelBinding::tls_server_end_point(binding),
                            ),
                            _ if must_bind => {
                                return Err(refused(&"the server does not offer channel binding"));
                            }
                            (Some(_), false) => {
                                (sasl::SCRAM_SHA_256, sasl::ChannelBinding::unrequested())
                            }
                            (None, _) => (sasl::SCRAM_SHA_256, sasl::ChannelBinding::unsupported()),
                        };
                    let scram = scram.insert(sasl::ScramSha256::new(password, binding));
                    self.send(|out| {
                        frontend::sasl_initial_response(mechanism, scram.message(), out)
                    })
                    .await?;
                }
                (Message::AuthenticationSaslContinue(body), Some(scram)) => {
                    scram.update(body.data()).map_err(|error| refused(&error))?;
                    self.send(|out| frontend::sasl_response(scram.message(), out)).await?;
                }
                (Message::AuthenticationSaslFinal(body), Some(scram)) => {
                    scram.finish(body.data()).map_err(|error| refused(&error))?;
                    proven = true;
                }
                _ => {
                    return Err(refused(
                        &"the server asks for a way of signing in that cannot be used",
                    ));
                }
            }
        }
    }

    /// Runs a command and returns the values of its result.
    pub async fn command(&mut self, text: &str) -> Result<Vec<String>> {
        self.send(|out| frontend::query(text, out)).await?;
        self.finish_command().await
    }

    async fn finish_command(&mut self) -> Result<Vec<String>> {
        let mut values = Vec::new();
        loop {
            match self.frames.next().await? {
                Frame::Other(Message::ReadyForQuery(_)) => return Ok(values),
                Frame::Other(Message::DataRow(row)) => {
                    let mut ranges = row.ranges();
                    while let Some(range) =
                        ranges.next().map_err(|error| self.frames.broken(error))?
                    {
                        values.push(
                            String::from_utf8_lossy(&row.buffer()[range.unwrap_or_default()])
                                .into(),
                        );
                    }
                }
                _ => {}
            }
        }
    }

    /// Runs a command that switches to streaming.
    pub async fn start(
        mut self,
        command: &str,
    ) -> Result<(Frames, impl AsyncWrite + Unpin + Send + use<>)> {
        self.send(|out| frontend::query(command, out)).await?;
        while !matches!(self.frames.next().await?, Frame::CopyBoth) {}
        Ok((self.frames, self.writer))
    }

    async fn send(&mut self, encode: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> Result<()> {
        let sent = async {
            let mut out = BytesMut::new();
            encode(&mut out)?;
            self.writer.write_all(&out).await?;
            self.writer.flush().await
        };
        sent.await.map_err(|error| self.frames.broken(error))
    }
}
