//! What the operator tells a Pod through environment variables.

use std::env::var;

use penstock_crds::Assignment;

pub struct Environment {
    /// The Pod's own name.
    pub name: String,
    /// The resource's `namespace/name`.
    pub id: String,
    pub spec_config_map: String,
    pub state_config_map: String,
}

impl Environment {
    /// Each kind of resource has its own `id_variable`. Returns `None` outside a Pod of that kind.
    pub fn read(id_variable: &str) -> Option<Self> {
        Some(Self {
            name: var(Assignment::POD_VARIABLE).ok()?,
            id: var(id_variable).ok()?,
            spec_config_map: var(Assignment::SPEC_VARIABLE).ok()?,
            state_config_map: var(Assignment::STATE_VARIABLE).ok()?,
        })
    }
}
