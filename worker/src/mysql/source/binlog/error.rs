//! What the errors about the binlog have in common.

use penstock_crds::{Problem, Reason};

/// The object that these errors name.
pub const BINLOG: &str = "the source's binlog";

pub fn malformed(what: impl std::fmt::Display) -> Problem {
    Reason::UnexpectedError.at(BINLOG, format!("{what} is not as expected"))
}
