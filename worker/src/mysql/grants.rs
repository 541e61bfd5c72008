//! Reads the user's privileges. Only `SHOW GRANTS` includes the privileges that come from roles.

use super::session::Session;
use super::sql::{identifier, qualified};
use crate::model::{Name, Result};

pub struct Grants {
    /// The user, quoted as a GRANT statement needs.
    pub account: String,
    lines: Vec<String>,
}

impl Grants {
    pub async fn read(session: &mut Session) -> Result<Self> {
        let account: String = session.one("SELECT CURRENT_USER()").await?;
        let (user, host) = account.rsplit_once('@').unwrap_or((&account, "%"));
        Ok(Self {
            account: format!("{}@{}", identifier(user), identifier(host)),
            lines: session.query("SHOW GRANTS").await?,
        })
    }

    /// Whether the user has `privilege` on the whole server, or on all of `database`.
    pub fn include(&self, privilege: &str, database: Option<&str>) -> bool {
        let covers = |scope: &str| {
            let pattern = scope.strip_prefix('`').and_then(|scope| scope.split_once("`.* "));
            scope.starts_with("*.*")
                || pattern.zip(database).is_some_and(|((pattern, _), name)| is_like(name, pattern))
        };
        self.any(privilege, covers)
    }

    /// Like [`Self::include`], but a grant on the table itself is enough.
    pub fn include_table(&self, privilege: &str, table: &Name) -> bool {
        self.include(privilege, Some(&table.schema))
            || self.any(privilege, |scope| scope.starts_with(&format!("{} ", qualified(table))))
    }

    fn any(&self, privilege: &str, covers: impl Fn(&str) -> bool) -> bool {
        (self.lines.iter())
            .filter_map(|line| line.strip_prefix("GRANT ")?.split_once(" ON "))
            .filter(|(_, scope)| covers(scope))
            .flat_map(|(privileges, _)| privileges.split(','))
            .any(|granted| [privilege, "ALL PRIVILEGES"].contains(&granted.trim()))
    }
}

/// A grant may name its databases with a pattern. Only a trailing `%` is treated as a wildcard.
fn is_like(database: &str, pattern: &str) -> bool {
    let pattern = pattern.replace('\\', "").replace("``", "`");
    pattern.strip_suffix('%').map_or(database == pattern, |start| database.starts_with(start))
}
