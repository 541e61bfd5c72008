//! Reads the binlog and decodes it into segments of changes.
//!
//! `dump` receives events, `event` parses them, and `decoder` groups them into transactions. A rows
//! event goes on through `maps`, `images` and `value`. A statement goes through `effects` and `statement`.
//! Where the binlog has no GTIDs, `offsets` keeps track of the place. Where it has no column names,
//! `column_names` supplies them.
//!
//! The driver only splits the stream into events. Rows are decoded here, because the driver's decoder
//! returns wrong values.

mod bytes;
mod cascades;
mod charset;
mod clauses;
mod code_table;
mod column_changes;
mod column_names;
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
mod offsets;
mod packed;
mod search;
mod statement;
mod statement_parts;
mod stored;
mod table_map;
mod tables;
mod transaction;
mod value;

pub use decoder::{Decoder, Output};
pub use dump::Dump;
pub use event::Received;
pub use search::{check_file, column_names, edits, next_commit};
pub use tables::PlannedTables;
