//! The real pt-online-schema-change, which copies a table and then swaps the copy in.

use std::process::Command;

use penstock_e2e::{Database, Engine, Link, MysqlDatabase, installed, output};

use super::*;
use crate::support::MYSQL_ENGINES;

fn alter_online(source: &MysqlDatabase, change: &str) {
    let MysqlDatabase { server, name, .. } = source;
    source.run(&format!("CREATE USER {name}_dba IDENTIFIED BY '{}'", Database::PASSWORD));
    source.run(&format!("GRANT ALL ON *.* TO {name}_dba"));
    let libraries = installed("clients/usr/lib/x86_64-linux-gnu");
    let modules = libraries.join("perl5").read_dir().unwrap().next().unwrap().unwrap().path();
    output(
        Command::new(installed("clients/usr/bin/pt-online-schema-change"))
            .args(["--execute", "--alter", change, "--recursion-method=none", "--no-version-check"])
            // The work table has to last for longer than the worker takes to look for new tables.
            .args(["--chunk-size=20", "--sleep=0.7", "--no-drop-old-table"])
            .arg(format!(
                "h={},P={},u={name}_dba,p={},D={name},t=t",
                server.host,
                server.port,
                Database::PASSWORD
            ))
            .env("PERL5LIB", modules)
            .env("MARIADB_PLUGIN_DIR", libraries.join("libmariadb3/plugin"))
            .env("LD_LIBRARY_PATH", libraries),
    );
}

#[test]
fn the_work_tables_are_left_out_and_the_swap_is_followed() {
    for engine in MYSQL_ENGINES {
        let source = MysqlDatabase::source(penstock_e2e::MysqlServer::shared_source(engine));
        let pair = Link::join(source, Engine::Postgres.target(), "", "tables: [{name: '*'}]");
        fill(&pair.source);
        let worker = pair.streaming();
        let admin = pair.source.admin();
        std::thread::scope(|threads| {
            let altering = threads.spawn(move || alter_online(&admin, "ADD level int DEFAULT 5"));
            while !altering.is_finished() {
                pair.source.run("UPDATE t SET n = n + 1 WHERE id % 50 = 0");
                assert_others_flow(&pair);
            }
        });
        await_value("the swap", || pair.difference("t", "id, n, name, level", "true"));
        assert_eq!(pair.source.number("SELECT count(*) FROM _t_old"), 200);
        assert_eq!(Vec::from_iter(pair.cursors().into_keys()), ["other", "t"]);
        assert_never_reconnected(worker, &[]);
    }
}
