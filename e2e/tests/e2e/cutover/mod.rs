//! Ending a migration: the cutover, what blocks it, and the id generators that it moves.

mod id_generators;
mod migration;
mod omitted_data;
