//! Every PostgreSQL type arrives unchanged, through the initial copy and through the stream.

use penstock_e2e::{Pair, Server, Store};

use crate::support::LARGE_TEXT;

/// Each built-in type with its edge values.
const BUILT_IN: &[(&str, &[&str])] = &[
    ("bool", &["t", "f"]),
    ("bytea", &["\\x", "\\x005c0a09ff"]),
    ("\"char\"", &["a", "\\377", ""]),
    ("name", &["a name"]),
    ("int2", &["-32768", "32767"]),
    ("int4", &["-2147483648"]),
    ("int8", &["9223372036854775807", "9007199254740993"]),
    ("int2vector", &["1 2 3"]),
    ("oidvector", &["1 4294967295"]),
    ("oid", &["4294967295"]),
    ("tid", &["(1,2)"]),
    ("xid", &["4294967295"]),
    ("xid8", &["18446744073709551615"]),
    ("cid", &["7"]),
    ("float4", &["NaN", "-0", "1.1754944e-38", "3.4028235e38", "0.1"]),
    ("float8", &["-Infinity", "5e-324", "0.30000000000000004"]),
    ("numeric", &["NaN", "1.500", "123456789012345678901234567890.123456789012345678901234567890"]),
    ("numeric", &["Infinity"]),
    ("numeric(5,-2)", &["1234500"]),
    ("money", &["-92233720368547758.08", "0.01"]),
    ("text", &["", "\\N", "NULL", "tab\tline\nreturn\r\\.", "é😀\"{,}'"]),
    ("varchar(5)", &["ab  ", "ééééé"]),
    ("char(5)", &["a", ""]),
    ("bpchar", &["a  "]),
    ("refcursor", &["c"]),
    ("date", &["infinity", "4713-01-01 BC", "2024-02-29"]),
    ("time", &["24:00:00", "00:00:00.000001"]),
    ("timetz", &["12:00:00+15:59"]),
    ("timestamp", &["-infinity", "294276-12-31 23:59:59.999999"]),
    ("timestamptz(3)", &["1890-01-01 00:00:00.123 Europe/Amsterdam", "0001-01-01 00:00:00+00 BC"]),
    ("interval", &["-1 year 2 days -03:00:00.000001", "178000000 years"]),
    ("interval day to second(1)", &["1 day 00:00:01.5"]),
    ("json", &["null", "{\"a\":  1.10, \"a\": \"\\u0000\"}"]),
    ("jsonb", &["null", "[1.10, 12345678901234567890123456789, \"\\n\"]"]),
    ("jsonpath", &["$.a ? (@ > 1)"]),
    ("xml", &["<a b='1'>é</a>", "text<b/>"]),
    ("uuid", &["ffffffff-ffff-ffff-ffff-ffffffffffff"]),
    ("point", &["(0.1,-1e300)"]),
    ("line", &["{1,-1,0.1}"]),
    ("lseg", &["[(0,0),(1,0.1)]"]),
    ("box", &["(1,1),(0,0.1)"]),
    ("path", &["[(0,0),(1,1)]", "((0,0),(1,1),(2,0))"]),
    ("polygon", &["((0,0),(1,1),(2,0))"]),
    ("circle", &["<(0,0),0.1>"]),
    ("inet", &["192.0.2.1", "2001:db8::1/64"]),
    ("cidr", &["192.0.2.0/24"]),
    ("macaddr", &["08:00:2b:01:02:03"]),
    ("macaddr8", &["08:00:2b:01:02:03:04:05"]),
    ("bit(9)", &["100000001"]),
    ("varbit", &["", "101"]),
    ("tsvector", &["a:1A 'b c':2"]),
    ("tsquery", &["a & !(b <-> c:*)"]),
    ("pg_lsn", &["FFFFFFFF/FFFFFFFF"]),
    ("pg_snapshot", &["10:20:14,15"]),
    ("txid_snapshot", &["10:20:"]),
    ("int4range", &["empty", "[1,)"]),
    ("int8range", &["(,9007199254740993]"]),
    ("numrange", &["(1.10,2.0]"]),
    ("daterange", &["[2024-01-01,infinity]"]),
    ("tsrange", &["[2024-01-01,2024-01-02)"]),
    ("tstzrange", &["[2024-01-01 00:00+05,)"]),
    ("int4multirange", &["{}", "{[1,2),[5,7)}"]),
    ("int8multirange", &["{[1,2)}"]),
    ("nummultirange", &["{[1.0,2)}"]),
    ("datemultirange", &["{[2024-01-01,)}"]),
    ("tsmultirange", &["{[2024-01-01,)}"]),
    ("tstzmultirange", &["{[2024-01-01,)}"]),
];

/// The types whose binary form is missing, or contains an id that differs between servers.
const TEXT_ONLY: &[(&str, &[&str])] = &[
    ("aclitem", &["postgres=arw/postgres"]),
    ("regclass", &["t"]),
    ("regcollation", &["\"C\""]),
    ("regconfig", &["english"]),
    ("regdictionary", &["simple"]),
    ("regnamespace", &["public"]),
    ("regoper", &["||/"]),
    ("regoperator", &["+(integer,integer)"]),
    ("regproc", &["now"]),
    ("regprocedure", &["abs(integer)"]),
    ("regrole", &["postgres"]),
    ("regtype", &["mood"]),
];

