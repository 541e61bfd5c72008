//! A replication connection, which tokio-postgres does not support. This module signs in, runs simple
//! commands, and starts streaming.

use std::io;

use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use penstock_crds::Reason;
use postgres_protocol::authentication::{md5_hash, sasl};
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;
use tokio::io::{AsyncWrite, AsyncWriteExt, WriteHalf};
use tokio_postgres::config::ChannelBinding;

use super::address::Address;
use super::frames::{Frame, Frames};
use super::probe::Backend;
use super::server::{Server, Settings};
use super::socket::Socket;
use crate::model::Result;

pub struct Replication {
    frames: Frames,
    writer: WriteHalf<Socket>,
}

impl Replication {
    pub async fn open(
        server: &Server,
        application_name: &str,
        settings: Settings<'_>,
    ) -> Result<Self> {
        server
            .address
            .within_timeout(async {
                let mut connection = Self::sign_in(&server.address, application_name).await?;
                let row = connection.command(&server.setup_query(settings)).await?;
                let identity = row.first().map_or("", String::as_str);
                let process = row.get(1).and_then(|id| id.parse().ok());
                connection.frames.backend.process = process.unwrap_or_default();
                server.check_identity(identity)?;
                Ok(connection)
            })
            .await
    }

    async fn sign_in(address: &Address, application_name: &str) -> Result<Self> {
        let url = &address.url;
        let socket = address.open_socket().await?;
        let binding = match url.channel_binding {
            ChannelBinding::Disable => None,
            _ => socket.channel_binding.clone(),
        };
        // The watchdog gets a traffic counter that never grows. Acknowledgements are sent whether or
        // not the server receives them, so this connection's traffic is no sign of life.
        let backend = Backend::new(address, Default::default());
        let (reader, writer) = tokio::io::split(socket);
        let mut connection = Self { frames: Frames::new(reader, backend), writer };

        let mut parameters = vec![
            ("user", url.user.as_str()),
            ("database", &url.database),
            ("replication", "database"),
            ("application_name", application_name),
            ("client_encoding", "UTF8"),
        ];
        if let Some(options) = &url.options {
            parameters.push(("options", options));
        }
        connection.send(|out| frontend::startup_message(parameters, out)).await?;
        connection.authenticate(address, binding).await?;
        connection.finish_command().await?;
        Ok(connection)
    }

    async fn authenticate(&mut self, address: &Address, binding: Option<Vec<u8>>) -> Result<()> {
        let refused = |detail: &dyn std::fmt::Display| {
            Reason::AuthenticationFailed.at(address.label(), detail)
        };
        let password = address.url.password.as_deref().unwrap_or_default().as_bytes();
        let must_bind = address.url.channel_binding == ChannelBinding::Require;
        let mut scram: Option<sasl::ScramSha256> = None;
        // A SCRAM exchange is complete only once the server has proved that it knows the password too.
        let mut is_server_verified = false;
        loop {
            let Frame::Other(message) = self.frames.next().await? else { continue };
            match (message, &mut scram) {
                (Message::AuthenticationOk, Some(_)) if is_server_verified => return Ok(()),
                (Message::AuthenticationOk, None) if !must_bind => return Ok(()),
                (Message::AuthenticationCleartextPassword, None) if !must_bind => {
                    self.send(|out| frontend::password_message(password, out)).await?;
                }
                (Message::AuthenticationMd5Password(body), None) if !must_bind => {
                    let hash = md5_hash(address.url.user.as_bytes(), password, body.salt());
                    self.send(|out| frontend::password_message(hash.as_bytes(), out)).await?;
                }
                (Message::AuthenticationSasl(body), None) => {
                    let offers_binding = body
                        .mechanisms()
                        .any(|name| Ok(name == sasl::SCRAM_SHA_256_PLUS))
                        .map_err(|error| refused(&error))?;
                    if must_bind && !(offers_binding && binding.is_some()) {
                        return Err(refused(&"the server does not offer channel binding"));
                    }
                    let (mechanism, binding) = scram_mechanism(binding.clone(), offers_binding);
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
                    is_server_verified = true;
                }
                _ => {
                    return Err(refused(
                        &"the server asks for an authentication method that Penstock does not support or that channel_binding rules out",
                    ));
                }
            }
        }
    }

    /// Runs a command, and returns the values of all its rows as one list. NULL becomes an empty string.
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
                        let value = &row.buffer()[range.unwrap_or_default()];
                        values.push(String::from_utf8_lossy(value).into());
                    }
                }
                _ => {}
            }
        }
    }

    /// Runs a command that starts streaming, and returns the reading and writing halves of the connection.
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

/// Chooses SCRAM with channel binding if both ends can use it. Otherwise the server is told which end
/// could not, so that it can detect a downgrade.
fn scram_mechanism(
    binding: Option<Vec<u8>>,
    server_offers_binding: bool,
) -> (&'static str, sasl::ChannelBinding) {
    match binding {
        Some(binding) if server_offers_binding => {
            (sasl::SCRAM_SHA_256_PLUS, sasl::ChannelBinding::tls_server_end_point(binding))
        }
        Some(_) => (sasl::SCRAM_SHA_256, sasl::ChannelBinding::unrequested()),
        None => (sasl::SCRAM_SHA_256, sasl::ChannelBinding::unsupported()),
    }
}
