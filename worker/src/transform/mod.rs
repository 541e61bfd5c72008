//! What happens to a single row on its way to the target: the `where` filter, masks and validation.

mod filter;
mod validator;

pub use filter::{FilterResult, RowFilter};
pub use validator::RowValidator;
