//! A kind of database, in both of its roles. The roles change places for the reverse replication.

use super::destination::Target;
use super::source::Source;

pub trait Engine {
    type Source: Source;
    type Target: Target;
}
