//! Each pair of features either works, or is refused as `docs/reference/pairs.md` says.

use penstock_e2e::{Engine, Link, Pair, Store, View, await_value};

use crate::support::MASK_KEY;

const SCHEMA: &str = "
    CREATE TABLE parent (id int PRIMARY KEY, is_ours boolean);
    CREATE TABLE t (id int PRIMARY KEY, parent_id int REFERENCES parent, day date, name text, secret text, n int);
    CREATE TABLE keyless (parent_id int REFERENCES parent, day date, n int);
    ALTER TABLE t REPLICA IDENTITY FULL; ALTER TABLE keyless REPLICA IDENTITY FULL;
    INSERT INTO parent VALUES (1, true), (2, false);
    INSERT INTO t SELECT n, n % 2 + 1, current_date - n, 'name ' || n, 'secret', n FROM generate_series(1, 20) AS n";

const WINDOW: &str = "window: {column: day, last: 10d}";
const SCOPE: &str = "scope: {column: shard, value: 1}";
const EXPRESSION: &str = "columns: [{name: twice, expression: n * 2}]";
const FOLLOWING: &str = "followForeignKeys: true, tables: [{name: parent, where: is_ours},";

#[test]
fn each_refused_pair_is_named() {
    let pair = Pair::new(SCHEMA, "tables: []");
    let check = |spec: &str, status, said: &[&str]| {
        pair.set_spec(&format!("{MASK_KEY}, {spec}"));
        pair.penstock("check").finish().expect(status, said);
    };
    let of_t = |fields: &str| format!("tables: [{{name: t, {fields}}}]");

    for (entry, kind) in [
        ("name: t, target: log, history: {}", "a history"),
        ("name: keyless", "a table without a key"),
    ] {
        check(&format!("tables: [{{{entry}, {WINDOW}}}]"), 1, &[kind, "window"]);
        check(&format!("tables: [{{{entry}, {EXPRESSION}}}]"), 1, &[kind, "expression"]);
        check(&format!("{FOLLOWING} {{{entry}}}]"), 1, &[kind, "reference"]);
    }
    check(
        &of_t(&format!("target: log, history: {{}}, {SCOPE}")),
        1,
        &["a history cannot have a scope"],
    );
    check(
        &of_t("target: log, history: {}, columns: [{name: n, type: bigint}]"),
        1,
        &["column n", "history"],
    );
    check("tables: [{name: keyless}], changelog: {table: log}", 0, &["NotLogged", "has no key"]);

    for fields in [
        "columns: [{name: id, mask: Hash}]",
        "columns: [{name: id, expression: id + 1}]",
        "excludeColumns: [id]",
        "columns: [{name: id, onInvalid: SetNull}]",
    ] {
        check(&of_t(fields), 1, &["column id", "key"]);
    }
    for (user, column, said) in [
        (WINDOW, "day", "the window needs"),
        ("scope: {column: n, value: 1}", "n", "the scope needs"),
    ] {
        for fields in [
            "columns: [{name: @, mask: Nullify}]",
            "columns: [{name: @, expression: @ + 1}]",
            "excludeColumns: [@]",
        ] {
            check(
                &of_t(&format!("{user}, {}", fields.replace('@', column))),
                1,
                &["InvalidSpec", said],
            );
        }
    }

    let scoped = of_t(SCOPE);
    check(&format!("{scoped}, views: [{{name: v, query: TABLE t}}]"), 1, &["InvalidView", "scope"]);
    check(&format!("{scoped}, changelog: {{table: log}}"), 0, &["NotLogged", "scope"]);
    check(&format!("{scoped}, createTables: Complete"), 1, &["scope", "Complete"]);

    for (fields, named) in [
        ("columns: [{name: name, mask: Redact}]", "mask"),
        ("where: n > 0", "where"),
        (WINDOW, "window"),
        (SCOPE, "scope"),
        (EXPRESSION, "expression"),
        ("columns: [{name: n, onInvalid: SetNull}]", "SetNull"),
        ("columns: [{name: n, target: m}]", "target"),
        ("excludeColumns: [secret]", "excludeColumns"),
    ] {
        check(
            &format!("{}, reverse: true", of_t(fields)),
            1,
            &["faithful copy", &format!("{named} changes")],
        );
    }

    for feature in ["views: [{name: v, query: TABLE t}]", "changelog: {table: log}"] {
        let spec = format!("tables: [{{name: t}}], {feature}");
        let to_mysql = Link::join(Engine::Postgres.source(), Engine::Mysql.target(), SCHEMA, &spec);
        to_mysql.penstock("check").finish().expect(1, &["Unsupported", "PostgreSQL target"]);
    }
}

#[test]
fn all_the_other_features_work_together_on_one_table() {
    let view = View::new(
        "v",
        "SELECT label, sum(twice) FROM t JOIN parent ON parent.id = parent_id GROUP BY label",
    );
    let derived = format!(
        "createTables: Complete, changelog: {{table: log}}, {}",
        View::spec(std::slice::from_ref(&view), "Incremental")
    );
    // A scope rules those three out.
    for (of_entry, of_pipeline) in [("", derived.as_str()), (SCOPE, "createTables: Minimal")] {
        let columns = "columns: [{name: name, target: label, mask: Redact}, {name: twice, expression: n * 2, type: bigint}]";
        let entry = format!(
            "name: t, where: n <> 4, excludeColumns: [secret], {WINDOW}, {columns}, {of_entry}"
        );
        let pair = Pair::new(SCHEMA, &format!("{of_pipeline}, {FOLLOWING} {{{entry}}}]"));
        let _worker = pair.streaming();
        for change in [
            "UPDATE t SET n = n + 1, name = 'name again'",
            "UPDATE parent SET is_ours = NOT is_ours",
            "UPDATE t SET day = current_date - 30 + id * 2, parent_id = 2 WHERE id % 3 = 0",
            "ALTER TABLE t ADD extra int DEFAULT 5; DELETE FROM t WHERE id = 5",
        ] {
            pair.source.run(change);
            pair.await_equal(
                "SELECT id, day, n * 2 FROM t WHERE n <> 4 AND day >= now() - interval '10 days'
                   AND parent_id IN (SELECT id FROM parent WHERE is_ours)",
                "SELECT id, day, twice FROM t",
            );
        }
        assert!(pair.target.holds("count(*) > 0 AND bool_and(t::text !~ 'name|secret') FROM t"));
        if of_entry.is_empty() {
            await_value("the view", || view.difference(&pair.target));
            let is_clean = "bool_and(log::text !~ 'name (\\d|again)|secret') FROM log";
            assert!(pair.target.holds(&format!("count(key) > 0 AND {is_clean}")));
        }
    }
}
