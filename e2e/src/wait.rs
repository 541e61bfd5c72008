//! Waiting for something to become true.

use std::fmt::Debug;
use std::sync::LazyLock;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// How long any wait may last. `PENSTOCK_PATIENCE` sets the seconds, for a slow machine or a quick
/// failure.
static PATIENCE: LazyLock<Duration> = LazyLock::new(|| {
    let seconds = std::env::var("PENSTOCK_PATIENCE").map_or(150, |text| text.parse().unwrap());
    Duration::from_secs(seconds)
});

/// Polls until `probe` succeeds, or panics with the probe's last error.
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
        // Polling this often times a benchmark to about one part in a hundred.
        let pause = started.elapsed() / 100;
        sleep(pause.clamp(Duration::from_millis(10), Duration::from_millis(200)));
    }
}

/// Polls until `condition` is true.
#[track_caller]
pub fn await_that(what: &str, mut condition: impl FnMut() -> bool) {
    await_value(what, || if condition() { Ok(()) } else { Err("the condition stayed false") });
}
