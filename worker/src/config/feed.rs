//! A Feed's spec, with every Secret reference replaced by its value.

use std::rc::Rc;

use penstock_crds::{FeedSpec, SecretKeyRef, Side};

use super::endpoint::{Endpoint, Resolver};
use crate::model::Result;

/// This type does not implement `Debug`, so that its secrets cannot reach a log.
#[derive(Clone, PartialEq)]
pub struct FeedConfig {
    pub spec: Rc<FeedSpec>,
    pub database: Endpoint,
    pub signing_secret: Option<Vec<u8>>,
}

impl FeedConfig {
    /// `look_up` returns the value of a Secret's key, or `None` if the Secret or the key is missing.
    pub fn resolve(
        spec: &FeedSpec,
        local_files: bool,
        look_up: impl Fn(&SecretKeyRef) -> Option<Vec<u8>>,
    ) -> Result<Self> {
        let resolver = Resolver { look_up: &look_up, local_files };
        Ok(Self {
            spec: spec.clone().into(),
            database: resolver.endpoint(Side::Target, &spec.database.connection)?,
            signing_secret: resolver.key(spec.auth.secret_ref.as_ref(), "signing secret")?,
        })
    }

    /// Whether open streams can outlast the edit: their tokens and their place in the log still hold.
    pub fn is_live_edit(&self, new: &Self) -> bool {
        (&self.database, &self.signing_secret) == (&new.database, &new.signing_secret)
            && (&self.spec.log, &self.spec.auth) == (&new.spec.log, &new.spec.auth)
            && self.spec.database.schema == new.spec.database.schema
    }
}
