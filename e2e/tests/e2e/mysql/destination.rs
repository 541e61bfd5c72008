//! MySQL and MariaDB as the target of a PostgreSQL source. Every test runs against both.

use penstock_e2e::{Engine, Link, MysqlDatabase, MysqlServer, SIGNED, Store, certificate};

use crate::support::{LARGE_TEXT, MYSQL_ENGINES, TABLE_T};

type ToMysql<'a> = Link<Box<dyn Store>, MysqlDatabase<'a>>;

fn pair<'a>(server: &'a MysqlServer, schema: &str, spec: &str) -> ToMysql<'a> {
    Link::join(Engine::Postgres.source(), MysqlDatabase::target(server), schema, spec)
}

fn pairs(schema: &str, spec: &str) -> impl Iterator<Item = ToMysql<'static>> {
    MYSQL_ENGINES.into_iter().map(|engine| pair(MysqlServer::shared_target(engine), schema, spec))
}

/// The source's type and value, the type that is created, and how the target prints the value.
const MAPPING: &[(&str, &str, &str, &str)] = &[
    ("bool", "t", "tinyint", "1"),
    ("int2", "-32768", "smallint", "-32768"),
    ("int4", "2147483647", "int", "2147483647"),
    ("int8", "-9223372036854775807", "bigint", "-9223372036854775807"),
    ("float4", "3.4028235e38", "float", "3.4028234663852886e38"),
    ("float4", "7.038531e-26", "float", "7.038530691851209e-26"),
    ("float8", "0.30000000000000004", "double", "0.30000000000000004"),
    (
        "numeric(40,20)",
        "-12345678901234567890.00000000000000000001",
        "decimal",
        "-12345678901234567890.00000000000000000001",
    ),
    ("numeric(3,-2)", "12300", "decimal", "12300"),
    ("numeric", "NaN", "longtext", "NaN"),
    ("numeric(70,0)", "1", "longtext", "1"),
    ("text", "a\tb\nc\\N \\ é😀'\" ", "longtext", "a\tb\nc\\N \\ é😀'\" "),
    ("text", "NULL", "longtext", "NULL"),
    ("varchar(3)", "😀😀 ", "varchar", "😀😀 "),
    ("char(3)", "a", "varchar", "a  "),
    ("bytea", "\\x00ff5c09", "longblob", "00FF5C09"),
    ("bytea", "\\x", "longblob", ""),
    (
        "bit(64)",
        "1000000000000000000000000000000000000000000000000000000000000001",
        "bit",
        "8000000000000001",
    ),
    ("date", "0001-01-01", "date", "0001-01-01"),
    ("time(1)", "24:00:00", "time", "24:00:00.0"),
    ("timestamp", "9999-12-31 23:59:59.999999", "datetime", "9999-12-31 23:59:59.999999"),
    ("timestamptz(0)", "2025-01-01 00:00:00+02", "datetime", "2024-12-31 22:00:00"),
    ("interval", "1 mon -1 day", "longtext", "1 mon -1 days"),
    (
        "uuid",
        "ffffffff-0000-ffff-ffff-ffffffffffff",
        "char",
        "ffffffff-0000-ffff-ffff-ffffffffffff",
    ),
    (
        "jsonb",
        "[12345678901234567890123456789.10]",
        "longtext",
        "[12345678901234567890123456789.10]",
    ),
    ("mood", "😀", "varchar", "😀"),
    ("int4[]", "[0:1]={1,NULL}", "longtext", "[0:1]={1,NULL}"),
    ("point", "(0.1,2)", "longtext", "(0.1,2)"),
];

#[test]
fn each_source_type_gets_a_target_type_that_stores_its_values_exactly() {
    let columns: String =
        MAPPING.iter().enumerate().map(|(at, row)| format!(", c{at} {}", row.0)).collect();
    let values: String = MAPPING.iter().map(|row| format!(", $v${}$v$", row.1)).collect();
    let insert = |from, to| {
        format!(
            "INSERT INTO t SELECT n {values} FROM generate_series({from}, {to}) AS n; INSERT INTO t VALUES (-{to})"
        )
    };
    for pair in pairs(
        &format!(
            "CREATE TYPE mood AS ENUM ('😀'); CREATE TABLE t (id int PRIMARY KEY {columns}); {}",
            insert(1, 300)
        ),
        TABLE_T,
    ) {
        pair.sync();
        pair.source.run(&insert(301, 303));
        pair.sync();
        pair.assert_verified();
        for (at, (source_type, _, created, printed)) in MAPPING.iter().enumerate() {
            let shown = match *created {
                "longblob" | "bit" => format!("HEX(c{at})"),
                "float" => format!("CAST(c{at} AS DOUBLE)"),
                _ => format!("c{at}"),
            };
            let found = pair.target.value(&format!(
                "SELECT {shown}, COUNT(c{at}), COUNT(*) FROM t GROUP BY 1, c{at} IS NULL ORDER BY 2"
            ));
            assert_eq!(found, format!("NULL|0|2 {printed}|303|303"), "{source_type}");
            let catalog = format!(
                "information_schema.columns WHERE table_schema = DATABASE() AND column_name = 'c{at}'"
            );
            assert_eq!(pair.target.value(&format!("SELECT data_type FROM {catalog}")), *created);
        }
    }
}

