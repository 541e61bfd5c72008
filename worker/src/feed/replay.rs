//! Takes a stream from its own position to the hub's, from the hub's memory or else from the log itself.

use std::pin::pin;
use std::rc::Rc;

use futures::TryStreamExt;

use super::change::{Change, Effect};
use super::encode::Protocol;
use super::outbox::Outbox;
use super::pool::Lease;
use super::refusal::Refusal;
use super::shapes::{Selection, Shapes};
use super::snapshot::{Interruption, PIECE_BYTES};
use super::state::Feed;
use super::subscription::{Bound, Role, Subscription};
use crate::model::changelog::LogPosition;
use crate::postgres::changelog::EntryFilter;

pub struct Replay<'a> {
    feed: &'a Feed,
    subscriptions: &'a [Subscription],
    source: Source<'a>,
    pub until: LogPosition,
}

enum Source<'a> {
    Memory(Vec<Rc<Change>>),
    Log { lease: Box<Lease<'a>>, after: i64, shapes: Rc<Shapes> },
}

impl<'a> Replay<'a> {
    /// Returns `None` if the stream needs a snapshot instead. That is also so if a required row has come or gone
    /// meanwhile: the client is not to see what was written while it had no access.
    ///
    /// The hub has to be at the end of a commit, with the shapes ready. From memory, this does not wait.
    pub async fn plan(
        feed: &'a Feed,
        subscriptions: &'a [Subscription],
        after: LogPosition,
    ) -> Result<Option<Self>, Refusal> {
        let (hub, after) = (&feed.hub, after.seq);
        if !subscriptions.iter().all(|one| hub.has_logged_since(&one.shape, after)) {
            return Ok(None);
        }
        let (until, shapes) = (hub.position(), hub.shapes());
        let source = match hub.recent(after, subscriptions) {
            Some(changes) => {
                let has_access_changed = changes
                    .iter()
                    .any(|change| effects(change, subscriptions, Role::Access).next().is_some());
                (!has_access_changed).then_some(Source::Memory(changes))
            }
            None => {
                let lease = Box::new(Box::pin(feed.pool.lease()).await?);
                let is_possible =
                    Box::pin(is_access_unchanged(&lease, subscriptions, &shapes, after, until.seq))
                        .await?;
                if !is_possible {
                    lease.give_back();
                    return Ok(None);
                }
                Some(Source::Log { lease, after, shapes })
            }
        };
        Ok(source.map(|source| Self { feed, subscriptions, source, until }))
    }

    /// Whether it is known to have nothing to send.
    pub fn is_empty(&self) -> bool {
        matches!(&self.source, Source::Memory(changes) if changes.is_empty())
    }

    /// `commit` gives what follows the changes up to a position. It is used now and then, so that a client that
    /// is cut off keeps what it has got.
    pub async fn send(
        self,
        protocol: Protocol,
        outbox: &Outbox,
        commit: impl Fn(LogPosition) -> String,
    ) -> Result<(), Interruption> {
        let mut writer = Writer {
            replay: &self,
            protocol,
            outbox,
            commit,
            piece: Vec::new(),
            last: None,
            is_commit_due: false,
        };
        match &self.source {
            Source::Memory(changes) => {
                for change in changes {
                    if writer.put(change) {
                        outbox.wait_for_room().await?;
                    }
                }
            }
            Source::Log { lease, after, shapes } => {
                Box::pin(writer.put_from_log(lease, *after, shapes)).await?
            }
        }
        outbox.push_counted(writer.piece);
        if let Source::Log { lease, .. } = self.source {
            lease.give_back();
        }
        Ok(())
    }
}

struct Writer<'r, 'a, C> {
    replay: &'r Replay<'a>,
    protocol: Protocol,
    outbox: &'r Outbox,
    commit: C,
    piece: Vec<u8>,
    /// That of the last change that was written.
    last: Option<LogPosition>,
    is_commit_due: bool,
}

impl<C: Fn(LogPosition) -> String> Writer<'_, '_, C> {
    /// Returns whether the outbox has got another piece.
    fn put(&mut self, change: &Change) -> bool {
        let mut fields = None;
        for effect in effects(change, self.replay.subscriptions, Role::Rows) {
            if let Some(last) =
                self.last.filter(|last| self.is_commit_due && last.stamp != change.position.stamp)
            {
                self.piece.extend((self.commit)(last).into_bytes());
                self.is_commit_due = false;
            }
            self.protocol.put_change(
                &effect.shape,
                effect.movement,
                fields.get_or_insert_with(|| change.fields()),
                &mut self.piece,
            );
            self.last = Some(change.position);
            self.replay.feed.metrics.deliveries.inc();
        }
        let is_full = self.piece.len() >= PIECE_BYTES;
        if is_full {
            self.outbox.push_counted(std::mem::take(&mut self.piece));
            self.is_commit_due = true;
        }
        is_full
    }

    async fn put_from_log(
        &mut self,
        lease: &Lease<'_>,
        after: i64,
        shapes: &Shapes,
    ) -> Result<(), Interruption> {
        let (tables, values) =
            filter_for(self.replay.subscriptions.iter().map(|one| (&one.shape.rows, &one.rows)));
        let entries = lease
            .entries(
                after,
                self.replay.until.seq,
                EntryFilter::Matching { tables: &tables, values: &values },
            )
            .await?;
        let mut entries =
            pin!(entries.ok_or_else(|| Refusal::unavailable("The changes have just expired."))?);
        while let Some(entry) = entries.try_next().await? {
            if Change::route(entry, shapes).is_some_and(|change| self.put(&change)) {
                lease.wait_for_room(self.outbox).await?;
            }
        }
        Ok(())
    }
}

/// It is also false if some of the log has expired.
async fn is_access_unchanged(
    lease: &Lease<'_>,
    subscriptions: &[Subscription],
    shapes: &Shapes,
    after: i64,
    until: i64,
) -> Result<bool, Refusal> {
    let (tables, values) = filter_for(subscriptions.iter().filter_map(Subscription::requirement));
    let until = if tables.is_empty() { after + 1 } else { until };
    let Some(entries) = lease
        .entries(after, until, EntryFilter::Matching { tables: &tables, values: &values })
        .await?
    else {
        return Ok(false);
    };
    let mut entries = pin!(entries);
    let mut has_changed = false;
    // Every entry is read, so that the connection is idle afterwards.
    while let Some(entry) = entries.try_next().await? {
        has_changed |= Change::route(entry, shapes)
            .is_some_and(|change| effects(&change, subscriptions, Role::Access).next().is_some());
    }
    Ok(!has_changed)
}

fn filter_for<'s>(
    selections: impl Iterator<Item = (&'s Selection, &'s Bound)>,
) -> (Vec<String>, Vec<String>) {
    selections
        .map(|(selection, bound)| (selection.table.clone(), bound.as_object(selection)))
        .unzip()
}

fn effects<'c>(
    change: &'c Change,
    subscriptions: &'c [Subscription],
    role: Role,
) -> impl Iterator<Item = &'c Effect> {
    let is_subscribed = |effect: &Effect| {
        subscriptions.iter().flat_map(Subscription::topics).any(|topic| *topic == effect.topic)
    };
    change.effects.iter().filter(move |effect| effect.role == role && is_subscribed(effect))
}
