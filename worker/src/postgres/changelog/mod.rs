//! A change log in PostgreSQL: what its writer and its readers share, and the connections that read a log or a history.

mod chunk;
mod grants;
mod history;
mod lookup;
mod reader;
pub(super) mod records;
pub(super) mod select;
mod table;

pub use chunk::{Chunk, Held};
pub use history::HistoryReader;
pub use lookup::Lookup;
pub use reader::{EntryFilter, LogReader, Overview};
