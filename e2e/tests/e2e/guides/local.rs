//! The steps of each guide that need no cluster, and what they must leave in the databases.

use std::sync::LazyLock;

use penstock_e2e::{Broker, Engine, MysqlServer, Restart, Server, Stop, await_that};

use super::databases::AnyServer::{Mysql, Postgres};
use super::databases::{ExampleDatabase, lines_for};
use super::page::Page;
use super::reader::{MYSQL_SHOP, Reader};
use crate::support::sinks::webhook;

/// The limit that the manual advises. Without it, every `check` would print a warning.
const WAL_LIMIT: &str = "max_slot_wal_keep_size = 50GB";

static SOURCE: LazyLock<Server> = LazyLock::new(|| Server::start(WAL_LIMIT));

fn reader() -> Reader<'static> {
    Reader::new(Postgres(&SOURCE), Postgres(Server::shared_target()))
}

#[track_caller]
fn assert_no_slot_or_publication(source: &ExampleDatabase) {
    let names = "SELECT slot_name FROM pg_replication_slots WHERE database = current_database();
                 SELECT pubname FROM pg_publication";
    assert_eq!(source.run(names), "");
}

#[test]
fn the_readme_example_copies_the_european_orders() {
    let mut page = Page::local("README.md");
    page.skip("cargo install", "it is a release build, which `make installed` tests");
    page.skip("make demo", "it builds the workspace and starts its own cluster");
    page.skip("make test", "it runs this test");
    let mut reader = reader().with_example_shop();
    reader.follow(page);
    let target = &reader.databases.target;
    assert_eq!(target.run("TABLE orders"), "1|1|EU|120.00");
    assert_eq!(target.run("TABLE crm_customers ORDER BY id"), "1|Anna Gruber|AT 2|Ben Carter|US");
    assert_no_slot_or_publication(&reader.databases.source);
}

#[test]
fn getting_started_streams_changes_and_follows_an_edit() {
    let mut page = Page::local("docs/getting-started.md");
    let mut reader = reader();
    reader.follow(page.take_until("Edit the filter"));
    assert_eq!(reader.databases.target.run("SELECT id FROM orders ORDER BY id"), "2 4");
    reader.press_ctrl_c();
    reader.follow(page);
    assert_eq!(reader.databases.target.run("SELECT id FROM orders ORDER BY id"), "1 3 4");
    assert_no_slot_or_publication(&reader.databases.source);
}

#[test]
fn preparing_postgres_is_enough_to_pass_check_and_to_use_an_external_publication() {
    let mut page = Page::local("docs/guides/prepare-postgres.md");
    let server = Server::start("wal_level = replica");
    let mut reader = Reader::new(Postgres(&server), Postgres(Server::shared_target()));
    reader.follow(Page::section("docs/getting-started.md", "Create the example shop"));
    reader.follow(page.take_until("Create the user"));
    server.restart(Stop::Clean, &|_| {});
    reader.follow(page);
    assert_eq!(reader.databases.target.run("SELECT count(*) FROM orders"), "3");
    assert_eq!(reader.databases.source.run("SELECT pubname FROM pg_publication"), "reporting");
}

#[test]
fn preparing_mysql_or_mariadb_is_enough_to_replicate_either_way() {
    let option_file = Page::section("docs/guides/prepare-mysql.md", "Source").take("[mysqld]").text;
    let mysql = start_with_option_file(Engine::Mysql, &option_file);
    let mariadb = start_with_option_file(Engine::Mariadb, &option_file);
    for (source, target) in [(&mysql, &mariadb), (&mariadb, &mysql)] {
        let mut page = Page::local("docs/guides/prepare-mysql.md");
        page.take("[mysqld]");
        let mut reader = Reader::new(Mysql(source), Mysql(target));
        reader.databases.source.run(MYSQL_SHOP);
        reader.follow(page);
        assert_eq!(reader.databases.target.run("SELECT id FROM orders ORDER BY id"), "1 3");
    }
}

fn start_with_option_file(engine: Engine, option_file: &str) -> MysqlServer {
    // The guide asks for this default, which the test servers otherwise relax.
    let mut options = vec!["--innodb-flush-log-at-trx-commit=1".to_owned()];
    for line in lines_for(engine, option_file).lines().skip(1) {
        let setting = line.split('#').next().unwrap();
        options.push(format!("--{}", setting.replace(' ', "")));
    }
    MysqlServer::start(engine, &Vec::from_iter(options.iter().map(String::as_str)))
}

static DURABLE_MYSQL: LazyLock<MysqlServer> = LazyLock::new(|| {
    MysqlServer::start(Engine::Mysql, &["--sync-binlog=1", "--innodb-flush-log-at-trx-commit=1"])
});

