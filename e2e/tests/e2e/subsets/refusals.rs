//! Specs that cannot work, each refused with its cause.

use penstock_e2e::Store;

use crate::support::{AnyPair, MASK_KEY};

for_each_engine!([each_mistake_is_named,]);

fn each_mistake_is_named(pair: AnyPair) {
    pair.source.run(
        "CREATE TABLE t (id int PRIMARY KEY, n int, short varchar(9), day date);
         CREATE TABLE u (id int PRIMARY KEY, t_id int, label varchar(9));
         CREATE TABLE keyless (t_id int, FOREIGN KEY (t_id) REFERENCES t (id))",
    );
    pair.source.log_whole_rows("keyless");
    let following = |entry: &str| {
        format!("followForeignKeys: true, tables: [{{name: t, where: n > 0}}, {entry}]")
    };
    let referring = |reference: &str| following(&format!("{{name: u, references: [{reference}]}}"));
    let of_t = |fields: &str| format!("{MASK_KEY}, tables: [{{name: t, {fields}}}]");
    let column = |fields: &str| of_t(&format!("columns: [{{{fields}}}]"));
    let chance = pair.source.dialect("random()", "rand()");

    for (spec, said) in [
        (referring("{columns: [t_id], table: nowhere}"), ["InvalidSpec", "replicates no table"]),
        (
            referring("{columns: [nothing], table: t}"),
            ["ColumnNotFound", "references lists the column"],
        ),
        (referring("{columns: [id, t_id], table: t}"), ["InvalidSpec", "it lists 2 columns"]),
        (referring("{columns: [label], table: t}"), ["InvalidSpec", "cannot hold the key's id"]),
        (
            of_t("references: [{columns: [n], table: t}]"),
            ["InvalidSpec", "Set followForeignKeys: true"],
        ),
        (following("{name: keyless}"), ["Unsupported", "without a key cannot have a reference"]),
        (
            of_t("window: {column: n, last: 1d}"),
            ["InvalidSpec", "a window needs a date or a timestamp"],
        ),
        (of_t("window: {column: never, last: 1d}"), ["ColumnNotFound", "window names the column"]),
        (
            of_t("window: {column: day, last: 1d}, excludeColumns: [day]"),
            ["InvalidSpec", "the window needs the column on the target"],
        ),
        (
            of_t("window: {column: day, last: 1d}, columns: [{name: day, type: text}]"),
            ["TargetIncompatible", "a date or a timestamp on the target too"],
        ),
        (
            of_t("scope: {column: n, value: 1}}, {name: t, scope: {column: n, value: 2}, columns: [{name: n, target: other}]"),
            ["TargetConflict", "two entries"],
        ),
        (
            of_t("window: {column: day, last: 1d}, where: 'n > 0) OR (true'"),
            ["InvalidFilter", "closes a parenthesis"],
        ),
        (
            of_t("scope: {column: n, value: eu}"),
            ["InvalidSpec", "cannot store the scope's value eu"],
        ),
        (of_t("scope: {column: shard, value: \"a' OR 'b\"}"), ["InvalidSpec", "not allowed"]),
        (
            of_t("scope: {column: shard, value: 1}, target: log, history: {}"),
            ["Unsupported", "a history cannot have a scope"],
        ),
        (
            of_t(
                "scope: {column: s, value: 1}}, {name: u, target: t, scope: {column: s, value: '1'}",
            ),
            ["TargetConflict", "two entries"],
        ),
        (of_t("scope: {column: N, value: 1}"), ["ColumnNotFound", "is spelled n"]),
        (column("name: Short, expression: \"'hidden'\""), ["ColumnNotFound", "is spelled short"]),
        (
            following("{name: t, target: all_t}, {name: u, references: [{columns: [t_id], table: t}]}"),
            ["InvalidSpec", "several entries"],
        ),
        (
            "tables: [{name: u, scope: {column: t_id, value: 1}}, {name: t, scope: {column: t_id, value: 1}, window: {column: day, last: 1d}}]".into(),
            ["InvalidSpec", "the rows of every tenant"],
        ),
        (column("name: n, mask: Email"), ["InvalidSpec", "mask Email needs a text column"]),
        (column("name: short, mask: Email"), ["InvalidSpec", "type: varchar(42)"]),
        (column("name: n, target: short"), ["InvalidSpec", "another column is called short"]),
        (column("name: id, expression: id + 1"), ["InvalidSpec", "cannot have an expression"]),
        (
            column(&format!("name: x, expression: {chance}")),
            ["UnstableFilter", "expression of column x"],
        ),
        (column("name: x, expression: current_date"), ["UnstableFilter", "expression of column x"]),
        (
            column("name: x, expression: 'n) + (1'"),
            ["InvalidFilter", "the expression closes a parenthesis"],
        ),
        (column("name: x, expression: 'n, 1'"), ["InvalidFilter", "expression of column x"]),
        (column("name: x, expression: sum(n)"), ["Filter", "expression of column x"]),
    ] {
        pair.set_spec(&spec);
        pair.penstock("check").finish().expect(1, &said);
    }

    pair.set_spec(&column("name: short, mask: Email, type: varchar(42)"));
    pair.edit("stringData: {", "stringData: {short: guessable, ");
    pair.edit(MASK_KEY, "maskKeySecretRef: {name: db, key: short}");
    pair.penstock("check").finish().expect(0, &["ShortMaskKey"]);
}
