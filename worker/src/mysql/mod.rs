//! Everything that is specific to MySQL and MariaDB. `source` reads from a server and `destination` writes
//! to one. Both use the other modules, which cover connections, the catalog, types and values.

mod backfill;
mod catalog;
mod cells;
mod definition;
mod destination;
mod error;
mod grants;
mod history_reader;
mod lexer;
mod links;
mod objects;
mod probe;
mod ranges;
mod sequences;
mod server;
mod session;
mod source;
mod sql;
mod text_form;
mod types;
mod url;
mod values;

pub use backfill::Backfiller;
pub use destination::Target;
pub use history_reader::HistoryReader;
pub use source::Source;

pub struct Engine;

impl crate::connector::Engine for Engine {
    type Source = Source;
    type Target = Target;
}
