//! One way to reach a server, and how to sign in to it for SQL.

use std::error::Error;
use std::fmt::Display;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use penstock_crds::{Problem, Reason};
use tokio::time::timeout;
use tokio_postgres::config::{SslMode, SslNegotiation};
use tokio_postgres::{Client, Config};

use super::driver::Driver;
use super::socket::{Negotiated, Socket};
use super::url::{Host, Url};
use crate::model::Result;
use crate::postgres::error::explain;

/// One of a URL's hosts, with or without TLS.
#[derive(Clone)]
pub struct Address {
    pub url: Url,
    pub host: Host,
    pub encrypted: bool,
}

/// A connection that has signed in, and on which nothing has been set.
pub struct SignedIn {
    pub client: Client,
    /// Counts the bytes that the connection has read and written.
    pub traffic: Arc<AtomicU64>,
    pub driver: Driver,
}

impl Address {
    /// Names the side, the server and the database in messages.
    pub fn label(&self) -> String {
        format!("{} {}:{}/{}", self.url.side, self.host.name, self.host.port, self.url.database)
    }

    pub fn unavailable(&self, detail: impl Display) -> Problem {
        self.url.side.unavailable().at(self.label(), detail)
    }

    pub async fn open_socket(&self) -> Result<Socket> {
        Socket::open(&self.url, &self.host, self.encrypted, &self.label()).await
    }

    /// Gives `connecting` as long as the URL's `connect_timeout` allows.
    pub async fn within_timeout<T>(
        &self,
        connecting: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let connected = timeout(self.url.connect_timeout, connecting).await;
        connected.map_err(|_| self.unavailable("the server did not answer in time"))?
    }

    pub async fn sign_in(&self, application_name: &str) -> Result<SignedIn> {
        self.within_timeout(async {
            let socket = self.open_socket().await?;
            let traffic = socket.traffic.clone();
            let config = self.driver_config(application_name);
            let connected = config.connect_raw(socket, Negotiated).await;
            let (client, connection) = connected.map_err(|error| self.explain_refusal(error))?;
            Ok(SignedIn { client, traffic, driver: Driver::spawn(connection) })
        })
        .await
    }

    fn driver_config(&self, application_name: &str) -> Config {
        let url = &self.url;
        let mut config = Config::new();
        config
            .user(&url.user)
            .dbname(&url.database)
            .application_name(application_name)
            .channel_binding(url.channel_binding);
        // The socket has negotiated TLS already, so the driver must not ask for it again.
        config.ssl_mode(if self.encrypted { SslMode::Require } else { SslMode::Disable });
        config.ssl_negotiation(SslNegotiation::Direct);
        if let Some(password) = &url.password {
            config.password(password);
        }
        if let Some(options) = &url.options {
            config.options(options);
        }
        config
    }

    fn explain_refusal(&self, error: tokio_postgres::Error) -> Problem {
        if let Some(cause) = error.source() {
            match cause.downcast_ref::<io::Error>() {
                Some(io) if io.kind() == io::ErrorKind::InvalidData => {
                    return Reason::TlsFailed.at(self.label(), io);
                }
                // The driver itself gave up, for lack of a password or of channel binding.
                None if error.code().is_none() => {
                    return Reason::AuthenticationFailed.at(self.label(), cause);
                }
                _ => {}
            }
        }
        explain(self.url.side, self.label(), &error.into())
    }
}
