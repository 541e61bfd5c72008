//! Queries and writes over a few small tables, whose values collide often and are often NULL.

use fastrand::Rng;

/// `c` has no key.
pub const SCHEMA: &str = "
    CREATE TABLE a (id int PRIMARY KEY, k int, g text, n numeric, f float8, u int);
    CREATE TABLE b (LIKE a INCLUDING ALL); CREATE TABLE c (LIKE a); ALTER TABLE c REPLICA IDENTITY FULL;
    CREATE TABLE marks (id int PRIMARY KEY)";

const TABLES: [&str; 3] = ["a", "b", "c"];
const VALUES: [(&str, &[&str]); 5] = [
    ("k", &["1", "2", "3", "4", "5", "NULL"]),
    ("g", &["'x'", "'y'", "'it''s'", "''", "NULL"]),
    (
        "n",
        &["1", "2.50", "-3.125", "10", "7.5", "0.001", "4", "NULL", "NULL", "'NaN'", "'Infinity'"],
    ),
    // Sums of these are exact in any order.
    ("f", &["0.5", "1", "-2.25", "1024", "NULL"]),
    ("u", &["1", "2", "3"]),
];

/// Leaves no trace, but has the worker copy the written rows, as it does for a large change.
pub const MANY_KEYS: &str = "
    INSERT INTO a SELECT generate_series(-150, -1); DELETE FROM a WHERE id < 0;
    INSERT INTO b SELECT generate_series(-150, -1); DELETE FROM b WHERE id < 0;";

/// One of each construct that is documented as incremental.
pub const SHAPES: &[&str] = &[
    "SELECT g, k + 1 AS next, to_jsonb(a) AS whole, ARRAY[k, u] AS pair, json_build_object('n', n) AS unhashable FROM a WHERE k > 1 OR g IS NULL",
    "SELECT x.g, y.k FROM c x JOIN c y ON x.k = y.u",
    "SELECT k, a.g, b.n, c.f FROM a LEFT JOIN b USING (k) LEFT JOIN c USING (k)",
    "SELECT k, a.g, b.n FROM a FULL JOIN b USING (k)",
    "SELECT a.id, b.g, c.n FROM a LEFT JOIN (b LEFT JOIN c ON c.k = b.u) ON b.k = a.k AND b.g <> a.g",
    "SELECT a.id, b.g FROM a LEFT JOIN b ON a.k < b.u",
    "SELECT g, k, count(*) AS size, count(n) AS counted, sum(n) AS total, avg(n) AS mean, sum(u) AS whole, avg(u) AS half FROM a GROUP BY g, k",
    "SELECT count(*) AS size, sum(n) FILTER (WHERE k > 2) AS total, min(g) AS least, max(k) AS most FROM c",
    "SELECT upper(g) AS label, min(n) AS least, max(f) AS most FROM b GROUP BY 1 HAVING count(*) > 1",
    "SELECT sum(u) AS total FROM a GROUP BY g",
    "SELECT a.id, a.g, count(b.id) AS matches FROM a LEFT JOIN b ON b.k = a.k GROUP BY a.id",
    "SELECT g, sum(f) AS total, count(DISTINCT k) AS kinds, string_agg(u::text, ',' ORDER BY u) AS list, percentile_disc(0.5) WITHIN GROUP (ORDER BY u) AS median FROM c GROUP BY g",
    "SELECT bool_and(k > 1) AS is_all FROM b",
    "SELECT DISTINCT g, k % 2 AS parity FROM c",
    "SELECT DISTINCT count(*) AS size FROM a GROUP BY k",
    "SELECT DISTINCT ON (g) g, id FROM a ORDER BY g, k DESC, id",
    "SELECT g, k FROM a UNION ALL SELECT g, n FROM c UNION ALL SELECT g, count(*) FROM b GROUP BY g UNION ALL SELECT 'one', 1",
    "SELECT id FROM a WHERE k NOT IN (SELECT k FROM b WHERE u = 1 AND g = 'x')",
    "SELECT id, k IN (SELECT u FROM c WHERE g = 'y') AS is_in, (k, g) NOT IN (SELECT k, g FROM b WHERE u = 1) AS is_out FROM a",
    "SELECT id FROM a WHERE (k, u) IN (SELECT u, k FROM b WHERE NOT EXISTS (SELECT FROM c WHERE c.k = b.k AND c.g = a.g))",
    "SELECT id, (SELECT max(n) FROM b WHERE b.g = a.g) AS most, k - (SELECT avg(k) FROM c) AS above FROM a WHERE k > ALL (SELECT u FROM b WHERE g = '')",
    "SELECT g, count(*) AS size FROM a GROUP BY g HAVING count(*) > (SELECT count(*) FROM b WHERE b.g = a.g)",
    "WITH sizes AS (SELECT k, count(*) AS size FROM c GROUP BY k) SELECT x.k, y.k AS other FROM sizes x JOIN sizes y ON x.size = y.size + 1",
    "SELECT label, sum(twice) AS total FROM (SELECT g || 'z' AS label, u * 2 AS twice FROM a WHERE k < 5) AS inner_rows GROUP BY label",
    "SELECT id, rank() OVER (PARTITION BY g ORDER BY k) AS place, sum(u) OVER w AS running FROM a WINDOW w AS (PARTITION BY g, k ORDER BY id)",
    "SELECT g, k, sum(count(*)) OVER (PARTITION BY g) AS of_label, rank() OVER (PARTITION BY count(*) ORDER BY g) AS place FROM b GROUP BY g, k",
    "SELECT id, row_number() OVER (ORDER BY k, id) AS place FROM b",
    "SELECT g FROM a ORDER BY k DESC NULLS LAST, id LIMIT 3 OFFSET 1",
    "SELECT k, sum(u) AS total FROM c GROUP BY k ORDER BY 2 DESC, 1 LIMIT 2",
    "SELECT a.id, latest.id AS other FROM a LEFT JOIN LATERAL (SELECT id FROM b WHERE b.k = a.k ORDER BY id DESC LIMIT 1) AS latest ON true",
    "SELECT id, step, name FROM a, generate_series(1, u) AS step, (VALUES (1, 'one'), (2, 'two')) AS names (number, name) WHERE number = k",
];

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    random.choice(choices).unwrap()
}

