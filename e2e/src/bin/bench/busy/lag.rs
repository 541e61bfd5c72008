//! Measures the time from a commit in an untouched table until a reader of the target sees it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::channel;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use penstock_e2e::Store;

const WRITE_INTERVAL: Duration = Duration::from_millis(50);
const READ_INTERVAL: Duration = Duration::from_millis(10);

/// Starts once the table has been copied, and returns the lags in ascending order. The writes do not wait
/// for each other to arrive, so a long pause counts as often as an application would feel it.
pub fn measure(
    source: Box<dyn Store + Send + '_>,
    target: Box<dyn Store + Send + '_>,
    is_over: &AtomicBool,
) -> Vec<Duration> {
    let has = |value: u64| target.holds(&format!("n >= {value} FROM untouched WHERE id = 2"));
    while !has(0) && !is_over.load(Relaxed) {
        sleep(WRITE_INTERVAL);
    }
    let (sender, commits) = channel();
    let mut lags = Vec::new();
    scope(|threads| {
        threads.spawn(move || {
            for value in (1..).take_while(|_| !is_over.load(Relaxed)) {
                source.run(&format!("UPDATE untouched SET n = {value} WHERE id = 2"));
                sender.send((value, Instant::now())).unwrap();
                sleep(WRITE_INTERVAL);
            }
        });
        for (value, committed_at) in commits {
            while !has(value) {
                assert!(
                    committed_at.elapsed() < Duration::from_secs(300),
                    "the stream has stopped"
                );
                sleep(READ_INTERVAL);
            }
            lags.push(committed_at.elapsed());
        }
    });
    lags.sort();
    lags
}
