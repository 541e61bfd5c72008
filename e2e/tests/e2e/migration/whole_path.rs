//! The shop moves to another database while it is in use, and then back again.

use std::collections::BTreeSet;

use penstock_e2e::{Engine, Store, await_that, await_value, reversible};

use super::shop::{self, Application};
use crate::support::AnyPair;

#[test]
fn from_mysql_to_postgres() {
    migrate_and_roll_back(Engine::Mysql, Engine::Postgres);
}

#[cfg(feature = "every-pairing")]
#[test]
fn also_from_postgres_to_postgres() {
    migrate_and_roll_back(Engine::Postgres, Engine::Postgres);
}

#[cfg(feature = "every-pairing")]
mod also_the_other_pairings {
    use penstock_e2e::Engine::{Mariadb, Mysql, Postgres};

    use super::migrate_and_roll_back;

    #[test]
    fn from_postgres_to_mysql() {
        migrate_and_roll_back(Postgres, Mysql);
    }

    #[test]
    fn from_mysql_to_mysql() {
        migrate_and_roll_back(Mysql, Mysql);
    }

    #[test]
    fn from_mariadb_to_postgres() {
        migrate_and_roll_back(Mariadb, Postgres);
    }

    #[test]
    fn from_mariadb_to_mariadb() {
        migrate_and_roll_back(Mariadb, Mariadb);
    }

    #[test]
    fn from_mariadb_to_mysql() {
        migrate_and_roll_back(Mariadb, Mysql);
    }

    #[test]
    fn from_postgres_to_mariadb() {
        migrate_and_roll_back(Postgres, Mariadb);
    }
}

fn migrate_and_roll_back(from: Engine, to: Engine) {
    let spec = "tables: [{name: '*'}], createTables: Complete, reverse: true, cutoverQuietPeriod: 1s, cutover: false";
    let pair = reversible(from, to, spec);
    let (old, new): (&dyn Store, &dyn Store) = (&pair.source, &pair.target);
    let application = Application::default();
    shop::create(old);

    migrate(&pair, &application);
    let last_id = application.serve(old);
    let last_invoice =
        (from == Engine::Postgres).then(|| old.number("SELECT nextval('invoice_numbers')"));
    let old_catalog = shop::catalog(old);

    pair.edit("cutover: false", "cutover: true");
    let worker = pair.start();
    worker.await_log("the cutover is complete");
    assert_same(shop::rows(old).unwrap(), shop::rows(new).unwrap());
    // A read of the table would undo this.
    old.run("UPDATE staff SET name = 'Unread'");

    assert!(application.serve(new) > last_id);
    shop::assert_defaults_fill_in(new);
    shop::assert_bad_rows_are_refused(new);
    shop::assert_queries_use_indexes(new);
    if from != Engine::Postgres {
        shop::assert_updates_are_stamped(new);
    }
    if from != Engine::Postgres || to == Engine::Postgres {
        assert_eq!(
            new.value("SELECT email FROM customers WHERE last_name = 'smith'"),
            "smith@example.com"
        );
    }
    let last_invoice = last_invoice.filter(|_| to != Engine::Mysql).map(|last| {
        let next = new.number(
            new.dialect("SELECT nextval('invoice_numbers')", "SELECT nextval(invoice_numbers)"),
        );
        assert!(next > last);
        next
    });
    if from == to {
        await_value("the same definitions", || difference(shop::catalog(old), shop::catalog(new)));
    }

    await_that("the way back", || {
        old.holds("count(*) = 1 FROM customers WHERE last_name = 'Plain'")
    });
    // A MySQL cascade has the worker read rows ahead of its checkpoint. If it stopped like that, the next
    // cascade through two tables would cost a resync.
    new.run("INSERT INTO notices VALUES ('last')");
    await_that("the last write", || old.holds("count(*) = 1 FROM notices WHERE body = 'last'"));
    assert!(!worker.read_a_table());
    worker.kill();
    let last_id = [application.serve(new), application.serve(new), application.serve(new)][2];
    pair.edit("reverse: true", "reverse: true, rollback: true");
    let rollback = pair.start().finish().expect(0, &["The rollback is complete"]);
    assert!(!rollback.read_a_table(), "{}", rollback.printed);
    assert_eq!(old.value("SELECT name FROM staff"), "Unread");
    old.run("UPDATE staff SET name = 'Manager'");
    assert_same(shop::rows(new).unwrap(), shop::rows(old).unwrap());
    assert_same(old_catalog, shop::catalog(old));
    assert!(application.serve(old) > last_id);
    if let Some(last) = last_invoice {
        assert!(old.number("SELECT nextval('invoice_numbers')") > last);
    }

    pair.penstock("cleanup").finish().expect(0, &["Neither database has a checkpoint"]);
    for store in [old, new] {
        assert!(store.another().holds("count(*) = 0 FROM _penstock_pipelines"));
        let slots = "count(*) = 0 FROM pg_replication_slots WHERE database = current_database()";
        assert!(store.holds(store.dialect(slots, "true")));
    }
}

/// Returns once the target is complete and current, with no worker running.
fn migrate(pair: &AnyPair, application: &Application) {
    let old: &dyn Store = &pair.source;
    // On PostgreSQL, an index cannot be finished while an older snapshot exists.
    let reader = pair.target.another();
    reader.run(reader.dialect("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1", ""));
    let worker = pair.start();
    await_that("an index to be under way", || {
        application.serve(old);
        let is_unfinished = "count(*) > 0 FROM pg_index WHERE NOT indisvalid";
        worker.log().contains("adding the index")
            && pair.target.holds(reader.dialect(is_unfinished, "true"))
    });
    worker.kill();
    reader.run("COMMIT");

    let worker = pair.start();
    await_that("the first indexes and constraints", || {
        application.serve(old);
        worker.log().contains("streaming") && is_complete(pair)
    });
    shop::deploy(old);
    application.serve(old);
    await_value("the target to follow", || {
        assert!(!worker.log().contains("error: "), "the pipeline has stalled");
        difference(shop::rows(old).unwrap(), shop::rows(&pair.target)?)
    });
    worker.kill();
    pair.sync();
    let checked =
        pair.penstock("check").finish().expect(0, &["gold_customers: views are not carried"]);
    for unwanted in ["TargetLacks", "CutoverNotReady", "refused"] {
        assert!(!checked.printed.contains(unwanted), "{}", checked.printed);
    }
}

fn is_complete(pair: &AnyPair) -> bool {
    pair.is_synced() && pair.cursors().values().all(|cursor| cursor["isAnalyzed"] == true)
}

fn difference(wanted: Vec<String>, found: Vec<String>) -> Result<(), String> {
    if wanted == found {
        return Ok(());
    }
    let counts = [wanted.len(), found.len()];
    let [wanted, found] = [wanted, found].map(BTreeSet::from_iter);
    let [missing, extra] = [wanted.difference(&found), found.difference(&wanted)]
        .map(|lines| Vec::from_iter(lines.take(12)));
    Err(format!("{counts:?} lines; missing: {missing:?}; extra: {extra:?}"))
}

#[track_caller]
fn assert_same(wanted: Vec<String>, found: Vec<String>) {
    difference(wanted, found).unwrap();
}
