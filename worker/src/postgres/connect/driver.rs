//! The task that moves the bytes of an SQL connection.
//!
//! It reads a few rows ahead of whoever takes them. That is too much for very large rows, so it can be paused.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Poll, ready};

use futures::task::AtomicWaker;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Notify;
use tokio_postgres::{AsyncMessage, Connection};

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
    notified: Notify,
}

impl Driver {
    /// The connection's result is ignored because, when it fails, so does the client's next call.
    pub fn spawn<S, T>(mut connection: Connection<S, T>) -> Self
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
        T: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let gate = Arc::new(Gate::default());
        let shared = gate.clone();
        let task = Task::spawn(async move {
            std::future::poll_fn(|context| {
                shared.waker.register(context.waker());
                if shared.is_closed.load(Ordering::Acquire) {
                    return Poll::Pending;
                }
                while let Some(Ok(message)) = ready!(connection.poll_message(context)) {
                    if matches!(message, AsyncMessage::Notification(_)) {
                        shared.notified.notify_one();
                    }
                }
                Poll::Ready(())
            })
            .await;
        });
        Self { gate, _task: task }
    }

    /// Returns once a notification has arrived since the last call.
    pub async fn notified(&self) {
        self.gate.notified.notified().await;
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
