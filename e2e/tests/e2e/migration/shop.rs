//! A shop's schema with every construct that a complete migration carries, and its application.

use std::cell::Cell;

use penstock_e2e::{Engine, Store};

/// Each table, with columns that print alike on every engine.
const TABLES: [(&str, &str); 8] = [
    ("stores", "id, name, manager_id"),
    ("staff", "id, store_id, name"),
    (
        "customers",
        "id, email, last_name, phone, card, tier, notes, points, CASE WHEN is_active THEN 1 END",
    ),
    ("orders", "id, customer_id, status, total"),
    ("order_lines", "order_id, line, quantity, price, cost"),
    ("visits", "id, year, store_id"),
    ("notices", "body"),
    ("reviews", "id, customer_id, stars"),
];

pub fn create(store: &dyn Store) {
    store.run(store.dialect(include_str!("shop.postgres.sql"), include_str!("shop.mysql.sql")));
    store.log_whole_rows("notices");
    store.run(&format!(
        "INSERT INTO stores (name) VALUES ('Harbour'); INSERT INTO staff (store_id, name) VALUES (1, 'Manager');
         UPDATE stores SET manager_id = 1;
         INSERT INTO customers (email, last_name, card) SELECT concat('c', n, '@example.com'), concat('Name', n), concat('k', n) FROM {};
         INSERT INTO customers (email, last_name, preferences) VALUES ('smith@example.com', 'Smith', '{{\"size\": 9}}');
         INSERT INTO orders (customer_id, total) SELECT id, 5 FROM customers",
        store.series(1, 1500)
    ));
}

/// A release that adds, tightens and relaxes things, each with writes that depend on the change.
pub fn deploy(store: &dyn Store) {
    let statements = [
        "ALTER TABLE customers ADD points int NOT NULL DEFAULT 10",
        "CREATE INDEX by_points ON customers (points)",
        // These rows break the check that follows, and are still in the log when the source has it.
        "UPDATE orders SET total = 2000 WHERE id <= 50",
        "UPDATE orders SET total = 20 WHERE id <= 50",
        "ALTER TABLE orders ADD CONSTRAINT within_limit CHECK (total < 1000)",
        store.dialect("ALTER TABLE customers ALTER phone DROP NOT NULL", "ALTER TABLE customers MODIFY phone varchar(20) DEFAULT ''"),
        "UPDATE customers SET phone = NULL WHERE id = 1",
        store.dialect("DROP INDEX by_card", "DROP INDEX by_card ON customers"),
        "UPDATE customers SET card = 'shared' WHERE id <= 2",
        "ALTER TABLE orders ALTER status SET DEFAULT 'paid'",
        store.dialect(
            "ALTER TYPE tier ADD VALUE 'staff'",
            "ALTER TABLE customers MODIFY tier enum('basic', 'gold', 'staff') NOT NULL DEFAULT 'basic'",
        ),
        "UPDATE customers SET tier = 'staff' WHERE id = 3",
        store.dialect(
            "CREATE TABLE visits_2026 PARTITION OF visits FOR VALUES FROM (2026) TO (2027)",
            "ALTER TABLE visits ADD PARTITION (PARTITION visits_2026 VALUES LESS THAN (2027))",
        ),
        "INSERT INTO visits VALUES (0, 2026, 1), (0, 2024, 1)",
        store.dialect("DROP TABLE visits_2024", "ALTER TABLE visits DROP PARTITION visits_2024"),
        &format!(
            "CREATE TABLE reviews (id {} PRIMARY KEY, customer_id {} NOT NULL, stars int NOT NULL DEFAULT 5,
                                   CONSTRAINT written_by FOREIGN KEY (customer_id) REFERENCES customers (id))",
            store.dialect("serial", "int AUTO_INCREMENT"),
            store.dialect("bigint", "bigint unsigned"),
        ),
        "INSERT INTO reviews (customer_id) VALUES (1)",
    ];
    for statement in statements {
        store.run(statement);
    }
}

#[derive(Default)]
pub struct Application {
    visitors: Cell<u32>,
}

