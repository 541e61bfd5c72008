//! The position that may be acknowledged to the source.
//!
//! A source discards its log up to the acknowledged position. If a worker acknowledged what it had
//! only received, a crash would lose those changes. So a stream is given a [`DurableReceiver`], and
//! the only way to move that position is to commit a target transaction with it, and wait for the flush.

use tokio::sync::watch;

use super::destination::{CheckpointUpdate, Durability, Transaction};
use crate::model::Result;

pub struct DurablePosition<P>(watch::Sender<P>);

impl<P: Clone> DurablePosition<P> {
    /// `stored` is the position that was read from the target's checkpoint.
    pub fn resume(stored: P) -> Self {
        Self(watch::Sender::new(stored))
    }

    pub fn subscribe(&self) -> DurableReceiver<P> {
        DurableReceiver(self.0.subscribe())
    }

    /// Commits the transaction with its checkpoint, and moves to `position` only if that commit is flushed.
    pub async fn commit(
        &self,
        transaction: impl Transaction,
        commits: i64,
        update: &CheckpointUpdate,
        position: &P,
    ) -> Result<()> {
        transaction.commit(commits, update).await?;
        if update.durability == Durability::Flushed {
            self.0.send_replace(position.clone());
        }
        Ok(())
    }
}

pub struct DurableReceiver<P>(watch::Receiver<P>);

impl<P: Clone> DurableReceiver<P> {
    pub fn get(&self) -> P {
        self.0.borrow().clone()
    }
}
