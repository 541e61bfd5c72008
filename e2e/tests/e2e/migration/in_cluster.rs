//! What a Pipeline's status says during a migration, and which edits the API server refuses.

use penstock_e2e::{Store, await_that};

use crate::support::{CLUSTER, ClusterPipeline};

const MIGRATE: &str =
    "tables: [{name: t}, {name: child}], createTables: Complete, cutoverQuietPeriod: 100ms";

#[test]
fn status_follows_the_cutover_the_validation_and_the_rollback() {
    let pipeline = ClusterPipeline::new("way-back");
    let (old, new) = (&pipeline.pair.source, &pipeline.pair.target);
    old.run("CREATE TABLE child (id int PRIMARY KEY, up int REFERENCES t); INSERT INTO child VALUES (1, 1)");
    old.admin().run(&format!("GRANT SET ON PARAMETER session_replication_role TO {}", old.user));
    let refusal = |fields: &str| {
        let manifest = pipeline.manifest(&format!("{MIGRATE}, {fields}"));
        CLUSTER.apply("way-back", &manifest).unwrap_err()
    };
    let worker = pipeline.run(MIGRATE);
    assert!(refusal("reverse: true, rollback: true").contains("rollback needs cutover"));

    new.run("INSERT INTO child VALUES (2, 404)");
    pipeline.apply(&format!("{MIGRATE}, reverse: true, cutover: true"));
    let message = pipeline.await_condition("Completed", "False/ReverseNotReady");
    assert!(message.contains("REPLICATION"), "{message}");
    new.admin().run(&format!("ALTER ROLE {} REPLICATION", new.user));
    pipeline.await_condition("Completed", "True/Completed");
    pipeline.await_condition("Ready", "True/Reversed");
    let message = pipeline.await_condition("Validated", "False/ConstraintNotValid");
    assert!(message.contains("child_up_fkey") && !message.contains("404"), "{message}");

    new.run("DELETE FROM child WHERE id = 2; INSERT INTO t VALUES (2, 'new')");
    await_that("the way back", || old.holds("count(*) = 2 FROM t"));
    worker.terminate();
    let _worker = pipeline.start_worker("second");
    pipeline.await_condition("Validated", "True/Validated");

    pipeline.apply(&format!("{MIGRATE}, reverse: true, cutover: true, rollback: true"));
    pipeline.await_condition("RolledBack", "True/RolledBack");
    pipeline.await_condition("Ready", "True/RolledBack");
    assert_eq!(pipeline.argo_health(), "Healthy");
    assert!(refusal("reverse: true, cutover: true").contains("a rollback cannot be undone"));
    pipeline.kubectl("delete pipeline/p --timeout=100s");
    assert_eq!([old.replication_objects(), new.replication_objects()], ["", ""]);
    pipeline.pair.assert_mirrored("t");
}
