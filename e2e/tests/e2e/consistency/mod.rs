//! The target ends up equal to the source, whatever mix of writes, edits and kills came before.

mod across_engines;
mod convergence;
mod random_writes;
