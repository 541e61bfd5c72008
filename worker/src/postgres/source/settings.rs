//! Checks that the source's settings and user allow logical replication that cannot hurt the application.

use penstock_crds::{Problem, Reason};
use tokio_postgres::Row;

use super::connection::Connection;
use super::external_publication::ExternalPublication;
use super::{publication, slot};
use crate::connector::Findings;
use crate::model::{Result, Service, Side};
use crate::postgres::connect::{Replication, Server, Session};
use crate::postgres::sql::identifier;
use crate::postgres::version::FAILOVER_SLOTS;

// Amazon RDS grants replication through a role.
const SETTINGS: &str = "
    SELECT current_setting('synchronous_standby_names') AS standbys,
           current_setting('max_slot_wal_keep_size', true) AS wal_limit,
           EXISTS (SELECT FROM pg_stat_activity WHERE application_name LIKE 'Patroni%') AS has_patroni,
           coalesce(current_setting('idle_replication_slot_timeout', true), '0') <> '0' AS expires,
           current_setting('max_wal_senders') <> '0' AS senders,
           rolsuper OR rolreplication OR coalesce(pg_has_role(to_regrole('rds_replication'), 'USAGE'), false) AS replicates,
           has_database_privilege(current_database(), 'CREATE') OR publication.oid IS NOT NULL AS publishes,
           coalesce(pubinsert AND pubupdate AND pubdelete AND pubtruncate AND NOT to_jsonb(publication) @> '{\"pubviaroot\": true}', true) AS complete,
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
    findings.warnings.extend(retention_warnings(source, &settings));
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

pub fn check_wal_level(server: &Server) -> Result<()> {
    if server.is_logical() {
        return Ok(());
    }
    let detail = format!("wal_level is {}, and must be logical", server.wal_level);
    let problem = Reason::SourceMisconfigured.at(server.label(), detail);
    let Some(service) = server.service else {
        let sql = "ALTER SYSTEM SET wal_level = logical; -- and restart the server";
        return Err(problem.fix_sql(Side::Source, sql));
    };
    Err(problem.fix(match service {
        Service::Rds | Service::Aurora => service.how_to_set_at_start("rds.logical_replication", "1"),
        Service::CloudSql => service.how_to_set_at_start("cloudsql.logical_decoding", "on"),
        Service::Azure | Service::Supabase => service.how_to_set_at_start("wal_level", "logical"),
        Service::Neon => {
            "Enable logical replication in the Neon project's settings. That restarts its computes, and cannot be undone.".into()
        }
    }))
}

fn server_problems(server: &Server, settings: &Row) -> Vec<Problem> {
    let misconfigured = |detail: &str| Reason::SourceMisconfigured.at(server.label(), detail);
    let mut problems = Vec::from_iter(check_wal_level(server).err());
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
        problems.push(match source.server.service {
            Some(Service::Rds | Service::Aurora) => missing("is not a member of rds_replication")
                .fix_sql(Side::Source, format!("GRANT rds_replication TO {user};")),
            Some(Service::Neon) => missing("lacks the REPLICATION attribute").fix(
                "Use a role that was created in Neon's console, CLI or API. Those roles have it.",
            ),
            _ => missing("lacks the REPLICATION attribute")
                .fix_sql(Side::Source, format!("ALTER ROLE {user} REPLICATION;")),
        });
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

fn retention_warnings(source: &Connection, settings: &Row) -> Vec<Problem> {
    let server = &source.server;
    let risky = |detail: &str| Reason::RiskySetting.at(server.label(), detail);
    let mut warnings = Vec::new();
    warnings.extend(wal_limit_warning(source, settings.get("wal_limit")));
    if server.service == Some(Service::Neon) {
        let detail = "Neon drops a replication slot that has been unused for about 40 hours, so a pipeline that is suspended or stalled for that long loses its position";
        warnings
            .push(risky(detail).fix("Keep the pipeline running, or set onPositionLost to Resync."));
    }
    // Patroni leaves a failover slot alone. Its settings cannot be seen from here.
    if server.version < FAILOVER_SLOTS && settings.get("has_patroni") {
        let detail = "Patroni manages this server, and at a restart it drops every replication slot that its configuration does not mention";
        let fix = "Unless that is done already, add ignore_slots: [{type: logical, plugin: pgoutput}] with patronictl edit-config.";
        warnings.push(risky(detail).fix(fix));
    }
    if settings.get("expires") {
        let detail = "idle_replication_slot_timeout is set, so a pipeline that is suspended or stalled for that long loses its position, even if its slot retains little WAL";
        let fix = "Keep the timeout longer than the longest time that a pipeline may be stopped.";
        warnings.push(risky(detail).fix(fix));
    }
    warnings
}

/// `limit` is the value of `max_slot_wal_keep_size`, which PostgreSQL 12 does not have.
fn wal_limit_warning(source: &Connection, limit: Option<&str>) -> Option<Problem> {
    let server = &source.server;
    let risky = |cause: &str| {
        let detail = format!("{cause}, so a stopped pipeline can fill the source's disk");
        Reason::RiskySetting.at(server.label(), detail)
    };
    let Some(limit) = limit else {
        let fix = "Set health.maxRetainedLog in the spec, and alert on the SlotHealthy condition.";
        let problem = risky("this version cannot limit the WAL that a replication slot retains");
        return (!source.has_retention_alarm).then(|| problem.fix(fix));
    };
    let problem = (limit == "-1").then(|| risky("max_slot_wal_keep_size is unlimited"))?;
    match server.service {
        // Neon bounds the WAL by dropping unused slots, which has a warning of its own.
        Some(Service::Neon) => None,
        Some(service) => {
            let size = "51200 megabytes (or what the disk can spare)";
            Some(problem.fix(service.how_to_set("max_slot_wal_keep_size", size)))
        }
        None => {
            let sql = "ALTER SYSTEM SET max_slot_wal_keep_size = '50GB'; -- or what the disk can spare. Then run SELECT pg_reload_conf();";
            Some(problem.fix_sql(Side::Source, sql))
        }
    }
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
