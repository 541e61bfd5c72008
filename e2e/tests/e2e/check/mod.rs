//! `penstock check`: what it refuses, what it predicts, and the fixes that it prints.

mod pairs;
mod predictions;
mod printed_fixes;
mod refusals;
