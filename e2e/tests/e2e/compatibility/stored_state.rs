//! What the first release stored in a target and a state folder, as `e2e/fixtures` keeps it.

use std::fs;

use penstock_e2e::{Engine, Link, Store, checkout};

const SCHEMA: &str =
    "CREATE TABLE t (id int PRIMARY KEY, note text); INSERT INTO t VALUES (1, 'one'), (3, 'three')";
const SPEC: &str = "tables: [{name: t}, {name: t, target: log, history: {}}]";

/// The source that it was made from is gone, so the pipeline knows its position to be lost.
#[test]
fn a_target_from_the_first_release_is_resumed_with_its_rows_and_its_history() {
    let version = checkout().join("e2e/fixtures/v1");
    for (engine, name) in [(Engine::Postgres, "postgres"), (Engine::Mysql, "mysql")] {
        let read = |file: &str| fs::read_to_string(version.join(name).join(file)).unwrap();
        let pair = Link::join(Engine::Postgres.source(), engine.target(), SCHEMA, SPEC);
        let database = pair.target.dialect("SELECT 'public'", "SELECT DATABASE()");
        let own = |text: String| text.replace("TARGET_SCHEMA", &pair.target.value(database));
        pair.source.log_whole_rows("t");
        pair.target.run(&own(read("target.sql")));
        fs::create_dir_all(pair.path(".penstock/test")).unwrap();
        fs::write(pair.path(".penstock/test/state.json"), own(read("state.json"))).unwrap();

        let stamp = "SELECT * FROM _penstock_pipelines, _penstock_tables ORDER BY target";
        pair.target.run("UPDATE _penstock_pipelines SET version = version + 100");
        let before = pair.target.value(stamp);
        pair.assert_stalls(&["StateUnreadable", "_penstock_pipelines", "version 10"]);
        assert_eq!(pair.target.value(stamp), before);
        pair.target.run("UPDATE _penstock_pipelines SET version = version - 100");

        pair.penstock("run --until-synced").finish().expect(1, &["PositionLost"]);
        pair.penstock("run --until-synced --resync").finish().expect(0, &[]);
        assert_eq!(pair.swept("t"), [1, 1]);
        pair.source.run("DELETE FROM t WHERE id = 1");
        pair.sync();
        pair.difference("t", "id, note", "true").unwrap();
        let actions = pair.target.value("SELECT action FROM log ORDER BY seq");
        assert_eq!(actions, "insert update gap delete");
    }
}
