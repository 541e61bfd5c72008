//! Row filters, excluded columns and renamed tables, on a PostgreSQL source.

use std::fs;

use penstock_e2e::{Pair, Store, Worker};

use crate::support::LARGE_TEXT;

#[test]
fn rows_move_in_and_out_under_the_default_replica_identity() {
    let schema = format!(
        "CREATE TABLE t (id int PRIMARY KEY, region text, notes text);
         INSERT INTO t VALUES (1, 'EU', {LARGE_TEXT}), (2, 'US', {LARGE_TEXT}), (3, NULL, 'small'), (4, 'EU', 'small')"
    );
    let pair = Pair::new(
        &schema,
        r#"tables: [{name: t, where: "region = 'EU'", excludeColumns: [region]}]"#,
    );
    let _worker = pair.streaming();
    for (sql, ids) in [
        ("INSERT INTO t VALUES (5, 'EU', ''), (6, 'US', '')", "1 4 5"),
        ("UPDATE t SET region = 'EU' WHERE id IN (2, 3)", "1 2 3 4 5"),
        ("UPDATE t SET region = NULL WHERE id IN (1, 4)", "2 3 5"),
        (
            "UPDATE t SET id = 10, region = 'EU' WHERE id = 1; UPDATE t SET id = 20, region = 'US' WHERE id = 2",
            "3 5 10",
        ),
    ] {
        pair.source.run(sql);
        pair.await_equal("SELECT id, notes FROM t WHERE region = 'EU'", "TABLE t");
        assert_eq!(pair.target.value("SELECT id FROM t ORDER BY id"), ids);
    }
}

