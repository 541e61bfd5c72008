//! Partitions that come and go cost only their own rows.

use penstock_e2e::{Engine, Link, Store};

use super::*;
use crate::support::{AnyPair, MYSQL_ENGINES, TABLE_T};

for_pairing!(to_postgres, Postgres, Postgres, [each_change_of_partitions_touches_only_their_rows,]);
for_pairing!(to_mysql, Postgres, Mysql, [each_change_of_partitions_touches_only_their_rows,]);

fn each_change_of_partitions_touches_only_their_rows(pair: AnyPair) {
    let partition =
        |month: u32| format!("FOR VALUES FROM ('2026-0{month}-01') TO ('2026-0{}-01')", month + 1);
    let rows = |table: &str, month: u32, count: u32| {
        format!(
            "INSERT INTO {table} SELECT n + {month} / 2 * {month} * 10000, date '2026-0{month}-01' + n % 28, n FROM generate_series(1, {count}) AS n"
        )
    };
    pair.source.run(
        "CREATE TABLE t (id int, day date, n int, PRIMARY KEY (id, day)) PARTITION BY RANGE (day)",
    );
    for (month, count) in [(1, 20), (2, 3000), (3, 20), (4, 20)] {
        pair.source.run(&format!(
            "CREATE TABLE t{month} PARTITION OF t {}; {}",
            partition(month),
            rows("t", month, count)
        ));
    }
    let worker = pair.streaming();
    mark(&pair.target, "t");
    // No prune of another partition may find this row.
    let stray = "(5000, '2026-01-05', 0)";
    for change in [
        "DROP TABLE t2".into(),
        format!("CREATE TABLE t5 PARTITION OF t {}; {}", partition(5), rows("t", 5, 20)),
        format!("TRUNCATE t3; {}", rows("t", 3, 2)),
        format!(
            "CREATE TABLE t6 (LIKE t); {}; ALTER TABLE t ATTACH PARTITION t6 {}",
            rows("t6", 6, 20),
            partition(6)
        ),
        "ALTER TABLE t DETACH PARTITION t4; UPDATE t SET n = 0 WHERE day > '2026-02-01'".into(),
    ] {
        pair.target.run(&format!("INSERT INTO t VALUES {stray}"));
        pair.source.run(&change);
        let count = pair.source.number("SELECT count(*) + 1 FROM t");
        await_value(&change, || {
            let is_done =
                pair.is_synced() && pair.target.holds(&format!("count(*) = {count} FROM t"));
            is_done.then_some(()).ok_or(pair.target.value("SELECT count(*) FROM t"))
        });
        pair.target.run("DELETE FROM t WHERE id = 5000");
        await_followed(&pair, "t");
    }
    assert_never_reconnected(worker, &["partitions were added", "partitions were removed"]);
}

#[test]
fn a_mysql_partition_that_is_dropped_is_pruned_without_a_copy() {
    for engine in MYSQL_ENGINES {
        let pair = Link::join(engine.source(), Engine::Postgres.target(), "", TABLE_T);
        pair.source.run(&format!(
            "CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY RANGE (id) (PARTITION a VALUES LESS THAN (20), PARTITION b VALUES LESS THAN (4000));
             INSERT INTO t SELECT n, n FROM {}",
            pair.source.series(1, 3000)
        ));
        let worker = pair.streaming();
        mark(&pair.target, "t");
        pair.source.run(
            "ALTER TABLE t ADD PARTITION (PARTITION c VALUES LESS THAN (5000)); ALTER TABLE t DROP PARTITION b; INSERT INTO t VALUES (30, 1)",
        );
        await_followed(&pair, "t");
        assert_never_reconnected(worker, &["partitions were removed"]);
    }
}
