//! Reading whole tables: the initial copy, resyncs and `verify`.

mod checksums;
mod initial_copy;
mod late_key;
mod spec_edits;
mod verify_and_resync;
