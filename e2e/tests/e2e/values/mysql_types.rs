//! Every MySQL and MariaDB type, through the initial copy and through the binlog, compared with the
//! source's own SELECT.

use fastrand::Rng;
use penstock_e2e::{Engine, Link, Store};

use crate::support::mysql_values::{Case, Cases, FLOAT, ROWS};
use crate::support::{AnyPair, MYSQL_ENGINES, TABLE_T, from_mysql};

fn assert_exact(from: Engine, to: Engine) {
    let pair: AnyPair =
        Link::join(from.source(), to.target(), "SET sql_mode = 'ALLOW_INVALID_DATES'", TABLE_T);
    let mut cases =
        Cases { columns: Vec::new(), random: Rng::with_seed(from as u64 * 3 + to as u64) };
    cases.numbers();
    cases.times();
    cases.strings(&pair.source);
    cases.engine_specific(from);
    cases.columns.retain(|case| to != Engine::Postgres || case.postgres.is_some());
    if to == Engine::Postgres {
        pair.target.run("SET timezone = 'UTC'");
    }

    // A value that makes its row be read again would hide the decoder's answers for the others.
    let (doubtful, others): (Vec<&Case>, Vec<&Case>) =
        cases.columns.iter().partition(|case| case.declared.contains('?'));
    let tables: Vec<&[&Case]> = others.chunks(30).chain([&doubtful[..]]).collect();
    let mut entries = Vec::new();
    for (table, cases) in tables.iter().enumerate() {
        let columns: String = cases
            .iter()
            .enumerate()
            .map(|(at, case)| format!(", c{at} {}", case.declared))
            .collect();
        pair.source.run(&format!("CREATE TABLE t{table} (id int PRIMARY KEY {columns})"));
        // As text, the document is shown exactly as it was printed.
        let documents =
            cases.iter().position(|case| case.declared == "json" && to == Engine::Postgres);
        let columns = documents
            .map_or(String::new(), |at| format!(", columns: [{{name: c{at}, type: text}}]"));
        entries.push(format!("{{name: t{table}{columns}}}"));
    }
    pair.set_spec(&format!("tables: [{}]", entries.join(", ")));

    for first_id in [0, 1000] {
        for (table, cases) in tables.iter().enumerate() {
            let row = |at: usize| {
                format!(
                    "({}, {})",
                    first_id + at,
                    Vec::from_iter(cases.iter().map(|case| &*case.values[at])).join(", ")
                )
            };
            pair.source.run(&format!(
                "INSERT IGNORE INTO t{table} VALUES {}",
                Vec::from_iter((0..ROWS).map(row)).join(", ")
            ));
        }
        pair.sync();
        pair.assert_verified();
    }
    for (table, cases) in tables.iter().enumerate() {
        for (at, case) in cases.iter().enumerate() {
            let shown = |store: &dyn Store| {
                let expression = if store.engine() == Engine::Postgres {
                    case.postgres.unwrap()
                } else {
                    case.mysql
                };
                store
                    .try_rows(&format!(
                        "SELECT {} FROM t{table} ORDER BY id",
                        expression.replace('$', &format!("c{at}"))
                    ))
                    .unwrap()
            };
            let (wanted, found) = (shown(&pair.source), shown(&pair.target));
            assert_eq!((wanted.len(), found.len()), (2 * ROWS, 2 * ROWS));
            for (row, (wanted, found)) in wanted.iter().zip(&found).enumerate() {
                let same_float =
                    case.mysql == FLOAT.mysql && wanted.parse::<f64>() == found.parse();
                let (path, value) = (["copied", "streamed"][row / ROWS], &case.values[row % ROWS]);
                assert!(
                    wanted == found || same_float,
                    "{:.60}, {path}: {value:.300} is {wanted:.300?}, and arrived as {found:.300?}",
                    case.declared
                );
            }
        }
    }
}

#[test]
fn mysql_to_postgres() {
    assert_exact(Engine::Mysql, Engine::Postgres);
}

#[test]
#[cfg_attr(not(feature = "every-pairing"), ignore = "`make matrix` runs it")]
fn mysql_to_mysql_and_mariadb() {
    MYSQL_ENGINES.into_iter().for_each(|to| assert_exact(Engine::Mysql, to));
}

#[test]
fn mariadb_to_postgres() {
    assert_exact(Engine::Mariadb, Engine::Postgres);
}

