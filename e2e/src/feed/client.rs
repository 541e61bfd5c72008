//! Clients of a Feed. They speak HTTP/1.0, in which a body is simply all that follows the head.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::Value;

use crate::json_rows;
use crate::store::Store;
use crate::wait::{await_that, await_value};

const QUIET: Duration = Duration::from_millis(5);

/// A response, of which only the head has been read.
pub struct Answer {
    pub status: u16,
    headers: BTreeMap<String, String>,
    body: BufReader<TcpStream>,
}

impl Answer {
    /// `path` has any query, too. An empty `token` is not sent.
    #[track_caller]
    pub fn get(port: u16, path: &str, token: &str) -> Self {
        Self::request(port, &format!("GET {path}"), &[&bearer(token)], "")
    }

    /// `line` is the method and the path. Empty `headers` are not sent.
    #[track_caller]
    pub fn request(port: u16, line: &str, headers: &[&str], body: &str) -> Self {
        Self::try_request(port, line, headers, body).unwrap()
    }

    fn try_request(port: u16, line: &str, headers: &[&str], body: &str) -> io::Result<Self> {
        let headers = headers.iter().filter(|header| !header.is_empty());
        let headers = headers.fold(String::new(), |text, header| text + header + "\r\n");
        let length = body.len();
        let request = format!("{line} HTTP/1.0\r\n{headers}content-length: {length}\r\n\r\n{body}");
        let mut stream = TcpStream::connect(("127.0.0.1", port))?;
        stream.write_all(request.as_bytes())?;
        stream.set_read_timeout(Some(Duration::from_secs(60)))?;
        let mut body = BufReader::new(stream);
        let mut head =
            (&mut body).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let status = head.next().ok_or(ErrorKind::UnexpectedEof)?[9..12].parse().unwrap();
        let header =
            |line: String| line.split_once(": ").map(|(name, value)| (name.into(), value.into()));
        Ok(Self { status, headers: head.filter_map(header).collect(), body })
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    pub fn json(self) -> Value {
        serde_json::from_str(&io::read_to_string(self.body).unwrap()).unwrap()
    }

    /// Asserts that this is a refusal, with `said` in its message.
    #[track_caller]
    pub fn expect(self, status: u16, said: &str) {
        assert_eq!(self.status, status, "wanted the message {said:?}");
        let message = self.json()["message"].take();
        assert!(message.as_str().unwrap().contains(said), "{said:?} is not in {message}");
    }
}

fn bearer(token: &str) -> String {
    if token.is_empty() { String::new() } else { format!("authorization: Bearer {token}") }
}

#[derive(Clone, Debug, Default)]
pub struct Event {
    pub name: String,
    pub data: String,
    id: Option<String>,
}

/// Keeps a copy of its shapes, to which it applies the events at each `commit`.
pub struct Client {
    shapes: Value,
    token: String,
    /// `None` once the stream has ended.
    stream: Option<BufReader<TcpStream>>,
    line: Vec<u8>,
    event: Event,
    uncommitted: Vec<Event>,
    /// Each shape's rows, by the text of their keys.
    rows: BTreeMap<String, BTreeMap<String, Value>>,
    /// Every event so far, over all connections.
    pub events: Vec<Event>,
    pub last_id: String,
}

impl Client {
    /// `shapes` is the list in the body of `POST /v1/stream`.
    pub fn new(shapes: Value, token: &str) -> Self {
        Self {
            shapes,
            token: token.into(),
            stream: None,
            line: Vec::new(),
            event: Event::default(),
            uncommitted: Vec::new(),
            rows: BTreeMap::new(),
            events: Vec::new(),
            last_id: String::new(),
        }
    }

    /// Subscribes, and returns once the snapshot has arrived.
    #[track_caller]
    pub fn subscribe(port: u16, shapes: Value, token: &str) -> Self {
        let mut client = Self::new(shapes, token);
        client.connect(port);
        client.await_event("commit");
        client
    }

    /// Asks for the stream, from `last_id` if there is one.
    pub fn ask(&self, port: u16) -> Answer {
        self.try_ask(port).unwrap()
    }

    fn try_ask(&self, port: u16) -> io::Result<Answer> {
        let body = serde_json::json!({"shapes": self.shapes}).to_string();
        let resume = format!("last-event-id: {}", self.last_id);
        Answer::try_request(port, "POST /v1/stream", &[&bearer(&self.token), &resume], &body)
    }

