//! A problem is a [`Reason`] applied to one object, with what was found and how to fix it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::reason::Reason;

/// An error or a warning for the user. It prints as `Reason: OBJECT: DETAIL. Fix: FIX`.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, thiserror::Error)]
#[error("{reason}: {}", self.message())]
pub struct Problem {
    pub reason: Reason,
    /// What has the problem, such as a table, a column or a setting.
    pub object: String,
    /// What was found, with no full stop at the end.
    pub detail: String,
    /// What the user should do.
    pub fix: String,
    /// The SQL statements at the end of `fix`, if any, kept apart for `penstock check -o sql`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sql: Option<Box<Sql>>,
}

/// SQL statements that fix a problem.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Sql {
    /// The database to run the statements on.
    pub side: Side,
    pub text: String,
    /// Whether the statements remove something or can disturb an application, so that a person has
    /// to decide whether to run them.
    pub risky: bool,
}

/// One of a pipeline's two databases.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
#[serde(rename_all = "camelCase")]
pub enum Side {
    Source,
    Target,
}

impl Side {
    /// The reason to report when this database does not answer.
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

impl Reason {
    /// Creates a problem with `object`, whose fix is this reason's general remedy. `detail` must
    /// never contain a password or a row value.
    pub fn at(self, object: impl fmt::Display, detail: impl fmt::Display) -> Problem {
        Problem {
            reason: self,
            object: object.to_string(),
            detail: detail.to_string(),
            fix: self.remedy().into(),
            sql: None,
        }
    }
}

impl Problem {
    /// Replaces the reason's general remedy with one that fits this case.
    pub fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: fix.into(), sql: None, ..self }
    }

    /// Replaces the fix with SQL statements to run on `side`.
    pub fn fix_sql(self, side: Side, text: impl Into<String>) -> Self {
        let text = text.into();
        Self { fix: text.clone(), sql: Some(Sql { side, text, risky: false }.into()), ..self }
    }

    /// Adds SQL statements as an alternative to the current fix, which must not involve SQL itself.
    pub fn or_sql(self, side: Side, text: impl Into<String>) -> Self {
        let text = text.into();
        let fix = format!("{} Or run this on the {side}: {text}", self.fix);
        Self { fix, sql: Some(Sql { side, text, risky: false }.into()), ..self }
    }

    /// Like [`Problem::or_sql`], for statements with a drawback. `risk` is a clause that follows
    /// the word "although".
    pub fn or_risky_sql(self, side: Side, risk: &str, text: impl Into<String>) -> Self {
        let text = text.into();
        let fix = format!("{} Or, although {risk}, run this on the {side}: {text}", self.fix);
        Self { fix, sql: Some(Sql { side, text, risky: true }.into()), ..self }
    }

    /// The problem's text without its reason, as a condition shows it.
    pub fn message(&self) -> String {
        format!("{}: {}. Fix: {}", self.object, self.detail, self.fix)
    }
}
