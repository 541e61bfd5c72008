//! Reads the binlog and decodes it into segments of changes.
//!
//! `dump` receives events, `event` parses them, and `decoder` groups them into transactions. A rows
//! event goes on through `maps`, `images` and `value`. A statement goes through `effects` and `statement`.
//!
//! The driver only splits the stream into events. Rows are decoded here, because the driver's decoder
//! returns wrong values.

mod bytes;
mod cascades;
mod charset;
mod clauses;
mod decoder;
mod dump;
mod edits;
mod effects;
mod error;
mod event;
#[cfg(test)]
mod fuzz;
mod images;
mod json;
mod maps;
mod packed;
mod search;
mod statement;
mod statement_parts;
mod stored;
mod table_map;
mod tables;
mod value;

pub use charset::Charset;
pub use decoder::{Decoder, Output};
pub use dump::Dump;
pub use search::{edits, next_commit};
pub use tables::PlannedTables;
