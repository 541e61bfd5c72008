//! The task that moves the bytes of an SQL connection.
//!
//! It reads a few rows ahead of whoever takes them. That is too much for very large rows, so it can be paused.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;

use futures::task::AtomicWaker;

use super::task::Task;

/// Dropping it closes the connection.
pub struct Driver {
    gate: Arc<Gate>,
    _task: Task,
}

#[derive(Default)]
struct Gate {
    is_closed: AtomicBool,
    waker: AtomicWaker,
}

impl Driver {
    /// The connection's result is ignored because, when it fails, so does the client's next call.
    pub fn spawn(connection: impl Future + Send + 'static) -> Self {
        let gate = Arc::new(Gate::default());
        let shared = gate.clone();
        let task = Task::spawn(async move {
            let mut connection = pin!(connection);
            std::future::poll_fn(|context| {
                shared.waker.register(context.waker());
                if shared.is_closed.load(Ordering::Acquire) {
                    return Poll::Pending;
                }
                connection.as_mut().poll(context).map(drop)
            })
            .await;
        });
        Self { gate, _task: task }
    }

    pub fn pause(&self) {
        self.gate.is_closed.store(true, Ordering::Release);
    }

    pub fn resume(&self) {
        if self.gate.is_closed.swap(false, Ordering::AcqRel) {
            self.gate.waker.wake();
        }
    }
}
