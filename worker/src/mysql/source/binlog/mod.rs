//! The binary log, from its connection to segments of changes.
//!
//! The driver frames events. Rows are decoded here, because its decoder returns wrong values.

mod bytes;
mod cascades;
mod charset;
mod clauses;
mod decoder;
mod dump;
mod event;
#[cfg(test)]
mod fuzz;
mod images;
mod json;
mod maps;
mod search;
mod statement;
mod stored;
mod tables;
mod value;

pub use charset::Charset;
pub use decoder::{Decoder, Output};
pub use dump::Dump;
pub use search::{next_commit, renames};
pub use tables::Tables;

use penstock_crds::{Problem, Reason};

fn malformed(what: impl std::fmt::Display) -> Problem {
    Reason::UnexpectedError.at("the binary log", format!("{what} is not as expected"))
}
