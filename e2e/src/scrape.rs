//! Reads the metrics of a program on this machine.

use std::io::{self, Write};
use std::net::TcpStream;

use crate::wait::await_value;

pub fn scrape(port: u16) -> String {
    let response = await_value("the metrics", || {
        let mut stream = TcpStream::connect(("127.0.0.1", port))?;
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
        io::read_to_string(stream)
    });
    response.split_once("\r\n\r\n").unwrap().1.into()
}

/// The value of the first series whose line contains all of `parts`.
pub fn metric(port: u16, parts: &[&str]) -> Option<f64> {
    let is_wanted =
        |line: &&str| !line.starts_with('#') && parts.iter().all(|part| line.contains(part));
    scrape(port).lines().find(is_wanted)?.rsplit(' ').next()?.parse().ok()
}
