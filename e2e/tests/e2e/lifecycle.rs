//! Suspending, moving, restoring and deleting a Pipeline.

use penstock_e2e::{Server, Store};

use crate::T;
use crate::scene::{CLUSTER, Scene};

#[test]
fn a_suspended_pipeline_moves_no_rows_and_still_watches_its_slot() {
    let (scene, _worker) = Scene::running("suspended");
    scene.apply(&format!("{T}, suspend: true, health: {{maxRetainedLog: 1Ki}}"));
    scene.await_condition("Ready", "True/Suspended");
    assert_eq!(scene.argo_health(), "Suspended");
    scene.pair.source.run("INSERT INTO t SELECT generate_series(2, 100)");
    assert!(scene.await_condition("SlotHealthy", "False/AtRisk").contains("suspended"));
    assert_eq!(scene.pair.target.number("SELECT count(*) FROM t"), 1);

    scene.apply(T);
    scene.pair.await_mirrored("t");
    scene.await_condition("SlotHealthy", "True/Healthy");
    assert_eq!(
        [("Suspended", "suspended"), ("AtRisk", "suspended"), ("Healthy", "keeps")]
            .map(|(reason, text)| scene.await_event(reason, text)),
        [1; 3]
    );
}

#[test]
fn a_pipeline_with_the_same_id_waits_for_the_old_one_and_then_carries_on_without_copying() {
    let (old, spec) =
        (Scene::new("moved-from"), format!("{T}, id: orders, deletionPolicy: Retain"));
    let first = old.run(&spec);
    let (slot, manifest) = (old.pair.slot(), old.manifest(&spec));

    // It has a state of its own, as it would in another cluster or after a restore.
    let new = Scene::new("moved-to");
    CLUSTER.apply("moved-to", &manifest).unwrap();
    let second = new.start_worker("second");
    new.await_condition("Stalled", "True/OwnedElsewhere");

    old.kubectl("delete pipeline/p");
    old.await_event("Retained", &slot);
    first.terminate();
    old.pair.source.run("INSERT INTO t VALUES (2)");
    old.pair.await_mirrored("t");
    new.await_condition("Synced", "True/Synced");
    assert!(new.status()["slot"] == slot && !second.log().contains("swept"));
}

#[test]
fn a_slot_that_outlives_its_namespace_or_its_server_is_named() {
    let server = Server::start("").trusting();
    let [unreachable, doomed] =
        ["unreachable", "doomed"].map(|namespace| Scene::with_source(&server, namespace));
    let _worker = unreachable.run(T);
    doomed.run(T).kill();
    let slots = [&unreachable, &doomed].map(|scene| scene.pair.slot());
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
        let (scene, _worker) = Scene::running(cascade);
        scene.kubectl(&format!("delete pipeline/p --cascade={cascade}"));
        assert_eq!(
            (scene.pair.source.replication_objects(), scene.pair.slot()),
            Default::default()
        );
        scene.pair.assert_mirrored("t");
        scene.await_no_children();
        assert!(!scene.kubectl("get events").contains("CleanupIncomplete"));
    }
}

#[test]
fn deletion_goes_ahead_without_a_worker_and_names_what_was_left() {
    let (scene, worker) = Scene::running("abandoned");
    worker.kill();
    scene.kubectl("delete pipeline/p --wait=false");
    assert!(scene.await_condition("Ready", "False/Deleting").contains(&scene.pair.slot()));
    scene.await_no_children();
    let events = scene.kubectl("get events --field-selector=reason=CleanupIncomplete");
    assert!(events.contains(&scene.pair.slot()), "{events}");
}

#[test]
fn a_pipeline_whose_state_went_first_names_its_slot() {
    let (scene, worker) = Scene::running("stateless");
    worker.kill();
    scene.kubectl("delete pipeline/p --wait=false");
    scene.kubectl("delete configmap/p-penstock-state");
    scene.kubectl("wait --for=delete pipeline/p");
    assert!(
        scene
            .kubectl("get events --field-selector=reason=CleanupIncomplete")
            .contains(&scene.pair.slot())
    );
}

#[test]
fn the_children_of_a_pipeline_that_lost_its_finalizer_are_removed() {
    let (scene, worker) = Scene::running("orphaned");
    worker.kill();
    scene.kubectl("delete pipeline/p --wait=false");
    scene.kubectl(r#"patch pipeline/p --type=merge -p {"metadata":{"finalizers":null}}"#);
    scene.await_no_children();
}
