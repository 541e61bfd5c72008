//! All that is particular to MySQL and MariaDB. They are targets only.

mod error;
mod session;
mod sql;
mod target;
mod url;

pub use target::Target;
