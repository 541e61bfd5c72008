//! A Backfill's spec, with every Secret reference replaced by its value.

use penstock_crds::{BackfillSpec, SecretKeyRef, Side};

use super::endpoint::{Endpoint, Resolver};
use crate::model::Result;

/// This type does not implement `Debug`, so that its password cannot reach a log.
#[derive(Clone, PartialEq)]
pub struct BackfillConfig {
    /// The Backfill's `namespace/name`, under which the database stores its cursor.
    pub id: String,
    pub spec: BackfillSpec,
    pub database: Endpoint,
}

impl BackfillConfig {
    /// `look_up` returns the value of a Secret's key, or `None` if the Secret or the key is missing.
    pub fn resolve(
        id: &str,
        spec: &BackfillSpec,
        local_files: bool,
        look_up: impl Fn(&SecretKeyRef) -> Option<Vec<u8>>,
    ) -> Result<Self> {
        let resolver = Resolver { look_up: &look_up, local_files };
        Ok(Self {
            id: id.into(),
            spec: spec.clone(),
            database: resolver.endpoint(Side::Target, &spec.database)?,
        })
    }
}
