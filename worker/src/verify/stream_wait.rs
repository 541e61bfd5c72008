//! Waits for the worker, which is another process, by watching its checkpoint in the target.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::config::POLL_INTERVAL;
use crate::connector::{CheckpointStore, Position, SourceLog};
use crate::model::Result;

const CHECK_INTERVAL: Duration = Duration::from_millis(20);

pub struct StreamWait<'a, S, T> {
    source: &'a S,
    target: &'a T,
    is_worker_stopped: bool,
}

impl<'a, S: SourceLog, T: CheckpointStore> StreamWait<'a, S, T> {
    pub fn new(source: &'a S, target: &'a T) -> Self {
        Self { source, target, is_worker_stopped: false }
    }

    /// Whether a wait has found that no worker is running.
    pub fn is_worker_stopped(&self) -> bool {
        self.is_worker_stopped
    }

    /// Returns when the target has all that the source has now, when its position has not changed for
    /// `max_idle`, or when no worker is running.
    pub async fn wait(&mut self, max_idle: Duration) -> Result<()> {
        let watermark = self.source.watermark().await?;
        let mut last_position = LastChange::new();
        let mut last_heartbeat = LastChange::new();
        while !self.is_worker_stopped {
            let checkpoint = self.target.load_checkpoint().await?;
            let progress = checkpoint.map(|stored| (stored.cursors.position, stored.heartbeat));
            let Some((Some(position), heartbeat)) = progress else {
                self.is_worker_stopped = true;
                break;
            };
            if position.parse::<S::Position>()?.covers(&watermark) {
                break;
            }
            last_position.observe(position);
            if last_position.age() > max_idle {
                break;
            }
            last_heartbeat.observe(heartbeat);
            self.is_worker_stopped = last_heartbeat.age() > POLL_INTERVAL;
            sleep(CHECK_INTERVAL).await;
        }
        Ok(())
    }
}

/// Remembers when a value last changed.
struct LastChange<V> {
    value: Option<V>,
    changed_at: Instant,
}

impl<V: PartialEq> LastChange<V> {
    fn new() -> Self {
        Self { value: None, changed_at: Instant::now() }
    }

    fn observe(&mut self, value: V) {
        if self.value.as_ref() != Some(&value) {
            self.value = Some(value);
            self.changed_at = Instant::now();
        }
    }

    fn age(&self) -> Duration {
        self.changed_at.elapsed()
    }
}
