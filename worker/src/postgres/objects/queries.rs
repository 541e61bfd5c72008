//! The catalog queries behind `objects`. In each, `$1` has the tables' ids, and `$2` is a search path.

/// Printing a definition locks its table, so nothing is printed if the search path is empty. The settings
/// last for this one statement, because other tasks share the session.
const PRINTS: &str = "(SELECT set_config('search_path', $2::text, true) || set_config('lock_timeout', '100ms', true) <> '' WHERE $2::text <> '')";

/// The tables with all their partitions. `root` is the table that was asked for.
const TREE: &str = "
    WITH RECURSIVE tree (root, id, parent, depth) AS (
        SELECT id, id, 0::oid, 0 FROM unnest($1::oid[]) AS id
        UNION ALL SELECT root, inhrelid, inhparent, depth + 1 FROM tree
        JOIN pg_inherits ON inhparent = tree.id JOIN pg_class c ON c.oid = inhrelid AND c.relispartition)";

/// Objects with lower ids are built in.
const FIRST_USER_ID: u32 = 16_384;

/// The columns of `table` that a parsed expression reads.
fn columns_in(nodes: &str, table: &str) -> String {
    format!(
        "ARRAY(SELECT u.attname::text FROM pg_attribute u
               WHERE u.attrelid = {table} AND u.attnum > 0 AND strpos({nodes}, ':varattno ' || u.attnum || ' ') > 0 ORDER BY u.attnum)"
    )
}

/// The functions that a parsed expression calls, directly or through an operator.
fn routines_in(nodes: &str) -> String {
    format!(
        r"ARRAY(SELECT DISTINCT proname::text FROM regexp_matches({nodes}, 'funcid (\d+)', 'g') AS found
                JOIN pg_proc p ON p.oid = found[1]::oid WHERE p.oid >= {FIRST_USER_ID})"
    )
}

/// The names of some column numbers of `table`, in their order. An expression has the number 0, and no name.
fn names_of(numbers: &str, table: &str) -> String {
    format!(
        "ARRAY(SELECT u.attname::text FROM unnest({numbers}) WITH ORDINALITY AS part (number, place)
               LEFT JOIN pg_attribute u ON u.attrelid = {table} AND u.attnum = number ORDER BY place)"
    )
}

pub fn columns() -> String {
    format!(
        "SELECT attrelid AS root, attname::text, attgenerated::text, attidentity::text, atthasdef,
                attnotnull AND NOT EXISTS (
                    SELECT FROM pg_constraint WHERE conrelid = attrelid AND contype = 'n' AND NOT convalidated AND conkey[1] = attnum) AS not_null,
                CASE WHEN {PRINTS} THEN pg_get_expr(adbin, adrelid) END AS text, {inputs} AS inputs, {routines} AS routines,
                col_description(attrelid, attnum) AS comment, nspname::text, collname::text, collisdeterministic,
                format('PROVIDER = %s, LOCALE = %L, DETERMINISTIC = %s',
                       CASE collprovider WHEN 'i' THEN 'icu' WHEN 'b' THEN 'builtin' ELSE 'libc' END,
                       coalesce(to_jsonb(c) ->> 'colllocale', to_jsonb(c) ->> 'colliculocale', collcollate), collisdeterministic::text) AS collation_options
         FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
         LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
         LEFT JOIN pg_collation c ON c.oid = attcollation AND attcollation <> typcollation AND collprovider <> 'd'
         LEFT JOIN pg_namespace n ON n.oid = collnamespace
         WHERE attrelid = ANY ($1::oid[]) AND attnum > 0 AND NOT attisdropped ORDER BY attrelid, attnum",
        inputs = columns_in("adbin::text", "adrelid"),
        routines = routines_in("adbin::text"),
    )
}

/// Has a row for each NOT NULL, default and check of a column's domain, and of the domains beneath that.
pub fn domain_rules() -> String {
    format!(
        "WITH RECURSIVE used (root, attnum, attname, id) AS (
             SELECT attrelid, attnum, attname::text, atttypid FROM pg_attribute WHERE attrelid = ANY ($1::oid[]) AND attnum > 0
             UNION ALL SELECT root, attnum, attname, typbasetype FROM used JOIN pg_type t ON t.oid = id AND typtype = 'd')
         SELECT root, attname, nspname::text, typname::text, rule, name, is_valid, {routines} AS routines,
                CASE WHEN {PRINTS} THEN pg_get_expr(nodes, 0) END AS text
         FROM used JOIN pg_type t ON t.oid = id AND typtype = 'd' JOIN pg_namespace n ON n.oid = typnamespace,
         LATERAL (SELECT 'not null', '', true, NULL::pg_node_tree WHERE typnotnull
                  UNION ALL SELECT 'default', '', true, typdefaultbin WHERE typdefaultbin IS NOT NULL
                  UNION ALL SELECT 'check', conname::text, convalidated, conbin FROM pg_constraint WHERE contypid = t.oid AND contype = 'c'
         ) AS rules (rule, name, is_valid, nodes)
         ORDER BY root, attnum, name",
        routines = routines_in("nodes::text"),
    )
}

