//! The operator against a real API server, with the chart's RBAC.

use std::fs;

use penstock_e2e::{Store, await_that, await_value, checkout};
use serde_json::json;

use crate::scene::{CLUSTER, Scene};

#[test]
fn the_api_server_rejects_what_the_schema_and_rules_can() {
    let scene = Scene::new("rules");
    let good = scene.manifest("tables: [{name: t}]");
    for (from, to, said) in [
        ("name: t", "name: t, exclude: [v]", "unknown field \"spec.tables[0].exclude\""),
        ("name: t", "name: t, includeColumns: [v], excludeColumns: [w]", "not both"),
        ("[{name: t}]", "[]", "between 1 and 2500"),
        ("tables:", "copy: {parallelism: 17}, tables:", "between 1 and 16"),
        ("tables:", "health: {maxLag: 5}, tables:", "maxLag"),
        ("tables:", "health: {maxLag: soon}, tables:", "such as 5s"),
        ("tables:", "health: {maxRetainedLog: 10GB}, tables:", "such as 512Mi"),
        ("tables:", "copy: {chunkRows: 10000000000}, tables:", "chunkRows"),
        (
            "tables:",
            "worker: {tolerations: [{tolerationSeconds: 1e19}]}, tables:",
            "tolerationSeconds",
        ),
        ("tables:", "worker: {image: mine}, tables:", "unknown field"),
        ("tables:", "worker: {serviceAccountName: admin}, tables:", "unknown field"),
        ("tables:", "worker: {volumes: []}, tables:", "unknown field"),
        ("@", ":pw@", "must not hold a password"),
        ("source: {", "source: {urlSecretRef: {name: a, key: b}, ", "exactly one of"),
        (
            "source: {",
            "source: {passwordSecretRef: {name: a, key: ../b}, ",
            "passwordSecretRef.key",
        ),
    ] {
        let refusal = CLUSTER.apply("rules", &good.replacen(from, to, 1)).expect_err(to);
        assert!(refusal.contains(said), "{refusal}");
    }
    scene.apply("tables: [{name: t}]");
    assert!(
        CLUSTER
            .apply("rules", &scene.manifest("tables: [{name: t}], id: other"))
            .unwrap_err()
            .contains("cannot be changed")
    );
    for sample in fs::read_dir(checkout().join("config/samples")).unwrap() {
        let born = scene.kubectl(&format!(
            "apply --dry-run=server -o jsonpath={{.status}} -f {}",
            sample.as_ref().unwrap().path().display()
        ));
        assert_eq!(born, json!({"observedGeneration": -1}).to_string());
    }
}

#[test]
fn a_worker_may_touch_only_its_own_config_maps_and_the_operator_reads_no_secret() {
    let scene = Scene::new("rights");
    scene.apply("tables: [{name: t}]");
    scene.await_condition("Reconciling", "True/Starting");
    assert_eq!(scene.argo_health(), "Progressing");
    let may = |account: &str, action: &str| {
        let mut kubectl = CLUSTER.command("kubectl");
        kubectl
            .args([
                "auth",
                "can-i",
                "-n",
                "rights",
                &format!("--as=system:serviceaccount:{account}"),
            ])
            .args(action.split(' '));
        String::from_utf8(kubectl.output().unwrap().stdout).unwrap()
    };
    assert_eq!(may("rights:p-penstock", "update configmap/p-penstock-state"), "yes\n");
    for action in [
        "update configmap/p-penstock-spec",
        "get configmap/other",
        "list configmaps",
        "get secrets",
        "get pipelines",
    ] {
        assert_eq!(may("rights:p-penstock", action), "no\n", "{action}");
    }
    assert_eq!(may("penstock:penstock-operator", "get secrets"), "no\n");

    // No worker ever ran, so there is nothing to wait for.
    scene.kubectl("delete pipeline/p --timeout=15s");
    scene.await_no_children();
}

