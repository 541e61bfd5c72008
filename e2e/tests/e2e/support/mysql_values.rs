//! Edge values and seeded random ones, for every MySQL and MariaDB type.

use fastrand::Rng;
use penstock_e2e::{Engine, Store};

pub const ROWS: usize = 150;

pub struct Case {
    pub declared: String,
    /// SQL for each row's value.
    pub values: Vec<String>,
    /// How each database prints it, with `$` for the column.
    pub mysql: &'static str,
    /// `None` if PostgreSQL cannot hold the values.
    pub postgres: Option<&'static str>,
}

pub struct Cases(pub Vec<Case>, pub Rng);

type Shown = (&'static str, Option<&'static str>);
const PLAIN: Shown = ("CAST($ AS CHAR)", Some("$"));
const NUMBER: Shown = ("$ + 0", Some("$"));
pub const FLOAT: Shown = ("CAST($ AS DOUBLE)", Some("$::float8"));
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

    pub fn numbers(&mut self) {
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

    pub fn times(&mut self) {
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

    pub fn strings(&mut self, source: &dyn Store) {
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

    pub fn of_one_flavour(&mut self, engine: Engine) {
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
