//! A socket to one host, with TLS already negotiated. SQL and replication connections both use it.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{self, Context, Poll};
use std::time::Duration;

use penstock_crds::Reason;
use rustls::pki_types::ServerName;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::{TcpStream, UnixStream};
use tokio_postgres::tls::{ChannelBinding, TlsConnect, TlsStream};

use super::tls;
use super::url::{Host, Url};
use crate::model::Result;

pub const NO_TLS: &str = "the server does not offer TLS";

trait Io: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Io for T {}

pub struct Socket {
    io: Box<dyn Io>,
    /// The hash of the server's certificate, which ties SCRAM authentication to this TLS connection.
    pub channel_binding: Option<Vec<u8>>,
    /// Counts the bytes that have been read and written.
    pub traffic: Arc<AtomicU64>,
}

impl Socket {
    pub fn new(io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> Self {
        Self { io: Box::new(io), channel_binding: None, traffic: Arc::default() }
    }

    /// `label` names the server in errors.
    pub async fn open(url: &Url, host: &Host, encrypted: bool, label: &str) -> Result<Self> {
        let unavailable = |error: io::Error| url.side.unavailable().at(label, error);
        if host.is_socket() {
            let path = format!("{}/.s.PGSQL.{}", host.name, host.port);
            return Ok(Self::new(UnixStream::connect(path).await.map_err(unavailable)?));
        }
        let mut tcp = connect(host).await.map_err(unavailable)?;
        if !encrypted {
            return Ok(Self::new(tcp));
        }

        let failed = |detail: String| Reason::TlsFailed.at(label, detail);
        let config = tls::config(url).map_err(failed)?;
        let name =
            ServerName::try_from(host.name.clone()).map_err(|error| failed(error.to_string()))?;
        let mut request = bytes::BytesMut::new();
        postgres_protocol::message::frontend::ssl_request(&mut request);
        tcp.write_all(&request).await.map_err(unavailable)?;
        match tcp.read_u8().await.map_err(unavailable)? {
            b'S' => {}
            b'N' => return Err(failed(NO_TLS.into())),
            _ => {
                return Err(url
                    .side
                    .unavailable()
                    .at(label, "the server has too many connections, or is not PostgreSQL (the URL of a MySQL or MariaDB server starts with mysql://)"));
            }
        }
        match tokio_rustls::TlsConnector::from(Arc::new(config)).connect(name, tcp).await {
            Ok(stream) => {
                let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
                let channel_binding = certificate.and_then(tls::channel_binding);
                Ok(Self { channel_binding, ..Self::new(stream) })
            }
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                Err(failed(error.to_string()))
            }
            Err(error) => Err(unavailable(error)),
        }
    }
}

/// Opens a TCP connection with keepalives, so that it ends if the host vanishes.
async fn connect(host: &Host) -> io::Result<TcpStream> {
    let tcp = match host.address {
        Some(address) => TcpStream::connect((address, host.port)).await?,
        None => TcpStream::connect((host.name.as_str(), host.port)).await?,
    };
    tcp.set_nodelay(true)?;
    let keepalive = TcpKeepalive::new()
        .with_time(Duration::from_secs(15))
        .with_interval(Duration::from_secs(5));
    SockRef::from(&tcp).set_tcp_keepalive(&keepalive)?;
    Ok(tcp)
}

/// A TLS connector for tokio-postgres that does nothing, because [`Socket::open`] did the handshake.
pub struct Negotiated;

impl TlsConnect<Socket> for Negotiated {
    type Stream = Socket;
    type Error = Infallible;
    type Future = Ready<std::result::Result<Socket, Infallible>>;

    fn connect(self, socket: Socket) -> Self::Future {
        ready(Ok(socket))
    }
}

impl TlsStream for Socket {
    fn channel_binding(&self) -> ChannelBinding {
        self.channel_binding
            .clone()
            .map_or_else(ChannelBinding::none, ChannelBinding::tls_server_end_point)
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        task::ready!(Pin::new(&mut self.io).poll_read(cx, buffer))?;
        self.traffic.fetch_add((buffer.filled().len() - before) as u64, Ordering::Relaxed);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = task::ready!(Pin::new(&mut self.io).poll_write(cx, bytes))?;
        self.traffic.fetch_add(written as u64, Ordering::Relaxed);
        Poll::Ready(Ok(written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
