//! Realistic masks, renamed columns and expressions.

use penstock_e2e::{Engine, Link, Store, await_value};

use crate::support::{AnyPair, MASK_KEY, write_through_kills};

for_each_engine!([renames_and_expressions_follow_writes_and_edits,]);

#[test]
fn masks_look_real_and_are_the_same_in_the_copy_the_stream_and_every_engine() {
    let masks = "{name: email, mask: Email}, {name: first, mask: FirstName}, {name: last, mask: LastName}, \
                 {name: whole, mask: FullName}, {name: phone, mask: Phone}, {name: iban, mask: Scramble}";
    let spec = format!(
        "{MASK_KEY}, createTables: Complete, tables: [{{name: people, columns: [{masks}]}}, {{name: mails, columns: [{{name: sender, mask: Email}}]}}]"
    );
    let mut results = Vec::new();
    for (source, target) in [
        (Engine::Postgres, Engine::Postgres),
        (Engine::Mysql, Engine::Postgres),
        (Engine::Postgres, Engine::Mysql),
    ] {
        let pair = Link::join(
            source.source(),
            target.target(),
            "CREATE TABLE people (id int PRIMARY KEY, email varchar(50) UNIQUE, first varchar(10), last varchar(10),
                 whole text, phone char(14), iban varchar(22) UNIQUE);
             CREATE TABLE mails (id int PRIMARY KEY, sender varchar(50))",
            &spec,
        );
        let person = |id: &str| {
            format!(
                "{id}, concat('secret', {id}, '@corp.test'), concat('Secret', {id}), 'Secretson', concat('Mr Secret ', {id}), concat('+49 ', {id}), concat('SECRET-é ', 1000 + {id})"
            )
        };
        pair.source.run(&format!(
            "INSERT INTO people SELECT {} FROM {}",
            person("n"),
            pair.source.series(1, 300)
        ));
        pair.source.run("INSERT INTO people (id, email) VALUES (0, '')");
        write_through_kills(&pair, 3, 1, |random| {
            let id = random.u32(1..=300);
            format!(
                "DELETE FROM people WHERE id = {id}; INSERT INTO people SELECT {}",
                person(&id.to_string())
            )
        });
        pair.source.run("INSERT INTO mails SELECT id, email FROM people");
        pair.sync();
        pair.assert_verified();

        let everything = pair.target.value("SELECT concat_ws(',', email, first, last, whole, trim(phone), iban) FROM people ORDER BY id");
        assert!(
            !everything.to_lowercase().contains("secret") && !everything.contains("+49"),
            "{everything}"
        );
        let matches = pair.target.dialect("~", "REGEXP");
        let looks_real = format!(
            "email {matches} '^[a-z]+[.][a-z]+[.][a-z2-7]{{13}}@example[.]org$' AND first {matches} '^[A-Z][a-z]+$' AND whole {matches} '^[A-Z][a-z]+ [A-Z][a-z]+$'
             AND phone {matches} '^[2-9][0-9]{{2}}-555-01[0-9]{{2}} *$' AND iban {matches} '^[A-Z]{{6}}-. [0-9]{{4}}$'"
        );
        assert_eq!(
            pair.target.number(&format!("SELECT count(*) FROM people WHERE {looks_real}")),
            300
        );
        assert_eq!(
            pair.target.number(
                "SELECT count(*) FROM people JOIN mails ON sender = email AND mails.id = people.id"
            ),
            301
        );
        let duplicate = pair.target.try_rows("INSERT INTO people (id, email) VALUES (-1, '')");
        assert!(duplicate.unwrap_err().contains("uplicate"));
        results.push(everything);
    }
    assert!(results.iter().all(|result| *result == results[0]));
}

