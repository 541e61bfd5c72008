//! Edge values and seeded random ones, for every MySQL and MariaDB type.

use fastrand::Rng;
use penstock_e2e::{Engine, Store};

pub const ROWS: usize = 150;

/// One column, with a value for each of the `ROWS` rows.
pub struct Case {
    /// The column's type, as in `CREATE TABLE`.
    pub declared: String,
    /// SQL for each row's value.
    pub values: Vec<String>,
    /// The expression that prints the value on MySQL, with `$` for the column.
    pub mysql: &'static str,
    /// The same for PostgreSQL, or `None` if PostgreSQL cannot store the values.
    pub postgres: Option<&'static str>,
}

pub struct Cases {
    pub columns: Vec<Case>,
    pub random: Rng,
}

/// Expressions that print a value alike on both databases. See [`Case`].
#[derive(Clone, Copy)]
pub struct Shown {
    pub mysql: &'static str,
    pub postgres: Option<&'static str>,
}

const PLAIN: Shown = Shown { mysql: "CAST($ AS CHAR)", postgres: Some("$") };
/// MySQL 5.7 casts ascii to UTF-8 without looking at the bytes, so this takes a longer way.
const CONVERTED: Shown = Shown { mysql: "CONVERT($ USING utf32)", postgres: Some("$") };
const NUMBER: Shown = Shown { mysql: "$ + 0", postgres: Some("$") };
pub const FLOAT: Shown = Shown { mysql: "$ * 1e0", postgres: Some("$::float8") };
const BINARY: Shown = Shown { mysql: "HEX($)", postgres: Some("upper(encode($, 'hex'))") };
const MYSQL_ONLY: Shown = Shown { mysql: "HEX(CAST($ AS CHAR))", postgres: None };

impl Cases {
    /// Adds a column. Its values are `edges`, which semicolons separate, then NULL, then random ones.
    fn add(
        &mut self,
        declared: &str,
        Shown { mysql, postgres }: Shown,
        edges: &str,
        random: impl Fn(&mut Rng) -> String,
    ) {
        let edges = edges.split(';').chain(["NULL"]).map(String::from);
        let values =
            edges.chain(std::iter::repeat_with(|| random(&mut self.random))).take(ROWS).collect();
        self.columns.push(Case { declared: declared.into(), values, mysql, postgres });
    }

