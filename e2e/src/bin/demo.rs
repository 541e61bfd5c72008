//! Runs the sample Pipeline on a small shop. It shows rows moving in and out of a filter, a schema change,
//! a view that follows them, and a client that subscribes to the view.

use std::fs;

use penstock_e2e::{Client, Cluster, Feed, Pair, Server, Store, View, checkout, token};
use serde_json::json;

const SHOP: &str = "
    CREATE TABLE customers (id int PRIMARY KEY, name text, country text, email text);
    CREATE TABLE orders (id int PRIMARY KEY, customer_id int REFERENCES customers, region text, total numeric(8, 2), card_number text);
    INSERT INTO customers VALUES (1, 'Alpine Bikes', 'AT', 'alpine@example.com'), (2, 'Bay Boats', 'US', 'bay@example.com');
    INSERT INTO orders VALUES (1, 1, 'EU', 120, '4111 1111'), (2, 2, 'US', 80, '4222 2222'), (3, 1, 'EU', 0, '4111 1111')";

const SELECTED: &str =
    "SELECT to_jsonb(orders) - 'card_number' FROM orders WHERE region = 'EU' AND total > 0";

const REVENUE: &str =
    "SELECT country, sum(total) FROM orders JOIN crm_customers c ON c.id = customer_id GROUP BY 1";

const SHAPES: &str = "shapes: [{name: revenue, table: revenue}]";

const STEPS: [(&str, &str); 5] = [
    ("A new European order arrives", "INSERT INTO orders VALUES (4, 1, 'EU', 45.50, '4111 1111')"),
    ("An order moves into the filter", "UPDATE orders SET region = 'EU' WHERE id = 2"),
    ("An order moves out of the filter", "UPDATE orders SET total = 0 WHERE id = 1"),
    ("An order is deleted", "DELETE FROM orders WHERE id = 4"),
    ("The application adds a column", "ALTER TABLE orders ADD paid boolean DEFAULT false"),
];

fn main() {
    let cluster = match Cluster::obstacle_to_pods() {
        Some(obstacle) => {
            println!("Pods cannot run here ({obstacle}), so `penstock run` runs the Pipeline.");
            None
        }
        None => {
            println!("Starting a one-node Kubernetes, and installing the chart with Helm.");
            Some(Cluster::with_node(&[]))
        }
    };
    println!("Starting two PostgreSQL servers.");
    let servers =
        [(); 2].map(|()| cluster.as_ref().map_or_else(|| Server::start(""), Server::beside));
    let pair = Pair::on(&servers[0], &servers[1], SHOP, "");

    let pipeline = fs::read_to_string(checkout().join("config/samples/shop.yaml")).unwrap();
    let pipeline = format!(
        "{pipeline}  views:\n    - name: revenue\n      query: {REVENUE}\n  changelog: {{table: changes}}\n"
    );
    println!("\n{pipeline}");
    let source = pair.source.url_with_password();
    let target = pair.target.url_with_password();
    let secret = format!(
        "apiVersion: v1\nkind: Secret\nmetadata: {{name: shop-databases}}\nstringData: {{source: '{source}', target: '{target}'}}"
    );
    let manifest = format!("{secret}\n---\n{pipeline}");
    fs::write(pair.path("pipeline.yaml"), &manifest).unwrap();

    match &cluster {
        Some(cluster) => run_in_cluster(cluster, &pair, &manifest),
        None => run_locally(&pair),
    }
    assert_eq!(pair.source.replication_objects(), "");
    println!("The slot and the publication are gone. Tearing down.");
}

fn run_in_cluster(cluster: &Cluster, pair: &Pair, manifest: &str) {
    let kubectl = |arguments| println!("$ kubectl {arguments}\n{}\n", cluster.kubectl(arguments));
    cluster.apply("default", manifest).unwrap();
    kubectl("wait --for=condition=Synced pipeline/eu-orders --timeout=2m");
    kubectl("get pipelines,pods");
    show_changes(pair);
    kubectl("delete pipeline/eu-orders");
}

fn run_locally(pair: &Pair) {
    let penstock = |arguments| {
        let printed = pair.penstock(arguments).finish().expect(0, &[]).printed;
        println!("$ penstock {arguments} -f pipeline.yaml\n{printed}");
    };
    penstock("check");
    let worker = pair.streaming();
    show_changes(pair);
    worker.terminate().expect(0, &[]);
    penstock("cleanup");
}

fn show_changes(pair: &Pair) {
    let feed = serve_feed(pair);
    let replica = feed.serving();
    println!("A client subscribes to the view, through a Feed with `{SHAPES}`.\n");
    let mut client =
        Client::subscribe(replica.port, json!([{"name": "revenue"}]), &token(json!({})));
    println!("The initial copy is done:");
    show_orders(pair);
    show_events(pair, &mut client);
    for (what, sql) in STEPS {
        println!("{what}: {sql}");
        pair.source.run(sql);
        show_orders(pair);
        show_events(pair, &mut client);
    }
    pair.assert_equal("SELECT id, name, country FROM customers", "TABLE crm_customers");
    println!("The target equals the source's filtered rows, and has no card number or email.\n");
}

fn show_orders(pair: &Pair) {
    pair.await_equal(SELECTED, "SELECT to_jsonb(orders) FROM orders");
    let [source, target] = [&pair.source, &pair.target]
        .map(|side| side.try_rows("SELECT orders::text FROM orders ORDER BY id").unwrap());
    println!("    {:40}target", "source");
    for row in &source {
        let id = row.split_inclusive(',').next().unwrap();
        println!(
            "    {row:40}{}",
            target.iter().find(|copy| copy.starts_with(id)).map_or("-", String::as_str)
        );
    }
    View::new("revenue", REVENUE).assert_current(&pair.target);
    let revenue = pair.target.value("SELECT revenue::text FROM revenue ORDER BY country");
    println!("    {:40}view revenue: {revenue}", "");
}

/// The Feed runs on this machine. It uses the server's socket, which also reaches into a cluster's network.
fn serve_feed(pair: &Pair) -> Feed {
    let spec = format!("{}, {SHAPES}", Feed::AUTH);
    let mut feed = Feed::over(&pair.target, &spec);
    let Server { folder, port, .. } = pair.target.server;
    feed.url = format!(
        "postgres://{}@/{}?host={}&port={port}",
        feed.user,
        pair.target.name,
        folder.display()
    );
    feed.set_spec(&spec);
    feed
}

fn show_events(pair: &Pair, client: &mut Client) {
    client.await_rows("revenue", &pair.target, "TABLE revenue");
    for event in client.events.drain(..).filter(|event| event.name != "commit") {
        println!("    {:40}client gets {}: {}", "", event.name, event.data);
    }
    println!();
}