fn renames_and_expressions_follow_writes_and_edits(pair: AnyPair) {
    let (source, target) = (&pair.source, &pair.target);
    let (bytes, decoded) = source
        .dialect("bytea|convert_from(title, 'UTF8')", "varbinary(99)|CONVERT(title USING utf8mb4)")
        .split_once('|')
        .unwrap();
    source.run(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, title {bytes}, cents int NOT NULL, hidden int, CHECK (cents >= 0));
         CREATE INDEX by_cents ON t (cents);
         INSERT INTO t SELECT n, 'Zürich', n, n FROM {}",
        source.series(1, 50)
    ));
    let columns = format!(
        "{{name: id, target: page_id}}, {{name: cents, target: price}}, {{name: title, expression: \"{decoded}\"}}, {{name: total, expression: cents + hidden}}"
    );
    pair.set_spec(&format!("createTables: Complete, tables: [{{name: t, where: length(title) > 1, excludeColumns: [hidden], columns: [{columns}]}}]"));
    let difference = |price: &str| {
        let wanted = source.value(&format!(
            "SELECT id, {decoded}, cents, cents + hidden FROM t WHERE length(title) > 1 ORDER BY id"
        ));
        let found = target
            .try_rows(&format!("SELECT page_id, title, {price}, total FROM t ORDER BY 1"))?
            .join(" ");
        if wanted == found { Ok(()) } else { Err(format!("{wanted}\n{found}")) }
    };
    write_through_kills(&pair, 2, 2, |random| {
        let id = random.u32(1..60);
        match random.u32(..4) {
            0 => format!("UPDATE t SET hidden = hidden + 1 WHERE id = {id}"),
            1 => format!(
                "UPDATE t SET title = '{}' WHERE id = {id}",
                ["x", "東京"][random.usize(..2)]
            ),
            2 => format!("DELETE FROM t WHERE id = {id}"),
            _ => format!("INSERT INTO t VALUES ({id}, 'new', 1, NULL)"),
        }
    });
    let worker = pair.streaming();
    difference("price").unwrap();
    assert_eq!(target.columns("t"), "page_id price title total");
    assert!(target.try_rows("INSERT INTO t (page_id, price) VALUES (-1, -1)").is_err());

    source.run("ALTER TABLE t ADD extra int; UPDATE t SET cents = cents + 1");
    await_value("the new column", || {
        target.try_rows("SELECT extra FROM t").and_then(|_| difference("price"))
    });
    assert!(!worker.read_a_table(), "{}", worker.log());
    worker.terminate();

    pair.edit("target: price", "target: amount");
    pair.sync();
    difference("amount").unwrap();
    assert_eq!(target.columns("t"), "amount extra page_id title total");
    pair.assert_verified();
}

#[test]
fn renamed_columns_keep_their_constraints_their_views_and_their_change_log() {
    let pair = Link::join(
        Engine::Postgres.source(),
        Engine::Postgres.target(),
        "CREATE TABLE a (id int PRIMARY KEY, lower text CHECK (lower <> 'lower'));
         CREATE UNIQUE INDEX once ON a (lower(lower));
         CREATE TABLE b (id int PRIMARY KEY, a_id int REFERENCES a);
         INSERT INTO a VALUES (1, 'x'); INSERT INTO b VALUES (1, 1)",
        "createTables: Complete, changelog: {table: changes}, views: [{name: v, query: SELECT label FROM a JOIN b ON parent = key}],
         tables: [{name: a, columns: [{name: id, target: key}, {name: lower, target: label}, {name: twice, expression: id * 2}]},
                  {name: b, columns: [{name: a_id, target: parent}]}]",
    );
    pair.sync();
    pair.source.run("UPDATE a SET lower = 'y'");
    pair.edit("createTables", "cutover: true, cutoverQuietPeriod: 1ms, createTables");
    pair.sync();

    assert_eq!(pair.target.value("SELECT label FROM v"), "y");
    assert!(pair.target.holds(r#"EXISTS (SELECT FROM changes WHERE key::jsonb = '{"key": 1}' AND record::jsonb = '{"key": 1, "label": "y", "twice": 2}')"#));
    assert_eq!(
        pair.target.value("SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid IN ('a'::regclass, 'b'::regclass) AND contype IN ('c', 'f') ORDER BY 1"),
        "CHECK ((label <> 'lower'::text)) FOREIGN KEY (parent) REFERENCES a(key)"
    );
    assert!(
        pair.target.value("SELECT pg_get_indexdef('once'::regclass)").ends_with("(lower(label))")
    );
}
