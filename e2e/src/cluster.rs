//! A real Kubernetes, started by `scripts/cluster.sh`, with Penstock's chart installed.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::host::{Teardown, checkout, free_port, output, program, tool};
use crate::wait::await_value;
use crate::worker::Worker;

const IMAGE: &str = "localhost/penstock";

pub struct Cluster {
    folder: PathBuf,
    runs_pods: bool,
    _teardown: Teardown,
}

fn script() -> PathBuf {
    checkout().join("e2e/scripts/cluster.sh")
}

impl Cluster {
    /// Why this machine cannot run Pods, if it cannot.
    pub fn obstacle_to_pods() -> Option<String> {
        let asked = Command::new(script()).arg("host-runs-pods").output().unwrap();
        (!asked.status.success()).then(|| String::from_utf8_lossy(&asked.stdout).trim().into())
    }

    /// Starts one node, on which the chart's operator runs from an image with the Dockerfile's layout.
    /// `values` are Helm's `--set` values.
    pub fn with_node(values: &[&str]) -> Self {
        let cluster = Self::start("node", &[], true);
        cluster.load_image(&program(""), "test");
        cluster.install(values, &["--wait"]);
        cluster
    }

    /// Starts one node with the chart and the programs of a [`first_release`](crate::first_release), so
    /// that [`Cluster::install`] is an upgrade.
    pub fn with_node_of(release: &Path, values: &[&str]) -> Self {
        let cluster = Self::start("node", &[], true);
        cluster.load_image(release, "released");
        cluster.load_image(&program(""), "test");
        cluster.helm(&release.join("charts/penstock"), "released", values, &["--wait"]);
        cluster
    }

    fn load_image(&self, programs: &Path, tag: &str) {
        let root = self.folder.join(format!("image-{tag}"));
        output(Command::new(checkout().join("config/image/root.sh")).arg(programs).arg(&root));
        let name = format!("{IMAGE}:{tag}");
        output(Command::new(script()).arg("image").arg(&self.folder).arg(name).arg(&root));
    }

    /// Starts a cluster with no node. The chart is installed, but its programs run only through
    /// [`Cluster::start_operator`] and [`Cluster::start_worker`].
    pub fn control_plane(values: &[&str]) -> Self {
        let cluster = Self::start("control-plane", &[free_port(), free_port(), free_port()], false);
        cluster.install(values, &[]);
        cluster
    }

    /// Signals a Pod's process through the container runtime, so that the process has no say in it.
    pub fn signal_pod(&self, pod: &str, signal: &str) {
        // For a moment after a restart, the Pod's status still names the container that died.
        await_value(&format!("Pod {pod} to have a running container"), || {
            let container = self.kubectl(&format!(
                "get pod/{pod} -o jsonpath={{.status.containerStatuses[0].containerID}}"
            ));
            let task = container.trim_start_matches("containerd://");
            let arguments = ["tasks", "kill", "--signal", signal, task];
            let sent = self.command("ctr").args(arguments).output().unwrap();
            if sent.status.success() { Ok(()) } else { Err(sent) }
        });
    }

    /// `STOP` makes the API server unavailable, and `CONT` brings it back.
    pub fn signal_api_server(&self, signal: &str) {
        output(Command::new(script()).arg("signal").arg(&self.folder).args(["api", signal]));
    }

    fn start(kind: &str, ports: &[u16], runs_pods: bool) -> Self {
        // This fails early, with advice, if the tools are not installed.
        tool("kube-apiserver");
        let folder = tempfile::Builder::new().prefix("penstock-k8s-").tempdir().unwrap().keep();
        let teardown = Teardown::new(r#""$1" down "$2""#, &[&script(), &folder]);
        output(
            Command::new(script()).arg(kind).arg(&folder).args(ports.iter().map(u16::to_string)),
        );
        Self { folder, runs_pods, _teardown: teardown }
    }

    /// Installs or upgrades the chart. `PENSTOCK_CHART` names another chart than the checkout's.
    pub fn install(&self, values: &[&str], options: &[&str]) {
        let chart =
            std::env::var_os("PENSTOCK_CHART").unwrap_or(checkout().join("charts/penstock").into());
        self.helm(chart.as_ref(), "test", values, options);
    }

    fn helm(&self, chart: &Path, tag: &str, values: &[&str], options: &[&str]) {
        let mut helm = self.command("helm");
        helm.args(["upgrade", "--install", "penstock"]).arg(chart);
        helm.args(["--namespace=penstock", "--create-namespace"]);
        for value in values {
            helm.arg(format!("--set={value}"));
        }
        helm.arg(format!("--set=image.repository={IMAGE},image.tag={tag},image.pullPolicy=Never"));
        output(helm.args(options));
        self.kubectl("wait --for=condition=Established crd --all");
    }

    /// The address at which workers reach this machine.
    pub fn host(&self) -> &'static str {
        if self.runs_pods { "10.244.0.1" } else { "127.0.0.1" }
    }

    /// The prefix that makes a command run in the cluster's network.
    pub fn launcher(&self) -> Vec<String> {
        vec![script().display().to_string(), "run".into(), self.folder.display().to_string()]
    }

    pub fn command(&self, name: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(script());
        command.args(&self.launcher()[1..]).arg(name);
        command
    }