#[test]
fn a_filter_on_a_large_value_that_was_not_sent_reads_the_row_again() {
    let schema = format!(
        "CREATE TABLE t (id int PRIMARY KEY, n int, body text); INSERT INTO t VALUES (1, 0, 'in' || {LARGE_TEXT}), (2, 0, 'out' || {LARGE_TEXT})"
    );
    let pair =
        Pair::new(&schema, r#"tables: [{name: t, where: "body LIKE 'in%'", includeColumns: [n]}]"#);
    pair.sync();
    pair.source.run("UPDATE t SET n = 1");
    pair.sync();
    assert_eq!(pair.target.value("SELECT t::text FROM t"), "(1,1)");
}

#[test]
fn the_copy_and_the_stream_both_mean_what_the_source_means() {
    let filters = [
        "blind = 'resume'",
        "german < 'b'",
        "padded = 'a'",
        "real > 1e30",
        "day = '2024-03-01 00:00:00'::timestamp OR at >= '2024-03-01'",
        "mood > 'sad'",
        "NOT real = 1 AND id % 2 = 0 OR padded IS NULL",
        "doc ? 'k' OR doc @> '[1]'",
        "t.padded IN ('today', 'b') AND extract(year FROM at) = 2024 AND length(to_char(day, 'YYYY')) = 4",
        "real <> 0 AND 1 / real > 0.5",
        "false",
    ];
    let schema = "CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level1', deterministic = false);
                  CREATE TYPE mood AS ENUM ('sad', 'ok', 'glad');
                  CREATE TABLE t (id serial PRIMARY KEY, blind text COLLATE blind, german text COLLATE \"de-x-icu\", padded char(5),
                                  real float8, day date, at timestamptz, mood mood, doc jsonb)";
    let rows = "INSERT INTO t (blind, german, padded, real, day, at, mood, doc) VALUES
                ('Résumé', 'Ä', 'a  ', 'NaN', '2024-03-01', '2024-02-29 23:30+00', 'glad', '{\"k\": 1}'),
                ('other', 'Z', 'today', 1, '2024-03-02', '2024-03-01 00:30+00', 'sad', '[1, 2]'),
                ('resume ', 'B', 'b', 0, '2024-03-03', '2024-03-01 00:30+01', 'ok', 'null'),
                (NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)";
    let entries = filters.iter().enumerate().map(|(at, filter)| {
        format!(r#"{{name: t, target: t{at}, includeColumns: [], where: "{filter}"}}"#)
    });
    let pair = Pair::new(
        &format!("{schema}; {rows}"),
        &format!("tables: [{}]", entries.collect::<Vec<_>>().join(", ")),
    );
    pair.sync();
    pair.source.run(rows);
    pair.sync();
    pair.source.run("SET TimeZone = 'UTC'");
    for (at, filter) in filters.iter().enumerate() {
        pair.assert_equal(&format!("SELECT id FROM t WHERE {filter}"), &format!("TABLE t{at}"));
    }
}

#[test]
fn tables_are_renamed_and_moved_to_the_target_schema() {
    let schema = "CREATE SCHEMA shop; CREATE TYPE shop.size AS ENUM ('s'); CREATE TABLE shop.items (size shop.size, id int PRIMARY KEY, cost int);
                  INSERT INTO shop.items VALUES ('s', 1, 2)";
    let pair = Pair::new(
        schema,
        "tables: [{name: shop.items, includeColumns: [size]}, {name: shop.items, target: costs}, {name: shop.items, target: public.plain}]",
    );
    pair.edit("target: {", "target: {schema: reports, ");
    pair.sync();
    pair.source.run("UPDATE shop.items SET cost = 3");
    pair.sync();
    pair.assert_equal("SELECT size, id FROM shop.items", "TABLE reports.items");
    pair.assert_equal("TABLE shop.items", "TABLE reports.costs");
    pair.assert_equal("TABLE shop.items", "TABLE public.plain");
}

#[test]
fn an_excluded_value_reaches_no_target_state_or_log_even_when_it_breaks_the_filter() {
    let schema = "CREATE TABLE t (id int PRIMARY KEY, card text); INSERT INTO t VALUES (1, '4111999911119999')";
    let pair = Pair::new(
        schema,
        "tables: [{name: t, where: 'card::numeric > 0', excludeColumns: [card]}]",
    );
    let run = || {
        let mut command = Worker::command();
        Worker::start(
            command
                .args(["run", "--until-synced", "-f", "pipeline.yaml"])
                .current_dir(pair.path(""))
                .env("RUST_LOG", "trace"),
        )
        .finish()
    };
    let copied = run().expect(0, &[]);
    pair.source.run("INSERT INTO t VALUES (2, 'x4111999911119999')");
    let stalled = run().expect(1, &["InvalidFilter", "public.t", "22P02"]);

    let state = fs::read_to_string(pair.path(".penstock/test/state.json")).unwrap();
    let target =
        pair.target.value("SELECT t::text FROM t UNION ALL SELECT cursor FROM _penstock_tables");
    for text in [copied.printed, stalled.printed, state, target] {
        assert!(!text.contains("4111999911119999"), "{text}");
    }
}

#[test]
fn a_value_that_the_server_quotes_under_a_harmless_code_is_withheld() {
    let schema =
        "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'canary &')";
    let pair = Pair::new(schema, "tables: [{name: t, where: numnode(v::tsquery) > 0}]");
    let filtered = pair.penstock("run").finish().expect(1, &["InvalidFilter", "42601"]);

    pair.target.admin().run(&format!(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql
         AS 'BEGIN RAISE check_violation USING MESSAGE = NEW.v; END';
         CREATE TRIGGER refuse BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION refuse();
         ALTER TABLE t ENABLE ALWAYS TRIGGER refuse;
         GRANT SET ON PARAMETER session_replication_role TO {}",
        pair.target.user
    ));
    pair.set_spec("tables: [{name: t}]");
    let raised = pair.penstock("run").finish().expect(1, &["TargetRejectedRow", "23514"]);
    assert!(!filtered.printed.contains("canary") && !raised.printed.contains("canary"));
}
