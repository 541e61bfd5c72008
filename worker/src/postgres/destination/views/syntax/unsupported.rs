//! Why a query is not maintained incrementally.

/// A construct that is not maintained incrementally. The text follows the words "the query has".
#[derive(Debug, PartialEq)]
pub struct Unsupported(pub String);

impl From<&str> for Unsupported {
    fn from(construct: &str) -> Self {
        Self(construct.into())
    }
}