    /// `arguments` are split at spaces.
    #[track_caller]
    pub fn kubectl(&self, arguments: &str) -> String {
        output(self.command("kubectl").args(arguments.split(' ')))
    }

    /// Returns what `kubectl apply` printed if it fails.
    pub fn apply(&self, namespace: &str, manifest: &str) -> Result<(), String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, manifest).unwrap();
        let applied = self
            .command("kubectl")
            .args(["apply", "--namespace", namespace, "-f"])
            .arg(file.path())
            .output()
            .unwrap();
        if applied.status.success() {
            Ok(())
        } else {
            Err(String::from_utf8_lossy(&applied.stderr).into())
        }
    }

    /// Returns the object as JSON, or `Null` if there is no such object.
    pub fn get(&self, namespace: &str, object: &str) -> Value {
        serde_json::from_str(
            &self.kubectl(&format!("get -n {namespace} {object} --ignore-not-found -o json")),
        )
        .unwrap_or_default()
    }

    /// Waits until a condition reads `status/reason` for the current generation, and returns the
    /// message. `name` is that of a Pipeline, or else `kind/name`.
    #[track_caller]
    pub fn await_condition(&self, namespace: &str, name: &str, kind: &str, wanted: &str) -> String {
        await_value(&format!("{kind} to be {wanted}"), || {
            self.condition(namespace, name, kind, wanted)
        })
    }

    /// Checks once what [`Cluster::await_condition`] waits for. The error is the object's status.
    pub fn condition(
        &self,
        namespace: &str,
        name: &str,
        kind: &str,
        wanted: &str,
    ) -> Result<String, Value> {
        let default_kind = if name.contains('/') { "" } else { "pipeline/" };
        let object = self.get(namespace, &format!("{default_kind}{name}"));
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        let found = conditions.find(|condition| {
            condition["type"] == kind
                && condition["observedGeneration"] == object["metadata"]["generation"]
                && format!("{}/{}", text(&condition["status"]), text(&condition["reason"]))
                    == wanted
        });
        found.map(|condition| text(&condition["message"])).ok_or_else(|| object["status"].clone())
    }

    /// Starts an operator outside any Pod, as the chart's Deployment would.
    pub fn start_operator(&self, identity: &str, port: u16) -> Worker {
        let pod = &self.get("penstock", "deployment/penstock-operator")["spec"]["template"]["spec"];
        let arguments =
            pod["containers"][0]["args"].as_array().unwrap().iter().filter_map(Value::as_str);
        let mut command = Command::new(program("penstock-operator"));
        command.args(arguments.filter(|argument| !argument.starts_with("--listen")));
        command.arg(format!("--listen=127.0.0.1:{port}")).env("HOSTNAME", identity);
        self.run_as("penstock", "penstock-operator", &mut command)
    }

    /// Starts a Pipeline's worker outside any Pod, as its Deployment would.
    pub fn start_worker(&self, namespace: &str, name: &str, pod: &str, port: u16) -> Worker {
        self.start_worker_with(
            namespace,
            name,
            pod,
            &[("PENSTOCK_LISTEN", &format!("127.0.0.1:{port}"))],
        )
    }

    /// `variables` override those of the Deployment.
    pub fn start_worker_with(
        &self,
        namespace: &str,
        name: &str,
        pod: &str,
        variables: &[(&str, &str)],
    ) -> Worker {
        self.start_pod(namespace, &format!("{name}-penstock"), pod, variables)
    }

    /// Runs the program of one of the operator's Deployments, outside any Pod.
    pub fn start_pod(
        &self,
        namespace: &str,
        deployment: &str,
        pod: &str,
        variables: &[(&str, &str)],
    ) -> Worker {
        let template = await_value("the Deployment", || {
            let deployment = self.get(namespace, &format!("deployment/{deployment}"));
            let pod = &deployment["spec"]["template"]["spec"];
            if pod.is_object() { Ok(pod.clone()) } else { Err("the Deployment does not exist") }
        });
        let mut command = Worker::command();
        for variable in template["containers"][0]["env"].as_array().unwrap() {
            // A variable without a literal value refers to the Pod's name.
            let value = variable["value"].as_str().unwrap_or(pod);
            command.env(variable["name"].as_str().unwrap(), value);
        }
        let arguments = template["containers"][0]["command"].as_array().unwrap();
        command
            .args(arguments[1..].iter().filter_map(Value::as_str))
            .envs(variables.iter().copied());
        self.run_as(namespace, template["serviceAccountName"].as_str().unwrap(), &mut command)
    }

    /// Starts a program outside any Pod, with no more rights than a service account has.
    fn run_as(&self, namespace: &str, account: &str, command: &mut Command) -> Worker {
        let mut config: Value =
            serde_json::from_str(&self.kubectl("config view --raw -o json")).unwrap();
        let token = self.kubectl(&format!("create token -n {namespace} {account}"));
        config["users"][0]["user"] = serde_json::json!({"token": token});
        config["contexts"][0]["context"]["namespace"] = namespace.into();
        let path = self.folder.join(format!("{namespace}-{account}-{}", fastrand::u32(..)));
        fs::write(&path, config.to_string()).unwrap();
        Worker::start(command.env("KUBECONFIG", path))
    }
}
