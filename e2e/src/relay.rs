//! A network between the worker and a server, on loopback.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc::sync_channel;
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

/// Bytes are picked up this often, so that a relay costs little of the CPU that is being measured.
const TICK: Duration = Duration::from_millis(1);
const GULP: usize = 1 << 20;
const GULPS_IN_FLIGHT: usize = 16;

pub struct Relay {
    pub port: u16,
}

impl Relay {
    /// Passes connections on to a port of this machine, each way later by `delay`.
    pub fn to(server: u16, delay: Duration) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        spawn(move || {
            for near in listener.incoming().flatten() {
                let Ok(far) = TcpStream::connect(("127.0.0.1", server)) else { continue };
                carry(near.try_clone().unwrap(), far.try_clone().unwrap(), delay);
                carry(far, near, delay);
            }
        });
        Self { port }
    }
}

fn carry(mut from: TcpStream, mut to: TcpStream, delay: Duration) {
    let (sender, wire) = sync_channel(GULPS_IN_FLIGHT);
    spawn(move || {
        let mut buffer = vec![0; GULP];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            if sender.send((Instant::now() + delay, buffer[..count].to_vec())).is_err() {
                break;
            }
            sleep(TICK);
        }
    });
    spawn(move || {
        let _ = to.set_nodelay(true).and_then(|()| {
            wire.iter().try_for_each(|(due, bytes)| {
                sleep(due - Instant::now());
                to.write_all(&bytes)
            })
        });
        let _ = to.shutdown(Shutdown::Both);
    });
}
