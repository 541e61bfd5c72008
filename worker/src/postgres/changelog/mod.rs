//! A change log in PostgreSQL: what its writer and its readers share, and the readers' connection.

mod lookup;
mod reader;
pub(super) mod records;
pub(super) mod select;

pub use lookup::Lookup;
pub use reader::{EntryFilter, LogReader, Overview};