#[test]
fn keys_of_every_kind_stay_distinct_and_are_found_again() {
    let keys = [
        ("text", "'a'", "'A'", "'a '"),
        ("int8", "9007199254740992", "9007199254740993", "0"),
        ("numeric(30,2)", "1e27", "1e27 + 0.01", "-0.5"),
        ("float4", "0.1", "'NaN'", "1e-30"),
        ("bytea", r"'\x'", r"'\x00'", r"'\xff'"),
        (
            "timestamptz",
            "'2025-01-10 00:00:10+00'",
            "'2025-01-10 00:00:10.5+00'",
            "'2025-01-10 00:00:10.000001+00'",
        ),
        ("time", "'00:00'", "'24:00'", "'10:00:00.25'"),
        ("bit(3)", "'000'", "'001'", "'100'"),
        ("uuid", "md5('1')::uuid", "md5('2')::uuid", "md5('3')::uuid"),
    ];
    let tables = keys.iter().enumerate().map(|(at, (key, a, b, c))| {
        format!(
            "CREATE TABLE t{at} (k {key}, b bool, d date, n int, body text, PRIMARY KEY (k, b, d));
             INSERT INTO t{at} VALUES ({a}, true, '2025-01-10', 1, {LARGE_TEXT}), ({b}, true, '2025-01-10', 2, {LARGE_TEXT}), ({c}, true, '2025-01-10', 3, {LARGE_TEXT});"
        )
    });
    let entries: Vec<String> = (0..keys.len()).map(|at| format!("{{name: t{at}}}")).collect();
    for pair in pairs(&tables.collect::<String>(), &format!("tables: [{}]", entries.join(", "))) {
        pair.sync();
        pair.assert_verified();
        for at in 0..keys.len() {
            // A row that was not found would be read again, and lose this mark.
            pair.target.run(&format!("UPDATE t{at} SET body = 'kept'"));
            pair.source.run(&format!("DELETE FROM t{at} WHERE n = 1; UPDATE t{at} SET n = n * 10"));
        }
        pair.sync();
        for (at, key) in keys.iter().enumerate() {
            assert_eq!(
                pair.target.value(&format!("SELECT n, LEFT(body, 9) FROM t{at} ORDER BY n")),
                "20|kept 30|kept",
                "{}",
                key.0
            );
        }
    }
}

#[test]
fn a_value_that_does_not_fit_the_target_stalls_without_being_shown_and_is_not_lost() {
    for (column, value) in [
        ("float8", "NaN"),
        ("numeric(5,2)", "NaN"),
        ("date", "0044-03-15 BC"),
        ("timestamp", "infinity"),
        ("date", "12025-01-01"),
    ] {
        for pair in pairs(
            &format!(
                "CREATE TABLE t (id int PRIMARY KEY, v {column}); INSERT INTO t VALUES (1, '{value}')"
            ),
            TABLE_T,
        ) {
            let stalled = pair
                .penstock("run")
                .finish()
                .expect(1, &["ValueDoesNotFit", "column v of public.t", "wider type"]);
            assert!(!stalled.printed.contains("0044-") && !stalled.printed.contains("12025-"));
            pair.target.run("ALTER TABLE t MODIFY v LONGTEXT");
            pair.sync();
            assert_eq!(pair.target.value("SELECT v FROM t"), value);
        }
    }
    for pair in pairs(
        "CREATE TABLE t (id text PRIMARY KEY); INSERT INTO t VALUES (repeat('k', 768) || ' ')",
        TABLE_T,
    ) {
        pair.penstock("run").finish().expect(1, &["ValueDoesNotFit", "column id", "longer than"]);
    }
}

