//! What `check` and a replica say about what a Feed lacks.

use penstock_e2e::{Feed, Pair, Store};

use crate::support::chat;

#[test]
fn check_names_what_a_feed_lacks_and_its_fixes_work() {
    let pair = Pair::new(
        "CREATE TABLE t (id int PRIMARY KEY, owner text, price numeric, secret text)",
        "tables: [{name: t, excludeColumns: [secret]}]",
    );
    let spec = |shape: &str| format!("{}, shapes: [{{name: s, {shape}}}]", Feed::AUTH);
    let feed = Feed::over(&pair.target, &spec("table: t"));
    pair.sync();
    feed.check().expect(1, &["LogMissing", "changelog"]);
    pair.edit("tables:", "changelog: {table: changes}, tables:");
    pair.sync();
    feed.check().expect(0, &["serve shape s: every row of public.t"]);

    for (shape, said) in [
        ("table: nowhere", "the change log has no table nowhere. It has public.t"),
        ("table: t, columns: [id, secret]", "has no replicated column secret"),
        ("table: t, columns: [owner]", "columns leaves out id"),
        ("table: t, parameters: [price]", "has the type numeric"),
        ("table: t, requires: {table: t}", "requires compares no column"),
        ("table: t, requires: {table: t, parameters: {id: id}}", "which the shape does not have"),
    ] {
        feed.set_spec(&spec(shape));
        feed.check().expect(1, &["InvalidShape", said]);
    }

    feed.set_spec(&spec("table: t, claims: {owner: sub}"));
    pair.target.run(&format!("REVOKE SELECT ON changes, t FROM {}", feed.user));
    let printed = feed.check().expect(1, &["MissingPrivilege"]).printed;
    printed
        .lines()
        .filter_map(|line| line.split_once("fix: "))
        .for_each(|(_, fix)| pair.target.run(fix));
    pair.target.run(feed.check().expect(0, &["IndexMissing"]).fix());
    assert!(!feed.check().expect(0, &[]).printed.contains("IndexMissing"));

    feed.set_spec(&spec("table: t, requires: {table: t, claims: {id: sub, owner: tenant}}"));
    pair.target.run("UPDATE _penstock_logs SET current_at = now() - interval '1 hour'");
    feed.check().expect(
        0,
        &[
            "claims: {owner: tenant}",
            "where id = the claim sub and owner = the claim tenant",
            "LogStale",
        ],
    );
}

#[test]
fn a_replica_says_why_it_gets_no_connection_for_snapshots() {
    let (pair, _worker, feed) = chat::start();
    let limit = |count| {
        pair.target.admin().run(&format!("ALTER ROLE {} CONNECTION LIMIT {count}", feed.user))
    };
    limit(1);
    let replica = feed.start("");
    replica.worker.await_log("too many connections");
    limit(-1);
    replica.await_serving();
}
