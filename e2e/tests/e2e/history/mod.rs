//! History tables, which record every change to a source table as a row.

mod gaps;
mod recording;
