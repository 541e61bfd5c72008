//! The steps of each guide that need Kubernetes. They run on a real node, one guide after another.

use penstock_e2e::{Cluster, Engine, MysqlServer, Server, await_that, output};

use super::databases::AnyServer::{Mysql, Postgres};
use super::page::Page;
use super::reader::Reader;
use crate::support::can_run_pods;

const NO_DOCKER: &str = "it needs Docker and a registry; the cluster has the image already";

struct Site<'a> {
    cluster: &'a Cluster,
    source: Server,
    target: Server,
}

impl Site<'_> {
    fn reader(&self) -> Reader<'_> {
        Reader::new(Postgres(&self.source), Postgres(&self.target)).in_cluster(self.cluster)
    }

    fn delete_pipelines_and_secrets(&self) {
        self.cluster.kubectl("delete pipelines,feeds,secrets --all");
    }
}

#[test]
#[ignore = "`make node` runs it"]
fn the_guides_for_kubernetes_work_on_a_real_node() {
    if !can_run_pods() {
        return;
    }
    let cluster = &Cluster::with_node(&[]);
    let site = Site { cluster, source: Server::beside(cluster), target: Server::beside(cluster) };
    site.source.append("postgresql.conf", "max_slot_wal_keep_size = 50GB");
    site.source.control(&["reload"]);

    // The test cluster comes with the chart, and the README's reader starts without it.
    uninstall_chart(cluster);
    run_and_operate_the_readme_pipeline(&site);
    get_started(&site);
    serve_a_feed(&site);
    migrate(&site);
    uninstall_chart(cluster);
    install_upgrade_and_uninstall(&site);
}

fn uninstall_chart(cluster: &Cluster) {
    output(cluster.command("helm").args(["uninstall", "penstock", "--namespace=penstock"]));
}

/// The guides to monitoring, verifying and renaming all work on the pipeline `eu-orders`.
fn run_and_operate_the_readme_pipeline(site: &Site) {
    let cluster = site.cluster;
    let mut reader = site.reader().with_example_shop();
    let mut readme = Page::in_cluster("README.md");
    readme.skip("docker build", NO_DOCKER);
    reader.follow(Page::manifest("README.md"));
    reader.follow(readme);
    assert_eq!(reader.databases.target.run("TABLE orders"), "1|1|EU|120.00");

    install_prometheus_crds(cluster);
    reader.follow(Page::in_cluster("docs/guides/monitoring.md"));
    let monitors = "get servicemonitors,podmonitors,prometheusrules --namespace=penstock -o name";
    assert_eq!(cluster.kubectl(monitors).lines().count(), 3);

    let mut verify = Page::in_cluster("docs/guides/verify.md");
    reader.follow(verify.take_until("kubectl annotate"));
    reader.databases.target.run("UPDATE orders SET total = 999");
    reader.follow(verify);
    await_that("the resync", || reader.databases.target.run("TABLE orders") == "1|1|EU|120.00");

    let slot = reader.databases.target.run("SELECT slot FROM _penstock_pipelines");
    reader.follow(Page::in_cluster("docs/guides/gitops.md"));
    reader.databases.source.run("UPDATE orders SET total = 5 WHERE id = 1");
    await_that("the renamed pipeline to stream", || {
        reader.databases.target.run("TABLE orders") == "1|1|EU|5.00"
    });
    assert_eq!(reader.databases.target.run("SELECT slot FROM _penstock_pipelines"), slot);
    site.delete_pipelines_and_secrets();
}

/// Stands in for the Prometheus Operator, with CRDs that accept any content.
fn install_prometheus_crds(cluster: &Cluster) {
    for kind in ["ServiceMonitor", "PodMonitor", "PrometheusRule"] {
        let plural = format!("{}s", kind.to_lowercase());
        let crd = serde_json::json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.monitoring.coreos.com")},
            "spec": {
                "group": "monitoring.coreos.com",
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": {
                    "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
                }}],
            },
        });
        cluster.apply("default", &crd.to_string()).unwrap();
    }
    cluster.kubectl("wait --for=condition=Established crd --all");
}

fn get_started(site: &Site) {
    let mut reader = site.reader().with_example_shop();
    reader.follow(Page::manifest("docs/getting-started.md"));
    reader.follow(Page::in_cluster("docs/getting-started.md"));
    assert_eq!(reader.databases.target.run("TABLE orders"), "1|1|EU|120.00");
    assert_eq!(reader.databases.source.run("SELECT pubname FROM pg_publication"), "");
    site.delete_pipelines_and_secrets();
}

fn serve_a_feed(site: &Site) {
    const GUIDE: &str = "docs/guides/feed.md";
    let mut reader = site.reader().with_example_shop();
    reader.follow(Page::section(GUIDE, "Create the chat"));
    reader.follow(Page::manifest(GUIDE));
    reader.follow(Page::in_cluster("docs/guides/feed.md"));
    assert_eq!(site.cluster.get("default", "feed/chat")["status"]["service"], "chat-penstock-feed");
    site.delete_pipelines_and_secrets();
}

fn migrate(site: &Site) {
    let mysql = MysqlServer::beside(site.cluster, Engine::Mysql);
    let reader = Reader::new(Mysql(&mysql), Postgres(&site.target));
    let mut reader = reader.in_cluster(site.cluster).with_mysql_shop();
    reader.databases.source.run("SET GLOBAL sync_binlog = 1");

    reader.follow(Page::manifest("docs/guides/migrate.md"));
    reader.follow(Page::in_cluster("docs/guides/migrate.md"));
    let new_order = "INSERT INTO orders (total) VALUES (1) RETURNING id";
    assert_eq!(reader.databases.target.run(new_order), "4");
}

fn install_upgrade_and_uninstall(site: &Site) {
    let mut reader = site.reader();
    let mut page = Page::in_cluster("docs/guides/install.md");
    page.skip("docker build", NO_DOCKER);
    reader.follow(page.take_until("Without Helm"));
    // Kustomize is an alternative to Helm, so it runs once the Helm release is gone.
    let without_helm = page.take_until("Upgrade");
    reader.follow(page);
    assert!(site.cluster.get("default", "crd/pipelines.penstock.dev").is_null());

    reader.follow(without_helm);
    site.cluster.kubectl("rollout status -n penstock deployment/penstock-operator --timeout=2m");
    let operator = site.cluster.get("penstock", "deployment/penstock-operator");
    let arguments = &operator["spec"]["template"]["spec"]["containers"][0]["args"];
    assert_eq!(arguments[0], "--worker-image=localhost/penstock:test");
}
