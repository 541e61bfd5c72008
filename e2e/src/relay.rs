//! A network between the worker and a server, on loopback.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::sync_channel;
use std::sync::{Arc, Mutex, Weak};
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

/// Bytes are picked up this often, so that a relay costs little of the CPU that is being measured.
const TICK: Duration = Duration::from_millis(1);
const GULP: usize = 1 << 20;
const GULPS_IN_FLIGHT: usize = 16;

const COPY_BOTH: &[u8] = b"W\0\0\0\x07\0\0\0";

pub struct Relay {
    pub port: u16,
    wires: Mutex<Vec<Weak<Wire>>>,
    cuts_a_commit: AtomicBool,
    gathers_stream_start: AtomicBool,
}

struct Wire {
    client: TcpStream,
    server: TcpStream,
    is_held: AtomicBool,
    is_stream: AtomicBool,
}

/// Connections on which nothing arrives, not even their end.
pub struct Held(Vec<Arc<Wire>>);

impl Relay {
    /// Passes connections on to a port of this machine, each way later by `delay`.
    pub fn to(server: u16, delay: Duration) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let relay = Arc::new(Self {
            port,
            wires: Mutex::default(),
            cuts_a_commit: false.into(),
            gathers_stream_start: false.into(),
        });
        let shared = relay.clone();
        spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", server)) else { continue };
                let wire = Arc::new(Wire {
                    client,
                    server,
                    is_held: false.into(),
                    is_stream: false.into(),
                });
                shared.wires.lock().unwrap().push(Arc::downgrade(&wire));
                shared.carry(&wire, (&wire.client, &wire.server), delay);
                shared.carry(&wire, (&wire.server, &wire.client), delay);
            }
        });
        relay
    }

    /// New connections are not affected.
    pub fn hold(&self) -> Held {
        self.hold_each(|_| true)
    }

    /// Holds only the connection that was opened last.
    pub fn hold_newest(&self) -> Held {
        let newest = self.wires.lock().unwrap().iter().rev().find_map(Weak::upgrade).unwrap();
        self.hold_each(|wire| Arc::ptr_eq(wire, &newest))
    }

    /// Holds only the connections that carry a PostgreSQL stream.
    pub fn hold_streams(&self) -> Held {
        self.hold_each(|wire| wire.is_stream.load(SeqCst))
    }

    fn hold_each(&self, is_chosen: impl Fn(&Arc<Wire>) -> bool) -> Held {
        let wires = self.wires.lock().unwrap();
        let wires = Vec::from_iter(wires.iter().filter_map(Weak::upgrade).filter(is_chosen));
        wires.iter().for_each(|wire| wire.is_held.store(true, SeqCst));
        Held(wires)
    }

    /// The start of a PostgreSQL stream will arrive in one piece with what follows it.
    pub fn gather_stream_start(&self) {
        self.gathers_stream_start.store(true, SeqCst);
    }

    /// The server will get the next COMMIT, and its client no reply. It cannot see through TLS.
    pub fn cut_a_commit(&self) {
        self.cuts_a_commit.store(true, SeqCst);
    }

    pub fn has_cut_the_commit(&self) -> bool {
        !self.cuts_a_commit.load(SeqCst)
    }

    fn carry(self: &Arc<Self>, wire: &Arc<Wire>, ends: (&TcpStream, &TcpStream), delay: Duration) {
        let [mut from, mut to] = [ends.0, ends.1].map(|end| end.try_clone().unwrap());
        let (sender, in_flight) = sync_channel(GULPS_IN_FLIGHT);
        let relay = self.clone();
        spawn(move || {
            let mut buffer = vec![0; GULP];
            while let Ok(mut count @ 1..) = from.read(&mut buffer) {
                if relay.gathers_stream_start.load(SeqCst) && buffer[..count] == *COPY_BOTH {
                    sleep(Duration::from_millis(500));
                    count += from.read(&mut buffer[count..]).unwrap_or(0);
                }
                if sender.send((Instant::now() + delay, buffer[..count].to_vec())).is_err() {
                    break;
                }
                sleep(TICK);
            }
        });
        let (relay, wire) = (self.clone(), wire.clone());
        spawn(move || {
            let _ = to.set_nodelay(true).and_then(|()| {
                in_flight.iter().try_for_each(|(due, bytes)| {
                    sleep(due - Instant::now());
                    wire.await_release();
                    wire.is_stream.fetch_or(bytes.starts_with(COPY_BOTH), SeqCst);
                    if !relay.has_cut_the_commit() && is_commit(&bytes) {
                        relay.cuts_a_commit.store(false, SeqCst);
                        // Its reader must not close the server's end before the bytes are there.
                        wire.client.shutdown(Shutdown::Write)?;
                    }
                    to.write_all(&bytes)
                })
            });
            wire.await_release();
            let _ = to.shutdown(Shutdown::Both);
        });
    }
}

/// MySQL's request, or PostgreSQL's reply.
fn is_commit(bytes: &[u8]) -> bool {
    bytes.ends_with(b"COMMIT") || bytes.windows(8).any(|text| text == b"\x0bCOMMIT\0")
}

impl Wire {
    fn await_release(&self) {
        while self.is_held.load(SeqCst) {
            sleep(TICK * 10);
        }
    }
}

impl Held {
    pub fn release(self) {
        self.0.iter().for_each(|wire| wire.is_held.store(false, SeqCst));
    }

    pub fn cut(self) {
        for end in self.0.iter().flat_map(|wire| [&wire.client, &wire.server]) {
            let _ = end.shutdown(Shutdown::Both);
        }
        self.release();
    }
}
