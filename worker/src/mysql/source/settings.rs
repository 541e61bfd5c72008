//! Whether the server logs what the stream needs, and the user may read it.

use std::collections::HashMap;

use penstock_crds::Reason;

use super::log;
use crate::engine::Findings;
use crate::model::Result;
use crate::mysql::grants::Grants;
use crate::mysql::session::Session;

const VARIABLES: &str = "
    SHOW GLOBAL VARIABLES WHERE Variable_name IN ('log_bin', 'binlog_format', 'binlog_row_metadata', 'gtid_mode',
        'gtid_strict_mode', 'log_slave_updates', 'log_replica_updates', 'sync_binlog')";

/// A running server moves through these one at a time.
const GTID_MODES: [&str; 4] = ["OFF", "OFF_PERMISSIVE", "ON_PERMISSIVE", "ON"];

pub async fn inspect(session: &mut Session, label: &str) -> Result<Findings> {
    let is_mariadb = session.server.is_mariadb;
    let mut settings: HashMap<String, String> =
        session.query(VARIABLES).await?.into_iter().collect();
    settings.extend(session.query("SHOW GLOBAL STATUS LIKE 'Slaves\\_running'").await?);
    let setting = |name: &str| settings.get(name).map_or("unknown", String::as_str);
    let set = |name: &str, value: &str| {
        format!("SET {} {name} = {value};", if is_mariadb { "GLOBAL" } else { "PERSIST" })
    };
    let lasting = if is_mariadb { " -- and in the option file, to outlast a restart" } else { "" };

    let mut findings = Findings::default();
    let mut require = |name: &str, value: &str, fix: String| {
        if setting(name) != value {
            let detail = format!("{name} is {}", setting(name));
            findings.problems.push(Reason::SourceMisconfigured.at(label, detail).fix(fix));
        }
    };
    let restart =
        |option: &str| format!("Add {option} to the server's option file, and restart it.");
    require("log_bin", "ON", restart("log_bin"));
    require("binlog_format", "ROW", set("binlog_format", "ROW") + lasting);
    require("binlog_row_metadata", "FULL", set("binlog_row_metadata", "FULL") + lasting);
    let is_replica = settings.get("Slaves_running").is_some_and(|count| count != "0");
    if !is_mariadb {
        let steps = GTID_MODES.iter().skip_while(|mode| **mode != setting("gtid_mode")).skip(1);
        let steps = Vec::from_iter(steps.map(|mode| set("gtid_mode", mode))).join(" ");
        require("gtid_mode", "ON", format!("{} {steps}", set("enforce_gtid_consistency", "ON")));
    }
    // What a replica does not log is missed. MySQL logs it unless told not to, and MariaDB only if told.
    if is_replica || !is_mariadb && setting("log_bin") == "ON" {
        let newer = "log_replica_updates";
        let name = if settings.contains_key(newer) { newer } else { "log_slave_updates" };
        require(name, "ON", restart(name));
    }

    let grants = Grants::read(session).await?;
    let privileges: &[&str] = match is_mariadb {
        true => &["REPLICATION SLAVE", "BINLOG MONITOR"],
        false => &["REPLICATION SLAVE", "REPLICATION CLIENT", "XA_RECOVER_ADMIN"],
    };
    let missing =
        Vec::from_iter(privileges.iter().copied().filter(|p| !grants.include(p, None))).join(", ");
    if !missing.is_empty() {
        let problem =
            Reason::MissingPrivilege.at(label, format!("user {} lacks {missing}", grants.account));
        findings
            .problems
            .push(problem.fix(format!("GRANT {missing} ON *.* TO {};", grants.account)));
    }

    if setting("sync_binlog") != "1" {
        let fix = set("sync_binlog", "1");
        findings.warnings.push(format!("sync_binlog is not 1, so a crash of the source's machine can lose log unnoticed. To prevent it: {fix}"));
    }
    // If this fails, the problems above say why.
    let (_, _, logged, ignored) = log::status(session).await.unwrap_or_default();
    if !(logged + &ignored).is_empty() {
        findings.warnings.push("binlog_do_db or binlog_ignore_db is set, so a TRUNCATE or ALTER from a session that is in another database may not be logged. To prevent it, remove the option.".into());
    }
    if is_replica && setting("gtid_strict_mode") == "OFF" {
        let fix = set("gtid_strict_mode", "ON");
        findings.warnings.push(format!("gtid_strict_mode is OFF, so a write on this replica can put its GTIDs out of order. To prevent it: {fix}"));
    }
    Ok(findings)
}
