//! One Pipeline on an API server that has no node. Workers are started by hand, with the rights and
//! the variables of their Deployment.

use std::process::Command;
use std::sync::LazyLock;

use penstock_e2e::{
    Cluster, Pair, Server, Store, Worker, await_that, await_value, checkout, free_port, output,
    tool,
};
use serde_json::Value;

/// The API server that the tests share, each in its own namespace.
pub static CLUSTER: LazyLock<Cluster> =
    LazyLock::new(|| Cluster::control_plane(&["operator.cleanupDeadlineSeconds=20"]));
/// A PostgreSQL server that asks for no password, because no Secret is mounted without a Pod.
pub static SERVER: LazyLock<Server> = LazyLock::new(|| Server::start("").trusting());

/// The shared cluster's operator, and the port of its metrics.
pub static OPERATOR: LazyLock<(Worker, u16)> = LazyLock::new(|| {
    let port = free_port();
    (CLUSTER.start_operator("shared", port).until_exit(), port)
});

/// A namespace with one Pipeline, named `p`.
pub struct ClusterPipeline<'a> {
    pub cluster: &'a Cluster,
    pub namespace: &'static str,
    pub pair: Pair<'a>,
}

impl<'a> ClusterPipeline<'a> {
    pub fn new(namespace: &'static str) -> Self {
        Self::with_source(&SERVER, namespace)
    }

    pub fn with_source(source: &'a Server, namespace: &'static str) -> Self {
        LazyLock::force(&OPERATOR);
        Self::on(&CLUSTER, source, namespace)
    }

    pub fn on(cluster: &'a Cluster, source: &'a Server, namespace: &'static str) -> Self {
        cluster
            .apply(
                "default",
                &format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {namespace}}}}}"),
            )
            .unwrap();
        let schema = "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a'); CREATE TABLE keyless (id int)";
        Self { cluster, namespace, pair: Pair::on(source, &SERVER, schema, "") }
    }

    pub fn running(namespace: &'static str) -> (Self, Worker) {
        let pipeline = Self::new(namespace);
        let worker = pipeline.run("tables: [{name: t}]");
        (pipeline, worker)
    }

    /// Applies a Sink named `p`, from the Pipeline's log `changes` to this webhook.
    pub fn apply_sink(&self, url: &str) {
        let database = self.pair.target.url();
        let spec =
            format!("{{database: {{url: '{database}'}}, log: changes, webhook: {{url: '{url}'}}}}");
        let sink = format!(
            "{{apiVersion: penstock.dev/v1alpha1, kind: Sink, metadata: {{name: p}}, spec: {spec}}}"
        );
        self.cluster.apply(self.namespace, &sink).unwrap();
    }

    pub fn start_sink(&self, pod: &str) -> Worker {
        let listen = format!("127.0.0.1:{}", free_port());
        self.cluster.start_pod(
            self.namespace,
            "p-penstock-sink",
            pod,
            &[("PENSTOCK_LISTEN", &listen)],
        )
    }

    /// Applies the spec, starts a worker, and waits until the Pipeline is synced.
    pub fn run(&self, spec: &str) -> Worker {
        self.apply(spec);
        let worker = self.start_worker("first");
        self.await_condition("Synced", "True/Synced");
        worker
    }

    pub fn manifest(&self, spec: &str) -> String {
        let source = self.pair.source.url();
        let target = self.pair.target.url();
        format!(
            "apiVersion: penstock.dev/v1alpha1\nkind: Pipeline\nmetadata: {{name: p}}\nspec: {{source: {{url: '{source}'}}, target: {{url: '{target}'}}, {spec}}}"
        )
    }

    pub fn apply(&self, spec: &str) {
        self.cluster.apply(self.namespace, &self.manifest(spec)).unwrap();
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &str) -> String {
        self.cluster.kubectl(&format!("-n {} {arguments}", self.namespace))
    }

    pub fn status(&self) -> Value {
        self.cluster.get(self.namespace, "pipeline/p")["status"].take()
    }

    pub fn start_worker(&self, pod: &str) -> Worker {
        self.cluster.start_worker(self.namespace, "p", pod, free_port())
    }

    #[track_caller]
    pub fn await_condition(&self, kind: &str, wanted: &str) -> String {
        self.cluster.await_condition(self.namespace, "p", kind, wanted)
    }

    /// Waits for an Event with this reason and text, and returns how many Events have the reason.
    #[track_caller]
    pub fn await_event(&self, reason: &str, text: &str) -> usize {
        await_value(reason, || {
            let events =
                self.kubectl(&format!("get events --no-headers --field-selector=reason={reason}"));
            events.contains(text).then_some(events.lines().count()).ok_or(events)
        })
    }

    /// Waits until the worker has renewed its lease `count` more times.
    pub fn await_renewals(&self, count: i64) {
        let renewals = || {
            let state = self.cluster.get(self.namespace, "configmap/p-penstock-state")["data"]["state.json"].take();
            serde_json::from_str::<Value>(state.as_str().unwrap()).unwrap()["lease"]["renewals"]
                .as_i64()
                .unwrap()
        };
        let enough = renewals() + count;
        await_that("the lease to be renewed", || renewals() >= enough);
    }

    pub fn await_no_children(&self) {
        let children = "get deployments,configmaps,serviceaccounts,roles,rolebindings -l app.kubernetes.io/managed-by=penstock-operator -o name";
        await_that("the children to go", || self.kubectl(children).is_empty());
    }

    /// The health that Argo CD's Lua check gives the Pipeline now.
    pub fn argo_health(&self) -> String {
        let object = lua(&self.cluster.get(self.namespace, "pipeline/p"));
        let check = checkout().join("config/argocd/health.lua");
        output(
            Command::new(tool("lua"))
                .arg("-e")
                .arg(format!("obj = {object} print(dofile([[{}]]).status)", check.display())),
        )
    }
}

/// Writes JSON as a Lua literal.
fn lua(value: &Value) -> String {
    let table = |items: Vec<String>| format!("{{{}}}", items.join(", "));
    match value {
        Value::Null => "nil".into(),
        Value::String(text) => format!("[====[{text}]====]"),
        Value::Array(items) => table(items.iter().map(lua).collect()),
        Value::Object(fields) => table(
            fields.iter().map(|(name, value)| format!("[{name:?}] = {}", lua(value))).collect(),
        ),
        other => other.to_string(),
    }
}
