//! The types of pgvector and PostGIS. Only `make matrix` installs those.

use penstock_e2e::{Pair, Server, Store};

#[test]
fn also_vectors_and_geometries_are_copied_streamed_and_verified() {
    let server = Server::with_extensions();
    let columns = "v vector(3), h halfvec(2), s sparsevec(5), point geometry(Point, 4326), shape geometry, place geography";
    let values = |n: u32| {
        format!(
            "'[0.1,{n},-3e-9]', '[1.5,{n}]', '{{1:{n},4:0.3}}/5', 'SRID=4326;POINT(0.1234567890123456 {n})',
             ST_Buffer('POINT({n} 0)'::geometry, 1, 200), 'LINESTRING(0 0, {n} 1)'"
        )
    };
    // An array, or a table without a key, takes other paths through the worker.
    for (key, extra, extra_value) in [
        ("PRIMARY KEY", "box box2d", "'BOX(0 0,1 1)'"),
        ("PRIMARY KEY", "note text", "'binary'"),
        ("PRIMARY KEY", "shapes geometry[]", "ARRAY['POINT(1 2)', NULL, 'POINT(3 4)']::geometry[]"),
        ("", "vectors vector[]", "ARRAY['[1,2]', '[3]']::vector[]"),
    ] {
        let pair =
            Pair::on(&server, &server, "", "tables: [{name: t, where: \"v <-> '[0,0,0]' < 50\"}]");
        let install = "CREATE EXTENSION vector; CREATE EXTENSION postgis";
        pair.source.admin().run(install);
        let insert = |n| format!("INSERT INTO t VALUES ({n}, {}, {extra_value})", values(n));
        pair.source.run(&format!(
            "CREATE TABLE t (id int {key}, {columns}, {extra}); {}; {}",
            insert(1),
            insert(2)
        ));
        if key.is_empty() {
            pair.source.log_whole_rows("t");
        }
        pair.assert_stalls(&["CREATE EXTENSION"]);
        pair.target.admin().run(install);
        pair.sync();

        pair.source.run(&format!(
            "{}; {}; UPDATE t SET v = '[7,8,9]' WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT INTO t (id, v) VALUES (4, '[0,0,0]')",
            insert(3),
            insert(60),
        ));
        assert!(!pair.sync().read_a_table());
        pair.assert_equal("SELECT * FROM t WHERE id < 60", "TABLE t");
        let types = "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 't'::regclass";
        pair.assert_equal(types, types);
        pair.penstock("verify").finish().expect(0, &["matches"]);
    }
}
