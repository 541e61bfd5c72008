CREATE TABLE stores (id int AUTO_INCREMENT PRIMARY KEY, name varchar(40) NOT NULL, manager_id int, KEY by_name (name));
CREATE TABLE staff (
    id int AUTO_INCREMENT PRIMARY KEY,
    store_id int NOT NULL,
    name varchar(60) CHARACTER SET latin1 COLLATE latin1_bin NOT NULL,
    KEY by_name (name),
    CONSTRAINT works_at FOREIGN KEY (store_id) REFERENCES stores (id) ON UPDATE CASCADE
);
ALTER TABLE stores ADD CONSTRAINT managed_by FOREIGN KEY (manager_id) REFERENCES staff (id) ON DELETE SET NULL;

CREATE TABLE customers (
    id bigint unsigned AUTO_INCREMENT PRIMARY KEY,
    email varchar(200) NOT NULL COMMENT 'Used to sign in',
    last_name varchar(60) NOT NULL,
    phone varchar(20) NOT NULL DEFAULT '',
    card varchar(12),
    is_active tinyint(1) NOT NULL DEFAULT 1,
    tier enum('basic', 'gold') NOT NULL DEFAULT 'basic',
    preferences json,
    notes text DEFAULT ('it is new'),
    born year,
    channels set('mail', 'sms') NOT NULL DEFAULT 'mail',
    created_at datetime NOT NULL DEFAULT CURRENT_TIMESTAMP,
    updated_at timestamp(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6),
    UNIQUE KEY email (email),
    UNIQUE KEY by_card (card),
    KEY by_name (last_name, id DESC),
    KEY an_index_whose_name_is_as_long_as_a_name_may_be_on_this_server_ (phone(5)),
    KEY by_notes (notes(20)),
    FULLTEXT KEY words (notes)
) COMMENT 'Who buys, and who''s allowed to';

CREATE TABLE orders (
    id bigint AUTO_INCREMENT PRIMARY KEY,
    customer_id bigint unsigned NOT NULL,
    status varchar(10) NOT NULL DEFAULT 'new',
    total decimal(10, 2) NOT NULL DEFAULT 0,
    CONSTRAINT known_status CHECK (status IN ('new', 'paid')),
    CONSTRAINT total_is_positive CHECK (total >= 0),
    CONSTRAINT ordered_by FOREIGN KEY (customer_id) REFERENCES customers (id) ON DELETE CASCADE
);

CREATE TABLE order_lines (
    order_id bigint,
    line smallint,
    quantity smallint unsigned NOT NULL DEFAULT 1,
    price decimal(8, 2) NOT NULL,
    cost decimal(14, 2) AS (quantity * price) STORED,
    PRIMARY KEY (order_id, line),
    CONSTRAINT sells_something CHECK (quantity > 0),
    CONSTRAINT part_of FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE
);

CREATE TABLE visits (id int, year int, store_id int NOT NULL, PRIMARY KEY (id, year), KEY by_store (store_id))
    PARTITION BY RANGE (year) (PARTITION visits_2024 VALUES LESS THAN (2025), PARTITION visits_2025 VALUES LESS THAN (2026));

CREATE TABLE notices (body varchar(100) NOT NULL);
CREATE TABLE places (id int PRIMARY KEY, spot point NOT NULL, code binary(4), SPATIAL KEY nearby (spot));
INSERT INTO places VALUES (1, POINT(1, 2), 'ab');

CREATE VIEW gold_customers AS SELECT id, email FROM customers WHERE tier = 'gold';
