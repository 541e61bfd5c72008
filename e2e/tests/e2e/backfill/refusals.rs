//! What a Backfill refuses, having changed nothing, and what stops it half-way.

use penstock_e2e::{Backfill, Engine, Link, Store};

use crate::support::backfills::{ENGINES, INCREMENT, changed, create};

#[test]
fn an_unsafe_backfill_is_refused_by_check_and_by_a_run() {
    for engine in ENGINES {
        let database = engine.target();
        create(&database, 10);
        database.run("ALTER TABLE t ADD twice int GENERATED ALWAYS AS (n * 2) STORED; CREATE TABLE keyless (n int)");
        let backfill = Backfill::new(&database, INCREMENT);
        backfill.check().expect(0, &["about 10 rows", "= (n + 1) WHERE (TRUE)"]);
        let reads_a_new_value =
            ("table: t, set: {n: '1', writes: n}", "would give it the new value");
        let cases = [
            ("table: keyless, set: {n: '1'}", "it has no key"),
            ("table: nowhere, set: {n: '1'}", "no such table"),
            ("table: t, set: {id: id + 100}", "part of the key"),
            ("table: t, set: {twice: '1'}", "generated column"),
            ("table: t, set: {'false': n + 1}", "name in quotes"),
            ("table: t, set: {m: '1'}", "one of these: n, writes."),
            ("table: t, set: {n: '1, writes = 2'}", "more than one expression"),
            ("table: t, set: {n: '1; DROP TABLE t'}", "semicolon"),
            ("table: t, set: {n: nothing + 1}", "the server rejects it"),
            ("table: t, set: {n: '1'}, where: 'id = 1) OR (true'", "not open"),
            ("table: t, set: {n: '1'}, where: 'true -- '", "comment"),
        ];
        for (spec, said) in
            cases.into_iter().chain((engine != Engine::Postgres).then_some(reads_a_new_value))
        {
            backfill.set_spec(spec);
            backfill.check().expect(1, &["InvalidBackfill", said]);
            backfill.run().expect(1, &["InvalidBackfill", said]);
        }
        backfill.set_spec(&format!("{INCREMENT}, where: null"));
        backfill.run().expect(2, &["spec.where is blank"]);
        assert!(
            changed(&database) == 0 && !database.holds("count(*) >= 0 FROM _penstock_backfills")
        );
    }
}

#[test]
fn the_printed_grants_are_enough() {
    for engine in [Engine::Postgres, Engine::Mysql] {
        let database = engine.target();
        let (admin, user) = (
            database.another(),
            database.value(database.dialect("SELECT current_user", "SELECT DATABASE()")),
        );
        create(&*admin, 10);
        admin.run(&match engine {
            Engine::Postgres => format!("REVOKE CREATE ON SCHEMA public FROM {user}"),
            _ => format!("REVOKE ALL ON {user}.* FROM {user}; GRANT SELECT ON {user}.* TO {user}"),
        });
        let backfill = Backfill::new(&database, &format!("{INCREMENT}, maxRowsPerSecond: 1000"));
        backfill.run().expect(1, &["MissingPrivilege"]);
        let printed = backfill.check().expect(1, &["MissingPrivilege"]).printed;
        printed
            .lines()
            .filter_map(|line| line.split_once("fix: "))
            .for_each(|(_, fix)| admin.run(fix));
        backfill.run().expect(0, &["Rows changed: 10"]);
        let hidden = database.dialect("pg_authid", "mysql.user");
        backfill.set_spec(&format!("table: t, set: {{n: '(SELECT count(*) FROM {hidden})'}}"));
        backfill
            .penstock("backfill --restart")
            .finish()
            .expect(1, &["MissingPrivilege", "that a subquery reads"]);
    }
}

#[test]
fn a_column_that_a_pipeline_writes_is_refused_and_another_is_not() {
    let specs = ["tables: [{name: t}]", "tables: [{name: t, scope: {column: shard, value: 1}}]"];
    for (engine, spec) in [Engine::Postgres, Engine::Mysql]
        .into_iter()
        .flat_map(|engine| specs.map(|spec| (engine, spec)))
    {
        let schema = "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0)";
        let pair = Link::join(Engine::Postgres.source(), engine.target(), schema, spec);
        pair.sync();
        let backfill = Backfill::new(&pair.target, INCREMENT);
        backfill.run().expect(1, &["pipeline default/test writes it"]);
        pair.target.run("ALTER TABLE t ADD own int");
        backfill.set_spec("table: t, set: {own: n + 1}");
        backfill.run().expect(0, &["Rows changed: 1"]);
    }
}

#[test]
fn constraints_stop_it_by_name_and_a_cursor_that_does_not_fit_is_never_used() {
    for engine in ENGINES {
        let database = engine.target();
        create(&database, 100);
        database.another().run(
            "CREATE TABLE allowed (n int PRIMARY KEY); INSERT INTO allowed VALUES (0), (1), (77777);
             ALTER TABLE t ADD CONSTRAINT known FOREIGN KEY (n) REFERENCES allowed (n), ADD CONSTRAINT unwritten CHECK (n + writes < 999999);
             UPDATE t SET n = 77777 WHERE id = 40; UPDATE t SET writes = 999998 WHERE id = 90",
        );
        let backfill = Backfill::new(&database, &format!("{INCREMENT}, chunkRows: 10"));
        assert!(!backfill.run().expect(1, &["RowFailed", "known"]).printed.contains("7777"));
        database.run("UPDATE t SET n = 0 WHERE id = 40");
        backfill.run().expect(1, &["RowFailed", "unwritten"]);
        database.run("UPDATE t SET writes = 0");

        let (before, column) = (changed(&database), database.dialect("cursor", "`cursor`"));
        let replace = |from: &str, to: &str| {
            database.run(&format!(
                "UPDATE _penstock_backfills SET {column} = replace({column}, '{from}', '{to}')"
            ))
        };
        for (from, to, said) in [
            ("remaining", "damaged", "StateUnreadable"),
            ("\"version\":1", "\"version\":9", "StateUnreadable"),
            ("[\"id ", "[\"di ", "key has changed"),
        ] {
            replace(from, to);
            backfill.check().expect(1, &[said]);
            backfill.run().expect(1, &[said, "--restart"]);
            replace(to, from);
        }
        backfill.set_spec("table: t, set: {n: n + 0}");
        backfill.run().expect(1, &["has already changed rows"]);
        assert_eq!(changed(&database), before);
        backfill.set_spec(INCREMENT);
        backfill.run().expect(0, &[]);
        assert_eq!(database.value("SELECT DISTINCT n FROM t"), "1");
    }
}
