//! Tells a dead connection from a slow query.
//!
//! A fixed timeout cannot do that, because scanning a large table or creating a replication slot may
//! rightly take hours. So while a request is unanswered, the watchdog opens a second connection and
//! asks the server what the first one is doing. If the server is waiting for the client while the
//! client is waiting for the server, no answer will ever come.

use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use futures::{Stream, StreamExt};
use tokio::time::{sleep, timeout};

/// This is both the pause between two probes and the timeout of one probe.
const PROBE_INTERVAL: Duration = Duration::from_secs(10);

/// The watchdog gives up after this many probes find the session idle. One is not enough, because
/// the answer may be on its way.
const MAX_IDLE_PROBES: u32 = 4;

/// A server that refuses a new connection is still alive, so the watchdog waits for longer.
const MAX_REFUSED_PROBES: u32 = 60;

/// What a probe found out about the watched session.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activity {
    Working,
    /// The session is not working on anything, or the server cannot be reached.
    Idle,
    /// The server no longer has the session.
    Gone,
    /// The server refused the probe's connection.
    Unknown,
}

pub trait Probe {
    /// Asks the server, on a new connection, what the watched session is doing.
    async fn activity(&self) -> Activity;

    /// Returns how many bytes the watched connection has carried, or 0 if its driver does not say.
    fn traffic(&self) -> u64 {
        0
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the connection has gone silent: a request got no answer, and the server is unreachable or is not working on that request"
)]
pub struct Silence;

/// Waits for `work`, and fails only if the server stops working on it.
pub async fn watch<T>(probe: &impl Probe, work: impl Future<Output = T>) -> Result<T, Silence> {
    tokio::select! {
        biased;
        done = work => Ok(done),
        silence = await_silence(probe) => Err(silence),
    }
}

/// Like [`watch`], with a separate wait for each item of a stream.
pub fn watch_each<'a, T>(
    probe: &'a impl Probe,
    items: impl Stream<Item = T> + 'a,
) -> impl Stream<Item = Result<T, Silence>> + 'a {
    let mut items = Box::pin(items);
    let mut watchdog: Option<Pin<Box<dyn Future<Output = Silence> + 'a>>> = None;
    futures::stream::poll_fn(move |context| {
        let next = match items.poll_next_unpin(context) {
            Poll::Ready(item) => item.map(Ok),
            Poll::Pending => {
                // The watchdog is created only now, so items that are ready cost nothing extra.
                let watchdog = watchdog.get_or_insert_with(|| Box::pin(await_silence(probe)));
                let silence = std::task::ready!(watchdog.as_mut().poll(context));
                Some(Err(silence))
            }
        };
        watchdog = None;
        Poll::Ready(next)
    })
}

async fn await_silence(probe: &impl Probe) -> Silence {
    let mut idle_probes = 0;
    let mut refused_probes = 0;
    while idle_probes < MAX_IDLE_PROBES && refused_probes < MAX_REFUSED_PROBES {
        let traffic_before = probe.traffic();
        sleep(PROBE_INTERVAL).await;
        let activity = if probe.traffic() != traffic_before {
            Activity::Working
        } else {
            // Without the box, every request's future would be large enough to hold a whole login.
            timeout(PROBE_INTERVAL, Box::pin(probe.activity())).await.unwrap_or(Activity::Idle)
        };
        match activity {
            Activity::Working => {
                idle_probes = 0;
                refused_probes = 0;
            }
            Activity::Idle => idle_probes += 1,
            Activity::Unknown => refused_probes += 1,
            Activity::Gone => break,
        }
    }
    Silence
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use tokio::time::Instant;

    use super::*;

    /// This probe always gives the same answer. With `None`, it never answers.
    struct Always(Option<Activity>);

    impl Probe for Always {
        async fn activity(&self) -> Activity {
            match self.0 {
                Some(activity) => activity,
                None => pending().await,
            }
        }
    }

    #[tokio::test(start_paused = true)]
    async fn work_may_take_days_and_silence_ends_a_wait() {
        let days = sleep(Duration::from_secs(200_000));
        assert!(watch(&Always(Some(Activity::Working)), days).await.is_ok());

        use Activity::*;
        for (activity, seconds) in
            [(Some(Gone), 10), (Some(Idle), 40), (None, 80), (Some(Unknown), 600)]
        {
            let started = Instant::now();
            assert!(watch(&Always(activity), pending::<()>()).await.is_err());
            assert_eq!(started.elapsed().as_secs(), seconds);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn each_item_of_a_stream_has_a_wait_of_its_own() {
        let items = futures::stream::iter([30, 30, 30, 50]);
        let items = items.then(|seconds| sleep(Duration::from_secs(seconds)));
        let probe = Always(Some(Activity::Idle));
        let arrived: Vec<bool> =
            watch_each(&probe, items).map(|item| item.is_ok()).take(4).collect().await;
        assert_eq!(arrived, [true, true, true, false]);
    }
}