#[test]
fn an_edit_reaches_the_worker_and_its_report_reaches_the_conditions() {
    let (scene, _worker) = Scene::running("edits");
    for (kind, wanted) in [
        ("Ready", "True/Running"),
        ("Reconciling", "False/Running"),
        ("Stalled", "False/Running"),
        ("CaughtUp", "True/CaughtUp"),
        ("SlotHealthy", "True/Healthy"),
    ] {
        scene.await_condition(kind, wanted);
    }
    assert_eq!(scene.argo_health(), "Healthy");
    let status = &CLUSTER.get("edits", "pipeline/p")["status"];
    assert_eq!(
        status["tables"],
        json!([{"name": "public.t", "target": "public.t", "phase": "Synced", "rowsCopied": 1, "rowsPruned": 0, "percent": 100, "valuesNulled": 0}])
    );
    assert_eq!(status["slot"], scene.pair.slot());

    for (entry, reason, named) in [
        ("name: absent", "TableNotFound", "public.absent"),
        ("name: keyless", "NoUsableKey", "ADD PRIMARY KEY"),
        ("name: t, target: u, where: 'now() IS NULL'", "UnstableFilter", "now()"),
    ] {
        scene.apply(&format!("tables: [{{name: t}}, {{{entry}}}]"));
        let message = scene.await_condition("Stalled", &format!("True/{reason}"));
        assert!(message.contains(named) && message.contains("Fix: "), "{message}");
        scene.await_condition("Ready", &format!("False/{reason}"));
    }
    assert_eq!(scene.argo_health(), "Degraded");
    let with_file =
        scene.manifest("tables: [{name: t}]").replacen("'}", "?sslrootcert=/etc/passwd'}", 1);
    CLUSTER.apply("edits", &with_file).unwrap();
    assert!(scene.await_condition("Stalled", "True/InvalidUrl").contains("sslrootcert"));
    scene.apply("tables: [{name: t}, {name: keyless}]");
    scene.await_condition("Stalled", "True/NoUsableKey");
    scene
        .pair
        .source
        .run("ALTER TABLE keyless ADD PRIMARY KEY (id); INSERT INTO keyless VALUES (7)");
    scene.await_condition("Synced", "True/Synced");
    scene.pair.assert_mirrored("keyless");

    let admin = scene.pair.source.admin();
    let drop_slot = "count(*) = 0 FROM (SELECT pg_terminate_backend(active_pid, 1000), pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = current_database()) AS dropped";
    await_that("the slot to be dropped", || admin.holds(drop_slot));
    scene.await_condition("Stalled", "True/PositionLost");
    scene.await_condition("SlotHealthy", "False/Missing");

    scene.pair.source.run("DELETE FROM keyless");
    scene.kubectl("annotate pipeline/p penstock.dev/resync=once");
    scene.kubectl("wait --for=jsonpath={.status.lastHandledResync}=once pipeline/p --timeout=2m");
    scene.await_condition("Synced", "True/Synced");
    scene.pair.assert_mirrored("keyless");
    scene.await_event(
        "SweepStarted",
        "public.keyless is being swept, because the position was lost",
    );

    scene.pair.source.run("CREATE TABLE later (id int)");
    scene.apply("tables: [{name: '*'}]");
    scene.await_event("TableSkipped", "public.later");
    scene.await_condition("Synced", "True/Synced");
    assert_eq!(
        CLUSTER.get("edits", "pipeline/p")["status"]["skippedTables"][0]["reason"],
        "NoUsableKey"
    );
}