impl Application {
    /// A customer signs up and orders, and every third one leaves again. Returns the customer's id.
    pub fn serve(&self, store: &dyn Store) -> i64 {
        self.visitors.update(|count| count + 1);
        let visitor = self.visitors.get();
        let customer = store.number(&format!(
            "INSERT INTO customers (email, last_name) VALUES ('v{visitor}@example.com', 'Visitor');
             SELECT id FROM customers WHERE email = 'v{visitor}@example.com'"
        ));
        store.run(&format!(
            "INSERT INTO orders (customer_id) VALUES ({customer});
             INSERT INTO order_lines (order_id, line, price) SELECT id, 1, 2.50 FROM orders WHERE customer_id = {customer};
             UPDATE order_lines SET quantity = 3 WHERE order_id IN (SELECT id FROM orders WHERE customer_id = {customer});
             UPDATE customers SET is_active = false, tier = 'gold' WHERE id = {customer};
             INSERT INTO visits VALUES ({visitor}, 2025, 1); INSERT INTO notices VALUES ('welcome')"
        ));
        if visitor.is_multiple_of(3) {
            store.run(&format!("DELETE FROM customers WHERE id = {customer}"));
            assert!(
                store.holds(&format!("count(*) = 0 FROM orders WHERE customer_id = {customer}"))
            );
        }
        customer
    }
}

pub fn assert_defaults_fill_in(store: &dyn Store) {
    store.run(
        "INSERT INTO customers (email, last_name) VALUES ('plain@example.com', 'Plain');
         INSERT INTO orders (customer_id) SELECT id FROM customers WHERE last_name = 'Plain';
         INSERT INTO order_lines (order_id, line, price) SELECT max(id), 1, 4 FROM orders",
    );
    let filled = store.value(
        "SELECT phone, tier, points, status, total, quantity, cost FROM customers c
         JOIN orders o ON customer_id = c.id JOIN order_lines ON order_id = o.id
         WHERE last_name = 'Plain' AND is_active AND notes LIKE 'it%s new' AND created_at > now() - INTERVAL '1' MINUTE",
    );
    assert_eq!(filled, "|basic|10|paid|0.00|1|4.00");
}

pub fn assert_updates_are_stamped(store: &dyn Store) {
    let stamp = || store.value("SELECT updated_at FROM customers WHERE id = 5");
    let before = stamp();
    store.run("UPDATE customers SET points = points WHERE id = 5");
    assert_eq!(stamp(), before);
    store.run("UPDATE customers SET points = points + 1 WHERE id = 5");
    assert!(stamp() > before);
}

pub fn assert_bad_rows_are_refused(store: &dyn Store) {
    store.run(store.dialect("", "SET sql_mode = 'STRICT_ALL_TABLES'"));
    for (statement, postgres_code, mysql_codes) in [
        (
            "INSERT INTO customers (email, last_name) VALUES ('smith@example.com', 'Twin')",
            "23505",
            "1062",
        ),
        (
            "INSERT INTO customers (email, last_name) VALUES ('nameless@example.com', NULL)",
            "23502",
            "1048",
        ),
        ("UPDATE customers SET points = NULL WHERE id = 1", "23502", "1048"),
        ("UPDATE customers SET tier = 'lead' WHERE id = 1", "22P02", "1265"),
        ("INSERT INTO orders (customer_id) VALUES (999999)", "23503", "1452"),
        ("UPDATE orders SET status = 'lost' WHERE id = 1", "23514", "3819 4025"),
        ("UPDATE orders SET total = -1 WHERE id = 1", "23514", "3819 4025"),
        ("UPDATE orders SET total = 1000 WHERE id = 1", "23514", "3819 4025"),
        (
            "INSERT INTO order_lines (order_id, line, quantity, price) VALUES (1, 9, 0, 1)",
            "23514",
            "3819 4025",
        ),
        ("UPDATE stores SET manager_id = 999", "23503", "1452"),
        ("DELETE FROM stores", "23503", "1451"),
        ("DELETE FROM customers WHERE id = 1", "23503", "1451"),
    ] {
        let error = store.try_rows(statement).expect_err(statement);
        let mut codes = store.dialect(postgres_code, mysql_codes).split(' ');
        assert!(codes.any(|code| error.contains(code)), "{statement}: {error}");
    }
}

