//! Whether the tests that need real Pods can run on this machine.

use std::io::Write;

use penstock_e2e::Cluster;

/// Returns `false` after a notice if Pods cannot run here. With `PENSTOCK_REQUIRE_PODS=1` the test
/// fails instead, so that CI cannot skip it unnoticed.
pub fn can_run_pods() -> bool {
    if let Some(obstacle) = Cluster::obstacle_to_pods() {
        let is_required = std::env::var("PENSTOCK_REQUIRE_PODS").is_ok_and(|value| value == "1");
        assert!(
            !is_required,
            "PENSTOCK_REQUIRE_PODS=1 is set, but Pods cannot run here, because {obstacle}."
        );
        // The test harness would hide a notice that was written with `eprintln!`.
        let notice = format!("\nNOT TESTED: Pods cannot run here, because {obstacle}.\n");
        std::io::stderr().write_all(notice.as_bytes()).unwrap();
        return false;
    }
    true
}
