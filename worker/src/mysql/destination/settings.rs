//! Checks that the target server's settings allow the pipeline to write.

use std::collections::HashMap;

use penstock_crds::Reason;

use crate::connector::Findings;
use crate::model::{Result, Side};
use crate::mysql::error::ALLOW_WRITES;
use crate::mysql::grants::Grants;
use crate::mysql::session::Session;
use crate::mysql::url::Url;

const VARIABLES: &str = "
    SHOW VARIABLES WHERE Variable_name IN ('read_only', 'super_read_only', 'log_bin', 'binlog_format',
        'sql_require_primary_key', 'sql_generate_invisible_primary_key', 'innodb_force_primary_key')";

pub struct Settings(HashMap<String, String>);

impl Settings {
    pub async fn read(session: &mut Session) -> Result<Self> {
        Ok(Self(session.query(VARIABLES).await?.into_iter().collect()))
    }

    fn is_on(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|value| value == "ON")
    }

    /// Returns the setting that forbids creating a table without a primary key, if one is on.
    pub fn requiring_keys(&self) -> Option<&'static str> {
        ["sql_require_primary_key", "innodb_force_primary_key"]
            .into_iter()
            .find(|name| self.is_on(name) && !self.is_on("sql_generate_invisible_primary_key"))
    }
}

pub async fn inspect(session: &mut Session, url: &Url) -> Result<Findings> {
    let settings = Settings::read(session).await?;
    let mut problems = Vec::new();
    if settings.is_on("read_only") {
        let grants = Grants::read(session).await?;
        let is_exempt = ["SUPER", "CONNECTION_ADMIN", "READ_ONLY ADMIN"]
            .iter()
            .any(|privilege| grants.include(privilege, None));
        if !is_exempt || settings.is_on("super_read_only") {
            let problem = Reason::TargetUnavailable.at(&url.label, "the server is read-only");
            problems.push(problem.fix(ALLOW_WRITES));
        }
    }
    if settings.is_on("log_bin")
        && settings.0.get("binlog_format").is_some_and(|format| format == "STATEMENT")
    {
        let detail =
            "binlog_format is STATEMENT, so InnoDB refuses the worker's READ COMMITTED writes";
        let problem = Reason::TargetIncompatible.at(&url.label, detail);
        problems.push(session.server.fix_by_setting(
            problem,
            Side::Target,
            "binlog_format",
            "MIXED",
        ));
    }
    Ok(Findings { problems, warnings: Vec::from_iter(url.tls_warning.clone()) })
}
