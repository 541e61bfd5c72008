//! The stream of changes from the source's log.

use std::cell::RefCell;
use std::rc::Rc;

use crate::connector::durable::DurableReceiver;
use crate::model::{Encoding, Result, Segment, Table, TableId};

pub struct StreamRequest<'a, P> {
    /// The name of the pipeline's capture.
    pub capture: &'a str,
    pub from: P,
    pub tables: Vec<StreamedTable<P>>,
    /// How `tables` changes while the stream runs.
    pub updates: TableUpdates<P>,
    pub encoding: Encoding,
    /// The only position that may be acknowledged. A dry run has none, and acknowledges nothing.
    pub durable: Option<DurableReceiver<P>>,
}

#[derive(Clone)]
pub struct StreamedTable<P> {
    pub table: Rc<Table>,
    /// The stream drops the table's changes before this position, because its copy includes them.
    pub since: P,
    /// The table was planned from a catalog at least this new. Older changes may have other columns.
    pub planned_at: P,
    /// A change from before this position is passed on only as the keys of its rows.
    pub refetch_until: Option<P>,
}

pub enum TableUpdate<P> {
    /// Adds a table, or replaces its earlier version.
    Put(StreamedTable<P>),
    Remove(TableId),
}

/// A queue from the engine to the stream, which empties it before it decodes a new transaction.
#[derive(Clone)]
pub struct TableUpdates<P>(Rc<RefCell<Vec<TableUpdate<P>>>>);

impl<P> TableUpdates<P> {
    pub fn new() -> Self {
        Self(Rc::default())
    }

    pub fn push(&self, update: TableUpdate<P>) {
        self.0.borrow_mut().push(update);
    }

    /// Applies the waiting updates to `tables`, and returns whether there were any.
    pub fn apply_to(&self, tables: &mut Vec<StreamedTable<P>>) -> bool {
        let updates = self.0.take();
        let has_updates = !updates.is_empty();
        for update in updates {
            match update {
                TableUpdate::Put(new) => {
                    match tables.iter_mut().find(|old| old.table.id() == new.table.id()) {
                        Some(old) => *old = new,
                        None => tables.push(new),
                    }
                }
                TableUpdate::Remove(id) => tables.retain(|old| *old.table.id() != id),
            }
        }
        has_updates
    }
}

/// Delivers transactions in commit order.
///
/// A commit reaches the log before other sessions can see it. The stream delivers a transaction only
/// once every new snapshot sees it, so a chunk or a refetched row is never older than the stream.
/// Nothing is stored for that rule, so it also holds across a restart.
pub trait ChangeStream {
    type Position;

    /// A mirror that is no longer as planned does not end the stream. It gets an
    /// [`Action::Redefined`](crate::model::Action::Redefined), and then only the keys of its changed rows.
    async fn next(&mut self) -> Result<Segment<Self::Position>>;
}
