//! Behaviour that is specific to MySQL and MariaDB, as a source or as a target.

mod binlog;
mod cascades;
mod column_names;
mod destination;
mod source;
mod stock;
