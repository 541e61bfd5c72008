//! The operator against a real API server, with the chart's RBAC.

use std::fs;

use penstock_e2e::{Store, await_that, await_value, checkout};
use serde_json::json;

use crate::support::{CLUSTER, ClusterPipeline};

#[test]
fn the_api_server_rejects_what_the_schema_and_rules_can() {
    let pipeline = ClusterPipeline::new("rules");
    let good = pipeline.manifest("tables: [{name: t}]");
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
    pipeline.apply("tables: [{name: t}]");
    assert!(
        CLUSTER
            .apply("rules", &pipeline.manifest("tables: [{name: t}], id: other"))
            .unwrap_err()
            .contains("cannot be changed")
    );
    for sample in fs::read_dir(checkout().join("config/samples")).unwrap() {
        let born = pipeline.kubectl(&format!(
            "apply --dry-run=server -o jsonpath={{.status}} -f {}",
            sample.as_ref().unwrap().path().display()
        ));
        let mut born: serde_json::Map<_, _> = serde_json::from_str(&born).unwrap();
        born.retain(|_, count| *count != 0);
        assert_eq!(json!(born), json!({"observedGeneration": -1}));
    }
}

#[test]
fn a_worker_may_touch_only_its_own_config_maps_and_the_operator_reads_no_secret() {
    let pipeline = ClusterPipeline::new("rights");
    pipeline.apply("tables: [{name: t}]");
    pipeline.await_condition("Reconciling", "True/Starting");
    assert_eq!(pipeline.argo_health(), "Progressing");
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
    pipeline.kubectl("delete pipeline/p --timeout=15s");
    pipeline.await_no_children();
}

#[test]
fn an_edit_reaches_the_worker_and_its_report_reaches_the_conditions() {
    let (pipeline, _worker) = ClusterPipeline::running("edits");
    for (kind, wanted) in [
        ("Ready", "True/Running"),
        ("Reconciling", "False/Running"),
        ("Stalled", "False/Running"),
        ("CaughtUp", "True/CaughtUp"),
        ("SlotHealthy", "True/Healthy"),
    ] {
        pipeline.await_condition(kind, wanted);
    }
    assert_eq!(pipeline.argo_health(), "Healthy");
    let status = &CLUSTER.get("edits", "pipeline/p")["status"];
    assert_eq!(
        status["tables"],
        json!([{"name": "public.t", "target": "public.t", "phase": "Synced", "rowsCopied": 1, "rowsPruned": 0, "percent": 100, "valuesNulled": 0}])
    );
    assert_eq!(status["slot"], pipeline.pair.slot());

    for (entry, reason, named) in [
        ("name: absent", "TableNotFound", "public.absent"),
        ("name: keyless", "NoUsableKey", "ADD PRIMARY KEY"),
        ("name: t, target: u, where: 'now() IS NULL'", "UnstableFilter", "now()"),
    ] {
        pipeline.apply(&format!("tables: [{{name: t}}, {{{entry}}}]"));
        let message = pipeline.await_condition("Stalled", &format!("True/{reason}"));
        assert!(message.contains(named) && message.contains("Fix: "), "{message}");
        pipeline.await_condition("Ready", &format!("False/{reason}"));
    }
    assert_eq!(pipeline.argo_health(), "Degraded");
    let with_file =
        pipeline.manifest("tables: [{name: t}]").replacen("'}", "?sslrootcert=/etc/passwd'}", 1);
    CLUSTER.apply("edits", &with_file).unwrap();
    assert!(pipeline.await_condition("Stalled", "True/InvalidUrl").contains("sslrootcert"));
    pipeline.apply("tables: [{name: t}, {name: keyless}]");
    pipeline.await_condition("Stalled", "True/NoUsableKey");
    pipeline
        .pair
        .source
        .run("ALTER TABLE keyless ADD PRIMARY KEY (id); INSERT INTO keyless VALUES (7)");
    pipeline.await_condition("Synced", "True/Synced");
    pipeline.pair.assert_mirrored("keyless");

    let admin = pipeline.pair.source.admin();
    let drop_slot = "count(*) = 0 FROM (SELECT pg_terminate_backend(active_pid, 1000), pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = current_database()) AS dropped";
    await_that("the slot to be dropped", || admin.holds(drop_slot));
    pipeline.await_condition("Stalled", "True/PositionLost");
    pipeline.await_condition("SlotHealthy", "False/Missing");

    pipeline.pair.source.run("DELETE FROM keyless");
    pipeline.kubectl("annotate pipeline/p penstock.dev/resync=once");
    pipeline
        .kubectl("wait --for=jsonpath={.status.lastHandledResync}=once pipeline/p --timeout=2m");
    pipeline.await_condition("Synced", "True/Synced");
    pipeline.pair.assert_mirrored("keyless");
    pipeline.await_event("SweepStarted", "Resyncing public.keyless, because the position was lost");

    pipeline.pair.source.run("CREATE TABLE later (id int)");
    pipeline.apply("tables: [{name: '*'}]");
    pipeline.await_event("TableSkipped", "public.later");
    pipeline.await_condition("Synced", "True/Synced");
    assert_eq!(
        CLUSTER.get("edits", "pipeline/p")["status"]["skippedTables"][0]["reason"],
        "NoUsableKey"
    );
}

