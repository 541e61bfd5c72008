//! A shop with several tenants, whose tables have every sort of reference.
//!
//! ```text
//! tenants <- customers <- orders <- items <- notes (undeclared)
//!    ^          ^  |        |         |
//!    |          +--+        |         |
//!    +------- coupons <-----+         |    (nullable, to a unique column)
//!    +------- products <--------------+    (composite)
//! ```

use fastrand::Rng;
use penstock_e2e::{Link, Store};

/// The tables of a spec that selects the tenants in the region `eu`.
pub const EU_TABLES: &str = "followForeignKeys: true, tables: [{name: tenants, where: \"region = 'eu'\"}, \
     {name: notes, references: [{columns: [item_id], table: items}]}, {name: '*'}]";

pub fn create(source: &impl Store) {
    // PostgreSQL lets a reference be narrower than its key.
    let customer_id = source.dialect("int", "bigint");
    let numbers = |last| source.series(1, last);
    source.run(&format!(
        "CREATE TABLE countries (id int PRIMARY KEY);
         CREATE TABLE tenants (id int PRIMARY KEY, region varchar(9) NOT NULL);
         CREATE TABLE customers (id bigint PRIMARY KEY, tenant_id int NOT NULL, referrer_id bigint, country_id int, n int,
             FOREIGN KEY (tenant_id) REFERENCES tenants (id), FOREIGN KEY (country_id) REFERENCES countries (id),
             FOREIGN KEY (referrer_id) REFERENCES customers (id));
         CREATE TABLE coupons (id int PRIMARY KEY, code varchar(9) NOT NULL UNIQUE, tenant_id int NOT NULL,
             FOREIGN KEY (tenant_id) REFERENCES tenants (id));
         CREATE TABLE products (tenant_id int, sku varchar(9), PRIMARY KEY (tenant_id, sku),
             FOREIGN KEY (tenant_id) REFERENCES tenants (id));
         CREATE TABLE orders (id int PRIMARY KEY, customer_id {customer_id} NOT NULL, coupon varchar(9), n int,
             FOREIGN KEY (customer_id) REFERENCES customers (id) ON DELETE CASCADE,
             FOREIGN KEY (coupon) REFERENCES coupons (code));
         CREATE TABLE items (id int PRIMARY KEY, order_id int NOT NULL, tenant_id int, sku varchar(9),
             FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE,
             FOREIGN KEY (tenant_id, sku) REFERENCES products (tenant_id, sku));
         CREATE TABLE notes (id int PRIMARY KEY, item_id int, n int);
         INSERT INTO countries VALUES (1), (2);
         INSERT INTO tenants VALUES (1, 'eu'), (2, 'eu'), (3, 'us');
         INSERT INTO customers SELECT n, n % 3 + 1, NULL, 1, 0 FROM {};
         UPDATE customers SET referrer_id = 2 WHERE id % 7 = 0;
         INSERT INTO coupons SELECT n, concat('c', n), n % 3 + 1 FROM {};
         INSERT INTO products SELECT tenants.id, concat('p', n) FROM tenants, {};
         INSERT INTO orders SELECT n, n % 30 + 1, CASE WHEN n % 4 = 0 THEN concat('c', n % 5 + 1) END, 0 FROM {};
         INSERT INTO items SELECT n, n % 90 + 1, n % 7 % 3 + 1, CASE WHEN n % 5 > 0 THEN concat('p', n % 3 + 1) END FROM {};
         INSERT INTO notes SELECT n, nullif(n % 210, 7), 0 FROM {}",
        numbers(30),
        numbers(5),
        numbers(3),
        numbers(90),
        numbers(200),
        numbers(220),
    ));
}

/// The statement may break a constraint, and fail.
pub fn random_write(source: &impl Store, random: &mut Rng) -> String {
    let [tenant, coupon, customer, order, item] =
        [3, 5, 34, 100, 210].map(|last| random.u32(1..=last));
    // MySQL's collation ignores the case of a reference.
    let code = format!("{}{coupon}", source.dialect("c", "C"));
    match random.u32(..100) {
        0..4 => format!(
            "UPDATE tenants SET region = CASE region WHEN 'eu' THEN 'us' ELSE 'eu' END WHERE id = {tenant}"
        ),
        4..22 => format!("UPDATE customers SET tenant_id = {tenant} WHERE id = {customer}"),
        22..27 => format!("UPDATE coupons SET tenant_id = {tenant} WHERE id = {coupon}"),
        27..31 => format!("DELETE FROM customers WHERE id = {customer}"),
        31..38 => format!("INSERT INTO customers VALUES ({customer}, {tenant}, NULL, 2, 0)"),
        38..48 => format!("UPDATE orders SET customer_id = {customer} WHERE id = {order}"),
        48..53 => format!(
            "UPDATE orders SET coupon = CASE WHEN coupon IS NULL THEN '{code}' END WHERE id = {order}"
        ),
        53..65 => format!("INSERT INTO orders (id, customer_id) VALUES ({order}, {customer})"),
        65..68 => format!("DELETE FROM orders WHERE id = {order}"),
        68..82 => format!("INSERT INTO items VALUES ({item}, {order}, {tenant}, 'p1')"),
        82..88 => {
            format!("UPDATE items SET order_id = {order}, tenant_id = {tenant} WHERE id = {item}")
        }
        88..91 => format!("UPDATE items SET id = {item} WHERE id = {order}"),
        91..96 => format!("UPDATE notes SET item_id = {item} WHERE id = {order}"),
        _ => format!("UPDATE orders SET n = 1 + coalesce(n, 0) WHERE customer_id = {customer}"),
    }
}

/// Compares each table with what the source's own SQL selects for the tenants that pass `filter`.
pub fn difference(pair: &Link<impl Store, impl Store>, filter: &str) -> Result<(), String> {
    let of_tenant = format!("tenant_id IN (SELECT id FROM tenants WHERE {filter})");
    let orders = format!(
        "customer_id IN (SELECT id FROM customers WHERE {of_tenant}) AND (coupon IS NULL OR coupon IN (SELECT code FROM coupons WHERE {of_tenant}))"
    );
    let items = format!(
        "order_id IN (SELECT id FROM orders WHERE {orders}) AND (sku IS NULL OR {of_tenant})"
    );
    let notes = format!("item_id IS NULL OR item_id IN (SELECT id FROM items WHERE {items})");
    pair.difference("countries", "id", "true")?;
    pair.difference("tenants", "id, region", filter)?;
    pair.difference("customers", "id, tenant_id, referrer_id", &of_tenant)?;
    pair.difference("coupons", "id, code, tenant_id", &of_tenant)?;
    pair.difference("products", "tenant_id, sku", &of_tenant)?;
    pair.difference("orders", "id, customer_id, coupon, n", &orders)?;
    pair.difference("items", "id, order_id, tenant_id, sku", &items)?;
    pair.difference("notes", "id, item_id", &notes)
}
