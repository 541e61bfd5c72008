//! One stream of server-sent events, from its first snapshot to its end.

use std::rc::Rc;
use std::time::Duration;

use hyper::StatusCode;
use indexmap::IndexSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::admission::{Admitted, admit, admit_all, refuse_unknown_parameters};
use super::auth::Identity;
use super::budget::Claim;
use super::encode::{Protocol, commit_event, delay_event, parse_event_id, shape_event};
use super::outbox::Outbox;
use super::refusal::Refusal;
use super::replay::Replay;
use super::request::Wanted;
use super::response::{Body, EVENT_STREAM, Response, respond};
use super::snapshot::{Interruption, Snapshot};
use super::state::Feed;
use super::subscribers::Subscriber;
use crate::model::changelog::LogPosition;

/// Proxies close a connection that is silent for about a minute.
const HEARTBEAT: Duration = Duration::from_secs(15);
/// A stream that cannot go on tries again within this time.
const RETRY_MILLIS: std::ops::Range<u64> = 200..1000;
/// How long a client that has lost its connection waits.
const RECONNECT_MILLIS: std::ops::Range<u64> = 500..3000;

pub async fn open(
    feed: Rc<Feed>,
    outbox: Rc<Outbox>,
    wanted: Vec<Wanted>,
    identity: Identity,
    last_event_id: Option<&str>,
) -> Result<Response, Refusal> {
    refuse_unknown_parameters(&feed, &wanted)?;
    let admitted =
        admit_all(&feed, &wanted, &identity, last_event_id.and_then(parse_event_id)).await?;
    outbox.push(format!("retry: {}\n\n", fastrand::u64(RECONNECT_MILLIS)));
    let values =
        wanted.iter().flat_map(|one| &one.parameters).map(|(name, value)| name.len() + value.len());
    let memory =
        feed.budget.claim_stream(wanted.len(), identity.token_bytes + values.sum::<usize>());
    let stream = Stream {
        _memory: memory,
        outbox: outbox.clone(),
        wanted,
        identity,
        admitted,
        committed: None,
        delay: Delay::default(),
    };
    Ok(respond(StatusCode::OK, EVENT_STREAM, Body::streamed(outbox, stream.run(feed))))
}

struct Stream {
    _memory: Claim,
    outbox: Rc<Outbox>,
    wanted: Vec<Wanted>,
    identity: Identity,
    /// Its position is that up to which the client has been sent everything.
    admitted: Admitted,
    /// The position of the last commit event that this task has sent.
    committed: Option<LogPosition>,
    delay: Delay,
}

#[derive(Default)]
struct Delay {
    /// Since when the stream has been unable to go on.
    stuck_since: Option<Instant>,
    /// When the client was last told of a delay, unless it has been told since that the delay is over.
    told_at: Option<Instant>,
}

impl Stream {
    async fn run(mut self, feed: Rc<Feed>) {
        let _counted = Claim::new(&feed.metrics.streams, 1);
        let (outbox, expires) = (self.outbox.clone(), self.identity.expires);
        let is_cut = tokio::select! {
            biased;
            () = sleep_until(expires) => false,
            () = feed.closed() => false,
            is_cut = self.serve(&feed) => is_cut,
        };
        if is_cut || outbox.finish().await.is_err() {
            feed.metrics.slow_clients.inc();
            outbox.cut();
        }
    }

    /// Returns true if the client has to be cut off, and false once it has no shape left.
    async fn serve(&mut self, feed: &Feed) -> bool {
        while !self.admitted.subscriptions.is_empty() {
            // What catching up needs is boxed, so that a stream which is only waiting takes little memory.
            let outcome = match Box::pin(self.catch_up(feed)).await {
                Ok(position) => self.follow(feed, position).await,
                Err(interruption) => Err(interruption),
            };
            match outcome {
                Ok(()) => {}
                Err(Interruption::Cut) => return true,
                Err(Interruption::Refused(refusal)) if !refusal.is_temporary() => {
                    self.admitted.confirmed_at = None
                }
                Err(Interruption::Refused(_)) => {
                    let stuck = self.delay.stuck_since.get_or_insert_with(Instant::now).elapsed();
                    self.tell_delay((stuck.as_secs() + 1).max(*feed.delay.borrow()));
                    sleep(Duration::from_millis(fastrand::u64(RETRY_MILLIS))).await;
                }
            }
        }
        false
    }

