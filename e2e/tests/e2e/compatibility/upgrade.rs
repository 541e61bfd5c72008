//! The current worker takes over from the released one, and a worker meets a spec from a later release.

use penstock_e2e::{Store, Worker, await_that, released_program};
use serde_json::{Value, json};

use crate::support::{AnyPair, ClusterPipeline, MASK_KEY, TABLE_T};

for_pairing!(postgres_to_postgres, Postgres, Postgres, [no_synced_table_is_read_again,]);
for_each_engine!([no_synced_table_is_read_again,]);

const SYNCED: [&str; 3] = ["mirror", "masked", "keyless"];

fn no_synced_table_is_read_again(pair: AnyPair) {
    let Some(released) = released_program() else { return };
    let (source, target) = (&pair.source, &pair.target);
    source.run(&format!(
        "CREATE TABLE mirror (id int PRIMARY KEY, v varchar(9), secret text);
         CREATE TABLE masked (id int PRIMARY KEY, email varchar(40), FOREIGN KEY (id) REFERENCES mirror (id) ON DELETE CASCADE);
         CREATE TABLE keyless (id int, v varchar(9)); CREATE TABLE large (id int PRIMARY KEY, v varchar(9));
         INSERT INTO mirror VALUES (1, 'a', 's'), (2, 'b', 's'), (3, 'c', 's'); INSERT INTO masked VALUES (1, 'a@example.com');
         INSERT INTO keyless VALUES (1, 'a'), (1, 'a'); INSERT INTO large SELECT n, 'a' FROM {}",
        source.series(1, 3000)
    ));
    ["mirror", "keyless"].iter().for_each(|table| source.log_whole_rows(table));
    pair.set_spec(&format!(
        "{MASK_KEY}, copy: {{chunkRows: 10, maxRowsPerSecond: 40, parallelism: 1}}, tables: [
             {{name: mirror, where: id > 0, excludeColumns: [secret]}}, {{name: masked, columns: [{{name: email, mask: Hash}}]}},
             {{name: keyless}}, {{name: mirror, target: log, history: {{}}}}, {{name: large}}]"
    ));
    let old = Worker::start(&mut pair.command_of(released, "run"));
    await_that("the small tables, and a part of the large one", || {
        let cursors = pair.cursors();
        target.holds("count(*) >= 30 FROM large")
            && SYNCED.iter().all(|table| cursors[*table]["sweep"]["phase"] == "synced")
    });
    source.run("UPDATE mirror SET v = 'before' WHERE id = 1");
    await_that("the history", || target.holds("count(*) = 1 FROM log"));
    old.kill();
    assert_eq!(pair.cursors()["large"]["sweep"]["phase"], "filling");

    // Only reading these rows from the source again would remove the marks.
    target.run(
        "UPDATE mirror SET v = 'mark' WHERE id = 2; INSERT INTO masked VALUES (77, 'mark');
         INSERT INTO keyless VALUES (77, 'mark'); UPDATE large SET v = 'mark' WHERE id = 1",
    );
    source.run(
        "UPDATE mirror SET v = 'after' WHERE id = 3; INSERT INTO masked VALUES (3, 'a@example.com');
         INSERT INTO keyless VALUES (2, 'b')",
    );
    pair.edit("chunkRows: 10, maxRowsPerSecond: 40, ", "");
    pair.penstock("check").finish().expect(0, &["go on copying"]);
    let resumed = pair.sync();
    assert!(!resumed.read_a_table(), "{}", resumed.printed);

    assert_eq!(target.value("SELECT v FROM mirror ORDER BY id"), "before mark after");
    assert_eq!(target.value("SELECT count(*), count(DISTINCT email) FROM masked"), "3|2");
    assert_eq!(target.value("SELECT v FROM keyless ORDER BY id"), "a a b mark");
    assert_eq!(target.value("SELECT count(*), max(v) FROM large"), "3000|mark");
    assert_eq!(target.value("SELECT action FROM log ORDER BY seq"), "update update");
}

/// The operator would put its own ConfigMap right, so the worker is given another.
fn start_worker_on(pipeline: &ClusterPipeline, spec: &Value) -> Worker {
    let data = json!({"pipeline.json": spec.to_string()});
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "later"}, "data": data});
    pipeline.cluster.apply(pipeline.namespace, &object.to_string()).unwrap();
    let variables = [("PENSTOCK_SPEC_CONFIGMAP", "later"), ("PENSTOCK_LISTEN", "127.0.0.1:0")];
    pipeline.cluster.start_worker_with(pipeline.namespace, "p", "first", &variables)
}

#[test]
fn a_worker_that_is_older_than_its_spec_says_so_and_moves_no_rows() {
    let (pipeline, worker) = ClusterPipeline::running("outdated");
    worker.terminate();
    pipeline.kubectl("create role reader --verb=get,list,watch --resource=configmaps");
    pipeline
        .kubectl("create rolebinding reader --role=reader --serviceaccount=outdated:p-penstock");
    let current = pipeline.cluster.get("outdated", "configmap/p-penstock-spec")["data"].take();
    let current: Value = serde_json::from_str(current["pipeline.json"].as_str().unwrap()).unwrap();
    pipeline.pair.source.run("INSERT INTO t VALUES (2, 'b')");
    let newer = |pointer: &str, value: Value| {
        let mut spec = current.clone();
        *spec.pointer_mut(pointer).unwrap() = value;
        spec
    };
    for (spec, said) in [
        (newer("/spec/tables/0", json!({"name": "t", "novel": 1})), "spec.tables[0].novel"),
        (newer("/spec/tables/0", json!({"name": "t", "existingRows": "Novel"})), "too old"),
        (newer("/version", json!(99)), "version 99"),
    ] {
        let _worker = start_worker_on(&pipeline, &spec);
        await_that(said, || {
            pipeline.await_condition("Reconciling", "True/WorkerOutdated").contains(said)
        });
        assert_eq!(pipeline.pair.target.value("SELECT id FROM t"), "1");
    }
    pipeline.run(TABLE_T);
}
