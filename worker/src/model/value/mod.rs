//! Rows and their values, and what it takes for a value of one type to be stored in another.

mod canonical;
mod fit;
mod kind;
mod limit;
mod row;

pub(super) use canonical::{canonical_set, canonical_text};
pub use fit::Fit;
pub use kind::Kind;
pub use limit::Limit;
pub use row::{Cell, Encoding, Row, RowBuffer, put_line};
