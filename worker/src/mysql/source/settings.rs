//! Checks that the source server logs what the stream needs, and that the user may read the binlog.

use std::collections::HashMap;

use penstock_crds::{Problem, Reason};

use super::binlog_status::Status;
use crate::connector::Findings;
use crate::model::{Result, Side};
use crate::mysql::grants::Grants;
use crate::mysql::session::Session;
use crate::mysql::url::Url;

const VARIABLES: &str = "
    SHOW GLOBAL VARIABLES WHERE Variable_name IN ('log_bin', 'binlog_format', 'binlog_row_metadata', 'gtid_mode',
        'gtid_strict_mode', 'log_slave_updates', 'log_replica_updates', 'sync_binlog')";

/// On a running server, `gtid_mode` can change only by one of these steps at a time.
const GTID_MODES: [&str; 4] = ["OFF", "OFF_PERMISSIVE", "ON_PERMISSIVE", "ON"];

pub async fn inspect(session: &mut Session, url: &Url) -> Result<Findings> {
    let settings = Settings::read(session, &url.label).await?;
    let grants = Grants::read(session).await?;
    // If this fails, a wrong setting or a missing privilege is the cause, and both are reported.
    let binlog = Status::read(session).await.unwrap_or_default();

    let mut problems = settings.problems();
    problems.extend(settings.missing_privileges(&grants));
    let mut warnings = settings.warnings(&binlog);
    warnings.extend(url.tls_warning.clone());
    Ok(Findings { problems, warnings })
}

struct Settings<'a> {
    values: HashMap<String, String>,
    is_mariadb: bool,
    label: &'a str,
}

impl<'a> Settings<'a> {
    async fn read(session: &mut Session, label: &'a str) -> Result<Self> {
        let mut values: HashMap<String, String> =
            session.query(VARIABLES).await?.into_iter().collect();
        values.extend(session.query("SHOW GLOBAL STATUS LIKE 'Slaves\\_running'").await?);
        Ok(Self { values, is_mariadb: session.server.is_mariadb, label })
    }

    fn problems(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        let restart = |option: &str| {
            format!("Add {option} to the server's option file, and restart the server.")
        };
        if let Err(problem) = self.require("log_bin", "ON") {
            problems.push(problem.fix(restart("log_bin")));
        }
        for (name, value) in [("binlog_format", "ROW"), ("binlog_row_metadata", "FULL")] {
            if let Err(problem) = self.require(name, value) {
                let mut sql = self.set_statement(name, value);
                if self.is_mariadb {
                    sql += " -- also set it in the option file, so that it survives a restart";
                }
                problems.push(problem.fix_sql(Side::Source, sql));
            }
        }
        if !self.is_mariadb
            && let Err(problem) = self.require("gtid_mode", "ON")
        {
            problems.push(self.with_gtid_fix(problem));
        }
        // The stream misses whatever a replica applies without logging. MySQL logs those changes by
        // default, so it is always checked. MariaDB does not, so only a running replica is checked.
        if self.is_mariadb_replica() || (!self.is_mariadb && self.get("log_bin") == "ON") {
            let new_name = "log_replica_updates";
            let name =
                if self.values.contains_key(new_name) { new_name } else { "log_slave_updates" };
            if let Err(problem) = self.require(name, "ON") {
                problems.push(problem.fix(restart(name)));
            }
        }
        problems
    }

    fn with_gtid_fix(&self, problem: Problem) -> Problem {
        let remaining =
            GTID_MODES.iter().skip_while(|mode| **mode != self.get("gtid_mode")).skip(1);
        let steps =
            Vec::from_iter(remaining.map(|mode| self.set_statement("gtid_mode", mode))).join(" ");
        let sql = format!("{} {steps}", self.set_statement("enforce_gtid_consistency", "ON"));
        let risk =
            "this stops replicas that do not use GTIDs and makes GTID-unsafe statements fail";
        problem
            .fix("Turn GTIDs on step by step on the server and its replicas, as in MySQL's manual under \"Enabling GTID Transactions Online\".")
            .or_risky_sql(Side::Source, risk, sql)
    }

    fn missing_privileges(&self, grants: &Grants) -> Option<Problem> {
        let mut missing = if self.is_mariadb {
            vec!["REPLICATION SLAVE", "BINLOG MONITOR"]
        } else {
            vec!["REPLICATION SLAVE", "REPLICATION CLIENT", "XA_RECOVER_ADMIN"]
        };
        missing.retain(|privilege| !grants.include(privilege, None));
        if missing.is_empty() {
            return None;
        }
        let missing = missing.join(", ");
        let account = &grants.account;
        let problem =
            Reason::MissingPrivilege.at(self.label, format!("user {account} lacks {missing}"));
        Some(problem.fix_sql(Side::Source, format!("GRANT {missing} ON *.* TO {account};")))
    }

    fn warnings(&self, binlog: &Status) -> Vec<Problem> {
        let mut warnings = Vec::new();
        let risk = |detail: &str| Reason::RiskySetting.at(self.label, detail);
        if self.get("sync_binlog") != "1" {
            let detail = "sync_binlog is not 1, so a crash of the source's machine can lose the end of the binlog unnoticed";
            warnings
                .push(risk(detail).fix_sql(Side::Source, self.set_statement("sync_binlog", "1")));
        }
        if binlog.filters_databases() {
            let detail = "binlog_do_db or binlog_ignore_db is set, so a TRUNCATE or ALTER may not be logged if its session uses another default database";
            warnings.push(
                risk(detail).fix(
                    "Remove the option from the server's option file, and restart the server.",
                ),
            );
        }
        if self.is_mariadb_replica() && self.get("gtid_strict_mode") == "OFF" {
            let detail = "gtid_strict_mode is OFF, so a write on this replica can put its GTIDs out of order";
            warnings.push(
                risk(detail).fix_sql(Side::Source, self.set_statement("gtid_strict_mode", "ON")),
            );
        }
        warnings
    }

    fn get(&self, name: &str) -> &str {
        self.values.get(name).map_or("unknown", String::as_str)
    }

    /// Only MariaDB has this status variable.
    fn is_mariadb_replica(&self) -> bool {
        self.values.get("Slaves_running").is_some_and(|count| count != "0")
    }

    fn require(&self, name: &str, required: &str) -> Result<()> {
        let found = self.get(name);
        if found == required {
            return Ok(());
        }
        Err(Reason::SourceMisconfigured
            .at(self.label, format!("{name} is {found}, but must be {required}")))
    }

    /// MariaDB has no SET PERSIST.
    fn set_statement(&self, name: &str, value: &str) -> String {
        let scope = if self.is_mariadb { "GLOBAL" } else { "PERSIST" };
        format!("SET {scope} {name} = {value};")
    }
}
