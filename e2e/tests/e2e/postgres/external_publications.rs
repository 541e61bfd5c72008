//! `source.publication` names an external publication, for a source user who owns nothing.

use penstock_e2e::{Engine, Link, Pair, Server, Store};

use crate::support::TABLE_T;

fn with_publication(pair: &Link<impl Store, impl Store>, spec: &str) {
    pair.set_spec(spec);
    pair.edit("source: {", "source: {publication: Given, ");
}

#[test]
fn an_external_publication_is_checked_and_never_altered_or_dropped() {
    for server in [Server::shared_source(), &Server::of_version(14, "")] {
        let schema = "CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED) PARTITION BY LIST (id);
                      CREATE TABLE leaf PARTITION OF t DEFAULT; CREATE TABLE other (id int PRIMARY KEY); INSERT INTO t VALUES (1)";
        let pair = Pair::on(server, Server::shared_target(), schema, "");
        let (dba, user, name) = (pair.source.admin(), &pair.source.user, &pair.source.name);
        dba.run(&format!("REVOKE {name}_app FROM {user}; REVOKE CREATE ON DATABASE {name} FROM {user}; GRANT SELECT ON t TO {user}"));
        with_publication(&pair, TABLE_T);
        let fix = |said| dba.run(pair.assert_stalls(&["PublicationUnsuitable", said]).fix());
        fix("does not exist");
        dba.run(r#"ALTER PUBLICATION "Given" SET (publish = 'insert'); ALTER PUBLICATION "Given" ADD TABLE other"#);
        pair.assert_stalls(&[
            "leaves out inserts, updates",
            "set source.publication to a new name",
        ]);
        dba.run(r#"ALTER PUBLICATION "Given" SET (publish = 'insert, update, delete, truncate')"#);
        fix("does not include this source table");

        let worker = pair.streaming();
        pair.source.run("INSERT INTO other VALUES (1); INSERT INTO t VALUES (2)");
        pair.await_mirrored("t");
        assert!(!worker.terminate().printed.contains("Trying again"));

        dba.run(r#"ALTER PUBLICATION "Given" DROP TABLE t; DELETE FROM t WHERE id = 1; ALTER PUBLICATION "Given" ADD TABLE t"#);
        pair.assert_stalls(&["PublicationChanged"]);
        pair.penstock("run --until-synced --resync").finish().expect(0, &[]);
        pair.assert_mirrored("t");
        pair.penstock("cleanup").finish().expect(0, &[]);
        assert_eq!(dba.replication_objects(), "Given");
    }
}

#[test]
fn a_publication_with_a_row_filter_is_refused_and_one_of_a_whole_schema_replaces_the_pipelines_own()
{
    let pair = Pair::new("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)", TABLE_T);
    pair.sync();
    let dba = pair.source.admin();
    dba.run(r#"INSERT INTO t VALUES (2); CREATE PUBLICATION "Given" FOR TABLE t WHERE (id > 5)"#);
    with_publication(&pair, &format!("{TABLE_T}, onPositionLost: Resync"));
    pair.assert_stalls(&["PublicationUnsuitable", "row filter"]);
    dba.run(r#"ALTER PUBLICATION "Given" SET TABLES IN SCHEMA public"#);
    for sql in ["", "INSERT INTO t VALUES (3)"] {
        pair.source.run(sql);
        pair.sync();
        pair.assert_mirrored("t");
    }
    assert_eq!(dba.replication_objects(), format!("{} Given", pair.slot()));

    let mysql = Link::join(Engine::Mariadb.source(), Engine::Postgres.target(), "", "");
    with_publication(&mysql, TABLE_T);
    mysql.assert_stalls(&["InvalidSpec", "only for a PostgreSQL source"]);
}

#[test]
fn another_tables_column_without_a_binary_form_does_not_stall_the_stream() {
    let pair = Pair::new("CREATE TABLE t (id int PRIMARY KEY)", "tables: [{name: t}]");
    pair.source.admin().run("CREATE PUBLICATION everything FOR ALL TABLES");
    pair.edit("source: {", "source: {publication: everything, ");
    pair.sync();
    // The table is gone before the worker starts, so no look at the catalog would find it.
    for (id, column) in ["aclitem[]", "pair"].into_iter().enumerate() {
        let value = if id == 0 { "'{=r/postgres}'" } else { "(1, '=r/postgres')" };
        pair.source.run(&format!(
            "CREATE TYPE pair AS (n int, right_ aclitem); CREATE TABLE other (rights {column}); INSERT INTO other VALUES ({value});
             INSERT INTO t VALUES ({id}); DROP TABLE other; DROP TYPE pair"
        ));
        pair.penstock("check").finish().expect(0, &[]);
        assert!(!pair.sync().expect(0, &["starts again in text"]).read_a_table());
        pair.assert_mirrored("t");
    }
}