#[test]
fn chosen_types_accept_the_values_that_fit() {
    let schema = r#"CREATE TABLE t (id int PRIMARY KEY, n numeric, at timestamptz, doc jsonb, code text, size text);
        INSERT INTO t VALUES (1, 1.5, '2025-01-01 00:00+00', '[0.25]', 'a', 's'), (2, 1.005, '2040-01-01', '[0.9999999999999999]', 'a ', 'S')"#;
    let chosen = [
        ("n", "decimal(5,2)"),
        ("at", "timestamp"),
        ("doc", "json"),
        ("code", "char(2)"),
        ("size", "enum('s')"),
    ];
    let chosen =
        chosen.map(|(name, to)| format!(r#"{{name: {name}, type: "{to}", onInvalid: SetNull}}"#));
    for pair in pairs(schema, &format!("tables: [{{name: t, columns: [{}]}}]", chosen.join(", "))) {
        pair.sync();
        pair.assert_verified();
        // MariaDB's JSON is text, and rounds nothing.
        let doc =
            if pair.target.engine() == Engine::Mysql { "NULL" } else { "[0.9999999999999999]" };
        assert_eq!(
            pair.target.value("SELECT * FROM t ORDER BY id"),
            format!("1|1.50|2025-01-01 00:00:00|[0.25]|a|s 2|NULL|NULL|{doc}|NULL|NULL")
        );
    }
}

#[test]
fn load_data_neither_skips_a_row_nor_keeps_a_stale_one() {
    let server = MysqlServer::start(Engine::Mysql, &["--local-infile", "--max-allowed-packet=64K"]);
    let schema = "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t SELECT n, repeat(md5(n::text), 20) FROM generate_series(1, 1000) AS n";
    let pair = pair(&server, schema, TABLE_T);
    pair.sync();
    assert_ne!(pair.target.value("SHOW GLOBAL STATUS LIKE 'Com_load'"), "Com_load|0");
    pair.target.run("INSERT INTO t VALUES (1500, 'stale')");
    pair.source.run(
        "INSERT INTO t SELECT n, repeat(md5(n::text), 20) FROM generate_series(1001, 2000) AS n",
    );
    pair.sync();
    pair.difference("t", "id, v", "true").unwrap();
}

#[test]
fn rows_are_found_by_their_key_and_not_by_a_scan() {
    let schema = "CREATE TABLE t (a int8, b text, c uuid, d timestamp, PRIMARY KEY (a, b, c, d));
                  INSERT INTO t SELECT 1, n, md5('')::uuid, '2025-01-01' FROM generate_series(1, 20000) AS n";
    for flavour in MYSQL_ENGINES {
        let server = MysqlServer::start(flavour, &[]);
        let pair = pair(&server, schema, TABLE_T);
        pair.sync();
        let before = server.rows_read();
        pair.source.run("DELETE FROM t WHERE b::int <= 9");
        pair.sync();
        let read = server.rows_read() - before;
        assert!(read < 10_000, "{flavour:?} read {read} rows");
        pair.difference("t", "a, b", "true").unwrap();
    }
}

#[test]
fn a_table_that_is_not_safe_to_write_to_is_refused_with_its_fix() {
    for pair in pairs(
        "CREATE TABLE t (id text PRIMARY KEY, price numeric(6, 3), at timestamp, doc text)",
        TABLE_T,
    ) {
        let exact = if pair.target.server.engine == Engine::Mysql {
            "utf8mb4_0900_bin"
        } else {
            "utf8mb4_nopad_bin"
        };
        let good = format!(
            "CREATE TABLE t (id varchar(99) COLLATE {exact} PRIMARY KEY, price decimal(9, 3), at datetime(6), doc longtext) ENGINE = InnoDB"
        );
        for (from, to, said) in [
            ("InnoDB", "MyISAM", "ENGINE = InnoDB"),
            (
                "InnoDB",
                "InnoDB; CREATE TRIGGER x BEFORE INSERT ON t FOR EACH ROW SET NEW.doc = ''",
                "DROP TRIGGER",
            ),
            (exact, "utf8mb4_bin", "two different source values as equal"),
            ("(9, 3)", "(9, 2)", "MODIFY `price` DECIMAL(6, 3)"),
            ("datetime(6)", "datetime", "MODIFY `at` DATETIME(6)"),
            ("datetime(6)", "timestamp(6) NULL", "MODIFY `at` DATETIME(6)"),
            ("longtext", "text", "MODIFY `doc` LONGTEXT"),
            ("longtext", "longtext CHARACTER SET latin1", "MODIFY `doc` LONGTEXT"),
            ("longtext", "longtext, UNIQUE (doc(9))", "DROP INDEX"),
            (", doc longtext", "", "ADD `doc` LONGTEXT"),
        ] {
            pair.target.run(&format!("DROP TABLE IF EXISTS t; {}", good.replace(from, to)));
            let stalled = pair.assert_stalls(&["TargetIncompatible", said]);
            pair.target.run(stalled.fix());
            pair.penstock("check").finish().expect(0, &[]);
        }
        pair.target.run("INSERT INTO t (id) VALUES ('theirs')");
        pair.assert_stalls(&["TargetNotEmpty"]);

        pair.target
            .run(&format!("DROP TABLE t; REVOKE TRIGGER ON {0}.* FROM {0}", pair.target.name));
        let stalled = pair.assert_stalls(&["MissingPrivilege", "TRIGGER"]);
        pair.target.run(stalled.fix());
        pair.source.run(r#"ALTER TABLE t ADD "Doc" int"#);
        pair.assert_stalls(&["TargetIncompatible", "column Doc", "differs only in letter case"]);
        assert_eq!(pair.source.value("TABLE pg_publication"), "");
    }
}

#[test]
fn ssl_modes_and_client_certificates_work() {
    let folder = tempfile::tempdir().unwrap();
    certificate(folder.path(), "ca", "-x509 -subj /CN=authority");
    certificate(folder.path(), "other", "-x509 -subj /CN=other");
    certificate(
        folder.path(),
        "db",
        &format!("{SIGNED} -subj /CN=db -addext subjectAltName=DNS:localhost"),
    );
    certificate(folder.path(), "client", &format!("{SIGNED} -subj /CN=client"));
    let path = |text: &str| text.replace('~', folder.path().to_str().unwrap());
    let options = ["--ssl-ca=~/ca.crt", "--ssl-cert=~/db.crt", "--ssl-key=~/db.key"].map(path);
    for flavour in MYSQL_ENGINES {
        let server = MysqlServer::start(flavour, &options.each_ref().map(String::as_str));
        let pair = pair(&server, "CREATE TABLE t (id int PRIMARY KEY)", TABLE_T);
        for (require, host, options, said) in [
            ("NONE", "127.0.0.1", "ssl-mode=DISABLED", "No problem"),
            ("SSL", "127.0.0.1", "ssl-mode=DISABLED", "AuthenticationFailed"),
            ("SSL", "127.0.0.1", "", "No problem"),
            ("SSL", "127.0.0.1", "ssl-mode=REQUIRED", "No problem"),
            ("SSL", "localhost", "ssl-ca=~/other.crt", "TlsFailed"),
            ("SSL", "127.0.0.1", "ssl-mode=VERIFY_CA&ssl-ca=~/ca.crt", "No problem"),
            ("SSL", "127.0.0.1", "ssl-mode=VERIFY_IDENTITY&ssl-ca=~/ca.crt", "TlsFailed"),
            (
                "X509",
                "localhost",
                "ssl-mode=VERIFY_IDENTITY&ssl-ca=~/ca.crt",
                "AuthenticationFailed",
            ),
            (
                "X509",
                "localhost",
                "ssl-mode=VERIFY_IDENTITY&ssl-ca=~/ca.crt&ssl-cert=~/client.crt&ssl-key=~/client.key",
                "No problem",
            ),
        ] {
            pair.target.run(&format!("ALTER USER {} REQUIRE {require}", pair.target.name));
            pair.set_spec(TABLE_T);
            pair.edit(
                &pair.target.url(),
                &format!("{}?{}", pair.target.url().replace("127.0.0.1", host), path(options)),
            );
            let checked = pair.penstock("check").finish();
            assert!(
                checked.printed.contains(said),
                "{flavour:?} {require} {host} {options}: {}",
                checked.printed
            );
        }
    }
}

#[test]
fn a_decimal_finer_than_mysqls_is_kept_as_text() {
    let digits = format!("0.{}", "1".repeat(38));
    let schema = format!(
        "CREATE TABLE t (id int PRIMARY KEY, v decimal(65, 38)); INSERT INTO t VALUES (1, {digits})"
    );
    let pair = Link::join(Engine::Mariadb.source(), Engine::Mysql.target(), &schema, TABLE_T);
    pair.sync();
    assert_eq!(pair.target.value("SELECT v FROM t"), digits);
}

#[test]
fn an_auto_increment_key_of_zero_is_kept() {
    for pair in pairs("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (0)", TABLE_T) {
        pair.target.run("CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY)");
        pair.sync();
        assert_eq!(pair.target.value("SELECT id FROM t"), "0");
    }
}