/// Builds a query of nested joins, subqueries and groupings. Every level has the columns `k`, `g`, `u` and `n`.
pub fn generate(random: &mut Rng, depth: u32) -> String {
    let mut from = format!("{} AS x{depth}", source(random, depth));
    let mut aliases = vec![format!("x{depth}")];
    for letter in ["y", "z"].into_iter().take(random.usize(..=depth as usize)) {
        let (alias, other) = (format!("{letter}{depth}"), random.choice(&aliases).unwrap().clone());
        let kind = pick(random, &["", "", "LEFT", "LEFT", "RIGHT", "FULL"]);
        let more = pick(random, &["", "", " AND ALIAS.u > 1", " AND ALIAS.g = OTHER.g"])
            .replace("ALIAS", &alias)
            .replace("OTHER", &other);
        from += &format!(
            " {kind} JOIN {} AS {alias} ON {alias}.k = {other}.{}{more}",
            source(random, depth),
            pick(random, &["k", "u"])
        );
        aliases.push(alias);
    }
    let [k, g, u, n] =
        ["k", "g", "u", "n"].map(|column| format!("{}.{column}", random.choice(&aliases).unwrap()));
    let table = format!("{} AS s", source(random, depth));
    let filter = match random.u8(..10) {
        0 => format!("EXISTS (SELECT FROM {table} WHERE s.k = {k} AND s.u <> {u})"),
        1 => format!("NOT EXISTS (SELECT FROM {table} WHERE s.g = {g} AND s.k = {k})"),
        2 => format!("{k} IN (SELECT s.u FROM {table} WHERE s.g = 'x') OR {g} = 'y'"),
        3 => format!("{u} NOT IN (SELECT s.k FROM {table} WHERE s.g = 'x' AND s.u = 1)"),
        4 => format!("{u} >= (SELECT avg(s.u) FROM {table} WHERE s.g = {g})"),
        5 => format!("{k} > 2 OR {g} IS NULL"),
        _ => "true".into(),
    };
    let rest = format!("FROM {from} WHERE {filter}");
    match random.u8(..8) {
        0 => format!("SELECT {k}, {g}, count(*)::int % 4 AS u, sum({n}) AS n {rest} GROUP BY 1, 2"),
        1 => format!(
            "SELECT min({k}) AS k, {g}, max({u}) AS u, round(avg({n}), 3) AS n {rest} GROUP BY 2 HAVING count(*) > 1"
        ),
        2 => format!(
            "SELECT {k}, max({g}) AS g, count(DISTINCT {u})::int AS u, sum({n}) AS n {rest} GROUP BY 1"
        ),
        3 => format!("SELECT DISTINCT {k}, {g}, {u}, {u}::numeric AS n {rest}"),
        4 => format!(
            "SELECT {k}, {g}, (rank() OVER (PARTITION BY {g} ORDER BY {k}))::int AS u, {n} {rest}"
        ),
        5 => format!(
            "SELECT {k}, {g}, {u}, {n} {rest} UNION ALL SELECT k, g, u, n FROM {}",
            pick(random, &TABLES)
        ),
        _ => format!("SELECT {k}, {g}, {u}, {n} {rest}"),
    }
}

fn source(random: &mut Rng, depth: u32) -> String {
    if depth > 0 && random.u8(..3) == 0 {
        format!("({})", generate(random, depth - 1))
    } else {
        pick(random, &TABLES).into()
    }
}

pub fn insert(random: &mut Rng, table: &str) -> String {
    let values = VALUES.map(|(_, values)| pick(random, values)).join(", ");
    format!("INSERT INTO {table} VALUES ({}, {values}) ON CONFLICT DO NOTHING;", random.u8(..20))
}

pub fn write(random: &mut Rng) -> String {
    let table = pick(random, &TABLES);
    let rows = format!("WHERE id % {} = {}", pick(random, &["20", "20", "7"]), random.u8(..7) * 3);
    let (column, values) = random.choice(VALUES).unwrap();
    match random.u8(..60) {
        0 => format!("TRUNCATE {table};"),
        1..4 => format!("UPDATE {table} SET id = id + {} {rows};", random.u32(1..1_000_000) * 20),
        4..14 => format!("DELETE FROM {table} {rows};"),
        14..38 => format!("UPDATE {table} SET {column} = {} {rows};", pick(random, values)),
        _ => insert(random, table),
    }
}

pub fn fill(random: &mut Rng) -> String {
    TABLES.iter().cycle().take(40).map(|table| insert(random, table)).collect()
}