/// Checks, foreign keys and exclusion constraints. `is_ordinary` is false for one with a feature that is
/// not carried, and for one that only a partition has.
pub fn constraints() -> String {
    format!(
        "{TREE}
         SELECT root, conname::text, contype::text, convalidated, condeferrable, condeferred,
                confdeltype::text, confupdtype::text, confmatchtype = 'f' AS matches_full, nspname::text, p.relname::text,
                {columns} AS columns, {referenced} AS referenced, {routines} AS routines,
                contype <> 'x' AND depth = 0 AND NOT (contype = 'c' AND connoinherit) AND to_jsonb(c) ->> 'confdelsetcols' IS NULL
                    AND NOT to_jsonb(c) @> '{{\"conperiod\": true}}' AND NOT to_jsonb(c) @> '{{\"conenforced\": false}}' AS is_ordinary,
                CASE WHEN {PRINTS} THEN pg_get_expr(conbin, conrelid) END AS text
         FROM tree JOIN pg_constraint c ON conrelid = tree.id
         LEFT JOIN pg_class p ON p.oid = confrelid LEFT JOIN pg_namespace n ON n.oid = p.relnamespace
         WHERE contype IN ('c', 'f', 'x') AND conparentid = 0 AND (depth = 0 OR coninhcount = 0)
         ORDER BY root, conname",
        columns = names_of("conkey", "conrelid"),
        referenced = names_of("confkey", "confrelid"),
        routines = routines_in("conbin::text"),
    )
}

/// The text starts at `USING`. An index that a partition has from its parent is not listed.
pub fn indexes() -> String {
    let nodes = "concat(indexprs::text, indpred::text)";
    format!(
        "{TREE}
         SELECT root, i.relname::text AS name, indisunique, indisprimary, indisvalid, indpred IS NOT NULL AS is_partial, indnkeyatts,
                amname::text, depth > 0 AS is_local, nspname::text, t.relname::text, condeferrable, condeferred,
                {parts} AS parts, ARRAY(SELECT flags & 1 = 1 FROM unnest(indoption) AS flags) AS descending, {inputs} AS inputs,
                {routines} || ARRAY(SELECT opcname::text FROM pg_opclass o WHERE o.oid = ANY (indclass) AND o.oid >= {FIRST_USER_ID}) AS routines,
                substr(printed, strpos(printed, format('%I USING ', t.relname)) + length(quote_ident(t.relname)) + 1) AS text
         FROM tree JOIN pg_index ON indrelid = tree.id AND NOT indisexclusion
         JOIN pg_class i ON i.oid = indexrelid AND NOT i.relispartition JOIN pg_am ON pg_am.oid = i.relam
         JOIN pg_class t ON t.oid = indrelid JOIN pg_namespace n ON n.oid = t.relnamespace
         LEFT JOIN pg_constraint ON conindid = indexrelid AND conrelid = indrelid AND contype IN ('p', 'u'),
         LATERAL (SELECT CASE WHEN {PRINTS} THEN pg_get_indexdef(indexrelid) END) AS definition (printed)
         ORDER BY root, i.relname",
        parts = names_of("indkey", "indrelid"),
        inputs = columns_in(nodes, "indrelid"),
        routines = routines_in(nodes),
    )
}

/// Has a row for each table, and then one for each of its partitions, parents first.
pub fn tables() -> String {
    format!(
        "{TREE}
         SELECT root, c.oid, n.nspname::text, c.relname::text, depth, partrelid IS NOT NULL AS is_partitioned,
                pn.nspname::text AS parent_schema, p.relname::text AS parent_name, obj_description(c.oid, 'pg_class') AS comment,
                pg_get_expr(c.relpartbound, 0) AS bound, CASE WHEN {PRINTS} THEN pg_get_partkeydef(partrelid) END AS text,
                {parts} AS parts, {inputs} AS inputs, {routines} AS routines
         FROM tree JOIN pg_class c ON c.oid = tree.id JOIN pg_namespace n ON n.oid = c.relnamespace
         LEFT JOIN pg_class p ON p.oid = tree.parent LEFT JOIN pg_namespace pn ON pn.oid = p.relnamespace
         LEFT JOIN pg_partitioned_table ON partrelid = c.oid
         ORDER BY root, depth, c.relname",
        parts = names_of("partattrs", "partrelid"),
        inputs = columns_in("partexprs::text", "partrelid"),
        routines = routines_in("partexprs::text"),
    )
}