#[test]
fn hand_edits_of_children_are_put_back_and_nothing_else_is_written() {
    let (scene, _worker) = Scene::running("tampered");
    let shown = || {
        scene.kubectl("get deployment,role,rolebinding -o jsonpath={.items[*].spec}{.items[*].rules}{.items[*].subjects}")
    };
    let spec =
        || scene.kubectl("get configmap/p-penstock-spec --ignore-not-found -o jsonpath={.data}");
    let before = (shown(), spec());
    for edit in [
        "scale deployment/p-penstock --replicas=0",
        "set env deployment/p-penstock ADDED=1",
        "set image deployment/p-penstock worker=other",
        r#"patch role/p-penstock --type=json -p [{"op":"add","path":"/rules/0/verbs/-","value":"update"}]"#,
        "delete rolebinding/p-penstock configmap/p-penstock-spec",
    ] {
        scene.kubectl(edit);
        await_value(edit, || {
            Some((shown(), spec())).filter(|now| *now != before).map_or(Ok(()), Err)
        });
    }

    scene.await_condition("Synced", "True/Synced");
    let versions = || {
        scene.kubectl("get pipeline/p role/p-penstock configmap/p-penstock-spec -o jsonpath={.items[*].metadata.generation}{.items[1:].metadata.resourceVersion}")
    };
    let settled = versions();
    scene.apply("tables: [{name: t}]");
    scene.await_renewals(2);
    assert_eq!(versions(), settled);
}

#[test]
fn the_spec_shapes_the_pods_and_a_refused_pod_shows_on_the_pipeline() {
    let scene = Scene::new("shaped");
    scene.kubectl("create quota none --hard=pods=0");
    scene.apply(
        "tables: [{name: t}], worker: {replicas: 2, resources: {limits: {memory: 1Gi, cpu: 1}}, nodeSelector: {disk: ssd},
         podLabels: {team: a, app.kubernetes.io/name: other}, podAnnotations: {note: b}}",
    );
    assert!(scene.await_condition("Stalled", "True/WorkerRefused").contains("quota"));
    assert_eq!(scene.argo_health(), "Degraded");
    let spec = &CLUSTER.get("shaped", "deployment/p-penstock")["spec"];
    let (metadata, pod) = (&spec["template"]["metadata"], &spec["template"]["spec"]);
    assert_eq!(
        json!([
            spec["replicas"],
            metadata["labels"]["team"],
            metadata["labels"]["app.kubernetes.io/name"],
            metadata["annotations"]["note"],
            pod["nodeSelector"]
        ]),
        json!([2, "a", "penstock-worker", "b", {"disk": "ssd"}])
    );
    assert_eq!(
        pod["containers"][0]["resources"],
        json!({"limits": {"cpu": "1", "memory": "1Gi"}, "requests": {"cpu": "100m", "memory": "128Mi"}})
    );
}

#[test]
fn a_child_that_cannot_be_applied_is_named_and_holds_up_no_edit() {
    let scene = Scene::new("refused");
    scene.kubectl("create serviceaccount p-penstock");
    scene.apply("tables: [{name: t}]");
    assert!(
        scene
            .await_condition("Ready", "False/ApplyFailed")
            .contains("ServiceAccount p-penstock exists")
    );
    assert_eq!(scene.kubectl("get deployments -o name"), "");

    scene.kubectl("delete serviceaccount p-penstock");
    let worker = scene.run("tables: [{name: t}], suspend: false");
    scene.apply(
        "tables: [{name: t}], suspend: true, worker: {resources: {requests: {memory: 100Gi}}}",
    );
    assert!(scene.await_condition("Stalled", "True/WorkerRefused").contains("memory"));
    worker.await_log("suspended");
    scene.await_condition("SlotHealthy", "True/Healthy");
}

#[test]
fn objects_that_only_have_a_childs_name_are_neither_taken_nor_deleted() {
    let scene = Scene::new("namesakes");
    for owner in ["nobody", "other"] {
        scene.kubectl("create configmap p-penstock-state --from-literal=a=b");
        if owner == "other" {
            scene.kubectl("annotate configmap p-penstock-state penstock.dev/pipeline=other");
            scene.kubectl(
                "label configmap p-penstock-state app.kubernetes.io/managed-by=penstock-operator",
            );
        }
        scene.apply("tables: [{name: t}]");
        assert!(
            scene.await_condition("Ready", "False/ApplyFailed").contains("p-penstock-state exists")
        );
        scene.kubectl("delete pipeline p");
        assert_eq!(scene.kubectl("get configmap p-penstock-state -o jsonpath={.data.a}"), "b");
        scene.kubectl("delete configmap p-penstock-state");
    }
}
