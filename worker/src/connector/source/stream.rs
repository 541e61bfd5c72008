//! The stream of changes from the source's log.

use std::rc::Rc;

use crate::connector::durable::DurableReceiver;
use crate::model::{Encoding, Fault, Result, Segment, Table};

pub struct StreamRequest<'a, P> {
    /// The name of the pipeline's capture.
    pub capture: &'a str,
    pub from: P,
    pub tables: Vec<StreamedTable<P>>,
    /// The tables were planned from a catalog at least this new. Older changes may have other columns.
    pub planned_at: P,
    pub encoding: Encoding,
    /// The only position that may be acknowledged. A dry run has none, and acknowledges nothing.
    pub durable: Option<DurableReceiver<P>>,
}

impl<P> StreamRequest<'_, P> {
    /// Whether changes have to say which transaction they are from.
    pub fn needs_origins(&self) -> bool {
        self.tables.iter().any(|streamed| streamed.table.plan.needs_old_rows())
    }
}

#[derive(Clone)]
pub struct StreamedTable<P> {
    pub table: Rc<Table>,
    /// The stream drops the table's changes before this position, because its copy includes them.
    pub since: P,
}

/// Delivers transactions in commit order.
///
/// A commit reaches the log before other sessions can see it. The stream delivers a transaction only
/// once every new snapshot sees it, so a chunk or a refetched row is never older than the stream.
/// Nothing is stored for that rule, so it also holds across a restart.
pub trait ChangeStream {
    type Position;

    /// Fails with [`Fault::schema_changed`] where rows changed and only a resync can tell how.
    async fn next(&mut self) -> Result<Segment<Self::Position>, Fault>;
}
