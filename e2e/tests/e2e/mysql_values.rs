//! Every MySQL and MariaDB type, through the copy and through the log, against the source's SELECT.

use fastrand::Rng;
use penstock_e2e::{Engine, Link, Store};

use crate::{Any, FLAVOURS, T, from_mysql};

const ROWS: usize = 150;

struct Case {
    declared: String,
    /// SQL for each row's value.
    values: Vec<String>,
    /// How each database prints it, with `$` for the column.
    mysql: &'static str,
    /// `None` if PostgreSQL cannot hold the values.
    postgres: Option<&'static str>,
}

struct Cases(Vec<Case>, Rng);

type Shown = (&'static str, Option<&'static str>);
const PLAIN: Shown = ("CAST($ AS CHAR)", Some("$"));
const NUMBER: Shown = ("$ + 0", Some("$"));
const FLOAT: Shown = ("CAST($ AS DOUBLE)", Some("$::float8"));
const BINARY: Shown = ("HEX($)", Some("upper(encode($, 'hex'))"));
const MYSQL_ONLY: Shown = ("HEX(CAST($ AS CHAR))", None);

impl Cases {
    /// `edges` have a semicolon between them, and random values follow.
    fn add(
        &mut self,
        declared: &str,
        (mysql, postgres): Shown,
        edges: &str,
        random: impl Fn(&mut Rng) -> String,
    ) {
        let edges = edges.split(';').chain(["NULL"]).map(String::from);
        let values =
            edges.chain(std::iter::repeat_with(|| random(&mut self.1))).take(ROWS).collect();
        self.0.push(Case { declared: declared.into(), values, mysql, postgres });
    }

    fn numbers(&mut self) {
        for (name, bits) in
            [("tinyint(1)", 8), ("smallint", 16), ("mediumint", 24), ("int", 32), ("bigint", 64)]
        {
            let half = 1i128 << (bits - 1);
            for (sign, low, high) in [("", -half, half - 1), ("unsigned zerofill", 0, 2 * half - 1)]
            {
                self.add(&format!("{name} {sign}"), NUMBER, &format!("{low};{high};0"), |r| {
                    r.i128(low..=high).to_string()
                });
            }
        }
        for (whole, scale) in [(1, 0), (0, 1), (9, 9), (10, 2), (35, 30), (65, 0), (0, 30), (17, 7)]
        {
            let nines = format!("0{}.{}", "9".repeat(whole), "9".repeat(scale));
            self.add(
                &format!("decimal({},{scale})", whole + scale),
                NUMBER,
                &format!("{nines};-{nines};0"),
                |r| {
                    let (sign, length) = (["", "-"][r.usize(..2)], r.usize(..=whole));
                    format!("{sign}0{}.{}", digits(r, length), digits(r, scale))
                },
            );
        }
        self.add("decimal(6,2) zerofill", NUMBER, "0;0.5", |r| digits(r, 2));
        self.add("float", FLOAT, "3.4028234e38;1.17549435e-38;0.1;1000000;0.00001", |r| {
            format!("{:e}", f64::from(f32::from_bits(r.u32(1 << 23..0x7f00_0000))))
        });
        self.add("float(7,2)", FLOAT, "99999.99;-0.01", |r| digits(r, 4));
        self.add("double", FLOAT, "1.7976931348623157e308;5e-324;1e15;-1e14", double);
        self.add("year", NUMBER, "0;1901;2155", |r| r.u32(1901..2156).to_string());
        for length in [1, 8, 9, 64] {
            let shown =
                ("BIN($ + 0)", Some("coalesce(nullif(ltrim($::text, '0'), ''), left($::text, 1))"));
            let all = u64::MAX >> (64 - length);
            self.add(&format!("bit({length})"), shown, &format!("0;{all}"), |r| {
                r.u64(..=all).to_string()
            });
        }
    }

