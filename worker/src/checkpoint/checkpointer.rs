//! The one way to commit: every transaction carries its checkpoint, and they commit one at a time.

use std::cell::{Cell, Ref, RefCell};
use std::rc::Rc;

use penstock_crds::state::{Cursors, TableCursor};
use tokio::sync::Mutex;

use super::committed::Committed;
use crate::connector::{
    CheckpointUpdate, Durability, DurablePosition, DurableReceiver, Position, StreamedTable,
    TargetWriter, Transaction,
};
use crate::model::{Result, Table, TableId};

pub struct Checkpointer<P> {
    committed: RefCell<Committed>,
    position: RefCell<P>,
    /// That of the last commit.
    durability: Cell<Durability>,
    /// Counts a commit before it is tried. After a failure the target's count differs from this one,
    /// so no later commit can succeed.
    attempted: Cell<i64>,
    /// The newest position that any snapshot has seen.
    horizon: RefCell<Option<P>>,
    commit_lock: Mutex<()>,
    durable: DurablePosition<P>,
}

impl<P: Position> Checkpointer<P> {
    /// `cursors` are those of a checkpoint that has a position, and that the fence has flushed.
    pub fn new(cursors: Cursors) -> Result<Self> {
        let horizon = cursors.horizon.as_deref().map(str::parse).transpose()?;
        let position: P = cursors.position.as_deref().unwrap_or_default().parse()?;
        Ok(Self {
            attempted: Cell::new(cursors.commits),
            horizon: RefCell::new(horizon),
            position: RefCell::new(position.clone()),
            durability: Cell::new(Durability::Flushed),
            durable: DurablePosition::resume(position),
            committed: RefCell::new(Committed::new(cursors)),
            commit_lock: Mutex::new(()),
        })
    }

    pub fn cursors(&self) -> Ref<'_, Committed> {
        self.committed.borrow()
    }

    /// The cursors as they are now. Later commits do not change the result.
    pub fn snapshot(&self) -> Rc<Cursors> {
        self.committed.borrow_mut().snapshot()
    }

    pub fn cursor(&self, table: &TableId) -> Ref<'_, TableCursor> {
        self.find_cursor(table).expect("the table has a cursor")
    }

    /// A table that has only just been selected has no cursor yet.
    pub fn find_cursor(&self, table: &TableId) -> Option<Ref<'_, TableCursor>> {
        Ref::filter_map(self.cursors(), |cursors| cursors.get(table.cursor_key())).ok()
    }

    /// The committed position, from which a restart would resume.
    pub fn position(&self) -> P {
        self.position.borrow().clone()
    }

    /// Whether every commit so far would survive a crash of the target.
    pub fn is_flushed(&self) -> bool {
        self.durability.get() == Durability::Flushed
    }

    /// The newest position that any snapshot has seen.
    pub fn horizon(&self) -> Option<P> {
        self.horizon.borrow().clone()
    }

    pub fn durable(&self) -> DurableReceiver<P> {
        self.durable.subscribe()
    }

    /// Pairs a table with the positions that the stream goes by.
    pub fn streamed(&self, table: &Rc<Table>, planned_at: &P) -> Result<StreamedTable<P>> {
        let cursor = self.cursor(table.id());
        Ok(StreamedTable {
            table: table.clone(),
            // A table that is due for its first sweep has no such position yet.
            since: if cursor.since.is_empty() {
                planned_at.clone()
            } else {
                cursor.since.parse()?
            },
            planned_at: planned_at.clone(),
            refetch_until: cursor.refetch_until.as_deref().map(str::parse).transpose()?,
        })
    }

    /// Allows commits again after one that the target has refused. If that one took effect after all, the
    /// target's count differs, and the next commit fails too.
    pub fn forget_failed_commit(&self) {
        self.attempted.set(self.cursors().commits());
    }

    /// Notes that the next commit may have rows from as late as `position`.
    pub fn extend_horizon(&self, position: Option<P>) {
        let mut horizon = self.horizon.borrow_mut();
        if let Some(position) = position
            && horizon.as_ref().is_none_or(|horizon| position.covers(horizon))
        {
            *horizon = Some(position);
        }
    }

    /// Commits the transaction's rows, the stream's `position` if it has moved, and the cursors of
    /// `tables`.
    ///
    /// `edit` runs on each of those cursors only when every earlier commit has finished, so that
    /// parallel lanes do not overwrite each other's progress.
    pub async fn commit(
        &self,
        transaction: impl Transaction,
        durability: Durability,
        position: Option<&P>,
        tables: &[TableId],
        mut edit: impl FnMut(&TableId, &mut TableCursor),
    ) -> Result<()> {
        let _lock = self.commit_lock.lock().await;
        let mut edited = Vec::new();
        for table in tables {
            let stored = self.find_cursor(table);
            let mut cursor = stored.as_deref().cloned().unwrap_or_default();
            edit(table, &mut cursor);
            if stored.as_deref() != Some(&cursor) {
                edited.push((table.cursor_key().to_owned(), cursor));
            }
        }
        let position = position.cloned().unwrap_or_else(|| self.position());
        let update = CheckpointUpdate {
            tables: edited,
            position: Some(position.to_string()),
            horizon: self.horizon.borrow().as_ref().map(P::to_string),
            resync: self.cursors().resync(),
            cutover: None,
            durability,
        };

        let commits = self.attempted.get();
        self.attempted.set(commits + 1);
        self.durable.commit(transaction, commits, &update, &position).await?;
        self.position.replace(position);
        self.durability.set(durability);
        self.committed.borrow_mut().record(update);
        Ok(())
    }
}

/// Commits a change of the checkpoint alone, while no stream is running. `edit` removes no cursor.
pub async fn amend(
    writer: &mut impl TargetWriter,
    cursors: &mut Cursors,
    edit: impl FnOnce(&mut Cursors),
) -> Result<()> {
    let before = cursors.clone();
    edit(cursors);
    if *cursors == before {
        return Ok(());
    }
    let changed =
        cursors.tables.iter().filter(|(key, cursor)| before.tables.get(*key) != Some(cursor));
    let update = CheckpointUpdate {
        position: cursors.position.clone(),
        horizon: cursors.horizon.clone(),
        resync: cursors.resync.clone(),
        cutover: cursors.cutover,
        tables: changed.map(|(key, cursor)| (key.clone(), cursor.clone())).collect(),
        durability: Durability::Flushed,
    };
    drop(before);
    let commits = cursors.commits;
    cursors.commits += 1;
    writer.begin().await?.commit(commits, &update).await
}