#[test]
fn hand_edits_of_children_are_put_back_and_nothing_else_is_written() {
    let (pipeline, _worker) = ClusterPipeline::running("tampered");
    let shown = || {
        pipeline.kubectl("get deployment,role,rolebinding -o jsonpath={.items[*].spec}{.items[*].rules}{.items[*].subjects}")
    };
    let spec =
        || pipeline.kubectl("get configmap/p-penstock-spec --ignore-not-found -o jsonpath={.data}");
    let before = (shown(), spec());
    for edit in [
        "scale deployment/p-penstock --replicas=0",
        "set env deployment/p-penstock ADDED=1",
        "set image deployment/p-penstock worker=other",
        r#"patch role/p-penstock --type=json -p [{"op":"add","path":"/rules/0/verbs/-","value":"update"}]"#,
        "delete rolebinding/p-penstock configmap/p-penstock-spec",
    ] {
        pipeline.kubectl(edit);
        await_value(edit, || {
            Some((shown(), spec())).filter(|now| *now != before).map_or(Ok(()), Err)
        });
    }

    pipeline.await_condition("Synced", "True/Synced");
    let versions = || {
        pipeline.kubectl("get pipeline/p role/p-penstock configmap/p-penstock-spec -o jsonpath={.items[*].metadata.generation}{.items[1:].metadata.resourceVersion}")
    };
    let settled = versions();
    pipeline.apply("tables: [{name: t}]");
    pipeline.await_renewals(2);
    assert_eq!(versions(), settled);
}

#[test]
fn the_spec_shapes_the_pods_and_a_refused_pod_shows_on_the_pipeline() {
    let pipeline = ClusterPipeline::new("shaped");
    pipeline.kubectl("create quota none --hard=pods=0");
    pipeline.apply(
        "tables: [{name: t}], worker: {replicas: 2, resources: {limits: {memory: 1Gi, cpu: 1}}, nodeSelector: {disk: ssd},
         podLabels: {team: a, app.kubernetes.io/name: other}, podAnnotations: {note: b}}",
    );
    assert!(pipeline.await_condition("Stalled", "True/WorkerRefused").contains("quota"));
    assert_eq!(pipeline.argo_health(), "Degraded");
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
        pod["securityContext"],
        json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}})
    );
    for (quantity, said) in [("1GB", "must be a Kubernetes quantity"), ("lots", "without a B")] {
        let spec = format!(
            "tables: [{{name: t}}], worker: {{resources: {{limits: {{memory: {quantity}}}}}}}"
        );
        let refusal = CLUSTER.apply("shaped", &pipeline.manifest(&spec)).unwrap_err();
        assert!(refusal.contains(said) && refusal.contains("memory"), "{refusal}");
    }
    assert_eq!(
        pod["containers"][0]["resources"],
        json!({"limits": {"cpu": "1", "memory": "1Gi"}, "requests": {"cpu": "100m", "memory": "128Mi"}})
    );
}

