//! A TCP proxy on loopback between the worker and a server, which can delay, hold and cut
//! connections.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, Weak};
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

/// Bytes are picked up this often, so that a relay costs little of the CPU that is being measured.
const TICK: Duration = Duration::from_millis(1);
const READ_SIZE: usize = 1 << 20;
const READS_IN_FLIGHT: usize = 16;

/// PostgreSQL's CopyBothResponse message, which starts a replication stream.
const COPY_BOTH: &[u8] = b"W\0\0\0\x07\0\0\0";

/// Clients connect to `port` in place of the server.
pub struct Relay {
    pub port: u16,
    connections: Mutex<Vec<Weak<Connection>>>,
    cuts_a_commit: AtomicBool,
    gathers_stream_start: AtomicBool,
}

struct Connection {
    client: TcpStream,
    server: TcpStream,
    is_held: AtomicBool,
    is_stream: AtomicBool,
}

/// Bytes that were read from one side, and the time at which they reach the other.
type Packet = (Instant, Vec<u8>);

/// Connections on which nothing arrives, not even the news that the other side has closed.
pub struct Held(Vec<Arc<Connection>>);

impl Relay {
    /// Forwards connections to a port of this machine, adding `delay` in each direction.
    pub fn to(server: u16, delay: Duration) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let relay = Arc::new(Self {
            port,
            connections: Mutex::default(),
            cuts_a_commit: false.into(),
            gathers_stream_start: false.into(),
        });
        let shared = relay.clone();
        spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", server)) else { continue };
                let connection = Arc::new(Connection {
                    client,
                    server,
                    is_held: false.into(),
                    is_stream: false.into(),
                });
                shared.connections.lock().unwrap().push(Arc::downgrade(&connection));
                shared.carry(&connection, &connection.client, &connection.server, delay);
                shared.carry(&connection, &connection.server, &connection.client, delay);
            }
        });
        relay
    }

    /// Holds every open connection. New connections are not affected.
    pub fn hold(&self) -> Held {
        self.hold_each(|_| true)
    }

    /// Holds only the connection that was opened last.
    pub fn hold_newest(&self) -> Held {
        let newest = self.connections.lock().unwrap().iter().rev().find_map(Weak::upgrade).unwrap();
        self.hold_each(|connection| Arc::ptr_eq(connection, &newest))
    }

    /// Holds only the connections that carry a PostgreSQL stream.
    pub fn hold_streams(&self) -> Held {
        self.hold_each(|connection| connection.is_stream.load(SeqCst))
    }

    fn hold_each(&self, is_chosen: impl Fn(&Arc<Connection>) -> bool) -> Held {
        let connections = self.connections.lock().unwrap();
        let connections =
            Vec::from_iter(connections.iter().filter_map(Weak::upgrade).filter(is_chosen));
        for connection in &connections {
            connection.is_held.store(true, SeqCst);
        }
        Held(connections)
    }

    /// The start of a PostgreSQL stream will arrive in one piece with what follows it.
    pub fn gather_stream_start(&self) {
        self.gathers_stream_start.store(true, SeqCst);
    }

    /// The server will get the next COMMIT, but its client will get no reply. This needs a
    /// connection without TLS.
    pub fn cut_a_commit(&self) {
        self.cuts_a_commit.store(true, SeqCst);
    }

    pub fn has_cut_the_commit(&self) -> bool {
        !self.cuts_a_commit.load(SeqCst)
    }

    /// Starts the two threads that forward one direction of a connection.
    fn carry(
        self: &Arc<Self>,
        connection: &Arc<Connection>,
        from: &TcpStream,
        to: &TcpStream,
        delay: Duration,
    ) {
        let from = from.try_clone().unwrap();
        let mut to = to.try_clone().unwrap();
        let (sender, receiver) = sync_channel(READS_IN_FLIGHT);
        let relay = self.clone();
        spawn(move || relay.read_packets(from, sender, delay));
        let relay = self.clone();
        let connection = connection.clone();
        spawn(move || {
            let _ = relay.write_packets(&connection, &receiver, &mut to);
            connection.await_release();
            let _ = to.shutdown(Shutdown::Both);
        });
    }

    fn read_packets(&self, mut from: TcpStream, sender: SyncSender<Packet>, delay: Duration) {
        let mut buffer = vec![0; READ_SIZE];
        while let Ok(mut count @ 1..) = from.read(&mut buffer) {
            if self.gathers_stream_start.load(SeqCst) && buffer[..count] == *COPY_BOTH {
                sleep(Duration::from_millis(500));
                count += from.read(&mut buffer[count..]).unwrap_or(0);
            }
            if sender.send((Instant::now() + delay, buffer[..count].to_vec())).is_err() {
                break;
            }
            sleep(TICK);
        }
    }

    fn write_packets(
        &self,
        connection: &Connection,
        packets: &Receiver<Packet>,
        to: &mut TcpStream,
    ) -> io::Result<()> {
        to.set_nodelay(true)?;
        for (arrival, bytes) in packets {
            sleep(arrival - Instant::now());
            connection.await_release();
            connection.is_stream.fetch_or(bytes.starts_with(COPY_BOTH), SeqCst);
            if !self.has_cut_the_commit() && is_commit(&bytes) {
                self.cuts_a_commit.store(false, SeqCst);
                // Closing both directions could close the server's side before the COMMIT is there.
                connection.client.shutdown(Shutdown::Write)?;
            }
            to.write_all(&bytes)?;
        }
        Ok(())
    }
}

/// Recognises MySQL's COMMIT request, or PostgreSQL's reply to one.
fn is_commit(bytes: &[u8]) -> bool {
    bytes.ends_with(b"COMMIT") || bytes.windows(8).any(|text| text == b"\x0bCOMMIT\0")
}

impl Connection {
    fn await_release(&self) {
        while self.is_held.load(SeqCst) {
            sleep(TICK * 10);
        }
    }
}

impl Held {
    pub fn release(self) {
        for connection in &self.0 {
            connection.is_held.store(false, SeqCst);
        }
    }

    pub fn cut(self) {
        for end in self.0.iter().flat_map(|connection| [&connection.client, &connection.server]) {
            let _ = end.shutdown(Shutdown::Both);
        }
        self.release();
    }
}
