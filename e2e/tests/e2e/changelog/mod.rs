//! The change log, as any reader of its table sees it.

mod contents;
mod upkeep;