#[test]
fn a_child_that_cannot_be_applied_is_named_and_holds_up_no_edit() {
    let pipeline = ClusterPipeline::new("refused");
    pipeline.kubectl("create serviceaccount p-penstock");
    pipeline.apply("tables: [{name: t}]");
    assert!(
        pipeline
            .await_condition("Ready", "False/ApplyFailed")
            .contains("ServiceAccount p-penstock exists")
    );
    assert_eq!(pipeline.kubectl("get deployments -o name"), "");

    pipeline.kubectl("delete serviceaccount p-penstock");
    let worker = pipeline.run("tables: [{name: t}], suspend: false");
    pipeline.apply(
        "tables: [{name: t}], suspend: true, worker: {resources: {requests: {memory: 100Gi}}}",
    );
    assert!(pipeline.await_condition("Stalled", "True/WorkerRefused").contains("memory"));
    worker.await_log("suspended");
    pipeline.await_condition("SlotHealthy", "True/Healthy");
}

/// The tests' API server has the admission plugin that OpenShift turns on for owner references.
#[test]
fn a_child_that_has_lost_its_owners_gets_them_back() {
    let pipeline = ClusterPipeline::new("owners");
    pipeline.apply("tables: [{name: t}]");
    pipeline.await_condition("Ready", "False/WorkerUnavailable");
    for kind in ["deployment", "serviceaccount", "role", "rolebinding"] {
        let child = format!("{kind}/p-penstock");
        pipeline.kubectl(&format!(
            r#"patch {child} --type=merge -p {{"metadata":{{"ownerReferences":null}}}}"#
        ));
        await_that(&child, || {
            CLUSTER.get("owners", &child)["metadata"]["ownerReferences"].is_array()
        });
    }
}

#[test]
fn a_sidecar_or_an_init_container_that_fails_is_not_blamed_on_the_worker() {
    let pipeline = ClusterPipeline::new("sidecar");
    pipeline.apply("tables: [{name: t}]");
    let pod = await_value("the Pod", || {
        Some(pipeline.kubectl("get pods -o jsonpath={.items[*].metadata.name}"))
            .filter(|name| !name.is_empty())
            .ok_or("none")
    });
    // There is no node, so the test reports what a kubelet would.
    let report = |field: &str, container: &str| {
        let failed = json!([{"name": container, "image": "i", "imageID": "", "ready": false, "restartCount": 3,
                             "state": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}}]);
        let mut status = json!({"containerStatuses": null, "initContainerStatuses": null});
        status[field] = failed;
        pipeline.kubectl(&format!(
            "patch pod/{pod} --subresource=status --type=merge -p {}",
            json!({"status": status})
        ));
    };
    for (field, container) in
        [("initContainerStatuses", "mesh-init"), ("containerStatuses", "mesh-proxy")]
    {
        report(field, container);
        await_that(container, || {
            pipeline.await_condition("Stalled", "True/OtherContainerFailing").contains(container)
        });
    }
    let worker = pipeline.start_worker(&pod);
    pipeline.await_condition("Ready", "True/Running");
    worker.terminate();
    report("containerStatuses", "worker");
    pipeline.await_condition("Stalled", "True/WorkerOutOfMemory");
}

#[test]
fn objects_that_only_have_a_childs_name_are_neither_taken_nor_deleted() {
    let pipeline = ClusterPipeline::new("namesakes");
    for owner in ["nobody", "other"] {
        pipeline.kubectl("create configmap p-penstock-state --from-literal=a=b");
        if owner == "other" {
            pipeline.kubectl("annotate configmap p-penstock-state penstock.dev/pipeline=other");
            pipeline.kubectl(
                "label configmap p-penstock-state app.kubernetes.io/managed-by=penstock-operator",
            );
        }
        pipeline.apply("tables: [{name: t}]");
        assert!(
            pipeline
                .await_condition("Ready", "False/ApplyFailed")
                .contains("p-penstock-state exists")
        );
        pipeline.kubectl("delete pipeline p");
        assert_eq!(pipeline.kubectl("get configmap p-penstock-state -o jsonpath={.data.a}"), "b");
        pipeline.kubectl("delete configmap p-penstock-state");
    }
}
