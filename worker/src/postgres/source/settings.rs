//! Whether the server and the user allow logical replication that cannot hurt the application.

use penstock_crds::Reason;

use super::Source;
use crate::engine::Findings;
use crate::model::Result;
use crate::postgres::sql::identifier;

// Amazon RDS grants replication through a role.
const SETTINGS: &str = "
    SELECT current_setting('wal_level') AS wal_level,
           current_setting('synchronous_standby_names') AS standbys,
           current_setting('max_slot_wal_keep_size') = '-1' AS unlimited,
           coalesce(current_setting('idle_replication_slot_timeout', true), '0') <> '0' AS expires,
           current_setting('max_wal_senders') <> '0' AS senders,
           rolsuper OR rolreplication OR coalesce(pg_has_role(to_regrole('rds_replication'), 'USAGE'), false) AS replicates,
           has_database_privilege(current_database(), 'CREATE') OR publication.oid IS NOT NULL AS publishes,
           coalesce(pubinsert AND pubupdate AND pubdelete AND pubtruncate AND NOT pubviaroot, true) AS complete,
           (SELECT count(*) FROM pg_replication_slots WHERE slot_name IS DISTINCT FROM $1)
               < current_setting('max_replication_slots')::int AS has_room
    FROM pg_roles LEFT JOIN pg_publication publication ON pubname = $1
    WHERE rolname = current_user";

pub async fn inspect(
    Source { server, session, given, .. }: &Source,
    slot: Option<&str>,
) -> Result<Findings> {
    let row = session.row(SETTINGS, &[&slot]).await?;
    let (user, database) = (identifier(server.user()), identifier(server.database()));
    let mut findings = Findings::default();
    let mut refuse = |reason: Reason, detail: &str, fix: &str| {
        findings.problems.push(reason.at(server.label(), detail).fix(fix))
    };

    let wal_level: &str = row.get("wal_level");
    if wal_level != "logical" {
        let fix = "Run ALTER SYSTEM SET wal_level = logical; and restart the server.";
        refuse(Reason::SourceMisconfigured, &format!("wal_level is {wal_level}"), fix);
    }
    if !row.get::<_, bool>("senders") {
        refuse(
            Reason::SourceMisconfigured,
            "max_wal_senders is 0",
            "Raise it and restart the server.",
        );
    }
    if !row.get::<_, bool>("has_room") {
        let fix = "Drop an unused slot, or raise max_replication_slots and restart the server.";
        refuse(Reason::SourceMisconfigured, "every replication slot is taken", fix);
    }
    if !row.get::<_, bool>("replicates") {
        refuse(
            Reason::MissingPrivilege,
            &format!("user {user} may not replicate"),
            &format!("ALTER ROLE {user} REPLICATION;"),
        );
    }
    if !row.get::<_, bool>("publishes") && given.is_none() {
        let fix = format!("GRANT CREATE ON DATABASE {database} TO {user};");
        refuse(
            Reason::MissingPrivilege,
            &format!("user {user} may not create a publication"),
            &fix,
        );
    }
    if !row.get::<_, bool>("complete") {
        let detail =
            format!("the options of publication {} were altered", slot.unwrap_or_default());
        refuse(Reason::PublicationChanged, &detail, Reason::PublicationChanged.remedy());
    }

    // A transaction is applied only once it is visible, and it is visible only once its synchronous
    // standby has confirmed it. As that standby, the worker would hold up every commit.
    let standbys = row.get::<_, &str>("standbys").trim().to_uppercase();
    let quorum = standbys.starts_with("ANY ");
    if standbys.contains('*') && !quorum {
        let detail = "synchronous_standby_names has a *, so commits could wait for the pipeline";
        refuse(Reason::SourceMisconfigured, detail, "List the synchronous standbys by name.");
    } else if standbys.contains('*') {
        findings.warnings.push("synchronous_standby_names has a *, so the pipeline counts towards the quorum. List the standbys by name.".into());
    }
    if row.get("unlimited") {
        findings.warnings.push("max_slot_wal_keep_size is unlimited, so a stopped pipeline can fill the source's disk. Set a limit: ALTER SYSTEM SET max_slot_wal_keep_size = '50GB';".into());
    }
    if row.get("expires") {
        findings.warnings.push("idle_replication_slot_timeout is set, so a pipeline that is suspended or stalled for that long loses its position, however little log it retains.".into());
    }
    Ok(findings)
}
