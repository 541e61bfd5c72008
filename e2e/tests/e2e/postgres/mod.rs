//! Behaviour that is specific to PostgreSQL, as a source or as a target.

mod column_grants;
mod connections;
mod external_publications;
mod target_tables;
