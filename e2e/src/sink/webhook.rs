//! An HTTP server on this machine that stands for a Sink's webhook.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use serde_json::Value;

pub struct Request {
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl Request {
    pub fn changes(&self) -> Vec<Value> {
        let mut body: Value = serde_json::from_str(&self.body).unwrap();
        std::mem::take(body["changes"].as_array_mut().unwrap())
    }
}

pub enum Reply {
    Status(u16),
    /// A status, and one header as `name: value`.
    Header(u16, String),
    /// Closes the connection without an answer.
    Cut,
}

pub struct Webhook {
    pub url: String,
}

impl Webhook {
    /// `handle` is called on one thread for each connection.
    pub fn start(handle: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/hook", listener.local_addr().unwrap());
        let handle = Arc::new(handle);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let handle = handle.clone();
                thread::spawn(move || serve(stream, &*handle));
            }
        });
        Self { url }
    }

    /// The spec's `webhook` entry, with more of its `fields`.
    pub fn spec(&self, fields: &str) -> String {
        format!(
            "webhook: {{url: '{}', signingSecretRef: {{name: sink, key: signing}}, {fields}}}",
            self.url
        )
    }
}

fn serve(stream: TcpStream, handle: &dyn Fn(&Request) -> Reply) -> io::Result<()> {
    let mut reader = BufReader::new(&stream);
    loop {
        let head = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let header = |line: String| {
            line.split_once(": ").map(|(name, value)| (name.to_owned(), value.to_owned()))
        };
        let headers = BTreeMap::from_iter(head.filter_map(header));
        let Some(length) = headers.get("content-length") else { return Ok(()) };
        let mut body = vec![0; length.parse().unwrap()];
        reader.read_exact(&mut body)?;
        let (status, header) =
            match handle(&Request { headers, body: String::from_utf8(body).unwrap() }) {
                Reply::Status(status) => (status, String::new()),
                Reply::Header(status, header) => (status, header + "\r\n"),
                Reply::Cut => return Ok(()),
            };
        (&stream).write_all(
            format!("HTTP/1.1 {status} -\r\n{header}content-length: 0\r\n\r\n").as_bytes(),
        )?;
    }
}
