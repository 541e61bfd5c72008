//! Every view equals its query after every commit. `SEED` picks other queries and writes, and `ROUNDS` more of them.

use fastrand::Rng;
use penstock_e2e::{Engine, Link, Pair, Server, Store, View, Worker, await_that};

use super::queries::{self, SCHEMA, SHAPES};
use crate::support::from_mysql;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

fn numbered(queries: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<View> {
    (0..)
        .zip(queries)
        .map(|(number, query)| View::new(&format!("v{number}"), query.as_ref()))
        .collect()
}

fn assert_maintained(pair: &Pair, views: &[View], random: &mut Rng, rounds: u64) {
    pair.source.run(&queries::fill(random));
    pair.set_spec(&format!("tables: [{{name: '*'}}], {}", View::spec(views, "Incremental")));
    pair.sync();
    let worker = Worker::start(
        pair.command("run").env("RUST_LOG", "info,penstock::postgres::destination::views=debug"),
    );
    for round in 0..setting("ROUNDS", rounds) {
        let mut writes = String::from_iter((0..random.u8(1..6)).map(|_| queries::write(random)));
        if round % 2 == 1 {
            writes += queries::MANY_KEYS;
        }
        pair.source.run(&format!("{writes} INSERT INTO marks VALUES ({round})"));
        await_that("the writes", || pair.target.holds(&format!("max(id) = {round} FROM marks")));
        for view in views {
            if let Err(difference) = view.difference(&pair.target) {
                panic!("after {writes}\n{difference}");
            }
        }
    }
    // Either fallback would hide a wrong statement.
    let log = worker.log();
    assert!(log.contains("maintained") && log.contains("is_copied=true"));
    assert_eq!(
        log.lines()
            .find(|line| line.contains("whole view again") || line.contains("building view")),
        None
    );
}

#[test]
fn each_documented_construct_is_maintained() {
    let mut views = numbered(SHAPES);
    views.insert(
        0,
        View::new(
            "over_views",
            "SELECT g, sum(size) AS total FROM public.v6 JOIN v13 USING (g) GROUP BY g",
        ),
    );
    assert_maintained(&Pair::new(SCHEMA, ""), &views, &mut Rng::with_seed(setting("SEED", 1)), 12);
}

#[test]
fn generated_queries_are_maintained() {
    let random = &mut Rng::with_seed(setting("SEED", 1));
    let views = numbered(Vec::from_iter((0..15).map(|_| queries::generate(random, 2))));
    assert_maintained(&Pair::new(SCHEMA, ""), &views, random, 8);
}

#[test]
fn an_older_target_prints_queries_that_can_be_maintained() {
    let target = Server::of_version(14, "");
    let pair = Pair::on(Server::shared_source(), &target, SCHEMA, "");
    assert_maintained(&pair, &numbered(SHAPES), &mut Rng::with_seed(2), 2);
}

#[test]
fn a_view_follows_a_mysql_source_through_a_swap_of_unique_values_and_a_resync() {
    let view = View::new(
        "sizes",
        "SELECT kind, count(*) AS size, sum(price) AS total FROM t GROUP BY kind",
    );
    let schema = "CREATE TABLE t (id varchar(9) PRIMARY KEY, code int UNIQUE, kind varchar(9), price decimal(6, 2));
                  INSERT INTO t VALUES ('a', 1, 'x', 1.5), ('b', 2, 'y', 2), ('c', 3, NULL, 4)";
    let spec = format!(
        "createTables: Complete, tables: [{{name: t}}], {}",
        View::spec(std::slice::from_ref(&view), "Incremental")
    );
    let pair = from_mysql(Engine::Mysql, schema, &spec);
    let Link { source, target, .. } = &pair;
    pair.sync();
    source.run("UPDATE t SET code = 9 WHERE id = 'a'; UPDATE t SET code = 1, kind = 'x' WHERE id = 'b'; UPDATE t SET code = 2 WHERE id = 'a'");
    pair.sync();
    assert_eq!(target.value("TABLE sizes ORDER BY kind"), "x|2|3.50 NULL|1|4.00");
    pair.edit("{name: t}", "{name: t, where: price > 1.5}");
    assert!(!pair.sync().printed.contains("building view"));
    assert_eq!(target.value("TABLE sizes ORDER BY kind"), "x|1|2.00 NULL|1|4.00");
}

#[test]
fn large_changes_give_the_same_result_whichever_way_is_quicker() {
    let views = numbered([
        "SELECT a.k, count(*), sum(b.n) FROM a JOIN b ON b.id = a.u GROUP BY 1",
        "SELECT a.k, b.g FROM a JOIN b USING (id) WHERE id = 7",
    ]);
    let pair = Pair::new(
        SCHEMA,
        &format!("tables: [{{name: '*'}}], {}", View::spec(&views, "Incremental")),
    );
    let worker = Worker::start(
        pair.command("run").env("RUST_LOG", "info,penstock::postgres::destination::views=debug"),
    );
    await_that("the views", || {
        pair.target.holds("count(*) = 2 FROM _penstock_views WHERE fingerprint IS NOT NULL")
    });
    let fill = "INSERT INTO a SELECT n, n % 9, 'x', n, 0, n / 2 FROM generate_series(1, 5000) n; INSERT INTO b TABLE a";
    let update = "UPDATE a SET k = k + 1 WHERE id % 20 = 7; UPDATE b SET n = n + 0.5, g = g || 'y' WHERE id % 30 = 7";
    for (round, writes) in [fill].into_iter().chain([update; 5]).enumerate() {
        pair.source.run(&format!("{writes}; INSERT INTO marks VALUES ({round})"));
        await_that("the writes", || pair.target.holds(&format!("max(id) = {round} FROM marks")));
        views.iter().for_each(|view| view.assert_current(&pair.target));
    }
    let log = worker.log();
    assert!(log.contains("it may be quicker") && !log.contains("whole view again"), "{log}");
}
