//! Views on a PostgreSQL target.
//!
//! ```text
//! declare, plan          the server parses each query, and says what it reads and calls
//! syntax, derive         the printed query is split into stages, each a table with one simple query
//! build                  the stages are filled while the stream goes on
//! live, round, maintain  each commit brings them up to date
//! ```

mod build;
mod catalog;
mod declare;
mod derive;
mod effort;
mod indexes;
mod live;
mod logged;
mod maintain;
mod ownership;
mod plan;
mod records;
mod round;
mod settings;
mod stage;
mod store;
mod syntax;
mod tidy;
mod view;

pub use live::{LiveViews, Maintained, Writes};
pub use maintain::Write;
pub use store::Views;
pub use tidy::forget;
