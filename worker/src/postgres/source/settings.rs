//! Checks that the source's settings and user allow logical replication that cannot hurt the application.

use penstock_crds::{Problem, Reason};
use tokio_postgres::Row;

use super::connection::Connection;
use super::external_publication::ExternalPublication;
use super::{publication, slot};
use crate::connector::Findings;
use crate::model::{Result, Side};
use crate::postgres::connect::{Replication, Server, Session};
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

pub async fn inspect(source: &Connection, slot: Option<&str>) -> Result<Findings> {
    let Connection { server, session, external_publication, .. } = source;
    let settings = async { session.row(SETTINGS, &[&slot]).await };
    let (settings, mut findings) =
        tokio::try_join!(biased; settings, inspect_slot(server, session, slot))?;

    findings.problems.extend(server_problems(server, &settings));
    findings.problems.extend(privilege_problems(source, &settings));
    if !settings.get::<_, bool>("complete") {
        let detail =
            format!("the options of publication {} were altered", slot.unwrap_or_default());
        findings.problems.push(Reason::PublicationChanged.at(server.label(), detail));
    }
    if let Some(name) = external_publication {
        let publication = ExternalPublication::load(session, server.version, name).await?;
        findings.problems.extend(publication.problem);
    }
    inspect_standbys(server, settings.get("standbys"), &mut findings);
    findings.warnings.extend(retention_warnings(server, &settings));
    findings.warnings.extend(server.tls_warning());
    Ok(findings)
}

/// Opens a trial replication connection, unless the slot is streaming, and returns the refusal if any.
pub async fn try_wal_sender(source: &Connection, slot: Option<&str>) -> Result<Option<Problem>> {
    if slot::is_active(&source.session, slot.unwrap_or_default()).await? {
        return Ok(None);
    }
    let Err(refusal) = Replication::open(&source.server, "penstock", &[]).await else {
        return Ok(None);
    };
    // `inspect` reports a wrong setting or a missing privilege too, and with a better fix.
    Ok(inspect(source, slot).await?.problems.is_empty().then_some(refusal))
}

fn server_problems(server: &Server, settings: &Row) -> Vec<Problem> {
    let misconfigured = |detail: &str| Reason::SourceMisconfigured.at(server.label(), detail);
    let mut problems = Vec::new();
    let wal_level: &str = settings.get("wal_level");
    if wal_level != "logical" {
        let problem = misconfigured(&format!("wal_level is {wal_level}, and must be logical"));
        let sql = "ALTER SYSTEM SET wal_level = logical; -- and restart the server";
        problems.push(problem.fix_sql(Side::Source, sql));
    }
    if !settings.get::<_, bool>("senders") {
        let fix = "Raise max_wal_senders and restart the server.";
        problems.push(misconfigured("max_wal_senders is 0").fix(fix));
    }
    if !settings.get::<_, bool>("has_room") {
        let fix = "Drop an unused slot, or raise max_replication_slots and restart the server.";
        problems.push(misconfigured("every replication slot is taken").fix(fix));
    }
    problems
}

fn privilege_problems(source: &Connection, settings: &Row) -> Vec<Problem> {
    let user = identifier(source.server.user());
    let missing = |detail: &str| {
        Reason::MissingPrivilege.at(source.server.label(), format!("user {user} {detail}"))
    };
    let mut problems = Vec::new();
    if !settings.get::<_, bool>("replicates") {
        let sql = format!("ALTER ROLE {user} REPLICATION;");
        problems.push(missing("lacks the REPLICATION attribute").fix_sql(Side::Source, sql));
    }
    if !settings.get::<_, bool>("publishes") && source.external_publication.is_none() {
        let problem = missing("may not create a publication").fix(ExternalPublication::ADVICE);
        let database = identifier(source.server.database());
        let sql = format!("GRANT CREATE ON DATABASE {database} TO {user};");
        problems.push(problem.or_sql(Side::Source, sql));
    }
    problems
}

/// A `*` in `synchronous_standby_names` can make the worker a synchronous standby. The worker applies
/// a transaction only once it is visible, and the transaction becomes visible only once that standby
/// has confirmed it. So the worker would block every commit.
fn inspect_standbys(server: &Server, standby_names: &str, findings: &mut Findings) {
    if !standby_names.contains('*') {
        return;
    }
    let fix = "List the synchronous standbys by name.";
    if standby_names.trim().to_uppercase().starts_with("ANY ") {
        let detail = "synchronous_standby_names has a *, so the pipeline counts towards the quorum";
        findings.warnings.push(Reason::RiskySetting.at(server.label(), detail).fix(fix));
    } else {
        let detail = "synchronous_standby_names has a *, so commits could wait for the pipeline";
        findings.problems.push(Reason::SourceMisconfigured.at(server.label(), detail).fix(fix));
    }
}

fn retention_warnings(server: &Server, settings: &Row) -> Vec<Problem> {
    let risky = |detail: &str| Reason::RiskySetting.at(server.label(), detail);
    let mut warnings = Vec::new();
    if settings.get("unlimited") {
        let detail =
            "max_slot_wal_keep_size is unlimited, so a stopped pipeline can fill the source's disk";
        let sql = "ALTER SYSTEM SET max_slot_wal_keep_size = '50GB'; -- or what the disk can spare. Then run SELECT pg_reload_conf();";
        warnings.push(risky(detail).fix_sql(Side::Source, sql));
    }
    if settings.get("expires") {
        let detail = "idle_replication_slot_timeout is set, so a pipeline that is suspended or stalled for that long loses its position, even if its slot retains little WAL";
        let fix = "Keep the timeout longer than the longest time that a pipeline may be stopped.";
        warnings.push(risky(detail).fix(fix));
    }
    warnings
}

async fn inspect_slot(server: &Server, session: &Session, slot: Option<&str>) -> Result<Findings> {
    let mut findings = Findings::default();
    let Some(slot) = slot else { return Ok(findings) };
    let (database_check, ownership) = tokio::join!(
        slot::check_database(session, slot),
        publication::ownership_problem(server, session, slot)
    );
    match database_check {
        Err(problem) if problem.reason == Reason::PositionLost => findings.problems.push(problem),
        other => other?,
    }
    // The pipeline can run until it has to alter the publication, so this is only a warning.
    if let Some(problem) = ownership? {
        findings.warnings.push(Problem { reason: Reason::RiskySetting, ..problem });
    }
    Ok(findings)
}
