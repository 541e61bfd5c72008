//! Waits for the signals that stop a worker.

use tokio::signal::unix::{SignalKind, signal};

/// Returns a future that resolves on SIGTERM or SIGINT. The handlers are installed at once, so a
/// signal that arrives before the first poll is not missed.
///
/// The caller may simply drop its work, because the engine recovers from being killed at any point.
pub fn stop_requested() -> impl Future<Output = ()> {
    let mut terminate = signal(SignalKind::terminate()).expect("the runtime handles signals");
    let mut interrupt = signal(SignalKind::interrupt()).expect("the runtime handles signals");
    async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}