    /// Returns when the client is level with the hub, which then is at the end of a commit.
    async fn catch_up(&mut self, feed: &Feed) -> Result<LogPosition, Interruption> {
        let hub = &feed.hub;
        loop {
            self.outbox.wait_for_room().await?;
            let Admitted { subscriptions, epoch, position, confirmed_at, fingerprint } =
                &self.admitted;
            let (subscriptions, position, fingerprint) =
                (subscriptions.clone(), *position, fingerprint.clone());
            if *epoch == hub.epoch() {
                hub.reach(confirmed_at.unwrap_or_default().max(position.unwrap_or_default().seq))
                    .await?;
            }
            let is_outdated = *epoch != hub.epoch()
                || subscriptions.iter().any(|one| !hub.shapes().has(&one.shape));
            if !is_outdated {
                subscriptions.iter().try_for_each(|one| hub.check_ready(&one.shape))?;
            }
            if is_outdated || confirmed_at.is_none() {
                self.admit_again(feed).await?;
                continue;
            }
            let Some(position) = position else {
                let snapshot = Snapshot::open(feed, &subscriptions).await?;
                let position = snapshot.position;
                for name in
                    IndexSet::<_>::from_iter(subscriptions.iter().map(|one| &one.shape.name))
                {
                    self.outbox.push(shape_event("reset", name));
                }
                snapshot.send(Protocol::Events, &self.outbox).await?;
                self.commit(position);
                continue;
            };
            let Some(replay) = Replay::plan(feed, &subscriptions, position).await? else {
                self.admitted.position = None;
                continue;
            };
            let (until, is_empty) = (replay.until, replay.is_empty());
            // If this fails half-way, the client may have applied changes that another replay would undo for a moment.
            self.admitted.position = None;
            replay
                .send(Protocol::Events, &self.outbox, |position| {
                    commit_event(position, &fingerprint)
                })
                .await?;
            self.admitted.position = Some(until);
            if !is_empty || self.committed.is_none() {
                self.commit(until);
            }
            if is_empty {
                return Ok(until);
            }
        }
    }

    /// Applies an edit of the shapes, or finds out which of them the client has lost.
    async fn admit_again(&mut self, feed: &Feed) -> Result<(), Refusal> {
        let Admitted { position, fingerprint, .. } = &self.admitted;
        let (admitted, denied) = admit(
            feed,
            &self.wanted,
            &self.identity,
            position.map(|position| (position, &**fingerprint)),
        )
        .await?;
        for (shape, _) in denied {
            if self.wanted.extract_if(.., |wanted| wanted.shape == shape).count() > 0 {
                self.outbox.push(shape_event("revoked", &shape));
            }
        }
        self.admitted = admitted;
        if self.wanted.is_empty() { Err(Refusal::forbidden("No shape is left.")) } else { Ok(()) }
    }

    /// Has the hub deliver to the client, until the hub lets go of it.
    async fn follow(&mut self, feed: &Feed, position: LogPosition) -> Result<(), Interruption> {
        let Admitted { subscriptions, fingerprint, .. } = &self.admitted;
        debug_assert_eq!(position, feed.hub.position());
        // The hub sends topic by topic. A row that moves between two topics of one shape needs the log's order.
        let has_shape_twice = (1..subscriptions.len()).any(|index| {
            subscriptions[..index]
                .iter()
                .any(|one| one.shape.name == subscriptions[index].shape.name)
        });
        let delivery = (!has_shape_twice).then(|| (self.outbox.clone(), fingerprint.clone()));
        let joined = feed.hub.join(Subscriber::new(subscriptions.clone(), delivery));
        self.delay.stuck_since = None;
        let mut delay = feed.delay.subscribe();
        let mut next_beat = Instant::now() + HEARTBEAT.mul_f64(0.5 + fastrand::f64() / 2.0);
        let mut stalled_at = None;
        loop {
            self.tell_delay(*delay.borrow_and_update());
            tokio::select! {
                position = joined.subscriber.released() => {
                    self.admitted.position = Some(position);
                    return Ok(());
                }
                _ = delay.changed() => {}
                () = sleep_until(next_beat) => {
                    next_beat = Instant::now() + HEARTBEAT;
                    let waiting = (!self.outbox.is_empty()).then(|| self.outbox.progress());
                    if waiting.is_some() && std::mem::replace(&mut stalled_at, waiting) == waiting {
                        return Err(Interruption::Cut);
                    }
                    self.beat(joined.position());
                }
            }
        }
    }

    /// A commit keeps a quiet stream's id from growing so old that it could not resume.
    fn beat(&mut self, position: LogPosition) {
        if self.committed == Some(position) {
            self.outbox.push(":\n\n")
        } else {
            self.commit(position)
        }
    }

    fn commit(&mut self, position: LogPosition) {
        self.outbox.push(commit_event(position, &self.admitted.fingerprint));
        (self.admitted.position, self.committed) = (Some(position), Some(position));
    }

    /// While a delay lasts, the client is told again every few seconds.
    fn tell_delay(&mut self, seconds: u64) {
        let is_news = match self.delay.told_at {
            None => seconds > 0,
            Some(when) => seconds == 0 || when.elapsed() >= HEARTBEAT / 3,
        };
        if is_news {
            self.outbox.push(delay_event(seconds));
            self.delay.told_at = (seconds > 0).then(Instant::now);
        }
    }
}