pub fn assert_queries_use_indexes(store: &dyn Store) {
    for condition in ["email = 'c7@example.com'", "last_name = 'Name7'", "points = 77"] {
        let explain = store.dialect("EXPLAIN", "EXPLAIN FORMAT=JSON");
        let plan = store.value(&format!("{explain} SELECT * FROM customers WHERE {condition}"));
        assert!(
            plan.contains(store.dialect("Index Cond", "\"used_key_parts\"")),
            "{condition}: {plan}"
        );
    }
}

pub fn rows(store: &dyn Store) -> Result<Vec<String>, String> {
    let mut rows = Vec::new();
    for (table, columns) in TABLES {
        rows.extend(
            store.try_rows(&format!("SELECT concat_ws(',', '{table}', {columns}) FROM {table}"))?,
        );
    }
    rows.sort();
    Ok(rows)
}

/// What the database's own catalog says of the shop's tables, indexes and constraints.
pub fn catalog(store: &dyn Store) -> Vec<String> {
    let queries: &[&str] =
        if store.engine() == Engine::Postgres { &POSTGRES_CATALOG } else { &MYSQL_CATALOG };
    let mut lines = Vec::from_iter(queries.iter().flat_map(|query| store.try_rows(query).unwrap()));
    lines.retain(|line| !line.contains("_penstock_") && !line.contains("gold_customers"));
    lines.sort();
    lines
}

const POSTGRES_CATALOG: [&str; 6] = [
    "SELECT relname, relkind, pg_get_partkeydef(oid), pg_get_expr(relpartbound, oid), obj_description(oid, 'pg_class')
     FROM pg_class WHERE relnamespace = 'public'::regnamespace",
    "SELECT relname, attname, format_type(atttypid, atttypmod), attnotnull, attidentity, attgenerated, attcollation::regcollation,
            pg_get_expr(adbin, adrelid), col_description(attrelid, attnum)
     FROM pg_attribute JOIN pg_class c ON c.oid = attrelid LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
     WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p') AND attnum > 0 AND NOT attisdropped",
    "SELECT pg_get_indexdef(indexrelid), indisvalid FROM pg_index JOIN pg_class c ON c.oid = indrelid WHERE relnamespace = 'public'::regnamespace",
    "SELECT conrelid::regclass, contypid::regtype, conname, pg_get_constraintdef(oid), convalidated FROM pg_constraint
     WHERE connamespace = 'public'::regnamespace",
    "SELECT typname, typnotnull, typdefault, ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder)
     FROM pg_type t WHERE typnamespace = 'public'::regnamespace AND typtype IN ('d', 'e')",
    "SELECT seqrelid::regclass, seqtypid, seqstart, seqincrement, seqmin, seqmax, seqcache, seqcycle,
            (SELECT refobjid::regclass FROM pg_depend WHERE objid = seqrelid AND deptype IN ('a', 'i'))
     FROM pg_sequence",
];

const MYSQL_CATALOG: [&str; 7] = [
    "SELECT table_name, engine, table_collation, table_comment, create_options FROM information_schema.tables WHERE table_schema = DATABASE()",
    "SELECT table_name, column_name, ordinal_position, column_type, is_nullable, column_default, collation_name, extra, generation_expression, column_comment
     FROM information_schema.columns WHERE table_schema = DATABASE()",
    "SELECT table_name, index_name, seq_in_index, column_name, non_unique, sub_part, collation, index_type
     FROM information_schema.statistics WHERE table_schema = DATABASE()",
    "SELECT table_name, constraint_name, column_name, referenced_table_name, referenced_column_name
     FROM information_schema.key_column_usage WHERE table_schema = DATABASE()",
    "SELECT constraint_name, update_rule, delete_rule FROM information_schema.referential_constraints WHERE constraint_schema = DATABASE()",
    "SELECT constraint_name, check_clause FROM information_schema.check_constraints WHERE constraint_schema = DATABASE()",
    "SELECT table_name, partition_name, partition_method, partition_expression, partition_description
     FROM information_schema.partitions WHERE table_schema = DATABASE()",
];
