//! The one way to commit: every transaction carries its checkpoint, and they go one at a time.

use std::cell::{Cell, Ref, RefCell};

use penstock_crds::state::{Cursors, TableCursor};
use tokio::sync::{Mutex, watch};

use super::{Checkpoint, Position, Transaction, Writer};
use crate::model::{Mirror, Result};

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
    /// Opens the ledger on a fenced record that has a position.
    pub fn open(cursors: Cursors) -> Result<Self> {
        Ok(Self {
            attempted: cursors.commits.into(),
            horizon: cursors.horizon.as_deref().map(str::parse).transpose()?.into(),
            durable: watch::Sender::new(Durable(
                cursors.position.as_deref().unwrap_or_default().parse()?,
            )),
            committed: cursors.into(),
            turn: Mutex::new(()),
        })
    }

    pub fn cursors(&self) -> Ref<'_, Cursors> {
        self.committed.borrow()
    }

    pub fn position(&self) -> P {
        self.durable.borrow().0.clone()
    }

    /// For each mirror, the position before which its changes are left to its sweep.
    pub fn since(&self, mirrors: &[Mirror]) -> Result<Vec<P>> {
        let cursors = self.cursors();
        mirrors.iter().map(|mirror| cursors.tables[&mirror.cursor_name()].since.parse()).collect()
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

    /// `edit` runs on each named cursor when it is this transaction's turn, after every commit before it.
    pub async fn commit(
        &self,
        transaction: impl Transaction,
        position: Option<&P>,
        names: Vec<String>,
        mut edit: impl FnMut(&str, &mut TableCursor),
    ) -> Result<()> {
        let _turn = self.turn.lock().await;
        let edited = |name: String| {
            let mut cursor = self.cursors().tables[&name].clone();
            edit(&name, &mut cursor);
            (name, cursor)
        };
        let checkpoint = Checkpoint {
            tables: names.into_iter().map(edited).collect(),
            position: position.map(P::to_string).or_else(|| self.cursors().position.clone()),
            horizon: self.horizon.borrow().as_ref().map(P::to_string),
            resync: self.cursors().resync.clone(),
            cutover: None,
        };
        let commits = self.attempted.replace(self.attempted.get() + 1);
        transaction.commit(commits, &checkpoint).await?;

        let mut cursors = self.committed.borrow_mut();
        (cursors.position, cursors.horizon) = (checkpoint.position, checkpoint.horizon);
        cursors.commits += 1;
        cursors.tables.extend(checkpoint.tables);
        if let Some(position) = position {
            self.durable.send_replace(Durable(position.clone()));
        }
        Ok(())
    }
}

/// Commits a change of the record alone, before there is a ledger. `edit` removes no cursor.
pub async fn amend(
    writer: &mut impl Writer,
    cursors: &mut Cursors,
    edit: impl FnOnce(&mut Cursors),
) -> Result<()> {
    let before = cursors.clone();
    edit(cursors);
    if *cursors == before {
        return Ok(());
    }
    let Cursors { position, horizon, resync, cutover, tables, .. } = cursors.clone();
    let tables =
        tables.into_iter().filter(|(name, cursor)| before.tables.get(name) != Some(cursor));
    let checkpoint = Checkpoint { position, horizon, resync, cutover, tables: tables.collect() };
    cursors.commits += 1;
    writer.begin().await?.commit(before.commits, &checkpoint).await
}
