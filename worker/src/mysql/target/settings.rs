//! Whether the server takes the pipeline's writes at all.

use std::collections::HashMap;

use penstock_crds::Reason;

use crate::engine::Findings;
use crate::model::{Result, Side};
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

    /// The setting under which a table without a key cannot be created.
    pub fn requiring_keys(&self) -> Option<&'static str> {
        ["sql_require_primary_key", "innodb_force_primary_key"]
            .into_iter()
            .find(|name| self.is_on(name) && !self.is_on("sql_generate_invisible_primary_key"))
    }
}

pub async fn inspect(session: &mut Session, url: &Url) -> Result<Findings> {
    let (settings, mut problems) = (Settings::read(session).await?, Vec::new());
    if settings.is_on("read_only") {
        let grants = Grants::read(session).await?;
        let is_exempt = ["SUPER", "CONNECTION_ADMIN", "READ_ONLY ADMIN"]
            .iter()
            .any(|one| grants.include(one, None));
        if !is_exempt || settings.is_on("super_read_only") {
            let problem = Reason::TargetUnavailable.at(&url.label, "it is read-only");
            problems
                .push(problem.fix("Connect to a server that takes writes, or turn read_only off."));
        }
    }
    if settings.is_on("log_bin")
        && settings.0.get("binlog_format").is_some_and(|format| format == "STATEMENT")
    {
        let detail =
            "binlog_format is STATEMENT, under which InnoDB refuses writes at READ COMMITTED";
        let sql =
            "SET GLOBAL binlog_format = MIXED; -- and in the option file, to outlast a restart";
        problems.push(Reason::TargetIncompatible.at(&url.label, detail).fix_sql(Side::Target, sql));
    }
    Ok(Findings { problems, warnings: Vec::from_iter(url.tls_warning.clone()) })
}