    fn times(&mut self) {
        let day = |r: &mut Rng, years: std::ops::Range<u32>| {
            format!("{:04}-{}-{}", r.u32(years), r.u32(1..13), r.u32(1..29))
        };
        self.add("date", PLAIN, "'0001-01-01';'9999-12-31';'2024-02-29'", |r| {
            format!("'{}'", day(r, 1..10_000))
        });
        for declared in ["date", "datetime(2)"] {
            self.add(
                declared,
                MYSQL_ONLY,
                "'0000-00-00';'2025-00-10';'2025-02-31';'0000-01-01'",
                |r| format!("'{}'", day(r, 0..3)),
            );
        }
        self.add("timestamp(1) NULL", MYSQL_ONLY, "'0000-00-00'", |_| "NULL".into());
        for n in 0..=6 {
            let clock = move |r: &mut Rng, hours| {
                format!("{}:{}:{}.{}0", r.u32(..hours), r.u32(..60), r.u32(..60), digits(r, n))
            };
            let (least, most) = (&"000001"[6 - n..], &"999999"[..n]);
            let seconds = (
                "CAST(TIME_TO_SEC(TIME_FORMAT($, '%H:%i:%s')) + IF($ < 0, -1, 1) * ABS(MICROSECOND($)) * 0.000001 AS DECIMAL(20,6))",
                Some("extract(epoch FROM $)"),
            );
            let edges = format!(
                "'838:59:59';'-838:59:59';'00:00:00';'-00:00:01.{least}0';'-00:00:00.{most}0';'24:00:00'"
            );
            self.add(&format!("time({n})"), seconds, &edges, |r| {
                format!("'{}{}'", ["", "-"][r.usize(..2)], clock(r, 838))
            });
            let shown = (
                "DATE_FORMAT($, '%Y-%m-%d %H:%i:%s.%f')",
                Some("to_char($, 'YYYY-MM-DD HH24:MI:SS.US')"),
            );
            let edges = format!("'0001-01-01';'9999-12-31 23:59:59.{most}0'");
            self.add(&format!("datetime({n})"), shown, &edges, |r| {
                format!("'{} {}'", day(r, 1..10_000), clock(r, 24))
            });
            let edges = format!("'1970-01-01 00:00:01';'2038-01-19 03:14:07.{most}0'");
            self.add(&format!("timestamp({n}) NULL"), shown, &edges, |r| {
                format!("'{} {}'", day(r, 1971..2038), clock(r, 24))
            });
        }
    }

    fn strings(&mut self, source: &dyn Store) {
        for charset in ["utf8mb4", "utf8mb3", "ucs2", "utf16", "utf16le", "utf32", "latin1"] {
            for declared in
                ["char(9)", "char(100)", "varchar(9)", "varchar(300)", "tinytext", "mediumtext"]
            {
                self.add(
                    &format!("{declared} CHARACTER SET {charset}"),
                    PLAIN,
                    r"'';' a  ';'\\N'",
                    text,
                );
            }
        }
        let one_byte = "SELECT character_set_name FROM information_schema.character_sets WHERE maxlen = 1 AND character_set_name <> 'binary'";
        for charset in source.try_rows(one_byte).unwrap() {
            let all: String = (1..=255).map(|byte| format!("{byte:02x}")).collect();
            let edge = format!("CONVERT(X'{all}' USING {charset})");
            self.add(&format!("text CHARACTER SET {charset}"), PLAIN, &edge, |_| "'plain'".into());
        }
        self.add("longtext", PLAIN, "repeat('é', 70000)", text);
        self.add("varchar(5)", MYSQL_ONLY, r"'a\0b'", text);
        for declared in [
            "binary(9)",
            "binary(255)",
            "varbinary(9)",
            "varbinary(300)",
            "tinyblob",
            "blob",
            "mediumblob",
            "longblob",
        ] {
            self.add(declared, BINARY, "'';X'00';X'ff2000'", |r| format!("X'{}'", bytes(r, 9)));
        }
        self.add(r"enum('a''b', 'x\\y', 'n\nl', '2', 'é,', '')", PLAIN, "1", |r| {
            r.u32(1..7).to_string()
        });
        self.add("enum('😀', '?', 'plain') CHARACTER SET utf8mb4", PLAIN, "1", |r| {
            r.u32(1..4).to_string()
        });
        self.add("enum('a') CHARACTER SET latin1", PLAIN, "1", |_| "'a'".into());
        let labels = |count| Vec::from_iter((0..count).map(|at| format!("'l{at}'"))).join(",");
        self.add(&format!("enum({})", labels(300)), PLAIN, "300", |r| r.u32(1..301).to_string());
        self.add(&format!("set({})", labels(9)), PLAIN, "0", |r| r.u32(..512).to_string());
        self.add(&format!("set({})", labels(64)), PLAIN, "'l63'", |r| r.i64(0..).to_string());
        self.add("geometry", BINARY, "ST_GeomFromText('LINESTRING(0 0, 1 1)', 4326)", |r| {
            format!("POINT({}, 0.1)", r.u32(..))
        });
        self.add(
            "geometrycollection",
            BINARY,
            "ST_GeomFromText('GEOMETRYCOLLECTION(POINT(1 2))')",
            |_| "NULL".into(),
        );
        self.add("varchar(9) CHARACTER SET latin1", PLAIN, "'€ after'", text);
    }

    fn of_one_flavour(&mut self, engine: Engine) {
        if engine == Engine::Mysql {
            let large =
                "JSON_OBJECT('k', repeat('x', 70000), 'n', 70000, 's', JSON_ARRAY(-5, true))";
            let edges = format!(
                "'null';'[]';'{{}}';'\"a\"';{large};JSON_ARRAY(1e15, 1e14, 1e-15, 1e-16, -0e0, 1234567890123456.5e0)"
            );
            return self.add("json", PLAIN, &edges, |r| format!("JSON_ARRAY({})", json(r, 3)));
        }
        let uuid = |r: &mut Rng| {
            format!("'{:08x}-0000-{}111-8222-{:010x}00'", r.u32(..), r.u32(1..8), r.u64(..1 << 40))
        };
        self.add(
            "uuid",
            PLAIN,
            "'00000000-0000-0000-0000-000000000000';'ffffffff-ffff-ffff-ffff-ffffffffffff'",
            uuid,
        );
        self.add("inet4", PLAIN, "'0.0.0.0';'10.0.0.0'", |r| {
            format!("'1.{}.0.{}'", r.u8(..), r.u8(..))
        });
        self.add("inet6", PLAIN, "'::';'::1';'::1.2.3.4';'::ffff:1.2.3.4';'1::'", |r| {
            format!("'{}'", [(); 8].map(|()| ["0", "0", "ffff", "a0"][r.usize(..4)]).join(":"))
        });
        self.add("json", PLAIN, "'[1.10,  2]'", |r| format!("JSON_ARRAY({})", text(r)));
    }
}

