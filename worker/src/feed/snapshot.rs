//! Reads a stream's rows from one snapshot, whose place in the log is known exactly.

use std::pin::pin;

use futures::TryStreamExt;
use penstock_crds::Problem;

use super::admission::no_access;
use super::encode::Protocol;
use super::outbox::{Cut, Outbox};
use super::pool::Lease;
use super::refusal::Refusal;
use super::state::Feed;
use super::subscription::Subscription;
use crate::model::changelog::LogPosition;

/// Rows go to the outbox in pieces of about this size.
pub const PIECE_BYTES: usize = 16 << 10;

/// Why rows could not be sent.
pub enum Interruption {
    Refused(Refusal),
    /// The client does not read.
    Cut,
}

impl From<Refusal> for Interruption {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Problem> for Interruption {
    fn from(problem: Problem) -> Self {
        Self::Refused(problem.into())
    }
}

impl From<Cut> for Interruption {
    fn from(_: Cut) -> Self {
        Self::Cut
    }
}

pub struct Snapshot<'a> {
    lease: Lease<'a>,
    subscriptions: &'a [Subscription],
    pub position: LogPosition,
}

impl<'a> Snapshot<'a> {
    /// Confirms the client's access within the snapshot itself. It is refused for good if a required row is missing.
    pub async fn open(feed: &'a Feed, subscriptions: &'a [Subscription]) -> Result<Self, Refusal> {
        let lease = feed.pool.lease().await?;
        let tables = subscriptions
            .iter()
            .flat_map(|one| one.shape.selections())
            .map(|selection| &selection.lookup.table);
        let position = lease.begin_snapshot(tables).await?;
        let snapshot = Self { lease, subscriptions, position };
        if let Err(refusal) = snapshot.confirm(feed).await {
            snapshot.close().await?;
            return Err(refusal);
        }
        feed.metrics.snapshots.inc();
        Ok(snapshot)
    }

    async fn confirm(&self, feed: &Feed) -> Result<(), Refusal> {
        // Only the log says whether the tables were fit to be served at this position.
        feed.hub.reach(self.position.seq).await?;
        if !self
            .subscriptions
            .iter()
            .all(|one| feed.hub.was_ready_at(&one.shape, self.position.seq))
        {
            return Err(Refusal::unavailable("A table is being copied or altered."));
        }
        for subscription in self.subscriptions {
            if let Some((requires, access)) = subscription.requirement()
                && !self.lease.exists(&requires.lookup, &access.values).await?.0
            {
                return Err(no_access(&subscription.shape));
            }
        }
        Ok(())
    }

    pub async fn send(self, protocol: Protocol, outbox: &Outbox) -> Result<(), Interruption> {
        let mut piece = Vec::new();
        for Subscription { shape, rows, .. } in self.subscriptions {
            let mut rows = pin!(self.lease.rows(&shape.rows.lookup, &rows.values).await?);
            while let Some(row) = rows.try_next().await? {
                protocol.put_snapshot_row(shape, &row, &mut piece);
                if piece.len() >= PIECE_BYTES {
                    outbox.push_counted(std::mem::take(&mut piece));
                    self.lease.wait_for_room(outbox).await?;
                }
            }
        }
        outbox.push_counted(piece);
        Ok(self.close().await?)
    }

    async fn close(self) -> Result<(), Problem> {
        self.lease.end_snapshot().await?;
        self.lease.give_back();
        Ok(())
    }
}