#[test]
fn a_migration_from_mysql_moves_the_last_write_and_the_counters() {
    let mut page = Page::local("docs/guides/migrate.md");
    let mut reader =
        Reader::new(Mysql(&DURABLE_MYSQL), Postgres(Server::shared_target())).with_mysql_shop();
    // From here on, the target's statements run as Penstock's user, who only owns the database.
    reader.databases.target.run(&reader.databases.substitute_in_sql(
        "ALTER DATABASE reports OWNER TO penstock; ALTER ROLE postgres IN DATABASE reports SET role = penstock",
    ));
    reader.follow(page.take_until("4. Stop the application's writes"));
    reader.databases.source.run("INSERT INTO orders (customer_id, total) VALUES (2, 7)");
    reader.follow(page);

    let target = &reader.databases.target;
    assert_eq!(target.run("TABLE orders ORDER BY id"), reader.databases.source.run("TABLE orders"));
    assert_eq!(target.run("INSERT INTO orders (total) VALUES (1) RETURNING id"), "5");
    assert_eq!(target.run("TABLE _penstock_pipelines"), "");
    assert_eq!(
        target.run("SELECT convalidated FROM pg_constraint WHERE contype = 'f'; SHOW is_superuser"),
        "t off"
    );
}

#[test]
fn a_rollback_returns_the_new_databases_writes_to_the_old_one() {
    let mut reader = Reader::new(Mysql(&DURABLE_MYSQL), Postgres(&SOURCE)).with_mysql_shop();
    reader.follow(Page::manifest("docs/guides/migrate.md"));
    reader.follow(Page::local("docs/guides/roll-back.md"));

    let old = &reader.databases.source;
    old.run("INSERT INTO customers (name) VALUES ('Back Again')");
    assert_eq!(
        old.run("SELECT id, name FROM customers WHERE id > 2 ORDER BY id"),
        "3|Carla Diaz 4|Back Again"
    );
    assert_no_slot_or_publication(&reader.databases.target);
}

#[test]
fn an_upgrade_keeps_the_dumped_schema_and_moves_the_rows_and_sequences() {
    let mut page = Page::local("docs/guides/upgrade-postgres.md");
    let old_server = Server::of_version(14, WAL_LIMIT);
    let mut reader = Reader::new(Postgres(&old_server), Postgres(Server::shared_target()));
    reader.follow(Page::section("docs/getting-started.md", "Create the example shop"));
    reader.follow(Page::section("docs/guides/prepare-postgres.md", "Create the user"));
    reader.follow(page.take_until("4. Cut over"));
    reader.databases.source.run("INSERT INTO customers (name) VALUES ('Last Write')");
    reader.follow(page);

    let source = &reader.databases.source;
    let target = &reader.databases.target;
    for query in [
        "TABLE customers ORDER BY id",
        "SELECT conname FROM pg_constraint WHERE contype = 'f' AND conrelid = 'orders'::regclass",
        "SELECT tableowner FROM pg_tables WHERE tablename = 'orders'",
        "SELECT nextval('customers_id_seq')",
    ] {
        assert_eq!(target.run(query), source.run(query), "{query}");
    }
    assert_no_slot_or_publication(source);
}

#[test]
fn views_follow_a_customer_to_another_country() {
    let mut reader = reader().with_example_shop();
    reader.follow(Page::local("docs/guides/views.md"));
    let target = &reader.databases.target;
    assert_eq!(target.run("TABLE revenue_by_country"), "AT|3|200.00");
    assert_eq!(target.run("TABLE revenue_with_total ORDER BY country"), "AT|200.00 NULL|200.00");
}

#[test]
fn a_feed_serves_a_room_until_the_membership_ends() {
    let mut reader = reader().with_example_shop();
    reader.follow(Page::local("docs/guides/feed.md"));
    assert_eq!(
        reader
            .databases
            .target
            .run("SELECT key ->> 'user_id' FROM changes WHERE action = 'delete'"),
        "ann"
    );
}