    /// Drops any connection, and opens another. It waits while the Feed is down or answers 503.
    #[track_caller]
    pub fn connect(&mut self, port: u16) {
        await_value("the Feed", || self.try_connect(port));
    }

    /// One attempt of [`Self::connect`].
    #[track_caller]
    pub fn try_connect(&mut self, port: u16) -> io::Result<()> {
        self.disconnect();
        let answer = self.try_ask(port)?;
        if answer.status == 503 {
            return Err(io::Error::other(io::read_to_string(answer.body)?));
        }
        assert!(answer.status == 200, "{}", answer.json());
        answer.body.get_ref().set_read_timeout(Some(QUIET))?;
        self.stream = Some(answer.body);
        Ok(())
    }

    pub fn disconnect(&mut self) {
        self.stream = None;
        self.line.clear();
        self.event = Event::default();
        self.uncommitted.clear();
    }

    pub fn has_ended(&self) -> bool {
        self.stream.is_none()
    }

    /// Takes in one event. Returns its name, or `None` if there is none for now.
    pub fn step(&mut self) -> Option<&str> {
        loop {
            match self.stream.as_mut()?.read_until(b'\n', &mut self.line) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return None,
                Ok(_) if self.line.ends_with(b"\n") => {}
                _ => {
                    self.disconnect();
                    return None;
                }
            }
            let line = String::from_utf8(std::mem::take(&mut self.line)).unwrap();
            // A browser would also end the line at a carriage return.
            assert!(!line.contains('\r'), "{line:?}");
            match line.trim_end_matches('\n').split_once(": ") {
                Some(("event", name)) => self.event.name = name.into(),
                Some(("data", data)) => self.event.data = data.into(),
                Some(("id", id)) => self.event.id = Some(id.into()),
                None if !self.event.name.is_empty() => break,
                _ => {}
            }
        }
        let event = std::mem::take(&mut self.event);
        self.uncommitted.push(event.clone());
        if let Some(id) = &event.id {
            self.last_id.clone_from(id);
            self.apply();
        }
        self.events.push(event);
        self.events.last().map(|event| event.name.as_str())
    }

    fn apply(&mut self) {
        for Event { name, data, .. } in self.uncommitted.drain(..) {
            let mut data: Value = serde_json::from_str(&data).unwrap();
            let Some(shape) = data["shape"].as_str() else { continue };
            let rows = self.rows.entry(shape.into()).or_default();
            match name.as_str() {
                "upsert" => drop(rows.insert(data["key"].to_string(), data["row"].take())),
                "delete" => assert!(rows.remove(&data["key"].to_string()).is_some(), "{data}"),
                _ => rows.clear(),
            }
        }
    }

    /// Takes in all that has arrived.
    pub fn read(&mut self) {
        while self.step().is_some() {}
    }

    #[track_caller]
    pub fn await_event(&mut self, name: &str) {
        await_that(&format!("a {name} event"), || {
            std::iter::from_fn(|| self.step().map(|own| own == name)).any(|is_wanted| is_wanted)
        });
    }

    #[track_caller]
    pub fn await_end(&mut self) {
        await_that("the stream to end", || {
            self.read();
            self.has_ended()
        });
    }

    pub fn count(&self, name: &str) -> usize {
        self.events.iter().filter(|event| event.name == name).count()
    }

    pub fn has_been_sent(&self, text: &str) -> bool {
        self.events.iter().any(|event| event.data.contains(text))
    }

    /// As they were at the last `commit`.
    pub fn rows(&self, shape: &str) -> impl Iterator<Item = &Value> {
        self.rows.get(shape).into_iter().flat_map(BTreeMap::values)
    }

    /// What differs between the shape and a query's rows in a PostgreSQL database.
    pub fn difference(&self, shape: &str, database: &dyn Store, query: &str) -> Result<(), String> {
        json_rows::difference(self.rows(shape), database, query)
    }

    #[track_caller]
    pub fn await_rows(&mut self, shape: &str, database: &dyn Store, query: &str) {
        await_value(&format!("shape {shape} to equal its query"), || {
            self.read();
            self.difference(shape, database, query)
        });
    }
}
