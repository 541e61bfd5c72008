//! The structure of a view's query, down to its clauses.
//!
//! The text that is parsed here is never the user's. It is what PostgreSQL prints for the query: names are
//! qualified, aliases are unique, keywords are in capitals, and every operator has its own parentheses. So
//! an expression can stay a list of tokens, and nothing here knows a precedence or a type.

mod expr;
mod lexer;
mod parser;
mod query;
mod unsupported;

pub use expr::Call;
pub use lexer::{Token, lex};
pub use parser::parse;
pub use query::{
    Aliases, Body, Distinct, Expr, FromItem, Join, JoinKind, Node, Output, Query, Select, Sort,
    TableRef, from_clause, table_sql,
};
pub use unsupported::Unsupported;
