//! The operator against a real API server, with the chart's RBAC. There is no node, so a test that
//! needs a worker starts one by hand, with the rights and the variables of its Deployment.

use std::fs;
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex, Weak};

use penstock_e2e::{
    Cluster, Pair, Server, Store, Worker, await_that, await_value, checkout, program,
};
use serde_json::json;

static CLUSTER: LazyLock<Cluster> = LazyLock::new(Cluster::control_plane);

/// Workers here have no mounted Secrets, so their server asks for no password.
static SERVER: LazyLock<Server> = LazyLock::new(|| {
    let server = Server::start("");
    server.write("pg_hba.conf", "local all all trust\nhost all all 127.0.0.1/32 trust\n");
    server.control(&["restart"]);
    server
});

/// A namespace with one Pipeline, named `p`. The operator runs for as long as any of these lives.
struct Scene {
    namespace: &'static str,
    pair: Pair<'static>,
    _operator: Arc<Worker>,
}

impl Scene {
    fn new(namespace: &'static str) -> Self {
        static OPERATOR: Mutex<Weak<Worker>> = Mutex::new(Weak::new());
        let mut running = OPERATOR.lock().unwrap();
        let operator = running.upgrade().unwrap_or_else(|| {
            let mut command = Command::new(program("penstock-operator"));
            Arc::new(CLUSTER.run_as(
                "penstock",
                "penstock-operator",
                command.args(["--worker-image=none", "--cleanup-deadline=20"]),
            ))
        });
        *running = Arc::downgrade(&operator);
        drop(running);
        CLUSTER.kubectl(&format!("create namespace {namespace}"));
        let schema = "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a'); CREATE TABLE keyless (id int)";
        Self { namespace, pair: Pair::on(&SERVER, &SERVER, schema, ""), _operator: operator }
    }

    fn manifest(&self, spec: &str) -> String {
        let (source, target) = (self.pair.source.url(), self.pair.target.url());
        format!(
            "apiVersion: penstock.dev/v1alpha1\nkind: Pipeline\nmetadata: {{name: p}}\nspec: {{source: {{url: '{source}'}}, target: {{url: '{target}'}}, {spec}}}"
        )
    }

    fn apply(&self, spec: &str) {
        CLUSTER.apply(self.namespace, &self.manifest(spec)).unwrap();
    }

    fn kubectl(&self, arguments: &str) -> String {
        CLUSTER.kubectl(&format!("-n {} {arguments}", self.namespace))
    }

    #[track_caller]
    fn await_condition(&self, kind: &str, wanted: &str) -> String {
        CLUSTER.await_condition(self.namespace, "p", kind, wanted)
    }

    #[track_caller]
    fn await_event(&self, reason: &str, text: &str) {
        await_value(reason, || {
            let events = self.kubectl(&format!("get events --field-selector=reason={reason}"));
            events.contains(text).then_some(()).ok_or(events)
        });
    }

    fn start_worker(&self, pod: &str) -> Worker {
        let deployment = || {
            CLUSTER.get(self.namespace, "deployment/p-penstock")["spec"]["template"]["spec"].clone()
        };
        await_that("the Deployment", || !deployment().is_null());
        let (pod_spec, mut command) = (deployment(), Worker::command());
        for variable in pod_spec["containers"][0]["env"].as_array().unwrap() {
            command
                .env(variable["name"].as_str().unwrap(), variable["value"].as_str().unwrap_or(pod));
        }
        CLUSTER.run_as(
            self.namespace,
            pod_spec["serviceAccountName"].as_str().unwrap(),
            command.arg("run"),
        )
    }

    fn running(namespace: &'static str) -> (Self, Worker) {
        let scene = Self::new(namespace);
        scene.apply("tables: [{name: t}]");
        let worker = scene.start_worker("first");
        scene.await_condition("Synced", "True/Synced");
        (scene, worker)
    }

    fn await_no_children(&self) {
        let children = "get deployments,configmaps,serviceaccounts,roles,rolebindings -l app.kubernetes.io/managed-by=penstock-operator -o name";
        await_that("the children to go", || self.kubectl(children).is_empty());
    }
}

#[test]
fn the_api_server_rejects_what_the_schema_and_rules_can() {
    let scene = Scene::new("rules");
    let good = scene.manifest("tables: [{name: t}]");
    for (from, to, said) in [
        ("name: t", "name: t, exclude: [v]", "unknown field \"spec.tables[0].exclude\""),
        ("name: t", "name: t, includeColumns: [v], excludeColumns: [w]", "not both"),
        ("[{name: t}]", "[]", "between 1 and 2500"),
        ("tables:", "copy: {parallelism: 17}, tables:", "between 1 and 16"),
        ("@", ":pw@", "must not hold a password"),
        ("source: {", "source: {urlSecretRef: {name: a, key: b}, ", "exactly one of"),
        (
            "source: {",
            "source: {passwordSecretRef: {name: a, key: ../b}, ",
            "passwordSecretRef.key",
        ),
    ] {
        let refusal = CLUSTER.apply("rules", &good.replacen(from, to, 1)).unwrap_err();
        assert!(refusal.contains(said), "{refusal}");
    }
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
fn a_standby_takes_the_lease_from_a_frozen_worker_which_then_stands_by() {
    let (scene, first) = Scene::running("lease");
    first.freeze();
    let second = scene.start_worker("second");
    scene.pair.source.run("UPDATE t SET v = 'b'");
    scene.pair.await_mirrored("t");
    first.wake();
    first.await_log("the lease has passed to another worker");

    second.terminate().expect(0, &[]);
    scene.pair.source.run("UPDATE t SET v = 'c'");
    scene.pair.await_mirrored("t");
    first.kill();
    scene.await_condition("Ready", "False/WorkerUnavailable");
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
