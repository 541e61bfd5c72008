//! Suspending, moving, restoring and deleting a Pipeline.

use penstock_e2e::{Server, Store};

use crate::support::{CLUSTER, ClusterPipeline, TABLE_T};

#[test]
fn a_suspended_pipeline_moves_no_rows_and_still_watches_its_slot() {
    let (pipeline, _worker) = ClusterPipeline::running("suspended");
    pipeline.apply(&format!("{TABLE_T}, suspend: true, health: {{maxRetainedLog: 1Ki}}"));
    pipeline.await_condition("Ready", "True/Suspended");
    assert_eq!(pipeline.argo_health(), "Suspended");
    pipeline.pair.source.run("INSERT INTO t SELECT generate_series(2, 100)");
    assert!(pipeline.await_condition("SlotHealthy", "False/AtRisk").contains("suspended"));
    assert_eq!(pipeline.pair.target.number("SELECT count(*) FROM t"), 1);

    pipeline.apply(TABLE_T);
    pipeline.pair.await_mirrored("t");
    pipeline.await_condition("SlotHealthy", "True/Healthy");
    assert_eq!(
        [("Suspended", "suspended"), ("AtRisk", "suspended"), ("Healthy", "keeps")]
            .map(|(reason, text)| pipeline.await_event(reason, text)),
        [1; 3]
    );
}

#[test]
fn a_pipeline_with_the_same_id_waits_for_the_old_one_and_then_carries_on_without_copying() {
    let (old, spec) = (
        ClusterPipeline::new("moved-from"),
        format!("{TABLE_T}, id: orders, deletionPolicy: Retain"),
    );
    let first = old.run(&spec);
    let (slot, manifest) = (old.pair.slot(), old.manifest(&spec));

    // It has a state of its own, as it would in another cluster or after a restore.
    let new = ClusterPipeline::new("moved-to");
    CLUSTER.apply("moved-to", &manifest).unwrap();
    let second = new.start_worker("second");
    new.await_condition("Stalled", "True/OwnedElsewhere");

    old.kubectl("delete pipeline/p");
    old.await_event("Retained", &slot);
    first.terminate();
    old.pair.source.run("INSERT INTO t VALUES (2)");
    old.pair.await_mirrored("t");
    new.await_condition("Synced", "True/Synced");
    assert!(new.status()["slot"] == slot && !second.read_a_table());
}

#[test]
fn a_slot_that_outlives_its_namespace_or_its_server_is_named() {
    let server = Server::start("").trusting();
    let [unreachable, doomed] =
        ["unreachable", "doomed"].map(|namespace| ClusterPipeline::with_source(&server, namespace));
    let _worker = unreachable.run(TABLE_T);
    doomed.run(TABLE_T).kill();
    let slots = [&unreachable, &doomed].map(|pipeline| pipeline.pair.slot());
    server.control(&["stop"]);
    unreachable.await_condition("SlotHealthy", "Unknown/Unknown");
    CLUSTER.kubectl("delete namespace/doomed --wait=false");
    unreachable.kubectl("delete pipeline/p");
    unreachable.await_event("CleanupIncomplete", &slots[0]);
    unreachable.await_event("CleanupIncomplete", "SourceUnavailable");
    CLUSTER.kubectl("wait --for=delete namespace/doomed --timeout=2m");
    assert!(CLUSTER.kubectl("get events -n penstock").contains(&slots[1]));
}

#[test]
fn deleting_a_pipeline_drops_its_slot_and_publication_whatever_the_cascade() {
    for cascade in ["background", "foreground"] {
        let (pipeline, _worker) = ClusterPipeline::running(cascade);
        pipeline.kubectl(&format!("delete pipeline/p --cascade={cascade}"));
        assert_eq!(
            (pipeline.pair.source.replication_objects(), pipeline.pair.slot()),
            Default::default()
        );
        pipeline.pair.assert_mirrored("t");
        pipeline.await_no_children();
        assert!(!pipeline.kubectl("get events").contains("CleanupIncomplete"));
    }
}

#[test]
fn deletion_goes_ahead_without_a_worker_and_names_what_was_left() {
    let (pipeline, worker) = ClusterPipeline::running("abandoned");
    worker.kill();
    pipeline.kubectl("delete pipeline/p --wait=false");
    assert!(pipeline.await_condition("Ready", "False/Deleting").contains(&pipeline.pair.slot()));
    pipeline.await_no_children();
    let events = pipeline.kubectl("get events --field-selector=reason=CleanupIncomplete");
    assert!(events.contains(&pipeline.pair.slot()), "{events}");
}

#[test]
fn a_pipeline_whose_state_went_first_names_its_slot() {
    let (pipeline, worker) = ClusterPipeline::running("stateless");
    worker.kill();
    pipeline.kubectl("delete pipeline/p --wait=false");
    pipeline.kubectl("delete configmap/p-penstock-state");
    pipeline.kubectl("wait --for=delete pipeline/p");
    assert!(
        pipeline
            .kubectl("get events --field-selector=reason=CleanupIncomplete")
            .contains(&pipeline.pair.slot())
    );
}

#[test]
fn the_children_of_a_pipeline_that_lost_its_finalizer_are_removed() {
    let (pipeline, worker) = ClusterPipeline::running("orphaned");
    worker.kill();
    pipeline.kubectl("delete pipeline/p --wait=false");
    pipeline.kubectl(r#"patch pipeline/p --type=merge -p {"metadata":{"finalizers":null}}"#);
    pipeline.await_no_children();
}