const DEFINITIONS: &str = "
    CREATE TYPE mood AS ENUM ('sad', 'it''s, \"ok\"', '😀'); CREATE DOMAIN code AS varchar(3) CHECK (VALUE <> 'bad');
    CREATE DOMAIN short_code AS code; CREATE DOMAIN feeling AS mood; CREATE DOMAIN scores AS numeric(3, 1)[];
    CREATE TYPE entry AS (m mood, c code, tags text[])";
const USER_SCALARS: &[(&str, &[&str])] =
    &[("mood", &["it's, \"ok\"", "😀"]), ("short_code", &["abc"]), ("feeling", &["sad"])];
const NESTED: &[(&str, &[&str])] = &[
    ("entry", &["(,,)", "(sad,a,\"{x,NULL}\")"]),
    ("scores", &["{1.5,NULL}"]),
    ("int4[]", &["{}", "[0:1][-2:-1]={{1,NULL},{3,4}}"]),
];

/// Settings that would change values in transit, if a session kept them.
const HOSTILE: [&[&str]; 2] = [
    &[
        "DateStyle = 'SQL, DMY'",
        "IntervalStyle = sql_standard",
        "TimeZone = 'Asia/Kolkata'",
        "extra_float_digits = -5",
        "bytea_output = escape",
    ],
    &[
        "DateStyle = 'German, YMD'",
        "array_nulls = off",
        "xmloption = document",
        "statement_timeout = '1s'",
        "default_transaction_read_only = on",
    ],
];

type Columns = Vec<(String, Vec<String>)>;

/// The first version of PostgreSQL, among those supported, that has the type and its values.
fn first_version(entry: &(&str, &[&str])) -> u32 {
    match entry {
        ("numeric(5,-2)", _) => 15,
        ("numeric", ["Infinity"]) => 14,
        (name, _) if name.ends_with("multirange") => 14,
        ("xid8" | "pg_snapshot" | "regcollation", _) => 13,
        _ => 12,
    }
}

fn columns(types: &[&[(&str, &[&str])]], as_arrays: bool) -> Columns {
    let column = |(name, values): &(&str, &[&str])| {
        let values = values.iter().map(|value| format!("$v${value}$v$::{name}"));
        match as_arrays {
            true => {
                (format!("{name}[]"), values.map(|value| format!("ARRAY[{value}, NULL]")).collect())
            }
            false => (name.to_string(), values.collect()),
        }
    };
    let exists = |entry: &&(&str, &[&str])| Server::shared_source().major >= first_version(entry);
    types.iter().copied().flatten().filter(exists).map(column).collect()
}

/// Sends every value through the copy, the stream's COPY, its upserts, a filter and a re-read.
fn assert_unchanged(columns: Columns, encoding: &str) -> Pair<'static> {
    let definitions: String =
        columns.iter().enumerate().map(|(at, (name, _))| format!(", c{at} {name}")).collect();
    let every_column: Vec<String> = (0..columns.len()).map(|at| format!("c{at}")).collect();
    let filter = format!("num_nulls({}) >= 0", every_column[..columns.len().min(100)].join(", "));
    let schema =
        format!("{DEFINITIONS}; CREATE TABLE t (id int PRIMARY KEY, large text {definitions})");
    let pair = Pair::new(&schema, &format!("tables: [{{name: t, where: '{filter}'}}]"));
    for (database, settings) in [&pair.source, &pair.target].into_iter().zip(HOSTILE) {
        settings.iter().for_each(|setting| {
            database.admin().run(&format!("ALTER ROLE {} SET {setting}", database.user))
        });
    }
    let insert = |first: usize| {
        for row in 0..6 {
            let values: String = columns
                .iter()
                .map(|(_, values)| format!(", {}", values.get(row).map_or("NULL", String::as_str)))
                .collect();
            let large = format!("CASE WHEN n = 0 THEN {} END", LARGE_TEXT);
            pair.source.run(&format!("INSERT INTO t SELECT {first} + {row} + n * 6, {large} {values} FROM generate_series(0, 39) AS n"));
        }
    };
    insert(0);
    pair.sync().expect(0, &[&format!("encoding={encoding}")]);
    pair.assert_mirrored("t");
    insert(1000);
    pair.sync();
    pair.assert_mirrored("t");
    pair.source.run("UPDATE t SET id = id + 5000 WHERE id < 12; UPDATE t SET id = id WHERE id BETWEEN 1000 AND 1011");
    pair.sync();
    pair.assert_verified();
    pair.assert_mirrored("t");

    let declared = "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum > 0";
    pair.assert_equal(declared, declared);
    pair
}

#[test]
fn scalars_arrive_unchanged_in_binary_where_the_server_can_send_it() {
    // Before version 14, the stream can only send text.
    let encoding = if Server::shared_source().major >= 14 { "Native" } else { "Text" };
    assert_unchanged(columns(&[BUILT_IN, USER_SCALARS], false), encoding);
}

