//! A source that the real Patroni manages. Only `make matrix` installs Patroni.

use std::fs;
use std::process::Stdio;

use penstock_e2e::{Pair, Process, Server, Store, await_that, free_port, installed, output};
use rustix::process::Signal;
use serde_json::json;

use crate::support::TABLE_T;

/// Patroni takes over the running server, and keeps its own state in a Raft cluster of one.
fn configure(server: &Server) {
    let local = |port: u16| format!("127.0.0.1:{port}");
    let (api, folder) = (local(free_port()), server.folder.display());
    let configuration = json!({
        "scope": "test",
        "name": "only",
        "restapi": {"listen": api, "connect_address": api},
        "raft": {"self_addr": local(free_port()), "data_dir": format!("{folder}/raft")},
        "bootstrap": {"dcs": {"loop_wait": 1, "postgresql": {"parameters": {"wal_level": "logical"}}}},
        "postgresql": {
            "listen": local(server.port),
            "connect_address": local(server.port),
            "data_dir": format!("{folder}/data"),
            "bin_dir": server.programs(),
            "pgpass": format!("{folder}/pgpass"),
            "use_unix_socket": true,
            "use_unix_socket_repl": true,
            "parameters": {"unix_socket_directories": server.folder},
            "authentication": {"superuser": {"username": "postgres"}, "replication": {"username": "postgres"}},
        },
    });
    fs::write(server.folder.join("patroni.json"), configuration.to_string()).unwrap();
}

/// Returns once Patroni leads the server, and has had a few turns at looking after it.
fn start(server: &Server) -> Process {
    let log = server.folder.join("patroni.log");
    let mut command = server.as_owner(&installed("patroni/bin/patroni"));
    command.arg("patroni.json").stdout(Stdio::null()).stderr(fs::File::create(&log).unwrap());
    let patroni = Process::spawn(command.env("PATRONI_LOG_DEDUPLICATE_HEARTBEAT_LOGS", "false"));
    await_that("Patroni to lead", || {
        fs::read_to_string(&log).unwrap().matches("the leader with the lock").count() >= 3
    });
    patroni
}

fn restart(server: &Server, mut patroni: Process) -> Process {
    patroni.signal(Signal::TERM);
    patroni.0.wait().unwrap();
    start(server)
}

#[test]
fn also_patroni_drops_the_slot_unless_it_is_told_what_check_advises() {
    let server = Server::of_version(16, "");
    configure(&server);
    let pair =
        Pair::on(&server, Server::shared_target(), "CREATE TABLE t (id int PRIMARY KEY)", TABLE_T);
    let patroni = start(&server);
    let advice = "ignore_slots: [{type: logical, plugin: pgoutput}]";
    pair.penstock("check").finish().expect(0, &["Patroni manages this server", advice]);
    pair.sync();

    let patroni = restart(&server, patroni);
    pair.assert_stalls(&["PositionLost", "no longer exists"]);

    let (name, value) = advice.split_once(": ").unwrap();
    let mut edit = server.as_owner(&installed("patroni/bin/patronictl"));
    output(edit.args([
        "--config-file=patroni.json",
        "edit-config",
        "--force",
        "--set",
        &format!("{name}={value}"),
    ]));
    pair.penstock("run --until-synced --resync").finish().expect(0, &[]);
    let _patroni = restart(&server, patroni);
    pair.source.reconnect();
    pair.source.run("INSERT INTO t VALUES (1)");
    assert!(!pair.sync().read_a_table());
    pair.assert_mirrored("t");
}

#[test]
fn also_patroni_leaves_the_slot_alone_from_postgresql_17() {
    let server = Server::of_version(17, "");
    configure(&server);
    let pair =
        Pair::on(&server, Server::shared_target(), "CREATE TABLE t (id int PRIMARY KEY)", TABLE_T);
    let patroni = start(&server);
    assert!(!pair.penstock("check").finish().expect(0, &[]).printed.contains("Patroni"));
    pair.sync();
    let _patroni = restart(&server, patroni);
    assert!(!pair.sync().read_a_table());
}
