//! TLS and authentication. A full run uses both the SQL and the replication connection.

use std::fs;

use penstock_e2e::{Database, Pair, SIGNED, Server, Store, certificate};

use crate::support::TABLE_T;

const SCHEMA: &str = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)";
/// Restarts the source with a certificate, and with `rule` for every connection from the network.
fn serve(pair: &Pair, name: &str, rule: &str) {
    let server = pair.source.server;
    for (file, from) in [
        ("server.crt", format!("{name}.crt")),
        ("server.key", format!("{name}.key")),
        ("ca.crt", "ca.crt".into()),
    ] {
        server.write(file, &fs::read_to_string(pair.path(&from)).unwrap());
    }
    server.write(
        "pg_hba.conf",
        &format!("local all all trust\nhost {} all all scram-sha-256\n{rule}\n", pair.target.name),
    );
    server.append("postgresql.conf", "ssl = on\nssl_ca_file = 'ca.crt'");
    server.control(&["restart"]);
}

#[track_caller]
fn assert_connects(pair: &Pair, host: &str, options: &str, failure: Option<&str>) {
    pair.set_spec(TABLE_T);
    pair.edit(
        &pair.source.url(),
        &format!("{}?{options}", pair.source.url().replace("127.0.0.1", host)),
    );
    let finished = pair.penstock("run --until-synced").finish();
    assert_eq!(
        finished.status == Some(0),
        failure.is_none(),
        "{host} {options}: {}",
        finished.printed
    );
    finished.expect(failure.is_some().into(), failure.as_slice());
}

#[test]
fn each_sslmode_means_what_it_means_to_libpq() {
    let server = Server::start("");
    let pair = Pair::on(&server, &server, SCHEMA, TABLE_T);
    certificate(&pair.path(""), "ca", "-x509 -subj /CN=authority");
    certificate(&pair.path(""), "other", "-x509 -subj /CN=other");
    certificate(
        &pair.path(""),
        "db",
        &format!("{SIGNED} -subj /CN=db -addext subjectAltName=DNS:localhost"),
    );
    serve(&pair, "db", "hostssl all all all scram-sha-256");
    for (host, options, failure) in [
        ("127.0.0.1", "sslmode=disable", Some("AuthenticationFailed")),
        ("127.0.0.1", "sslmode=allow", None),
        ("127.0.0.1", "sslmode=prefer", None),
        ("127.0.0.1", "sslmode=require&channel_binding=require", None),
        ("127.0.0.1", "sslmode=require&sslrootcert=other.crt", Some("TlsFailed")),
        ("127.0.0.1", "sslmode=verify-ca", Some("needs a CA")),
        ("127.0.0.1", "sslmode=verify-ca&sslrootcert=ca.crt", None),
        ("127.0.0.1", "sslmode=verify-ca&sslrootcert=other.crt", Some("TlsFailed")),
        ("127.0.0.1", "sslmode=verify-full&sslrootcert=ca.crt", Some("not valid for name")),
        ("localhost", "sslmode=verify-full&sslrootcert=ca.crt", None),
        ("localhost", "sslmode=verify-full", Some("TlsFailed")),
    ] {
        assert_connects(&pair, host, options, failure);
    }

    serve(&pair, "db", "host all all all scram-sha-256");
    for (ca, warns) in [("ca.crt", false), ("other.crt", true)] {
        assert_connects(&pair, "127.0.0.1", &format!("sslrootcert={ca}"), None);
        let printed = pair.penstock("check").finish().printed;
        assert_eq!(printed.contains("not encrypted, because TLS failed"), warns, "{printed}");
    }

    serve(&pair, "db", "hostnossl all all all scram-sha-256");
    assert_connects(&pair, "127.0.0.1", "sslmode=prefer", None);
    assert_connects(&pair, "127.0.0.1", "sslmode=require", Some("AuthenticationFailed"));
    assert_connects(&pair, "127.0.0.1", "channel_binding=require", Some("AuthenticationFailed"));
}