    pub fn numbers(&mut self) {
        for (name, bits) in
            [("tinyint(1)", 8), ("smallint", 16), ("mediumint", 24), ("int", 32), ("bigint", 64)]
        {
            let half = 1i128 << (bits - 1);
            for (sign, low, high) in [("", -half, half - 1), ("unsigned zerofill", 0, 2 * half - 1)]
            {
                self.add(&format!("{name} {sign}"), NUMBER, &format!("{low};{high};0"), |rng| {
                    rng.i128(low..=high).to_string()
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
                |rng| {
                    let sign = ["", "-"][rng.usize(..2)];
                    let length = rng.usize(..=whole);
                    format!("{sign}0{}.{}", digits(rng, length), digits(rng, scale))
                },
            );
        }
        self.add("decimal(6,2) zerofill", NUMBER, "0;0.5", |rng| digits(rng, 2));
        self.add("float", FLOAT, "3.4028234e38;1.17549435e-38;0.1;1000000;0.00001", |rng| {
            format!("{:e}", f64::from(f32::from_bits(rng.u32(1 << 23..0x7f00_0000))))
        });
        self.add("float(7,2)", FLOAT, "99999.99;-0.01", |rng| digits(rng, 4));
        self.add("double", FLOAT, "1.7976931348623157e308;5e-324;1e15;-1e14", double);
        self.add("year", NUMBER, "0;1901;2155", |rng| rng.u32(1901..2156).to_string());
        for length in [1, 8, 9, 64] {
            let shown = Shown {
                mysql: "BIN($ + 0)",
                postgres: Some("coalesce(nullif(ltrim($::text, '0'), ''), left($::text, 1))"),
            };
            let all = u64::MAX >> (64 - length);
            self.add(&format!("bit({length})"), shown, &format!("0;{all}"), |rng| {
                rng.u64(..=all).to_string()
            });
        }
    }

    pub fn times(&mut self) {
        let day = |rng: &mut Rng, years: std::ops::Range<u32>| {
            format!("{:04}-{}-{}", rng.u32(years), rng.u32(1..13), rng.u32(1..29))
        };
        self.add("date", PLAIN, "'0001-01-01';'9999-12-31';'2024-02-29'", |rng| {
            format!("'{}'", day(rng, 1..10_000))
        });
        for declared in ["date", "datetime(2)"] {
            self.add(
                declared,
                MYSQL_ONLY,
                "'0000-00-00';'2025-00-10';'2025-02-31';'0000-01-01'",
                |rng| format!("'{}'", day(rng, 0..3)),
            );
        }
        self.add("timestamp(1) NULL", MYSQL_ONLY, "'0000-00-00'", |_| "NULL".into());
        for precision in 0..=6 {
            let clock = move |rng: &mut Rng, hours| {
                format!(
                    "{}:{}:{}.{}0",
                    rng.u32(..hours),
                    rng.u32(..60),
                    rng.u32(..60),
                    digits(rng, precision)
                )
            };
            let least = &"000001"[6 - precision..];
            let most = &"999999"[..precision];
            let seconds = Shown {
                mysql: "CAST(TIME_TO_SEC(TIME_FORMAT($, '%H:%i:%s')) + IF($ < 0, -1, 1) * ABS(MICROSECOND($)) * 0.000001 AS DECIMAL(20,6))",
                postgres: Some("extract(epoch FROM $)::numeric(20, 6)"),
            };
            let edges = format!(
                "'838:59:59';'-838:59:59';'00:00:00';'-00:00:01.{least}0';'-00:00:00.{most}0';'24:00:00'"
            );
            self.add(&format!("time({precision})"), seconds, &edges, |rng| {
                format!("'{}{}'", ["", "-"][rng.usize(..2)], clock(rng, 838))
            });
            let shown = Shown {
                mysql: "DATE_FORMAT($, '%Y-%m-%d %H:%i:%s.%f')",
                postgres: Some("to_char($, 'YYYY-MM-DD HH24:MI:SS.US')"),
            };
            let edges = format!("'0001-01-01';'9999-12-31 23:59:59.{most}0'");
            self.add(&format!("datetime({precision})"), shown, &edges, |rng| {
                format!("'{} {}'", day(rng, 1..10_000), clock(rng, 24))
            });
            let edges = format!("'1970-01-01 00:00:01';'2038-01-19 03:14:07.{most}0'");
            self.add(&format!("timestamp({precision}) NULL"), shown, &edges, |rng| {
                format!("'{} {}'", day(rng, 1971..2038), clock(rng, 24))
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
            self.add(&format!("text CHARACTER SET {charset}"), CONVERTED, &edge, |_| {
                "'plain'".into()
            });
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
            self.add(declared, BINARY, "'';X'00';X'ff2000'", |rng| format!("X'{}'", bytes(rng, 9)));
        }
        self.add(r"enum('a''b', 'x\\y', 'n\nl', '2', 'é,', '')", PLAIN, "1", |rng| {
            rng.u32(1..7).to_string()
        });
        self.add("enum('😀', '?', 'plain') CHARACTER SET utf8mb4", PLAIN, "1", |rng| {
            rng.u32(1..4).to_string()
        });
        self.add("enum('a') CHARACTER SET latin1", PLAIN, "1", |_| "'a'".into());
        let labels =
            |count| Vec::from_iter((0..count).map(|index| format!("'l{index}'"))).join(",");
        self.add(&format!("enum({})", labels(300)), PLAIN, "300", |rng| {
            rng.u32(1..301).to_string()
        });
        self.add(&format!("set({})", labels(9)), PLAIN, "0", |rng| rng.u32(..512).to_string());
        self.add(&format!("set({})", labels(64)), PLAIN, "'l63'", |rng| rng.i64(0..).to_string());
        self.add("geometry", BINARY, "ST_GeomFromText('LINESTRING(0 0, 1 1)', 4326)", |rng| {
            format!("POINT({}, 0.1)", rng.u32(..))
        });
        self.add(
            "geometrycollection",
            BINARY,
            "ST_GeomFromText('GEOMETRYCOLLECTION(POINT(1 2))')",
            |_| "NULL".into(),
        );
        self.add("varchar(9) CHARACTER SET latin1", PLAIN, "'€ after'", text);
    }

    /// The types that only MySQL or only MariaDB has.
    pub fn engine_specific(&mut self, engine: Engine) {
        if engine == Engine::Mysql {
            let large =
                "JSON_OBJECT('k', repeat('x', 70000), 'n', 70000, 's', JSON_ARRAY(-5, true))";
            let edges = format!(
                "'null';'[]';'{{}}';'\"a\"';{large};JSON_ARRAY(1e15, 1e14, 1e-15, 1e-16, -0e0, 1234567890123456.5e0)"
            );
            return self.add("json", PLAIN, &edges, |rng| format!("JSON_ARRAY({})", json(rng, 3)));
        }
        let uuid = |rng: &mut Rng| {
            format!(
                "'{:08x}-0000-{}111-8222-{:010x}00'",
                rng.u32(..),
                rng.u32(1..8),
                rng.u64(..1 << 40)
            )
        };
        self.add(
            "uuid",
            PLAIN,
            "'00000000-0000-0000-0000-000000000000';'ffffffff-ffff-ffff-ffff-ffffffffffff'",
            uuid,
        );
        self.add("inet4", PLAIN, "'0.0.0.0';'10.0.0.0'", |rng| {
            format!("'1.{}.0.{}'", rng.u8(..), rng.u8(..))
        });
        self.add("inet6", PLAIN, "'::';'::1';'::1.2.3.4';'::ffff:1.2.3.4';'1::'", |rng| {
            format!("'{}'", [(); 8].map(|()| ["0", "0", "ffff", "a0"][rng.usize(..4)]).join(":"))
        });
        self.add("json", PLAIN, "'[1.10,  2]'", |rng| format!("JSON_ARRAY({})", text(rng)));
    }
}

fn digits(random: &mut Rng, count: usize) -> String {
    (0..count).map(|_| random.digit(10)).collect()
}

fn bytes(random: &mut Rng, most: usize) -> String {
    (0..random.usize(..=most)).map(|_| format!("{:02x}", random.u8(..) * random.u8(..2))).collect()
}

fn double(random: &mut Rng) -> String {
    if random.bool() {
        format!("{:e}", f64::from_bits(random.u64(..0x7ff0 << 48)))
    } else {
        format!("-{}e{}", random.u64(..) >> random.u32(..64), random.i32(-35..5))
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

fn json(rng: &mut Rng, depth: u32) -> String {
    match rng.u32(..if depth == 0 { 9 } else { 15 }) {
        0 => ["NULL", "true", "false", "18446744073709551615", "CAST(7 AS UNSIGNED)"]
            [rng.usize(..5)]
        .into(),
        1 => (rng.i64(..) >> rng.u32(..64)).to_string(),
        2 | 3 => double(rng),
        4 => text(rng),
        5 => {
            format!("CAST(-{}.{} AS DECIMAL(40,12))", rng.u64(..) >> rng.u32(..64), digits(rng, 12))
        }
        6 => format!(
            "CAST('2025-01-31 10:00:0{}.{}' AS {})",
            rng.u32(..10),
            digits(rng, 3),
            ["DATE", "DATETIME(3)"][rng.usize(..2)]
        ),
        7 => format!("CAST('-{}:00:01.5' AS TIME(1))", rng.u32(..800)),
        8 => format!("X'{}'", bytes(rng, 130)),
        9..12 => format!("JSON_ARRAY({}, {})", json(rng, depth - 1), json(rng, depth - 1)),
        _ => format!(
            "JSON_OBJECT({}, {}, {}, {})",
            text(rng),
            json(rng, depth - 1),
            text(rng),
            json(rng, depth - 1)
        ),
    }
}
