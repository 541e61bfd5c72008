//! Local servers that have the roles, the settings and the restrictions of managed services.

use std::os::unix::fs::symlink;

use penstock_e2e::{
    Engine, Link, MysqlDatabase, MysqlServer, Pair, Server, Store, await_that, installed,
};

use crate::support::{TABLE_T, await_health};

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)";

/// Replaces the functions that Aurora refuses unless `wal_level` is logical.
const AURORA: &str = "
    CREATE FUNCTION pg_catalog.aurora_version() RETURNS text RETURN '17.4.0';
    DO $do$ DECLARE name text; BEGIN
        FOREACH name IN ARRAY '{pg_current_wal_lsn, pg_current_wal_insert_lsn, pg_current_wal_flush_lsn, pg_control_checkpoint}'::text[] LOOP
            EXECUTE format('ALTER FUNCTION pg_catalog.%s RENAME TO hidden_%1$s', name);
        END LOOP;
    END $do$";

#[test]
fn each_postgresql_service_gets_the_fixes_that_work_there() {
    let server = Server::start("wal_level = replica");
    let pair = Pair::on(&server, &server, TABLE, TABLE_T);
    let admin = pair.source.admin();
    admin.run(&format!("ALTER ROLE {} NOREPLICATION", pair.source.user));
    let assert_advises = |role: &str, said: &[&str]| {
        admin.run(&format!("CREATE ROLE {role}"));
        let printed = pair.penstock("check").finish().expect(1, said).printed;
        assert!(!printed.contains("ALTER SYSTEM"), "{printed}");
        admin.run(&format!("DROP ROLE {role}"));
    };
    assert_advises(
        "rds_superuser",
        &[
            "rds.logical_replication to 1 in the instance's DB parameter group",
            "GRANT rds_replication",
        ],
    );
    assert_advises(
        "cloudsqlsuperuser",
        &["flag cloudsql.logical_decoding to on", "flag max_slot_wal_keep_size"],
    );
    assert_advises(
        "azure_pg_admin",
        &["wal_level to logical in the Azure portal, under Server parameters", "REPLICATION;"],
    );
    assert_advises(
        "neon_superuser",
        &["Neon project's settings", "Neon's console", "about 40 hours"],
    );
    assert_advises("supabase_admin", &["supabase postgres-config update"]);
    admin.run(AURORA);
    assert_advises(
        "rds_superuser",
        &["rds.logical_replication to 1 in the DB cluster parameter group"],
    );
}

#[test]
fn a_source_that_hides_its_control_file_replicates_to_aurora_without_logical_decoding() {
    let target = Server::start("wal_level = replica");
    let pair = Pair::on(Server::shared_source(), &target, TABLE, TABLE_T);
    pair.target.admin().run(&format!("CREATE ROLE rds_superuser; {AURORA}"));
    pair.sync();
    // The position that was taken through these functions has to stay valid without them.
    pair.source
        .admin()
        .run("REVOKE EXECUTE ON FUNCTION pg_control_system, pg_control_checkpoint FROM public");
    pair.source.run("INSERT INTO t VALUES (2)");
    assert!(!pair.sync().read_a_table());
    pair.assert_mirrored("t");

    pair.target.run("CREATE TABLE child (id int REFERENCES t)");
    let printed = pair.assert_stalls(&["only after the cutover", "GRANT rds_superuser"]).printed;
    assert!(!printed.contains("GRANT SET"), "{printed}");
}

#[test]
fn the_binlog_on_rds_is_healthy_only_once_its_retention_is_set() {
    let folder = tempfile::tempdir().unwrap();
    let programs = folder.path().join("rdsdbbin");
    std::fs::create_dir(&programs).unwrap();
    symlink(installed("mysql8.4/share"), programs.join("share")).unwrap();
    let options = [&format!("--basedir={}/", programs.display()), "--binlog-format=MIXED"];
    let server = MysqlServer::start(Engine::Mysql, &options);
    server.admin().run(
        "CREATE TABLE mysql.rds_configuration (name varchar(100) PRIMARY KEY, value varchar(100));
         INSERT INTO mysql.rds_configuration VALUES ('binlog retention hours', NULL);
         CREATE PROCEDURE mysql.rds_set_configuration(setting varchar(30), hours int)
             UPDATE mysql.rds_configuration SET value = hours WHERE name = setting",
    );
    let pair =
        Link::join(MysqlDatabase::source(&server), Engine::Postgres.target(), TABLE, TABLE_T);
    let printed =
        pair.assert_stalls(&["binlog_format to ROW in the instance's DB parameter group"]).printed;
    assert!(!printed.contains("SET PERSIST"), "{printed}");
    pair.source.run("SET GLOBAL binlog_format = ROW");

    let _worker = pair.streaming();
    for cause in ["may not read RDS's binlog retention hours", "binlog retention hours is not set"]
    {
        await_that(cause, || await_health(&pair, "AtRisk")["cause"].to_string().contains(cause));
        let warned = pair.penstock("check").finish().expect(0, &[cause]).printed;
        let mut fixes = warned.lines().filter_map(|line| line.strip_prefix("  fix: "));
        pair.source.run(fixes.find(|fix| fix.contains("mysql.rds_")).unwrap());
    }
    let safe_seconds = await_health(&pair, "Healthy")["safeSeconds"].as_u64().unwrap();
    assert!((71 * 3600..=72 * 3600).contains(&safe_seconds), "{safe_seconds}");
}

#[test]
fn mysql_on_cloud_sql_and_azure_is_recognised_by_its_version() {
    // Only MariaDB lets its version string be set.
    for (suffix, said) in
        [("google", "database flag binlog_format"), ("azure", "Server parameters")]
    {
        let options = [&format!("--version=10.11.0-MariaDB-{suffix}"), "--binlog-format=MIXED"];
        let server = MysqlServer::start(Engine::Mariadb, &options);
        let pair =
            Link::join(MysqlDatabase::source(&server), Engine::Postgres.target(), TABLE, TABLE_T);
        pair.assert_stalls(&[said]);
    }
}