#[test]
fn the_certificates_that_postgresqls_manual_makes_are_accepted() {
    let server = Server::start("ssl_max_protocol_version = 'TLSv1.2'");
    let pair = Pair::on(&server, &server, SCHEMA, TABLE_T);
    certificate(&pair.path(""), "ca", "-x509 -subj /CN=localhost");
    serve(&pair, "ca", "hostssl all all all scram-sha-256");
    assert_connects(&pair, "localhost", "sslmode=verify-full&sslrootcert=ca.crt", None);
    assert_connects(
        &pair,
        "127.0.0.1",
        "sslmode=verify-full&sslrootcert=ca.crt",
        Some("TlsFailed"),
    );

    certificate(&pair.path(""), "v1", "-x509v1 -config /dev/null -subj /CN=db");
    serve(&pair, "v1", "hostssl all all all scram-sha-256");
    assert_connects(&pair, "127.0.0.1", "sslmode=require", None);
}

#[test]
fn a_client_certificate_and_a_user_name_come_from_secrets() {
    let server = Server::start("");
    let pair = Pair::on(&server, &server, SCHEMA, TABLE_T);
    let user = &pair.source.user;
    certificate(&pair.path(""), "ca", "-x509 -subj /CN=authority");
    certificate(
        &pair.path(""),
        "db",
        &format!("{SIGNED} -subj /CN=db -addext subjectAltName=IP:127.0.0.1"),
    );
    certificate(&pair.path(""), "client", &format!("{SIGNED} -subj /CN={user}"));
    serve(&pair, "db", "hostssl all all all cert");
    assert_connects(&pair, "127.0.0.1", "sslmode=require", Some("AuthenticationFailed"));

    let read = |name| fs::read_to_string(pair.path(name)).unwrap();
    let keys = serde_json::json!({"ca": read("ca.crt"), "tls.crt": read("client.crt"), "tls.key": read("client.key"), "user": user});
    pair.edit(
        "---",
        &format!(
            "---\napiVersion: v1\nkind: Secret\nmetadata: {{name: tls}}\nstringData: {keys}\n---"
        ),
    );
    pair.edit(&format!("{user}@"), "");
    pair.edit("require', passwordSecretRef: {name: db, key: password}", "verify-full', usernameSecretRef: {name: tls, key: user}, tls: {caSecretRef: {name: tls, key: ca}, clientCertSecretRef: {name: tls}}");
    pair.sync();
    assert_eq!(pair.target.admin().value("TABLE t"), "1");
}

#[test]
fn older_password_methods_work_and_the_primary_is_found_among_several_hosts() {
    let server = Server::start("password_encryption = md5");
    let pair = Pair::on(&server, &server, SCHEMA, TABLE_T);
    let standby = server.standby();
    for method in ["md5", "password"] {
        server.write("pg_hba.conf", &format!("local all all trust\nhost all all all {method}\n"));
        server.control(&["restart"]);
        assert_connects(
            &pair,
            &format!("127.0.0.1:{},127.0.0.1", standby.port),
            "target_session_attrs=primary",
            None,
        );
    }
}

#[test]
fn a_keyword_string_with_read_write_skips_a_host_that_is_read_only() {
    let pair = Pair::new(
        "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)",
        "tables: [{name: t}]",
    );
    let Database { name, user, server, .. } = &pair.target;
    let read_only = Server::start("").trusting();
    let mut admin = read_only.connect("postgres");
    for sql in [
        format!("CREATE ROLE {user} LOGIN SUPERUSER"),
        format!("CREATE DATABASE {name}"),
        format!("ALTER DATABASE {name} SET default_transaction_read_only = on"),
    ] {
        admin.batch_execute(&sql).unwrap();
    }
    let string = format!(
        "host=first.invalid,second.invalid hostaddr=127.0.0.1,127.0.0.1 port={},{} user={user} dbname = {name} target_session_attrs=read-write client_encoding=UTF8",
        read_only.port, server.port
    );
    pair.edit(&pair.target.url(), &string);
    pair.sync();
    pair.assert_mirrored("t");

    pair.edit("client_encoding=UTF8", "password = hunter2");
    pair.penstock("check").finish().expect(2, &["must not hold a password"]);
}
