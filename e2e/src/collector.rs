//! A stand-in for an OpenTelemetry collector.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;

/// The collector answers requests only during [`Collector::receive`].
use crate::await_value;

pub struct Collector(TcpListener);

impl Collector {
    /// Makes the command send its traces here.
    pub fn for_traces_of(command: &mut Command) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        command
            .env(
                "OTEL_EXPORTER_OTLP_ENDPOINT",
                format!("http://{}", listener.local_addr().unwrap()),
            )
            .env("OTEL_BSP_SCHEDULE_DELAY", "100")
            .env("NO_PROXY", "*");
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    /// Accepts traces until each of `texts` has appeared, and returns all that arrived.
    pub fn receive(&self, texts: &[&str]) -> String {
        let mut received = String::new();
        while !texts.iter().all(|text| received.contains(text)) {
            let (stream, _) = await_value(&format!("traces with {texts:?}"), || self.0.accept());
            let mut stream = BufReader::new(stream);
            let head = Vec::from_iter(
                stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()),
            );
            assert_eq!(head[0], "POST /v1/traces HTTP/1.1");
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: "));
            let mut body = vec![0; length.unwrap().parse().unwrap()];
            stream.read_exact(&mut body).unwrap();
            let reply = b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";
            stream.get_mut().write_all(reply).unwrap();
            received += &String::from_utf8_lossy(&body);
        }
        received
    }
}
