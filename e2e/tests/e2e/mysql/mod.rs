//! Behaviour that is specific to MySQL and MariaDB, as a source or as a target.

mod binlog;
mod cascades;
mod destination;
mod source;
