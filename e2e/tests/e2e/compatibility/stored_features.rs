//! What the second release stored for a subset, a view, a change log, a Sink and a Backfill.

use std::fs;
use std::path::Path;
use std::process::Command;

use penstock_e2e::{Backfill, Pair, Sink, Store, View, await_that, checkout, output, tool};

use crate::support::MASK_KEY;
use crate::support::sinks::webhook;

const SCHEMA: &str = "
    CREATE TABLE t (id int PRIMARY KEY, email text); INSERT INTO t VALUES (1, 'a@shop.test'), (2, 'b@shop.test'), (-1, NULL);
    CREATE TABLE u (id int PRIMARY KEY, t_id int REFERENCES t, n int); INSERT INTO u VALUES (1, 1, 5), (2, 2, 6), (3, -1, 7)";
const LAST_WRITE: &str = "UPDATE u SET n = 8 WHERE id = 2";
const TOTALS: &str = "SELECT email, sum(n) FROM t JOIN u ON t.id = t_id GROUP BY 1";
const FILL: &str = "table: filled, set: {'n': n + 1}";

fn shop() -> Pair<'static> {
    Pair::new(
        SCHEMA,
        &format!(
            "{MASK_KEY}, followForeignKeys: true, changelog: {{table: changes, retention: 36500d}}, views: [{{name: totals, query: '{TOTALS}'}}],
             tables: [{{name: t, where: id > 0, columns: [{{name: email, mask: Email}}]}}, {{name: u}},
                      {{name: u, target: merged, scope: {{column: shard, value: 1}}}}]"
        ),
    )
}

/// The source that the fixture was made from is gone, so the pipeline needs a resync.
#[test]
fn each_goes_on_from_where_it_was() {
    let fixture = checkout().join("e2e/fixtures/v2/features");
    if !fixture.exists() && std::env::var_os("PENSTOCK_GENERATE").is_some() {
        record(&fixture);
    }
    let read = |file| fs::read_to_string(fixture.join(file)).unwrap();
    let pair = shop();
    pair.source.run(LAST_WRITE);
    pair.target.run(&read("target.sql"));
    fs::create_dir_all(pair.path(".penstock/test")).unwrap();
    fs::write(pair.path(".penstock/test/state.json"), read("pipeline.json")).unwrap();

    Backfill::new(&pair.target, FILL).run().expect(0, &[]);
    assert_eq!(pair.target.value("SELECT DISTINCT n FROM filled"), "1");

    let (receiver, consumer) = webhook(|_| None);
    let sink = Sink::new(&pair.target.url(), &format!("tables: [u], {}", receiver.spec("")));
    fs::create_dir_all(sink.path(".penstock/out_sink")).unwrap();
    fs::write(sink.path(".penstock/out_sink/state.json"), read("sink.json")).unwrap();
    sink.drain().expect(0, &[]);
    let delivered = Vec::from_iter(
        consumer.lock().unwrap().changes.iter().map(|change| change["changes"].to_string()),
    );
    assert_eq!(delivered, [r#"{"n":6}"#]);

    let masked = pair.target.value("TABLE t ORDER BY id");
    pair.penstock("run --until-synced --resync").finish().expect(0, &[]);
    assert_eq!(pair.target.value("TABLE t ORDER BY id"), masked);
    pair.source.run("DELETE FROM u WHERE id = 1");
    pair.sync();
    assert_eq!(pair.target.value("TABLE merged"), "1|2|2|8");
    View::new("totals", TOTALS).assert_current(&pair.target);
    assert!(
        pair.target.holds(
            "count(*) = 1 FROM changes WHERE action = 'delete' AND source_table = 'public.u'"
        )
    );
    assert!(pair.target.holds("count(*) = max(seq) FROM changes"));
}

/// Stores a Sink that has one change to deliver, and a Backfill that is partly done.
fn record(fixture: &Path) {
    let pair = shop();
    pair.sync();
    let sink =
        Sink::new(&pair.target.url(), &format!("tables: [u], {}", webhook(|_| None).0.spec("")));
    sink.drain().expect(0, &[]);
    pair.source.run(LAST_WRITE);
    pair.sync();
    pair.target.run("CREATE TABLE filled (id int PRIMARY KEY, n int); INSERT INTO filled SELECT generate_series(1, 12), 0");
    let backfill =
        Backfill::new(&pair.target, &format!("{FILL}, chunkRows: 2, maxRowsPerSecond: 2"));
    let worker = backfill.start();
    await_that("a chunk", || pair.target.holds("sum(n) > 0 FROM filled"));
    worker.kill();

    let mut dump = Command::new(tool("pg_dump"));
    dump.args(["--inserts", "--no-owner", "--no-privileges"]).arg(pair.target.url_with_password());
    let is_statement = |line: &&str| {
        !line.is_empty()
            && !["--", "\\", "SET ", "SELECT pg_catalog.set_config"]
                .iter()
                .any(|start| line.starts_with(start))
    };
    let statements = Vec::from_iter(
        output(&mut dump).lines().filter(is_statement).map(|line| format!("{line}\n")),
    );
    fs::create_dir_all(fixture).unwrap();
    fs::write(fixture.join("target.sql"), statements.concat()).unwrap();
    fs::copy(pair.path(".penstock/test/state.json"), fixture.join("pipeline.json")).unwrap();
    fs::copy(sink.path(".penstock/out_sink/state.json"), fixture.join("sink.json")).unwrap();
}
