//! Choosing what reaches the target: tables, rows, columns and masks.

mod filters;
mod masks;
mod wildcards;