#[test]
#[cfg(feature = "every-pairing")]
fn mariadb_to_mysql_and_mariadb() {
    MYSQL_ENGINES.into_iter().for_each(|to| assert_exact(Engine::Mariadb, to));
}

#[test]
fn each_type_gets_the_postgresql_type_that_the_manual_says() {
    let mapping = [
        ("tinyint(1)", "2", "smallint", "2"),
        ("smallint unsigned", "65535", "integer", "65535"),
        ("int unsigned", "1", "bigint", "1"),
        ("bigint unsigned", "1", "numeric(20,0)", "1"),
        ("bit(1)", "1", "bit(1)", "1"),
        ("float", "0.1", "real", "0.1"),
        ("time", "'-100:00:00'", "interval", "-100:00:00"),
        ("datetime", "'2025-01-01'", "timestamp(0) without time zone", "2025-01-01 00:00:00"),
        ("timestamp(3)", "'2025-01-01'", "timestamp(3) with time zone", "2025-01-01 00:00:00+00"),
        ("char(3)", "'a '", "character varying(3)", "a"),
        ("text", "'a '", "text", "a "),
        ("set('a','b')", "3", "text", "a,b"),
        ("json", r#"'{"b": 15e-1, "a": null}'"#, "jsonb", r#"{"a": null, "b": 1.5}"#),
    ];
    let columns: String =
        mapping.iter().enumerate().map(|(at, row)| format!(", c{at} {}", row.0)).collect();
    let values = mapping.map(|row| row.1).join(", ");
    let pair = from_mysql(
        Engine::Mysql,
        &format!(
            "CREATE TABLE t (id int PRIMARY KEY {columns}); INSERT INTO t VALUES (1, {values})"
        ),
        TABLE_T,
    );
    pair.sync();
    let types = "SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum > 1 ORDER BY attnum";
    assert_eq!(pair.target.try_rows(types).unwrap(), mapping.map(|row| row.2));
    assert_eq!(
        pair.target.value("SET timezone = 'UTC'; TABLE t"),
        format!("1|{}", mapping.map(|row| row.3).join("|"))
    );
}

#[test]
#[cfg_attr(not(feature = "every-pairing"), ignore = "`make matrix` runs it")]
fn a_value_that_postgresql_lacks_stalls_without_being_shown_and_has_three_ways_out() {
    for (declared, value, wider) in [
        ("date", "'0000-00-00'", Some("text")),
        ("datetime", "'1987-02-31'", Some("text")),
        ("timestamp NULL", "'0000-00-00'", Some("text")),
        ("text", r"'1987\0'", None),
        ("json", r#"'["1987\\u0000"]'"#, Some("json")),
    ] {
        let schema = format!(
            "SET sql_mode = 'ALLOW_INVALID_DATES'; CREATE TABLE t (id int PRIMARY KEY, v {declared})"
        );
        let pair = from_mysql(Engine::Mysql, &schema, TABLE_T);
        pair.sync();
        pair.source.run(&format!("INSERT INTO t VALUES (1, {value})"));
        let stalled = pair
            .penstock("run")
            .finish()
            .expect(1, &["ValueDoesNotFit", "column v of", "onInvalid"]);
        assert!(
            !stalled.printed.contains("0000-00")
                && !stalled.printed.contains("1987-")
                && !stalled.printed.contains("1987\\")
        );
        pair.source.run("UPDATE t SET v = NULL");
        pair.sync();

        pair.source.run(&format!("INSERT INTO t VALUES (2, {value})"));
        pair.set_spec("tables: [{name: t, columns: [{name: v, onInvalid: SetNull}]}]");
        pair.sync();
        pair.assert_verified();
        assert_eq!(pair.target.value("TABLE t ORDER BY id"), "1|NULL 2|NULL");
        if let Some(wider) = wider {
            pair.set_spec(&format!(
                "tables: [{{name: t, target: u, columns: [{{name: v, type: {wider}}}]}}]"
            ));
            pair.sync();
            assert_eq!(pair.target.number("SELECT count(v) FROM u"), 1);
        }
    }
}

#[test]
fn chosen_postgresql_types_accept_the_values_that_fit() {
    let schema = "CREATE TABLE t (id char(36) PRIMARY KEY, flag tinyint(1), at time, doc text, mood enum('ok', 'odd'), n bigint unsigned);
                  INSERT INTO t VALUES (uuid(), 1, '24:00', '[1]', 'ok', 1), (uuid(), 2, '24:01', '[', 'odd', 9223372036854775808)";
    let chosen =
        [("flag", "boolean"), ("at", "time"), ("doc", "jsonb"), ("mood", "mood"), ("n", "bigint")];
    let chosen = chosen
        .map(|(name, to)| format!("{{name: {name}, type: {to}, onInvalid: SetNull}}"))
        .join(", ");
    let pair = from_mysql(
        Engine::Mariadb,
        schema,
        &format!("tables: [{{name: t, columns: [{{name: id, type: uuid}}, {chosen}]}}]"),
    );
    pair.target.run("CREATE TYPE mood AS ENUM ('ok')");
    pair.sync();
    pair.assert_verified();
    assert_eq!(
        pair.target.value("SELECT flag, at, doc, mood, n FROM t ORDER BY n"),
        "t|24:00:00|[1]|ok|1 NULL|NULL|NULL|NULL|NULL"
    );
}

#[test]
#[cfg_attr(not(feature = "every-pairing"), ignore = "`make matrix` runs it")]
fn a_copy_resumes_and_rows_are_found_again_on_every_kind_of_key() {
    let keys = [
        ("bigint unsigned", "18446744073709551615 - n"),
        ("decimal(30,2)", "1000000000000000000000000000 + n / 100"),
        ("float", "n / 7"),
        ("varbinary(9)", "concat(X'00ff', char(n), X'00')"),
        (
            "varchar(9) CHARACTER SET latin1 COLLATE latin1_german2_ci",
            "concat(elt(n % 4 + 1, 'ä', 'AF', 'ß', 'z'), n)",
        ),
        ("char(9)", "concat(elt(n % 3 + 1, '😀', 'a', 'B'), n)"),
        ("enum('z', 'a', 'm')", "n % 3 + 1"),
        ("set('z', 'a', 'm')", "n % 8"),
        ("bit(64)", "n << 58"),
        ("time(1)", "sec_to_time(n * 10000.5 - 200000)"),
        ("timestamp(6)", "from_unixtime(1 + n / 1000)"),
        ("year", "if(n = 1, 0, 1950 + n)"),
    ];
    for (from, to) in [(Engine::Mysql, Engine::Postgres), (Engine::Mariadb, Engine::Mariadb)] {
        let pair: AnyPair = Link::join(from.source(), to.target(), "", TABLE_T);
        let own = [
            ("uuid", "concat(lpad(n * 7 % 40, 8, 0), '-0000-1000-8000-', lpad(n, 12, 0))"),
            ("inet6", "concat(n, '::')"),
        ];
        let keys =
            Vec::from_iter(keys.iter().chain(own.iter().filter(|_| from == Engine::Mariadb)));
        for (at, (declared, value)) in keys.iter().enumerate() {
            pair.source.run(&format!(
                "CREATE TABLE t{at} (k {declared}, n int, v int, body text, PRIMARY KEY (k, n)); INSERT INTO t{at} SELECT {value}, n, 0, 'x' FROM {}",
                pair.source.series(1, 40)
            ));
        }
        let entries = Vec::from_iter(
            (0..keys.len()).map(|at| format!("{{name: t{at}, where: 'v < 5 AND k IS NOT NULL'}}")),
        );
        pair.set_spec(&format!(
            "tables: [{}], copy: {{chunkRows: 3, parallelism: 3}}",
            entries.join(", ")
        ));
        pair.sync();
        assert_eq!(
            pair.target
                .value("SELECT * FROM _penstock_tables")
                .matches(r#""rowsCopied":40,"#)
                .count(),
            keys.len()
        );
        pair.source.run("SET binlog_row_image = MINIMAL");
        for at in 0..keys.len() {
            pair.source.run(&format!("DELETE FROM t{at} WHERE n % 3 = 0; UPDATE t{at} SET body = n WHERE n % 3 = 1; UPDATE t{at} SET v = n % 7 WHERE n % 3 = 2"));
        }
        pair.sync();
        pair.assert_verified();
        for (at, key) in keys.iter().enumerate() {
            assert_eq!(
                pair.difference(&format!("t{at}"), "n, v, body", "v < 5"),
                Ok(()),
                "{}",
                key.0
            );
        }
    }
}