#[test]
fn a_webhook_gets_the_european_orders_and_then_an_update() {
    let (receiver, consumer) = webhook(|_| None);
    let mut reader = reader()
        .with_example_shop()
        .with_address("https://hooks.example.com", receiver.url.trim_end_matches("/hook"));
    reader.follow(Page::local("docs/guides/webhook.md"));
    let consumer = consumer.lock().unwrap();
    assert_eq!(
        (consumer.count("read"), consumer.changes[2]["changes"].to_string()),
        (2, r#"{"total":120.0}"#.into())
    );
}

#[test]
fn kafka_gets_the_european_orders_once_their_topic_exists() {
    let broker = Broker::start(1, Vec::new());
    let mut reader =
        reader().with_example_shop().with_address("kafka.example.com:9092", &broker.addresses);
    reader.follow(Page::section("docs/guides/webhook.md", "Keep a change log"));
    let mut page = Page::local("docs/guides/kafka.md");
    page.skip("kafka-topics.sh", "the mock broker has its own way to create a topic");
    reader.follow(page.take_until("Deliver"));
    broker.create_topic("shop.public.orders");
    reader.follow(page);
    assert_eq!(broker.messages("shop.public.orders").len(), 2);
}

#[test]
fn a_backfill_gives_every_order_its_cents() {
    let mut reader = reader();
    reader.follow(Page::section("docs/getting-started.md", "Create the example shop"));
    reader.follow(Page::local("docs/guides/backfill.md"));
    assert_eq!(
        reader.databases.source.run("SELECT total_cents FROM orders ORDER BY id"),
        "12000 8000 0"
    );
}

#[test]
fn a_target_in_the_same_database_gets_its_own_schema() {
    let mut reader = reader().with_example_shop();
    reader.follow(Page::local("docs/guides/same-database.md"));
    let database = &reader.databases.source;
    assert_eq!(
        database.run("SELECT tablename FROM pg_tables WHERE schemaname = 'reporting' ORDER BY 1"),
        "_penstock_pipelines _penstock_tables customers orders"
    );
    assert_eq!(database.run("TABLE reporting.orders ORDER BY id"), "1|1|EU|120.00 3|1|EU|0.00");
    assert_eq!(database.run("SELECT count(card_number) FROM public.orders"), "3");
}

#[test]
fn every_schema_is_replicated_including_a_later_one() {
    let mut reader = reader().with_example_shop();
    reader.follow(Page::local("docs/guides/all-schemas.md"));
    let target = &reader.databases.target;
    assert_eq!(
        target.run("TABLE billing.invoices; TABLE billing.events; TABLE support.tickets"),
        "1|120 invoice sent 1|Late delivery"
    );
    assert_eq!(target.run("SELECT * FROM orders WHERE id = 1"), "1|1|EU|120.00");
    assert_eq!(target.run("SELECT to_regclass('billing.tmp_import')"), "NULL");
}

#[test]
fn rejected_rows_arrive_after_the_fixes() {
    let mut reader = reader().with_example_shop();
    reader.follow(Page::local("docs/guides/rejected-rows.md"));
    let target = &reader.databases.target;
    assert_eq!(target.run("SELECT total FROM orders WHERE id = 4"), "-80.00");
    assert_eq!(target.run("SELECT country FROM customers ORDER BY id"), "NULL US");
    assert_eq!(target.run("SELECT name FROM customers WHERE id = 2"), "Ben Carter-Diaz");
}

#[test]
fn a_history_has_each_change_and_no_excluded_column() {
    let mut reader = reader().with_example_shop();
    reader.follow(Page::local("docs/guides/history.md"));
    let changes = "SELECT action, key ->> 'id', record ? 'card_number' FROM audit_log ORDER BY seq";
    assert_eq!(reader.databases.target.run(changes), "insert|4|f update|1|f delete|3|f");
}

#[test]
fn a_masked_copy_has_no_personal_data() {
    let mut reader = reader().with_example_shop();
    reader.follow(Page::local("docs/guides/masks.md"));
    let masked = "SELECT name, born, email ~ '^[0-9a-f]{64}$' FROM customers";
    assert_eq!(reader.databases.target.run(masked), "[redacted]|NULL|t [redacted]|NULL|t");
}

#[test]
fn a_staging_copy_has_recent_orders_with_their_customers_and_no_real_name() {
    let mut reader = reader().with_example_shop();
    reader.follow(Page::local("docs/guides/staging.md"));
    let target = &reader.databases.target;
    assert_eq!(target.run("SELECT id, customer_id FROM orders ORDER BY id"), "1|1 2|2");
    assert_eq!(target.run("SELECT id FROM customers WHERE name !~ 'Gruber|Ben' AND email ~ 'example.org$' ORDER BY id"), "1 2");
}

#[test]
fn a_tenant_moves_and_the_sequence_stays_ahead() {
    let mut reader = reader().with_example_shop();
    reader.follow(Page::local("docs/guides/move-tenant.md"));
    let target = &reader.databases.target;
    target.run("INSERT INTO tickets (tenant) VALUES ('acme')");
    assert_eq!(
        target.run("SELECT id, tenant FROM tickets ORDER BY id"),
        "1|acme 3|acme 1000001|initech 1000002|acme"
    );
}

#[test]
fn two_shards_share_one_table() {
    let mut reader = reader().with_example_shop();
    reader.follow(Page::local("docs/guides/merge-shards.md"));
    let totals = "SELECT shard, sum(total) FROM all_orders GROUP BY 1 ORDER BY 1";
    assert_eq!(reader.databases.target.run(totals), "eu|200.00 us|24.99");
}

#[test]
fn verify_finds_the_damage_and_a_resync_repairs_it() {
    let mut page = Page::local("docs/guides/verify.md");
    let mut reader = reader().with_example_shop();
    reader.follow(page.take_until("-- On the target"));
    // `verify` gives other advice if it finds no running worker.
    reader.databases.source.run("INSERT INTO orders (id) VALUES (9)");
    let count_orders = || reader.databases.target.run("SELECT count(*) FROM orders");
    await_that("the worker to stream an insert", || count_orders() == "4");
    reader.databases.source.run("DELETE FROM orders WHERE id = 9");
    await_that("the worker to stream a delete", || count_orders() == "3");

    reader.follow(page.take_until("Repair the target"));
    reader.press_ctrl_c();
    reader.follow(page);
    let orders = "SELECT id, customer_id, region, total FROM orders ORDER BY id";
    assert_eq!(reader.databases.target.run(orders), reader.databases.source.run(orders));
}
