//! The queue between reading and applying, bounded in bytes.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::timeout;

use super::{Forever, Position, Stream};
use crate::model::Segment;

/// Reading pauses while this much is waiting, and a batch takes no more.
pub const CAPACITY: usize = 8 << 20;

/// The most weight and the most time that [`Inbox::gather`] waits for.
const GATHERED: (usize, Duration) = (1 << 20, Duration::from_secs(2));

pub struct Inbox<P> {
    segments: RefCell<VecDeque<(Segment<P>, usize)>>,
    weight: Cell<usize>,
    arrived: Notify,
    taken: Notify,
}

impl<P> Inbox<P> {
    pub fn new() -> Self {
        Self {
            segments: RefCell::default(),
            weight: 0.into(),
            arrived: Notify::new(),
            taken: Notify::new(),
        }
    }

    pub async fn fill_from(&self, mut stream: impl Stream<Position = P>) -> Forever {
        loop {
            self.push(stream.next().await?);
            while self.is_full() {
                self.taken.notified().await;
            }
        }
    }

    fn push(&self, segment: Segment<P>) {
        let weight = segment.weight();
        self.weight.set(self.weight.get() + weight);
        self.segments.borrow_mut().push_back((segment, weight));
        self.arrived.notify_one();
    }

    pub fn is_empty(&self) -> bool {
        self.segments.borrow().is_empty()
    }

    /// Whether it holds more than news of an idle stream.
    pub fn has_changes(&self) -> bool {
        self.segments.borrow().iter().any(|(segment, _)| !segment.changes.is_empty())
    }

    pub fn is_full(&self) -> bool {
        self.weight.get() >= CAPACITY
    }

    /// Returns when there may be a segment, or after [`Inbox::wake`].
    pub async fn stirred(&self) {
        if self.is_empty() {
            self.arrived.notified().await;
        }
    }

    /// Waits for a small backlog to arrive whole, up to `head`. A row that the target refused then
    /// merges with its correction, where otherwise the timing of the reads would decide.
    pub async fn gather(&self, head: &P)
    where
        P: Position,
    {
        let (weight, patience) = GATHERED;
        let has_head = || {
            let segments = self.segments.borrow();
            let last = segments.iter().rev().find_map(|(segment, _)| segment.end.as_ref());
            last.is_some_and(|end| end.covers(head))
        };
        let gathered = async {
            while self.weight.get() < weight && !has_head() {
                self.arrived.notified().await;
            }
        };
        let _ = timeout(patience, gathered).await;
    }

    pub fn wake(&self) {
        self.arrived.notify_one();
    }

    /// Waits for a segment, then joins whatever has arrived. It stops at the last transaction
    /// boundary if there is one, or a run of large transactions would never commit.
    pub async fn take(&self) -> Segment<P> {
        while self.is_empty() {
            self.stirred().await;
        }
        let mut segments = self.segments.borrow_mut();
        let boundary = segments.iter().rposition(|(segment, _)| segment.end.is_some());
        let count = boundary.map_or(segments.len(), |last| last + 1);
        let mut joined = Segment::default();
        for (mut segment, weight) in segments.drain(..count) {
            self.weight.set(self.weight.get() - weight);
            joined.changes.append(&mut segment.changes);
            joined.end = segment.end;
            joined.committed_at = segment.committed_at.or(joined.committed_at);
        }
        self.taken.notify_one();
        joined
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Action, Change};

    #[tokio::test]
    async fn a_batch_ends_on_a_boundary_whenever_one_has_arrived() {
        let inbox = Inbox::new();
        for (table, end) in [None, Some(10), Some(20), None, None].into_iter().enumerate() {
            let changes = vec![Change { table, action: Action::Truncate, origin: None }];
            inbox.push(Segment { changes, end, committed_at: None });
        }
        let summary =
            |s: Segment<i32>| (s.changes.iter().map(|c| c.table).collect::<Vec<_>>(), s.end);
        assert_eq!(summary(inbox.take().await), (vec![0, 1, 2], Some(20)));
        assert_eq!(summary(inbox.take().await), (vec![3, 4], None));
        assert_eq!(inbox.weight.get(), 0);
    }
}
