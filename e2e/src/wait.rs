//! Waiting for something to become true.

use std::fmt::Debug;
use std::sync::LazyLock;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// `PENSTOCK_PATIENCE` gives another number of seconds, for a slow machine or a quick failure.
static PATIENCE: LazyLock<Duration> = LazyLock::new(|| {
    let seconds = std::env::var("PENSTOCK_PATIENCE").map_or(150, |text| text.parse().unwrap());
    Duration::from_secs(seconds)
});

/// Polls until `probe` succeeds. Its last error is shown if it never does.
#[track_caller]
pub fn await_value<T, E: Debug>(what: &str, mut probe: impl FnMut() -> Result<T, E>) -> T {
    let started = Instant::now();
    loop {
        match probe() {
            Ok(value) => return value,
            Err(seen) => {
                assert!(started.elapsed() < *PATIENCE, "gave up waiting for {what}: {seen:#?}")
            }
        }
        // Often enough to time a benchmark to about one part in a hundred.
        sleep(
            (started.elapsed() / 100).clamp(Duration::from_millis(10), Duration::from_millis(200)),
        );
    }
}

#[track_caller]
pub fn await_that(what: &str, mut holds: impl FnMut() -> bool) {
    await_value(what, || holds().then_some(()).ok_or("it never held"));
}
