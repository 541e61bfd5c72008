//! Tells a silent connection from a slow answer.
//!
//! No fixed deadline can: a scan of a large table or the creation of a slot may rightly take hours.
//! So while a request goes unanswered, the server is asked, on a new connection, what the session is
//! doing. A session that waits for its client while the client waits for it will never answer.

use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use futures::{Stream, StreamExt};
use tokio::time::{sleep, timeout};

/// The pause between two looks at a session, and the longest that one look may take.
const LOOK: Duration = Duration::from_secs(10);

/// So many looks in a row have to find no work, since an answer may just be on its way.
const IDLE_LOOKS: u32 = 4;

/// A server with no room for one more connection is alive, so its session is trusted for longer.
const REFUSED_LOOKS: u32 = 60;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activity {
    Working,
    /// The session is not working, or the server cannot be reached.
    Idle,
    /// The server no longer has the session.
    Gone,
    /// The server refused the new connection.
    Unknown,
}

pub trait Probe {
    async fn look(&self) -> Activity;

    /// How many bytes the watched connection has carried, where its driver tells.
    fn traffic(&self) -> u64 {
        0
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the connection has gone silent: no answer comes, and the server is not working on one")]
pub struct Silence;

/// Waits for `work` for as long as the server is working.
pub async fn watch<T>(probe: &impl Probe, work: impl Future<Output = T>) -> Result<T, Silence> {
    tokio::select! {
        biased;
        done = work => Ok(done),
        silence = await_silence(probe) => Err(silence),
    }
}

/// Like [`watch`], for each item.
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
                let silence = watchdog.get_or_insert_with(|| Box::pin(await_silence(probe)));
                Some(Err(std::task::ready!(silence.as_mut().poll(context))))
            }
        };
        watchdog = None;
        Poll::Ready(next)
    })
}

async fn await_silence(probe: &impl Probe) -> Silence {
    let (mut idle, mut refused) = (0, 0);
    while idle < IDLE_LOOKS && refused < REFUSED_LOOKS {
        let traffic = probe.traffic();
        sleep(LOOK).await;
        let activity = match probe.traffic() == traffic {
            // Boxed, or every request would carry the state of a whole sign-in.
            true => timeout(LOOK, Box::pin(probe.look())).await.unwrap_or(Activity::Idle),
            false => Activity::Working,
        };
        match activity {
            Activity::Working => (idle, refused) = (0, 0),
            Activity::Idle => idle += 1,
            Activity::Unknown => refused += 1,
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

    /// `None` never answers.
    struct Always(Option<Activity>);

    impl Probe for Always {
        async fn look(&self) -> Activity {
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
