//! Between two PostgreSQL servers, `verify` and a resync compare checksums, and read only what may differ.

use penstock_e2e::{Pair, Store};

const SPEC: &str = "tables: [{name: t, where: n <> 13}], copy: {chunkRows: 500}";

#[test]
fn differences_that_a_weaker_checksum_would_miss_are_found_and_repaired_in_one_pass() {
    let pair = Pair::new(
        "CREATE TYPE mood AS ENUM ('good', 'bad');
         CREATE TABLE t (id int PRIMARY KEY, n bigint, amount numeric, a text, b text, mood mood, tags int[], at float8);
         INSERT INTO t SELECT n * 2, n, 1.0, 'a' || n, '', 'good', '{1}', 0 FROM generate_series(1, 3000) AS n;
         UPDATE t SET n = -1 WHERE id = 200",
        SPEC,
    );
    pair.sync();
    pair.penstock("verify").finish().expect(0, &["matches source table public.t (2999 rows)"]);

    pair.target.run(
        "UPDATE t SET n = 4294967295 WHERE id = 200; UPDATE t SET amount = 1.00 WHERE id = 800;
         UPDATE t SET a = 'a' || (1401 - n) WHERE id IN (1400, 1402); UPDATE t SET b = NULL WHERE id = 2000;
         UPDATE t SET a = '', b = a WHERE id = 2600; UPDATE t SET mood = 'bad' WHERE id = 3200;
         UPDATE t SET tags = '[0:0]={1}' WHERE id = 3800; DELETE FROM t WHERE id = 4400;
         INSERT INTO t (id) VALUES (-5), (26), (5001), (99999)",
    );
    pair.penstock("verify").finish().expect(1, &["8 different", "1 missing", "4 extra"]);
    let printed = pair.penstock("run --until-synced --resync").finish().expect(0, &[]).printed;
    assert!(!printed.contains("Pruning"), "{printed}");
    assert_eq!(pair.swept("t"), [9, 4]);
    pair.assert_equal("SELECT t::text FROM t WHERE n <> 13", "SELECT t::text FROM t");
}

#[test]
fn extra_rows_are_found_when_they_crowd_one_range_or_the_target_sorts_differently() {
    let pair = Pair::new(
        r#"CREATE TABLE t (id text COLLATE "C" PRIMARY KEY, n int);
           INSERT INTO t SELECT chr(65 + n % 2 * 32 + n % 26) || n, 1 FROM generate_series(1, 2000) AS n"#,
        SPEC,
    );
    pair.target.run(r#"CREATE TABLE t (id text COLLATE "und-x-icu" PRIMARY KEY, n int)"#);
    pair.sync();
    pair.target.run(
        "INSERT INTO t SELECT 'A0' || n, 1 FROM generate_series(1, 1500) AS n; INSERT INTO t VALUES ('z~', 1), ('m', 1)",
    );
    pair.penstock("verify").finish().expect(1, &["1502 extra"]);
    pair.penstock("run --until-synced --resync").finish().expect(0, &[]);
    assert_eq!(pair.swept("t"), [0, 1502]);
    pair.assert_mirrored("t");
}
