//! What a migration does not carry, and how `schema`, `check` and the cutover say so.

use penstock_e2e::{Engine, Link, Pair, Store};

use super::shop;
use crate::support::{MASK_KEY, from_mysql};

const MIGRATE: &str = "createTables: Complete, cutoverQuietPeriod: 100ms, cutover: true";

const FAMILY: &str = "
    CREATE TABLE parents (id int PRIMARY KEY, region text NOT NULL);
    CREATE TABLE children (id int PRIMARY KEY, parent_id int NOT NULL REFERENCES parents, age int DEFAULT 1 CHECK (age > 0));
    CREATE INDEX by_parent ON children (parent_id);
    INSERT INTO parents VALUES (1, 'eu'), (2, 'us'); INSERT INTO children VALUES (1, 1, 5), (2, 2, 6)";

#[test]
fn the_printed_schema_runs_and_lists_what_check_lists() {
    let pair = from_mysql(
        Engine::Mysql,
        "",
        "tables: [{name: '*'}], createTables: Complete, cutover: false",
    );
    shop::create(&pair.source);
    let listed = [
        "index words of",
        "index nearby of",
        "partitioning of",
        "gold_customers: views are not carried",
        "any triggers, routines and events that the source's user may not see",
    ];
    let script = pair.penstock("schema").finish().expect(0, &listed).printed;
    pair.penstock("check").finish().expect(0, &listed);
    assert!(pair.target.holds("to_regclass('customers') IS NULL"));

    for statement in script.lines().filter(|line| !line.starts_with("--")) {
        pair.target.run(statement);
    }
    let types = "SELECT format_type(atttypid, NULL) FROM pg_attribute WHERE attrelid = 'customers'::regclass
                 AND attname IN ('id', 'is_active', 'tier', 'preferences') ORDER BY attnum";
    assert_eq!(pair.target.value(types), "bigint boolean customers_tier_enum jsonb");
    assert_eq!(
        pair.target
            .number("SELECT count(*) FROM pg_constraint WHERE contype = 'f' AND convalidated"),
        4
    );
    assert_eq!(
        pair.target.number("SELECT count(*) FROM pg_indexes WHERE indexname LIKE '%by\\_name'"),
        3
    );
    assert!(!pair.penstock("check").finish().printed.contains("TargetLacks"));
}

#[test]
fn a_constraint_that_the_spec_would_break_is_left_out_and_reported() {
    let tables = "{name: parents, where: \"region = 'eu'\"}, {name: children, columns: [{name: age, mask: Nullify}]},
                  {name: cards, excludeColumns: [pin], columns: [{name: holder, mask: Redact}, {name: fee, type: smallint, onInvalid: SetNull}]}";
    let pair = Pair::new(FAMILY, &format!("tables: [{tables}], {MIGRATE}, {MASK_KEY}"));
    pair.source.run(
        "CREATE TABLE cards (id int PRIMARY KEY, holder text NOT NULL UNIQUE, fee int NOT NULL, pin int DEFAULT 4711, CHECK (pin <> id));
         INSERT INTO cards VALUES (1, 'a', 1), (2, 'b', 99999)",
    );
    let finished = pair.start().finish().expect(
        0,
        &[
            "foreign key children_parent_id_fkey of public.children: the filter of public.parents may leave out rows",
            "check children_age_check of public.children: column age is masked",
            "index cards_holder_key of public.cards: column holder is masked",
            "check cards_check of public.cards: it uses column pin, which is not replicated",
            "NOT NULL of column fee of public.cards: onInvalid may set column fee to NULL",
        ],
    );
    assert!(!finished.printed.contains("4711"));
    assert_eq!(pair.target.value("TABLE cards ORDER BY id"), "1|[redacted]|1 2|[redacted]|NULL");
    assert_eq!(pair.target.value("TABLE children ORDER BY id"), "1|1|NULL 2|2|NULL");
    assert!(pair.target.holds("to_regclass('by_parent') IS NOT NULL"));
    assert!(pair.target.try_rows("INSERT INTO cards VALUES (3, NULL, 1)").is_err());
}

