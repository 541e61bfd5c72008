//! Every code of each multi-byte character set that is not Unicode, through the binlog.

use penstock_e2e::{Engine, Store};

use crate::support::{MYSQL_ENGINES, TABLE_T, from_mysql};

#[test]
fn also_the_stream_converts_every_code_as_the_server_does() {
    let listed = "SELECT character_set_name FROM information_schema.character_sets
                  WHERE maxlen > 1 AND character_set_name NOT REGEXP '^(utf|ucs)'";
    for engine in MYSQL_ENGINES {
        let pair = from_mysql(engine, "SET group_concat_max_len = 10000000", TABLE_T);
        let charsets = pair.source.try_rows(listed).unwrap();
        assert!(
            charsets.len() >= 8
                && charsets.contains(&"gb18030".into()) == (engine == Engine::Mysql)
        );
        let columns = charsets.iter().map(|name| format!("{name} longtext CHARACTER SET {name}"));
        pair.source.run(&format!(
            "CREATE TABLE t (id int PRIMARY KEY, {}); CREATE TABLE codes (code varbinary(4));
             CREATE TABLE numbers SELECT n FROM {};
             INSERT INTO codes SELECT CHAR(n) FROM numbers; INSERT INTO codes SELECT CHAR(143, n) FROM numbers WHERE n > 40000;
             INSERT INTO codes SELECT CHAR(129 + n % 126, 48 + n DIV 126 % 10, 129 + n DIV 11 % 126, 48 + n DIV 6301 % 10) FROM numbers",
            Vec::from_iter(columns).join(", "),
            pair.source.series(1, 65_535),
        ));
        pair.sync();
        for (id, name) in charsets.iter().enumerate() {
            let text = format!("CONVERT(code USING {name})");
            pair.source.run(&format!(
                "INSERT INTO t (id, {name}) SELECT {id}, GROUP_CONCAT({text} SEPARATOR '') FROM codes
                 WHERE CHAR_LENGTH({text}) = 1 AND HEX({text}) = HEX(code)"
            ));
        }
        assert!(!pair.sync().read_a_table());
        for name in &charsets {
            let digest = |text: &str| {
                format!(
                    "SELECT char_length({name}), md5({text}) FROM t WHERE char_length({name}) > 7000"
                )
            };
            let wanted = pair.source.value(&digest(&format!("CONVERT({name} USING utf8mb4)")));
            assert!(!wanted.is_empty(), "{engine:?} {name}");
            assert_eq!(pair.target.value(&digest(name)), wanted, "{engine:?} {name}");
        }
    }
}
