//! `verify` finds drift, and a resync repairs it by writing only the rows that differ.

use penstock_e2e::{Store, await_that};
use serde_json::{Value, json};

use crate::support::{AnyPair, TABLE_T};

for_each_pairing!([
    verify_names_the_keys_that_a_resync_then_repairs,
    verify_raises_no_false_alarm_under_load_and_still_finds_drift,
    a_target_that_lost_its_checkpoint_is_repaired_without_being_emptied,
]);

fn verify(pair: &AnyPair, status: i32) -> Value {
    let printed = pair.penstock("verify --output json").finish().expect(status, &[]).printed;
    serde_json::from_str(&printed[printed.find('{').unwrap()..]).unwrap()
}

fn verify_names_the_keys_that_a_resync_then_repairs(pair: AnyPair) {
    pair.source.run(&format!(
        "CREATE TABLE t (a int, b varchar(9), zone int, price decimal(8, 2), card text, PRIMARY KEY (b, a));
         INSERT INTO t SELECT n, CASE n % 2 WHEN 0 THEN 'é' ELSE 'Z' END, n % 3, n / 4.0, 'canary' FROM {}",
        pair.source.series(1, 900)
    ));
    pair.set_spec("tables: [{name: t, where: zone > 0, excludeColumns: [card], columns: [{name: price, type: 'decimal(12,4)'}]}], copy: {chunkRows: 100}");
    pair.penstock("verify").finish().expect(1, &["Run the pipeline first"]);
    let worker = pair.streaming();
    pair.penstock("verify").finish().expect(0, &["matches", "600 rows"]);

    pair.target.run("DELETE FROM t WHERE a = 1; UPDATE t SET price = price + 0.0001 WHERE a = 2; UPDATE t SET b = 'z' WHERE a = 5;
                     INSERT INTO t (a, b, zone) VALUES (3, 'Z', 0)");
    let found = verify(&pair, 1);
    let keys = |kind: &str| {
        let mut keys = found["tables"][0][kind]["keys"].as_array().unwrap().clone();
        keys.sort_by_key(Value::to_string);
        keys
    };
    assert_eq!(
        json!(["missing", "extra", "different", "unsettled"].map(keys)),
        json!([[["Z", "1"], ["Z", "5"]], [["Z", "3"], ["z", "5"]], [["é", "2"]], []])
    );
    assert_eq!([&found["equal"], &found["workerStopped"]], [false, false]);

    worker.kill();
    pair.penstock("run --until-synced --resync").finish().expect(0, &["a resync was asked for"]);
    assert_eq!(pair.swept("t")[0], 3);
    pair.difference("t", "a, b, zone, round(price, 2)", "zone > 0").unwrap();
    assert_eq!(verify(&pair, 0)["equal"], true);
}

fn verify_raises_no_false_alarm_under_load_and_still_finds_drift(pair: AnyPair) {
    pair.source.run(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t SELECT n, n FROM {}",
        pair.source.series(1, 400)
    ));
    pair.set_spec("tables: [{name: t, where: n % 3 > 0}], copy: {chunkRows: 50}");
    let _worker = pair.streaming();
    pair.target.run("UPDATE t SET n = 1 WHERE id = 400");
    let (mut verifier, mut random) = (pair.penstock("verify"), fastrand::Rng::with_seed(1));
    await_that("the comparison", || {
        for _ in 0..10 {
            let (first, gone) = (random.u32(..300), random.u32(..390));
            pair.source.run(&format!(
                "UPDATE t SET n = n + 1 WHERE id BETWEEN {first} AND {first} + 40; DELETE FROM t WHERE id = {gone}; INSERT INTO t VALUES ({gone}, 1)"
            ));
        }
        verifier.has_exited()
    });
    let printed = verifier.finish().expect(1, &["1 different: (id) = (400)\n"]).printed;
    assert!(!printed.contains("missing") && !printed.contains("extra"), "{printed}");
}

fn a_target_that_lost_its_checkpoint_is_repaired_without_being_emptied(pair: AnyPair) {
    pair.source.run(
        "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)",
    );
    pair.sync();
    pair.source.run("DELETE FROM t WHERE id = 1; UPDATE t SET n = 0 WHERE id = 2");
    pair.target.run("DROP TABLE _penstock_pipelines, _penstock_tables");
    pair.assert_stalls(&["PositionLost", "wiped"]);

    // It might as well be somebody else's database.
    pair.set_spec(&format!("{TABLE_T}, onPositionLost: Resync"));
    pair.assert_stalls(&["TargetNotEmpty"]);
    pair.edit("name: t}", "name: t, existingRows: Replace}");
    pair.sync();
    pair.difference("t", "id, n", "true").unwrap();
    assert_eq!(pair.swept("t"), [1, 1]);
}