#[test]
fn a_users_own_schema_is_not_changed_and_is_told_what_it_lacks() {
    let own = "CREATE TABLE parents (id int PRIMARY KEY, region text NOT NULL);
               CREATE TABLE children (id int PRIMARY KEY, parent_id int, age int, CONSTRAINT mine FOREIGN KEY (parent_id) REFERENCES parents (id))";
    let tables = "tables: [{name: parents, where: \"region = 'eu'\"}, {name: children}]";
    let pair = Link::join(
        Engine::Postgres.source(),
        Engine::Mysql.target(),
        FAMILY,
        &format!("{tables}, {MIGRATE}"),
    );
    pair.target.run(&own.replace("region text", "region longtext"));
    let before = shop::catalog(&pair.target);
    let said = [
        "children: it lacks what the source table has: NOT NULL (parent_id); default (age); check (children_age_check)",
        "OrphansPossible: foreign key mine of target table",
    ];
    pair.penstock("check").finish().expect(0, &said);
    pair.penstock("schema").finish().expect(0, &["-- ALTER TABLE", "CHECK ((`age` > 0))"]);
    pair.start().finish().expect(0, &said);
    assert_eq!(shop::catalog(&pair.target), before);
}

#[test]
fn an_index_that_the_target_refuses_and_a_key_with_orphans_are_reported() {
    // Only the source tells these two names apart.
    let schema = "CREATE TABLE parents (id int PRIMARY KEY, name varchar(9) COLLATE utf8mb4_general_ci, UNIQUE KEY one (name));
                  CREATE TABLE children (id int PRIMARY KEY, parent_id int, CONSTRAINT belongs FOREIGN KEY (parent_id) REFERENCES parents (id));
                  INSERT INTO parents VALUES (1, 'Maße'), (2, 'Masse');
                  SET foreign_key_checks = 0; INSERT INTO children VALUES (1, 1), (2, 404)";
    let pair = from_mysql(Engine::Mysql, schema, &format!("tables: [{{name: '*'}}], {MIGRATE}"));
    let said = [
        "index one of",
        "the target refused it",
        "ConstraintNotValid: foreign key belongs of target table public.children",
    ];
    let finished = pair.start().finish().expect(1, &said);
    assert!(!finished.printed.contains("Masse"));
    assert!(
        pair.target.holds("count(*) = 2 FROM parents")
            && pair.target.holds("to_regclass('parents_one') IS NULL")
    );
    assert!(pair.target.try_rows("INSERT INTO children VALUES (3, 405)").is_err());

    pair.target.run("DELETE FROM children WHERE id = 2");
    pair.start().finish().expect(0, &["The cutover is complete"]);
    assert!(pair.target.holds("convalidated FROM pg_constraint WHERE conname = 'belongs'"));
}

#[test]
fn only_the_pipelines_own_objects_are_dropped_and_a_moved_partition_keeps_its_rows() {
    let schema = "CREATE TABLE t (id int PRIMARY KEY, a int, b int, twice int GENERATED ALWAYS AS (a * 2) STORED) PARTITION BY RANGE (id);
                  CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10); CREATE TABLE rest PARTITION OF t DEFAULT;
                  CREATE INDEX by_a ON t (a); INSERT INTO t VALUES (1, 1, 1), (20, 2, 2)";
    let pair = Pair::new(schema, "tables: [{name: t}], createTables: Complete");
    pair.sync();
    pair.target.run("CREATE INDEX mine ON t (b)");
    pair.source.run("DROP INDEX by_a; ALTER TABLE low RENAME TO lowest; ALTER TABLE t ALTER twice DROP EXPRESSION; UPDATE t SET twice = 7");
    pair.sync();
    pair.assert_equal(
        "SELECT id, a, twice, tableoid::regclass FROM t",
        "SELECT id, a, twice, tableoid::regclass FROM t",
    );
    assert_eq!(
        pair.target.value("SELECT indexname FROM pg_indexes WHERE tablename = 't' ORDER BY 1"),
        "mine t_pkey"
    );
}
