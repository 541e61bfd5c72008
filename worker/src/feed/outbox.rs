//! The bytes that wait for one client.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::budget::Budget;

/// Nothing more is queued for a client that has this much waiting.
const MAX_BYTES: usize = 256 << 10;
/// Small pieces are joined up to this size, so that they leave in one write.
const FRAME_BYTES: usize = 8 << 10;
/// A client that takes nothing for this long is cut off.
pub const PATIENCE: Duration = Duration::from_secs(10);

/// The client has been cut off.
pub struct Cut;

pub struct Outbox {
    queue: RefCell<VecDeque<Bytes>>,
    bytes: Cell<usize>,
    /// How many frames the connection has taken.
    frames: Cell<u64>,
    is_finished: Cell<bool>,
    reader: Cell<Option<Waker>>,
    taken: Notify,
    /// Closes the client's connection.
    cut: Rc<Notify>,
    budget: Budget,
}

impl Outbox {
    pub fn new(cut: Rc<Notify>, budget: Budget) -> Rc<Self> {
        Rc::new(Self {
            queue: RefCell::default(),
            bytes: Cell::new(0),
            frames: Cell::new(0),
            is_finished: Cell::new(false),
            reader: Cell::new(None),
            taken: Notify::new(),
            cut,
            budget,
        })
    }

    pub fn push(&self, bytes: impl Into<Bytes>) {
        let bytes = bytes.into();
        self.bytes.update(|total| total + bytes.len());
        self.queue.borrow_mut().push_back(bytes);
        self.wake_reader();
    }

    /// For bytes that may be many, and that only this client gets.
    pub fn push_counted(&self, bytes: Vec<u8>) {
        if !bytes.is_empty() {
            self.push(self.budget.count(bytes));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.get() == 0
    }

    pub fn is_full(&self) -> bool {
        self.bytes.get() >= MAX_BYTES || (!self.is_empty() && !self.budget.has_room_for(0))
    }

    /// Changes whenever the client takes something.
    pub fn progress(&self) -> u64 {
        self.frames.get()
    }

    /// Returns at once, without yielding, if there is room.
    pub async fn wait_for_room(&self) -> Result<(), Cut> {
        self.wait_while(Self::is_full).await
    }

    /// Ends the response, once the client has taken all of it.
    pub async fn finish(&self) -> Result<(), Cut> {
        self.is_finished.set(true);
        self.wake_reader();
        self.wait_while(|outbox| !outbox.is_empty()).await
    }

    async fn wait_while(&self, must_wait: fn(&Self) -> bool) -> Result<(), Cut> {
        while must_wait(self) {
            timeout(PATIENCE, self.taken.notified()).await.map_err(|_| Cut)?;
        }
        Ok(())
    }

    pub fn cut(&self) {
        self.cut.notify_one();
    }

    fn wake_reader(&self) {
        if let Some(waker) = self.reader.take() {
            waker.wake();
        }
    }

    pub fn poll_frame(&self, context: &Context) -> Poll<Option<Bytes>> {
        let queue = &mut *self.queue.borrow_mut();
        let Some(mut frame) = queue.pop_front() else {
            // A burst may have grown the queue, which an idle stream should not keep.
            queue.shrink_to(8);
            self.reader.set(Some(context.waker().clone()));
            return if self.is_finished.get() { Poll::Ready(None) } else { Poll::Pending };
        };
        if queue.front().is_some_and(|next| frame.len() + next.len() <= FRAME_BYTES) {
            let mut joined = Vec::with_capacity(FRAME_BYTES.min(self.bytes.get()));
            joined.extend_from_slice(&frame);
            while let Some(next) =
                queue.pop_front_if(|next| joined.len() + next.len() <= FRAME_BYTES)
            {
                joined.extend_from_slice(&next);
            }
            frame = self.budget.count(joined);
        }
        self.bytes.update(|total| total - frame.len());
        self.frames.update(|count| count + 1);
        self.taken.notify_one();
        Poll::Ready(Some(frame))
    }
}
