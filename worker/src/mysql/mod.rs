//! All that is particular to MySQL and MariaDB, as a source and as a target.

mod catalog;
mod cells;
mod definition;
mod error;
mod grants;
mod lexer;
mod links;
mod probe;
mod ranges;
mod session;
mod source;
mod spelling;
mod sql;
mod target;
mod types;
mod url;
mod values;

pub use source::Source;
pub use target::Target;

const DIALECT: &str = "MySQL";
