//! A reason as it applies to one object, with its fix.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Reason;

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, thiserror::Error)]
#[error("{reason}: {}", self.message())]
pub struct Problem {
    pub reason: Reason,
    pub object: String,
    pub detail: String,
    pub fix: String,
    /// The statements that `fix` ends with, if it has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sql: Option<Box<Sql>>,
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Sql {
    pub side: Side,
    pub text: String,
    /// Whether it removes something, or can disturb an application. A person has to decide on it.
    pub risky: bool,
}

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
#[serde(rename_all = "camelCase")]
pub enum Side {
    Source,
    Target,
}

impl Side {
    pub fn unavailable(self) -> Reason {
        match self {
            Self::Source => Reason::SourceUnavailable,
            Self::Target => Reason::TargetUnavailable,
        }
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Source => "source",
            Self::Target => "target",
        })
    }
}

impl Problem {
    /// Replaces the reason's general remedy with one that fits this case.
    pub fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: fix.into(), sql: None, ..self }
    }

    /// Makes these statements the whole fix.
    pub fn fix_sql(self, side: Side, text: impl Into<String>) -> Self {
        let text = text.into();
        Self { fix: text.clone(), sql: Some(Sql { side, text, risky: false }.into()), ..self }
    }

    /// Offers these statements after the fix that it has, which changes no database.
    pub fn or_sql(self, side: Side, text: impl Into<String>) -> Self {
        let text = text.into();
        let fix = format!("{} Or run this on the {side}: {text}", self.fix);
        Self { fix, sql: Some(Sql { side, text, risky: false }.into()), ..self }
    }

    /// Like [`Problem::or_sql`]. `risk` completes "although".
    pub fn or_risky_sql(self, side: Side, risk: &str, text: impl Into<String>) -> Self {
        let text = text.into();
        let fix = format!("{} Or, although {risk}, run this on the {side}: {text}", self.fix);
        Self { fix, sql: Some(Sql { side, text, risky: true }.into()), ..self }
    }

    pub fn message(&self) -> String {
        format!("{}: {}. Fix: {}", self.object, self.detail, self.fix)
    }
}
