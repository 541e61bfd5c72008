//! The one way to commit: every transaction carries its checkpoint, and they go one at a time.

use std::cell::{Cell, Ref, RefCell};

use penstock_crds::state::{Cursors, TableCursor};
use tokio::sync::{Mutex, watch};

use super::{Checkpoint, Position, Transaction};
use crate::model::Result;

/// A position that the target has durably committed. Only the ledger can make one, so nothing that
/// was merely received can be acknowledged to the source.
#[derive(Clone, Debug)]
pub struct Durable<P>(P);

impl<P> Durable<P> {
    pub fn position(&self) -> &P {
        &self.0
    }
}

pub struct Ledger<P> {
    committed: RefCell<Cursors>,
    /// Counts a commit before it is tried, so that none can follow one that failed.
    attempted: Cell<i64>,
    horizon: RefCell<Option<P>>,
    turn: Mutex<()>,
    durable: watch::Sender<Durable<P>>,
}

impl<P: Position> Ledger<P> {
    /// Opens the ledger on a fenced record. `start` gives the position if the record has none yet.
    pub async fn open(
        mut cursors: Cursors,
        writer: &mut impl super::Writer,
        start: impl AsyncFnOnce() -> Result<P>,
    ) -> Result<Self> {
        let position = match &cursors.position {
            Some(position) => position.parse()?,
            None => {
                let position = start().await?;
                let checkpoint =
                    Checkpoint { position: Some(position.to_string()), ..Checkpoint::default() };
                writer.begin().await?.commit(cursors.commits, &checkpoint).await?;
                record(&mut cursors, checkpoint);
                position
            }
        };
        Ok(Self {
            attempted: cursors.commits.into(),
            horizon: cursors.horizon.as_deref().map(str::parse).transpose()?.into(),
            committed: cursors.into(),
            turn: Mutex::new(()),
            durable: watch::Sender::new(Durable(position)),
        })
    }

    pub fn cursors(&self) -> Ref<'_, Cursors> {
        self.committed.borrow()
    }

    pub fn position(&self) -> P {
        self.durable.borrow().0.clone()
    }

    pub fn durable(&self) -> watch::Receiver<Durable<P>> {
        self.durable.subscribe()
    }

    /// Notes that the next commit may hold rows from as late as `position`.
    pub fn reach(&self, position: Option<P>) {
        let mut horizon = self.horizon.borrow_mut();
        if position.as_ref().is_some_and(|new| horizon.as_ref().is_none_or(|old| new.covers(old))) {
            *horizon = position;
        }
    }

    /// `tables` runs when it is this transaction's turn, and sees every commit before it.
    pub async fn commit(
        &self,
        transaction: impl Transaction,
        position: Option<&P>,
        tables: impl FnOnce(&Cursors) -> Vec<(String, Option<TableCursor>)>,
    ) -> Result<()> {
        let _turn = self.turn.lock().await;
        let tables = tables(&self.cursors());
        let horizon = self.horizon.borrow().as_ref().map(P::to_string);
        let checkpoint = Checkpoint { position: position.map(P::to_string), horizon, tables };
        let commits = self.attempted.replace(self.attempted.get() + 1);
        transaction.commit(commits, &checkpoint).await?;
        record(&mut self.committed.borrow_mut(), checkpoint);
        if let Some(position) = position {
            self.durable.send_replace(Durable(position.clone()));
        }
        Ok(())
    }
}

fn record(cursors: &mut Cursors, checkpoint: Checkpoint) {
    cursors.commits += 1;
    cursors.position = checkpoint.position.or(cursors.position.take());
    cursors.horizon = checkpoint.horizon;
    for (name, cursor) in checkpoint.tables {
        match cursor {
            Some(cursor) => cursors.tables.insert(name, cursor),
            None => cursors.tables.remove(&name),
        };
    }
}
