//! Whether the server and the user allow logical replication that cannot hurt the application.

use penstock_crds::{Problem, Reason};

use super::given::Given;
use super::{Source, publication, slot};
use crate::engine::Findings;
use crate::model::{Result, Side};
use crate::postgres::connect::{Server, Session};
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
    let settings = async { session.row(SETTINGS, &[&slot]).await };
    let (row, mut findings) =
        tokio::try_join!(biased; settings, inspect_slot(server, session, slot))?;
    let (user, database) = (identifier(server.user()), identifier(server.database()));
    let at = |reason: Reason, detail: &str| reason.at(server.label(), detail);
    let Findings { problems, warnings } = &mut findings;

    let wal_level: &str = row.get("wal_level");
    if wal_level != "logical" {
        let sql = "ALTER SYSTEM SET wal_level = logical; -- and restart the server";
        let problem = at(Reason::SourceMisconfigured, &format!("wal_level is {wal_level}"));
        problems.push(problem.fix_sql(Side::Source, sql));
    }
    if !row.get::<_, bool>("senders") {
        let problem = at(Reason::SourceMisconfigured, "max_wal_senders is 0");
        problems.push(problem.fix("Raise it and restart the server."));
    }
    if !row.get::<_, bool>("has_room") {
        let fix = "Drop an unused slot, or raise max_replication_slots and restart the server.";
        problems.push(at(Reason::SourceMisconfigured, "every replication slot is taken").fix(fix));
    }
    if !row.get::<_, bool>("replicates") {
        let problem = at(Reason::MissingPrivilege, &format!("user {user} may not replicate"));
        problems.push(problem.fix_sql(Side::Source, format!("ALTER ROLE {user} REPLICATION;")));
    }
    if !row.get::<_, bool>("publishes") && given.is_none() {
        let problem =
            at(Reason::MissingPrivilege, &format!("user {user} may not create a publication"));
        let sql = format!("GRANT CREATE ON DATABASE {database} TO {user};");
        problems.push(problem.fix(Given::ADVICE).or_sql(Side::Source, sql));
    }
    if !row.get::<_, bool>("complete") {
        let detail =
            format!("the options of publication {} were altered", slot.unwrap_or_default());
        problems.push(at(Reason::PublicationChanged, &detail));
    }
    if let Some(name) = given {
        problems.extend(Given::load(session, server.version, name).await?.problem);
    }

    // A transaction is applied only once it is visible, and it is visible only once its synchronous
    // standby has confirmed it. As that standby, the worker would hold up every commit.
    let standbys = row.get::<_, &str>("standbys").trim().to_uppercase();
    if standbys.contains('*') {
        let fix = "List the synchronous standbys by name.";
        if standbys.starts_with("ANY ") {
            let detail =
                "synchronous_standby_names has a *, so the pipeline counts towards the quorum";
            warnings.push(at(Reason::RiskySetting, detail).fix(fix));
        } else {
            let detail =
                "synchronous_standby_names has a *, so commits could wait for the pipeline";
            problems.push(at(Reason::SourceMisconfigured, detail).fix(fix));
        }
    }
    if row.get("unlimited") {
        let detail =
            "max_slot_wal_keep_size is unlimited, so a stopped pipeline can fill the source's disk";
        let sql = "ALTER SYSTEM SET max_slot_wal_keep_size = '50GB'; -- or what the disk can spare, and reload";
        warnings.push(at(Reason::RiskySetting, detail).fix_sql(Side::Source, sql));
    }
    if row.get("expires") {
        let detail = "idle_replication_slot_timeout is set, so a pipeline that is suspended or stalled for that long loses its position, however little log it retains";
        warnings.push(
            at(Reason::RiskySetting, detail).fix("Keep it longer than a pipeline may be stopped."),
        );
    }
    warnings.extend(server.tls_warning());
    Ok(findings)
}

async fn inspect_slot(server: &Server, session: &Session, slot: Option<&str>) -> Result<Findings> {
    let mut findings = Findings::default();
    let Some(slot) = slot else { return Ok(findings) };
    let (is_here, foreign) = tokio::join!(
        slot::check_database(session, slot),
        publication::foreign_owner(server, session, slot)
    );
    match is_here {
        Err(problem) if problem.reason == Reason::PositionLost => findings.problems.push(problem),
        checked => checked?,
    }
    findings
        .warnings
        .extend(foreign?.map(|problem| Problem { reason: Reason::RiskySetting, ..problem }));
    Ok(findings)
}
