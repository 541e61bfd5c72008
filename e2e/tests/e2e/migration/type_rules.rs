//! `spec.typeRules`.

use penstock_e2e::{Engine, Store};

use crate::support::from_mysql;

#[test]
fn a_rule_types_every_matching_column_unless_the_column_has_its_own_type() {
    let schema =
        "CREATE TABLE t (id int PRIMARY KEY, a tinyint(1), b tinyint(1), c tinyint, d datetime(3));
                  INSERT INTO t VALUES (1, 1, 7, 7, '2025-01-31 10:00:00')";
    let rules = "typeRules: [{source: 'tinyint(1)', target: boolean}, {source: DATETIME, target: timestamptz}, {source: money, target: text}]";
    let pair = from_mysql(
        Engine::Mysql,
        schema,
        &format!("tables: [{{name: t, columns: [{{name: b, type: integer}}]}}], {rules}"),
    );
    let types = || {
        pair.target.value("SELECT udt_name FROM information_schema.columns WHERE table_name = 't' ORDER BY ordinal_position")
    };
    pair.sync().expect(0, &["TypeRuleUnmatched: money in typeRules"]);
    assert_eq!(types(), "int4 bool int4 int2 timestamptz");
    assert!(pair.target.holds("a AND b = 7 AND d = '2025-01-31 10:00:00+00' FROM t"));

    pair.source.run("UPDATE t SET a = 2");
    pair.penstock("run --until-synced").finish().expect(1, &["ValueDoesNotFit", "column a"]);
    pair.edit("target: boolean", "target: smallint");
    pair.sync();
    assert_eq!(types(), "int4 int2 int4 int2 timestamptz");
    assert_eq!(pair.target.number("SELECT a FROM t"), 2);
}
