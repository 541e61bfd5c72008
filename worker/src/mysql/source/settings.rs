//! Whether the server logs what the stream needs, and the user may read it.

use std::collections::HashMap;

use penstock_crds::Reason;

use super::log;
use crate::engine::Findings;
use crate::model::{Result, Side};
use crate::mysql::grants::Grants;
use crate::mysql::session::Session;
use crate::mysql::url::Url;

const VARIABLES: &str = "
    SHOW GLOBAL VARIABLES WHERE Variable_name IN ('log_bin', 'binlog_format', 'binlog_row_metadata', 'gtid_mode',
        'gtid_strict_mode', 'log_slave_updates', 'log_replica_updates', 'sync_binlog')";

/// A running server moves through these one at a time.
const GTID_MODES: [&str; 4] = ["OFF", "OFF_PERMISSIVE", "ON_PERMISSIVE", "ON"];

pub async fn inspect(
    session: &mut Session,
    Url { label, tls_warning, .. }: &Url,
) -> Result<Findings> {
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
    let Findings { problems, warnings } = &mut findings;
    let wrong = |name: &str, value: &str| {
        let detail = format!("{name} is {}", setting(name));
        (setting(name) != value).then(|| Reason::SourceMisconfigured.at(label, detail))
    };
    let restart =
        |option: &str| format!("Add {option} to the server's option file, and restart it.");
    problems.extend(wrong("log_bin", "ON").map(|problem| problem.fix(restart("log_bin"))));
    for (name, value) in [("binlog_format", "ROW"), ("binlog_row_metadata", "FULL")] {
        problems.extend(
            wrong(name, value)
                .map(|problem| problem.fix_sql(Side::Source, set(name, value) + lasting)),
        );
    }
    let is_replica = settings.get("Slaves_running").is_some_and(|count| count != "0");
    if let Some(problem) = wrong("gtid_mode", "ON").filter(|_| !is_mariadb) {
        let steps = GTID_MODES.iter().skip_while(|mode| **mode != setting("gtid_mode")).skip(1);
        let steps = Vec::from_iter(steps.map(|mode| set("gtid_mode", mode))).join(" ");
        let problem = problem.fix("Turn GTIDs on step by step on the server and its replicas, as in MySQL's manual under \"Enabling GTID Transactions Online\".");
        let risk = "statements that GTIDs forbid then fail, and replicas without GTIDs stop";
        problems.push(problem.or_risky_sql(
            Side::Source,
            risk,
            format!("{} {steps}", set("enforce_gtid_consistency", "ON")),
        ));
    }
    // What a replica does not log is missed. MySQL logs it unless told not to, and MariaDB only if told.
    if is_replica || !is_mariadb && setting("log_bin") == "ON" {
        let newer = "log_replica_updates";
        let name = if settings.contains_key(newer) { newer } else { "log_slave_updates" };
        problems.extend(wrong(name, "ON").map(|problem| problem.fix(restart(name))));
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
        problems.push(
            problem.fix_sql(Side::Source, format!("GRANT {missing} ON *.* TO {};", grants.account)),
        );
    }

    let risk = |detail: &str| Reason::RiskySetting.at(label, detail);
    if setting("sync_binlog") != "1" {
        let warning =
            risk("sync_binlog is not 1, so a crash of the source's machine can lose log unnoticed");
        warnings.push(warning.fix_sql(Side::Source, set("sync_binlog", "1")));
    }
    // If this fails, the problems above say why.
    let (_, _, logged, ignored) = log::status(session).await.unwrap_or_default();
    if !(logged + &ignored).is_empty() {
        let warning = risk(
            "binlog_do_db or binlog_ignore_db is set, so a TRUNCATE or ALTER from a session that is in another database may not be logged",
        );
        warnings.push(warning.fix("Remove the option."));
    }
    if is_replica && setting("gtid_strict_mode") == "OFF" {
        let warning = risk(
            "gtid_strict_mode is OFF, so a write on this replica can put its GTIDs out of order",
        );
        warnings.push(warning.fix_sql(Side::Source, set("gtid_strict_mode", "ON")));
    }
    warnings.extend(tls_warning.clone());
    Ok(findings)
}
