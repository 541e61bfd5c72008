//! A mistake in a manifest, together with how to correct it.

use std::fmt::Display;

use penstock_crds::{Problem, Reason};

#[derive(Debug)]
pub struct ManifestError {
    detail: String,
    fix: String,
}

impl ManifestError {
    pub fn new(detail: impl Display, fix: impl Into<String>) -> Self {
        Self { detail: detail.to_string(), fix: fix.into() }
    }

    pub fn into_problem(self, file: &str) -> Problem {
        Reason::InvalidSpec.at(file, self.detail).fix(self.fix)
    }
}
