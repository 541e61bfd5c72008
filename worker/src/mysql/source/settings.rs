//! Checks that the source server logs what the stream needs, and that the user may read the binlog.

use std::collections::HashMap;

use penstock_crds::{Problem, Reason};

use super::binlog_status::Status;
use super::{continuity, rds};
use crate::connector::Findings;
use crate::model::{Result, Service, Side};
use crate::mysql::grants::Grants;
use crate::mysql::server::Server;
use crate::mysql::session::Session;
use crate::mysql::url::Url;

const VARIABLES: &str = "
    SHOW GLOBAL VARIABLES WHERE Variable_name IN ('log_bin', 'binlog_format', 'binlog_row_metadata', 'binlog_order_commits',
        'gtid_mode', 'gtid_strict_mode', 'log_slave_updates', 'log_replica_updates', 'sync_binlog')";

/// On a running server, `gtid_mode` can change only by one of these steps at a time. The step after
/// them, to ON, has to wait until every reader of the binlog has caught up.
const GTID_MODES: [&str; 3] = ["OFF", "OFF_PERMISSIVE", "ON_PERMISSIVE"];

pub async fn inspect(session: &mut Session, url: &Url) -> Result<Findings> {
    let settings = Settings {
        values: session.query(VARIABLES).await?.into_iter().collect(),
        grants: Grants::read(session).await?,
        // If these two fail, a wrong setting or a missing privilege is the cause, and both are reported.
        binlog: Status::read(session).await.unwrap_or_default(),
        is_replica: continuity::is_replica(session).await.unwrap_or_default(),
        server: session.server.clone(),
        label: &url.label,
    };
    let mut problems = settings.problems();
    problems.extend(settings.missing_privileges());
    let mut warnings = settings.warnings();
    if let Some(rds::Retention::Uncertain(problem)) = rds::retention(session, &url.label).await? {
        warnings.push(problem);
    }
    warnings.extend(url.tls_warning.clone());
    Ok(Findings { problems, warnings })
}

struct Settings<'a> {
    values: HashMap<String, String>,
    grants: Grants,
    binlog: Status,
    is_replica: bool,
    server: Server,
    label: &'a str,
}

