//! Thousands of a Feed's clients, all on one thread.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use penstock_e2e::await_value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};
use tokio::time::sleep;

/// What one client asks for.
pub struct Request {
    pub token: String,
    pub body: String,
    /// Empty, unless it resumes.
    pub last_id: String,
}

#[derive(Default)]
pub struct Tally {
    /// The streams that have had their first commit.
    pub live: usize,
    pub refused: usize,
    pub resets: usize,
    pub upserts: usize,
    /// For each row whose `sent` is not null, the time from then to its arrival.
    pub latencies: Vec<Duration>,
    pub requests: Vec<Request>,
}

/// Dropping it closes every connection.
pub struct Crowd {
    runtime: Runtime,
    tally: Arc<Mutex<Tally>>,
    port: u16,
}

impl Crowd {
    pub fn at(port: u16) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        Self { runtime, tally: Arc::default(), port }
    }

    /// All of them connect at once. One that is refused tries again only if it resumes.
    pub fn add(&self, requests: impl IntoIterator<Item = Request>) {
        for request in requests {
            let (port, tally, resumes) =
                (self.port, self.tally.clone(), !request.last_id.is_empty());
            let index = self.tally().requests.len();
            self.tally().requests.push(request);
            self.runtime.spawn(async move {
                while !follow(port, &tally, index).await.unwrap_or(false) {
                    if !resumes {
                        return tally.lock().unwrap().refused += 1;
                    }
                    sleep(Duration::from_secs(1)).await;
                }
            });
        }
    }

    pub fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().unwrap()
    }

    #[track_caller]
    pub fn await_count(&self, wanted: usize, count: impl Fn(&Tally) -> usize) {
        await_value(&format!("a count of {wanted}"), || {
            let found = count(&self.tally());
            if found == wanted { Ok(()) } else { Err(found) }
        });
    }
}

/// Returns false if the request is refused.
async fn follow(port: u16, tally: &Mutex<Tally>, index: usize) -> io::Result<bool> {
    let request = {
        let Request { token, body, last_id } = &tally.lock().unwrap().requests[index];
        format!(
            "POST /v1/stream HTTP/1.1\r\nhost: feed\r\nauthorization: Bearer {token}\r\nlast-event-id: {last_id}\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
    };
    let mut stream = BufReader::new(TcpStream::connect(("127.0.0.1", port)).await?);
    stream.write_all(request.as_bytes()).await?;
    let mut line = String::new();
    stream.read_line(&mut line).await?;
    if !line.starts_with("HTTP/1.1 200") {
        return Ok(false);
    }
    let mut is_live = false;
    loop {
        line.clear();
        if stream.read_line(&mut line).await.unwrap_or(0) == 0 {
            return Ok(true);
        }
        let tally = &mut *tally.lock().unwrap();
        match line.trim_end().split_once(": ") {
            Some(("event", "upsert")) => tally.upserts += 1,
            Some(("event", "reset")) => tally.resets += 1,
            Some(("data", data)) => tally.latencies.extend(latency(data)),
            Some(("id", id)) => {
                id.clone_into(&mut tally.requests[index].last_id);
                tally.live += usize::from(!std::mem::replace(&mut is_live, true));
            }
            _ => {}
        }
    }
}

/// `sent` is a row's last column, in Unix microseconds.
fn latency(data: &str) -> Option<Duration> {
    let sent = data.strip_suffix("}}")?.rsplit_once(':')?.1.parse().ok()?;
    SystemTime::now().duration_since(UNIX_EPOCH + Duration::from_micros(sent)).ok()
}