#[test]
fn every_built_in_type_arrives_unchanged_as_text() {
    let pair =
        assert_unchanged(columns(&[BUILT_IN, TEXT_ONLY, USER_SCALARS, NESTED], false), "Text");
    // Those without an array type, and gtsvector, cannot be given a value.
    let untested = "SELECT typname FROM pg_type WHERE typnamespace = 'pg_catalog'::regnamespace AND typtype IN ('b', 'r', 'm')
                    AND typarray <> 0 AND typname <> 'gtsvector' AND oid NOT IN (SELECT atttypid FROM pg_attribute WHERE attrelid = 't'::regclass)";
    assert_eq!(pair.source.value(untested), "");
}

#[test]
fn arrays_of_every_type_arrive_unchanged() {
    let mut arrays = columns(&[BUILT_IN, TEXT_ONLY, USER_SCALARS, &NESTED[..1]], true);
    // ARRAY[] of these makes another of the same type.
    arrays.retain(|(name, _)| !["int2vector[]", "oidvector[]"].contains(&name.as_str()));
    assert_unchanged(arrays, "Text");
}

#[test]
fn an_excluded_column_without_a_binary_form_does_not_stop_the_stream() {
    let pair = Pair::new(
        "CREATE TABLE t (id int PRIMARY KEY, acl aclitem[])",
        "tables: [{name: t, excludeColumns: [acl]}]",
    );
    pair.sync();
    pair.source.run("INSERT INTO t VALUES (1, '{postgres=r/postgres}')");
    pair.sync();
    assert_eq!(pair.target.value("TABLE t"), "1");
}

#[test]
fn an_extension_type_is_asked_for_and_then_found_in_any_schema() {
    let pair = Pair::new("", "tables: [{name: t}]");
    pair.source.admin().run("CREATE EXTENSION citext");
    pair.source.run("CREATE TABLE t (id citext PRIMARY KEY, v int); INSERT INTO t VALUES ('a', 1)");
    pair.assert_stalls(&["TargetIncompatible", "public.citext"]);
    pair.target.run("CREATE SCHEMA extensions");
    pair.target.admin().run("CREATE EXTENSION citext SCHEMA extensions");
    pair.sync();
    pair.source.run("UPDATE t SET id = 'A'; INSERT INTO t VALUES ('b', 2)");
    pair.sync();
    pair.assert_verified();
    pair.assert_mirrored("t");
}

#[test]
fn keys_are_compared_by_their_own_operators_whatever_the_search_path() {
    let pair = Pair::new(
        "",
        "copy: {chunkRows: 7}, tables: [{name: paths}, {name: mixed}, {name: moods}]",
    );
    for database in [&pair.source, &pair.target] {
        database.run("CREATE SCHEMA extensions");
        database.admin().run("CREATE EXTENSION ltree SCHEMA extensions");
    }
    pair.source.run(
        "CREATE TYPE mood AS ENUM ('up', 'down'); CREATE DOMAIN feeling AS mood;
         CREATE TABLE paths (path extensions.ltree PRIMARY KEY, v int);
         CREATE TABLE mixed (n int, path extensions.ltree, felt feeling, v int, PRIMARY KEY (n, path, felt));
         CREATE TABLE moods (felt feeling, n int, v int, PRIMARY KEY (felt, n));
         INSERT INTO paths SELECT ('a.' || n)::extensions.ltree, n FROM generate_series(1, 30) AS n;
         INSERT INTO mixed SELECT n, path, felt, v FROM paths, generate_series(1, 2) AS n, unnest(enum_range(NULL::mood)) AS felt;
         INSERT INTO moods SELECT felt, v, v FROM mixed WHERE n = 1"
    );
    pair.sync();
    assert_eq!(pair.swept("mixed"), [120, 0]);
    for table in ["paths", "mixed", "moods"] {
        pair.source.run(&format!("DELETE FROM {table} WHERE v < 5; UPDATE {table} SET v = -v"));
        pair.sync();
        pair.assert_mirrored(table);
    }
    pair.assert_verified();
}

#[test]
fn a_key_may_be_a_custom_range_or_an_extension_type_without_a_binary_form() {
    let pair = Pair::new("", "copy: {chunkRows: 7}, tables: [{name: spans}, {name: segments}]");
    for database in [&pair.source, &pair.target] {
        database.run("CREATE SCHEMA other; CREATE TYPE other.span AS RANGE (subtype = float8)");
        database.admin().run("CREATE EXTENSION seg SCHEMA other");
    }
    pair.source.run(
        "CREATE TABLE spans (k other.span PRIMARY KEY, v int);
         CREATE TABLE segments (k other.seg PRIMARY KEY, v int);
         INSERT INTO spans SELECT other.span(n, n + 1), n FROM generate_series(1, 30) AS n;
         INSERT INTO segments SELECT (n || ' .. 99')::other.seg, n FROM generate_series(1, 30) AS n",
    );
    pair.sync();
    for table in ["spans", "segments"] {
        pair.source.run(&format!("DELETE FROM {table} WHERE v < 5; UPDATE {table} SET v = -v"));
        pair.sync();
        pair.assert_mirrored(table);
    }
}
