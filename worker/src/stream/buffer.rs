//! The queue between reading the log and applying it, bounded in bytes.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use tokio::sync::Notify;

use crate::connector::ChangeStream;
use crate::model::{Change, Forever, Segment};

/// Reading pauses while this much is waiting, so a batch is never much larger.
pub const BUFFER_BYTES: usize = 8 << 20;

pub struct ChangeBuffer<P> {
    /// Each segment is kept with its size.
    segments: RefCell<VecDeque<(Segment<P>, usize)>>,
    bytes: Cell<usize>,
    arrived: Notify,
    taken: Notify,
}

impl<P> ChangeBuffer<P> {
    pub fn new() -> Self {
        Self {
            segments: RefCell::default(),
            bytes: Cell::new(0),
            arrived: Notify::new(),
            taken: Notify::new(),
        }
    }

    pub async fn fill_from(&self, mut stream: impl ChangeStream<Position = P>) -> Forever {
        loop {
            self.push(stream.next().await?);
            while self.is_full() {
                self.taken.notified().await;
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.segments.borrow().is_empty()
    }

    /// Whether the next batch consists of whole transactions, and `accepts` its changes.
    pub fn is_next_batch(
        &self,
        accepts: impl FnOnce(&mut dyn Iterator<Item = &Change>) -> bool,
    ) -> bool {
        let segments = self.segments.borrow();
        let last_boundary = segments.iter().rposition(|(segment, _)| segment.end.is_some());
        last_boundary.is_some_and(|last| {
            accepts(&mut segments.range(..=last).flat_map(|(segment, _)| &segment.changes))
        })
    }

    pub fn is_full(&self) -> bool {
        self.bytes.get() >= BUFFER_BYTES
    }

    /// Returns when there may be a segment, or after [`ChangeBuffer::wake`].
    pub async fn wait(&self) {
        if self.is_empty() {
            self.arrived.notified().await;
        }
    }

    pub fn wake(&self) {
        self.arrived.notify_one();
    }

    /// Waits for a segment, and then joins whatever has arrived. It stops at the last transaction
    /// boundary if there is one, or a run of large transactions would never commit.
    pub async fn take(&self) -> Segment<P> {
        while self.is_empty() {
            self.wait().await;
        }
        let mut segments = self.segments.borrow_mut();
        let last_boundary = segments.iter().rposition(|(segment, _)| segment.end.is_some());
        let count = last_boundary.map_or(segments.len(), |index| index + 1);
        let mut joined = Segment::default();
        for (mut segment, bytes) in segments.drain(..count) {
            self.bytes.set(self.bytes.get() - bytes);
            joined.changes.append(&mut segment.changes);
            joined.end = segment.end;
            joined.committed_at = segment.committed_at.or(joined.committed_at);
        }
        self.taken.notify_one();
        joined
    }

    fn push(&self, segment: Segment<P>) {
        let bytes = segment.weight();
        self.bytes.set(self.bytes.get() + bytes);
        self.segments.borrow_mut().push_back((segment, bytes));
        self.arrived.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Action, Change, Name, TableId};

    #[tokio::test]
    async fn a_batch_ends_on_a_boundary_whenever_one_has_arrived() {
        let buffer = ChangeBuffer::new();
        for (name, end) in [("a", None), ("b", Some(10)), ("c", Some(20)), ("d", None), ("e", None)]
        {
            let table = TableId::mirror(Name::new("app", name), Name::new("app", name));
            let changes =
                vec![Change { version: 0, table, action: Action::Truncate, origin: None }];
            buffer.push(Segment { changes, end, committed_at: None });
        }
        let summary = |segment: Segment<i32>| {
            let names = segment.changes.iter().map(|change| &*change.table.source().name);
            (names.collect::<String>(), segment.end)
        };
        assert_eq!(summary(buffer.take().await), ("abc".into(), Some(20)));
        assert_eq!(summary(buffer.take().await), ("de".into(), None));
        assert_eq!(buffer.bytes.get(), 0);
    }
}
