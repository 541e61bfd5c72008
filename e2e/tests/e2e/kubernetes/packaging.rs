//! The Helm chart, the kustomize base and the examples.

use std::fs;
use std::process::Command;

use penstock_e2e::{await_that, checkout, output, tool};
use serde_json::Value;

use crate::support::CLUSTER;

fn template(values: &str) -> Command {
    let mut helm = Command::new(tool("helm"));
    helm.args(["template", "penstock", "--namespace=penstock", "--kube-version=1.34"])
        .arg(checkout().join("charts/penstock"));
    helm.args(values.split_whitespace().map(|value| format!("--set={value}")));
    helm
}

fn kustomize(folder: &std::path::Path) -> String {
    output(Command::new(tool("kubectl")).arg("kustomize").arg(folder))
}

/// In a fixed order, and without what only Helm cares for.
fn objects(yaml: &str) -> Vec<Value> {
    let documents = serde_yaml::Deserializer::from_str(yaml)
        .map(|document| serde::Deserialize::deserialize(document).unwrap());
    let mut objects = Vec::from_iter(
        documents.filter(|object: &Value| object.is_object() && object["kind"] != "Namespace"),
    );
    objects.sort_by_key(|object| format!("{} {}", object["kind"], object["metadata"]["name"]));
    let text =
        Value::from(objects).to_string().replace(r#""app.kubernetes.io/managed-by":"Helm","#, "");
    serde_json::from_str(&text.replace(r#""annotations":{"helm.sh/resource-policy":"keep"},"#, ""))
        .unwrap()
}

#[test]
fn the_kustomize_base_equals_the_chart() {
    let (base, chart) = (
        objects(&kustomize(&checkout().join("config/default"))),
        objects(&output(&mut template(""))),
    );
    assert!(base.len() == 10 && base == chart, "run `make generate`");
    assert!(fs::metadata(checkout().join("config/crd/pipelines.yaml")).unwrap().len() < 200 << 10);
}

#[test]
fn values_are_checked_and_the_optional_objects_are_accepted() {
    for (value, said) in [
        ("operator.replica=2", "replica"),
        ("logFormat=xml", "logFormat"),
        ("namespaces=one", "namespaces"),
    ] {
        let refusal = template(value).output().unwrap();
        assert!(
            !refusal.status.success() && String::from_utf8_lossy(&refusal.stderr).contains(said),
            "{value}"
        );
    }
    let values = "serviceMonitor.enabled=true serviceMonitor.labels.release=mine prometheusRule.enabled=true prometheusRule.docsUrl=https://example.com/docs/
                  networkPolicy.enabled=true networkPolicy.from[0].podSelector.matchLabels.app=prometheus crds.install=false worker.resources.limits.cpu=2";
    let (monitoring, built_in): (Vec<Value>, _) = objects(&output(&mut template(values)))
        .into_iter()
        .partition(|object| object["apiVersion"] == "monitoring.coreos.com/v1");
    assert_eq!(
        Vec::from_iter(monitoring.iter().map(|object| &object["kind"])),
        ["PodMonitor", "PrometheusRule", "ServiceMonitor"]
    );
    assert_eq!(
        monitoring[1]["spec"]["groups"][0]["rules"][0]["annotations"]["runbook_url"],
        "https://example.com/docs/concepts/failures.md#a-pipeline-stalls"
    );
    assert_eq!(monitoring[2]["metadata"]["labels"]["release"], "mine");

    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, String::from_iter(built_in.iter().map(Value::to_string))).unwrap();
    let accepted = CLUSTER.kubectl(&format!("apply --dry-run=server -f {}", file.path().display()));
    assert!(accepted.contains("networkpolicy") && accepted.contains("service/"), "{accepted}");
}

#[test]
fn the_aggregated_roles_let_viewers_read_pipelines_and_editors_change_them() {
    let mut roles = template("rbac.aggregateToDefaultRoles=true");
    CLUSTER
        .apply("default", &output(roles.arg("--show-only=templates/aggregated-roles.yaml")))
        .unwrap();
    let may = |role: &str, action: &str| {
        let mut kubectl = CLUSTER.command("kubectl");
        kubectl
            .args(["auth", "can-i", "--as", role])
            .args(action.split(' '))
            .output()
            .unwrap()
            .status
            .success()
    };
    for role in ["view", "edit", "admin"] {
        CLUSTER.kubectl(&format!("create rolebinding {role} --clusterrole={role} --user={role}"));
        await_that(role, || {
            may(role, "list pipelines") && may(role, "create pipelines") == (role != "view")
        });
        assert!(!may(role, "patch pipelines --subresource=status"));
        assert_eq!(may(role, "get secrets"), role != "view");
    }
}

#[test]
fn an_upgrade_brings_the_crd_along() {
    let (cluster, description) = (&*CLUSTER, "/spec/versions/0/additionalPrinterColumns/0/name");
    let patch = format!(r#"[{{"op":"replace","path":"{description}","value":"Older"}}]"#);
    cluster.kubectl(&format!(
        "patch crd/pipelines.penstock.dev --field-manager=helm --type=json -p {patch}"
    ));
    cluster.install(&["operator.cleanupDeadlineSeconds=20"], &["--force-conflicts"]);
    assert_eq!(
        cluster.get("default", "crd/pipelines.penstock.dev").pointer(description).unwrap(),
        "Ready"
    );
}

#[test]
fn the_component_gives_argo_cd_the_health_check_and_the_examples_give_the_chart_values_that_it_takes()
 {
    let folder = tempfile::tempdir().unwrap();
    output(Command::new("cp").arg("-r").arg(checkout().join("config/argocd")).arg(folder.path()));
    fs::write(
        folder.path().join("cm.yaml"),
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm}}",
    )
    .unwrap();
    fs::write(
        folder.path().join("kustomization.yaml"),
        "{resources: [cm.yaml], components: [argocd]}",
    )
    .unwrap();
    let map = objects(&kustomize(folder.path())).remove(0);
    assert_eq!(map["metadata"]["name"], "argocd-cm");
    assert_eq!(
        map["data"]["resource.customizations.health.penstock.dev_Pipeline"],
        fs::read_to_string(folder.path().join("argocd/health.lua")).unwrap()
    );

    for (example, pointer) in [
        ("argocd/applications.yaml", "/spec/source/helm/valuesObject"),
        ("flux/penstock.yaml", "/spec/values"),
    ] {
        let objects =
            objects(&fs::read_to_string(checkout().join("config").join(example)).unwrap());
        let values = objects.iter().find_map(|object| object.pointer(pointer)).unwrap();
        assert!(
            output(template("").arg(format!("--set-json={values}")))
                .contains("registry.example.com/penstock")
        );
    }
}
