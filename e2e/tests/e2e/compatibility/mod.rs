//! Compatibility with other releases of Penstock and other versions of PostgreSQL.

mod helm_upgrade;
mod managed_services;
#[cfg(feature = "every-pairing")]
mod patroni;
mod postgres_versions;
mod stored_features;
mod stored_state;
mod upgrade;