fn digits(random: &mut Rng, count: usize) -> String {
    (0..count).map(|_| random.digit(10)).collect()
}

fn bytes(random: &mut Rng, most: usize) -> String {
    (0..random.usize(..=most)).map(|_| format!("{:02x}", random.u8(..) * random.u8(..2))).collect()
}

fn double(random: &mut Rng) -> String {
    match random.bool() {
        true => format!("{:e}", f64::from_bits(random.u64(..0x7ff0 << 48))),
        false => format!("-{}e{}", random.u64(..) >> random.u32(..64), random.i32(-35..5)),
    }
}

fn text(random: &mut Rng) -> String {
    let parts = [
        "a", " ", "é", "€", "語", "😀", r"\\", r"\'", "\"", r"\n", r"\t", r"\b", "\u{1}", "\u{7f}",
        "/",
    ];
    format!(
        "'{}'",
        String::from_iter((0..random.usize(..6)).map(|_| parts[random.usize(..parts.len())]))
    )
}

fn json(r: &mut Rng, depth: u32) -> String {
    match r.u32(..if depth == 0 { 9 } else { 15 }) {
        0 => ["NULL", "true", "false", "18446744073709551615", "CAST(7 AS UNSIGNED)"][r.usize(..5)]
            .into(),
        1 => (r.i64(..) >> r.u32(..64)).to_string(),
        2 | 3 => double(r),
        4 => text(r),
        5 => format!("CAST(-{}.{} AS DECIMAL(40,12))", r.u64(..) >> r.u32(..64), digits(r, 12)),
        6 => format!(
            "CAST('2025-01-31 10:00:0{}.{}' AS {})",
            r.u32(..10),
            digits(r, 3),
            ["DATE", "DATETIME(3)"][r.usize(..2)]
        ),
        7 => format!("CAST('-{}:00:01.5' AS TIME(1))", r.u32(..800)),
        8 => format!("X'{}'", bytes(r, 130)),
        9..12 => format!("JSON_ARRAY({}, {})", json(r, depth - 1), json(r, depth - 1)),
        _ => format!(
            "JSON_OBJECT({}, {}, {}, {})",
            text(r),
            json(r, depth - 1),
            text(r),
            json(r, depth - 1)
        ),
    }
}

fn assert_exact(from: Engine, to: Engine) {
    let pair: Any =
        Link::join(from.source(), to.target(), "SET sql_mode = 'ALLOW_INVALID_DATES'", T);
    let mut cases = Cases(Vec::new(), Rng::with_seed(from as u64 * 3 + to as u64));
    cases.numbers();
    cases.times();
    cases.strings(&pair.source);
    cases.of_one_flavour(from);
    cases.0.retain(|case| to != Engine::Postgres || case.postgres.is_some());
    if to == Engine::Postgres {
        pair.target.run("SET timezone = 'UTC'");
    }

    // A value that makes its row be read again would hide the decoder's answers for the others.
    let (doubtful, others): (Vec<&Case>, Vec<&Case>) =
        cases.0.iter().partition(|case| case.declared.contains('?'));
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
                let same_float = case.mysql == FLOAT.0 && wanted.parse::<f64>() == found.parse();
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
fn mysql_to_mysql_and_mariadb() {
    FLAVOURS.into_iter().for_each(|to| assert_exact(Engine::Mysql, to));
}

#[test]
fn mariadb_to_postgres() {
    assert_exact(Engine::Mariadb, Engine::Postgres);
}

#[test]
fn mariadb_to_mysql_and_mariadb() {
    FLAVOURS.into_iter().for_each(|to| assert_exact(Engine::Mariadb, to));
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
        ("json", r#"'{"b": 1e2, "a": null}'"#, "jsonb", r#"{"a": null, "b": 100.0}"#),
    ];
    let columns: String =
        mapping.iter().enumerate().map(|(at, row)| format!(", c{at} {}", row.0)).collect();
    let values = mapping.map(|row| row.1).join(", ");
    let pair = from_mysql(
        Engine::Mysql,
        &format!(
            "CREATE TABLE t (id int PRIMARY KEY {columns}); INSERT INTO t VALUES (1, {values})"
        ),
        T,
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
        let pair = from_mysql(Engine::Mysql, &schema, T);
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
fn chosen_postgresql_types_take_what_they_can_keep() {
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
        let pair: Any = Link::join(from.source(), to.target(), "", T);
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
