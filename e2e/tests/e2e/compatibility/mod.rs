//! Compatibility with other releases of Penstock and other versions of PostgreSQL.

mod postgres_versions;
mod stored_state;
mod upgrade;