impl Settings<'_> {
    fn problems(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        if let Err(problem) = self.require("log_bin", "ON") {
            problems.push(problem.fix(self.how_to_start_logging()));
        }
        if let Err(problem) = self.require("binlog_format", "ROW") {
            problems.push(self.set(problem, "binlog_format", "ROW"));
        }
        // The stream misses whatever a replica applies without logging.
        let new_name = "log_replica_updates";
        let name = if self.values.contains_key(new_name) { new_name } else { "log_slave_updates" };
        if self.is_replica
            && let Err(problem) = self.require(name, "ON")
        {
            problems.push(problem.fix(match self.server.service {
                Some(service) => service.how_to_set_at_start(name, "ON"),
                None => add_option(name),
            }));
        }
        problems
    }

    fn how_to_start_logging(&self) -> String {
        match self.server.service {
            Some(Service::Rds) => {
                "Turn on the instance's automated backups, with a retention period of at least a day.".into()
            }
            Some(Service::Aurora) => Service::Aurora.how_to_set_at_start("binlog_format", "ROW"),
            Some(Service::CloudSql) => {
                "Turn on the instance's point-in-time recovery. That restarts the server.".into()
            }
            Some(service) => service.how_to_set_at_start("log_bin", "ON"),
            // MySQL 5.7 does not start with a binlog and no server id.
            None if !self.server.is_mariadb && self.server.version.0 < 8 => {
                add_option("log_bin, and a server_id that is not 0,")
            }
            None => add_option("log_bin"),
        }
    }

    fn missing_privileges(&self) -> Option<Problem> {
        let has_new_name = self.server.is_mariadb && self.server.version >= (10, 5, 2);
        let client = if has_new_name { "BINLOG MONITOR" } else { "REPLICATION CLIENT" };
        let mut missing = vec!["REPLICATION SLAVE", client];
        missing.retain(|privilege| !self.grants.include(privilege, None));
        if missing.is_empty() {
            return None;
        }
        let missing = missing.join(", ");
        let detail = format!("user {} lacks {missing}", self.grants.account);
        Some(self.grant(Reason::MissingPrivilege.at(self.label, detail), &missing))
    }

    fn warnings(&self) -> Vec<Problem> {
        let mut warnings = Vec::new();
        if self.get("sync_binlog") != "1" {
            let detail = "sync_binlog is not 1, so a crash of the source's machine can lose the end of the binlog unnoticed";
            warnings.push(self.set(self.risk(detail), "sync_binlog", "1"));
        }
        if self.binlog.filters_databases() {
            let detail = "binlog_do_db or binlog_ignore_db is set, so a TRUNCATE or ALTER may not be logged if its session uses another default database";
            let fix = "Remove the option from the server's option file, and restart the server.";
            warnings.push(self.risk(detail).fix(fix));
        }
        if self.is_replica && self.get("gtid_strict_mode") == "OFF" {
            let detail = "gtid_strict_mode is OFF, so a write on this replica can put its GTIDs out of order";
            warnings.push(self.set(self.risk(detail), "gtid_strict_mode", "ON"));
        }
        if !self.server.has_gtids {
            warnings.extend(self.warnings_without_gtids());
        }
        warnings.extend(self.column_names_warning());
        warnings.extend(self.xa_warning());
        warnings
    }

    fn warnings_without_gtids(&self) -> Vec<Problem> {
        let mode = self.get("gtid_mode");
        let problem = self.risk(&format!(
            "gtid_mode is {mode}, so the pipeline's position holds only on this server, and a failover to another needs a resync"
        ));
        let mut warnings = vec![self.with_gtid_fix(problem, mode)];
        if self.get("binlog_order_commits") == "OFF" {
            let detail = "binlog_order_commits is OFF and there are no GTIDs, so the stream moves on only in moments when no transaction is committing";
            warnings.push(self.set(self.risk(detail), "binlog_order_commits", "ON"));
        }
        warnings
    }

    fn with_gtid_fix(&self, problem: Problem, mode: &str) -> Problem {
        let advice = "Follow \"Turn GTIDs on later\" in docs/guides/prepare-mysql.md.";
        if self.server.service.is_some() {
            return problem.fix(advice);
        }
        let remaining = GTID_MODES.iter().skip_while(|step| **step != mode).skip(1);
        let mut steps = Vec::from_iter(remaining.map(|step| ("gtid_mode", *step)));
        let risk = if steps.is_empty() {
            steps.push(("gtid_mode", "ON"));
            "this last step stops every pipeline and replica that is still behind the previous step"
        } else {
            "this makes GTID-unsafe statements fail, stops replicas that do not use GTIDs, and leaves one more step for check to print"
        };
        steps.insert(0, ("enforce_gtid_consistency", "ON"));
        problem.fix(advice).or_risky_sql(Side::Source, risk, self.server.set_statements(&steps))
    }

    fn column_names_warning(&self) -> Option<Problem> {
        let effect = "so a table may be resynced if one of its columns is dropped or moved while the pipeline is stopped";
        match self.values.get("binlog_row_metadata").map(String::as_str) {
            Some("FULL") => None,
            Some(value) => {
                let problem = self.risk(&format!("binlog_row_metadata is {value}, {effect}"));
                Some(self.set(problem, "binlog_row_metadata", "FULL"))
            }
            None => {
                let problem = self.risk(&format!("this version logs no column names, {effect}"));
                Some(problem.fix("Drop and move columns only while the pipeline is running."))
            }
        }
    }

    /// Only MySQL 8 and later ask for a privilege to list XA transactions.
    fn xa_warning(&self) -> Option<Problem> {
        let privilege = "XA_RECOVER_ADMIN";
        if self.server.is_mariadb
            || self.server.version.0 < 8
            || self.grants.include(privilege, None)
        {
            return None;
        }
        let detail = format!(
            "user {} lacks {privilege}, so a table is resynced if an XA transaction was prepared before its copy began and commits later. Without XA transactions, nothing is affected",
            self.grants.account
        );
        Some(self.grant(self.risk(&detail), privilege))
    }

    fn get(&self, name: &str) -> &str {
        self.values.get(name).map_or("unknown", String::as_str)
    }

    fn require(&self, name: &str, required: &str) -> Result<()> {
        let found = self.get(name);
        if found == required {
            return Ok(());
        }
        Err(Reason::SourceMisconfigured
            .at(self.label, format!("{name} is {found}, but must be {required}")))
    }

    fn risk(&self, detail: &str) -> Problem {
        Reason::RiskySetting.at(self.label, detail)
    }

    fn set(&self, problem: Problem, name: &str, value: &str) -> Problem {
        self.server.fix_by_setting(problem, Side::Source, name, value)
    }

    fn grant(&self, problem: Problem, privileges: &str) -> Problem {
        let sql = format!("GRANT {privileges} ON *.* TO {};", self.grants.account);
        problem.fix_sql(Side::Source, sql)
    }
}

fn add_option(option: &str) -> String {
    format!("Add {option} to the server's option file, and restart the server.")
}
