//! Drives a replication slot towards its WAL limit, and reads the health that the worker reports.

use penstock_e2e::{Link, Store, await_value};
use serde_json::Value;

/// Server settings under which a slot is lost after nine WAL segments, counting the one in use.
pub const SMALL_WAL_LIMIT: &str = "max_slot_wal_keep_size = 128MB\nmax_prepared_transactions = 1";

pub fn fill_segments(admin: &dyn Store, count: usize) {
    for _ in 0..count {
        admin.run("SELECT pg_logical_emit_message(true, '', ''); SELECT pg_switch_wal()");
    }
}

/// Waits until the worker reports this health, and returns the slot's part of the report.
#[track_caller]
pub fn await_health(pair: &Link<impl Store, impl Store>, wanted: &str) -> Value {
    await_value(wanted, || {
        let slot = pair.report()["slot"].take();
        if slot["health"] == wanted { Ok(slot) } else { Err(slot) }
    })
}
