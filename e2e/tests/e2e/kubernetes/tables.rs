//! What a cluster shows of one table's edit, change or failure.

use penstock_e2e::Store;

use crate::support::{ClusterPipeline, TABLE_T};

#[test]
fn an_edit_disturbs_only_the_tables_that_it_is_about() {
    let (pipeline, worker) = ClusterPipeline::running("edited");
    let pair = &pipeline.pair;
    pair.source.run("CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1), (2)");
    let stream = || {
        pair.source.value(
            "SELECT active_pid FROM pg_replication_slots WHERE database = current_database()",
        )
    };
    let (stream_before, cursor_before) = (stream(), pair.cursors()["t"]["sweep"].clone());
    let edits = [
        ("tables: [{name: t}, {name: u}]", "true"),
        ("tables: [{name: t}, {name: u}], health: {maxLag: 1m}, copy: {parallelism: 1}", "true"),
        ("tables: [{name: t}, {name: u, where: id > 1}]", "id > 1"),
    ];
    for (spec, filter) in edits {
        pipeline.apply(spec);
        pipeline.await_condition("Synced", "True/Synced");
        pair.difference("u", "id", filter).unwrap();
    }
    pipeline.apply(TABLE_T);
    pipeline.await_condition("Synced", "True/Synced");
    assert_eq!((stream(), &pair.cursors()["t"]["sweep"]), (stream_before, &cursor_before));
    assert_eq!(worker.log().matches(" encoding=").count(), 1);
}

#[test]
fn a_suspended_table_shows_in_status_and_holds_the_cutover_back() {
    let pipeline = ClusterPipeline::new("table-suspended");
    let spec = format!("{TABLE_T}, onTableError: SuspendTable");
    let _worker = pipeline.run(&spec);
    let pair = &pipeline.pair;
    pair.source.run("ALTER TABLE t ADD note text");
    pipeline.await_event("SchemaChangeFollowed", "note");

    pair.target.run("ALTER TABLE t ADD CONSTRAINT small CHECK (id < 1000)");
    pair.source.run("INSERT INTO t (id) VALUES (31337)");
    let message = pipeline.await_condition("Synced", "False/TableSuspended");
    assert!(message.contains("small"), "{message}");
    pipeline.await_condition("Ready", "True/Running");
    pipeline.await_event("TableSuspended", "small");
    let status = pipeline.status();
    assert_eq!(status["tables"][0]["reason"], "TargetRejectedRow");
    assert!(!status.to_string().contains("31337"), "{status}");

    pipeline.apply(&format!("{spec}, cutover: true"));
    pipeline.await_renewals(4);
    pipeline.await_condition("Synced", "False/TableSuspended");
    pipeline.await_condition("Ready", "True/Running");
    pair.target.run("ALTER TABLE t DROP CONSTRAINT small");
    pipeline.await_condition("Completed", "True/Completed");
    pair.assert_mirrored("t");
}
