//! Reads the identities, sequences and other column defaults that generate ids, on either side.

use penstock_crds::Reason;

use super::connect::Session;
use super::sql::{identifier, qualified};
use crate::model::{Method, Name, Result, Sequence, Side};

// A column without a default of its own uses its domain's. Partitions inherit their table's defaults,
// so they do not make a sequence count as shared.
const DEFAULTS: &str = r"
    SELECT attrelid, attname, expression, nspname, s.relname, seqincrement, seqmin, seqmax, seqcycle,
           format_type(seqtypid, NULL) AS seqtype, seqstart, seqcache,
           attidentity <> '' AND seqrelid IS NOT NULL
               OR coalesce(expression ~ '^[(]?nextval[(]''[^'']*''::regclass[)]([)]::[a-z ]+)?$', false) AS is_plain,
           coalesce(coalesce(adbin, typdefaultbin)::text ~ ':funcformat [03]', true) AS calls,
           NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = seqrelid
                          AND refobjid = attrelid AND refobjsubid = attnum)
               OR EXISTS (SELECT FROM pg_depend JOIN pg_attrdef other ON other.oid = objid JOIN pg_class c ON c.oid = other.adrelid
                          WHERE classid = 'pg_attrdef'::regclass AND refclassid = 'pg_class'::regclass AND refobjid = seqrelid
                            AND other.oid <> d.oid AND NOT c.relispartition) AS is_shared
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
    LEFT JOIN pg_attrdef d ON adrelid = attrelid AND adnum = attnum
    CROSS JOIN pg_get_expr(coalesce(adbin, typdefaultbin), 0) AS expression
    LEFT JOIN LATERAL (
        SELECT pg_sequence.* FROM pg_sequence JOIN (
            SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_class'::regclass
               AND refobjid = attrelid AND refobjsubid = attnum AND deptype = 'i'
            UNION SELECT refobjid FROM pg_depend WHERE classid = 'pg_attrdef'::regclass AND objid = d.oid
            UNION SELECT refobjid FROM pg_depend WHERE classid = 'pg_type'::regclass AND objid = t.oid AND d.oid IS NULL
        ) AS used ON seqrelid = objid
    ) AS drawn ON true
    LEFT JOIN pg_class s ON s.oid = seqrelid LEFT JOIN pg_namespace n ON n.oid = s.relnamespace
    WHERE attrelid = ANY ($1) AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
      AND (attidentity <> '' OR expression IS NOT NULL)
    ORDER BY attrelid, attnum, seqrelid";

/// A column's default or identity. A default that uses several sequences is listed once for each.
pub struct ColumnDefault {
    pub table: u32,
    pub column: String,
    pub method: Method,
    pub sequence: Option<Sequence>,
    /// Whether the default calls a function, and so is not a constant.
    pub calls: bool,
}

pub async fn defaults(session: &Session, tables: &[u32]) -> Result<Vec<ColumnDefault>> {
    Ok(session.rows(DEFAULTS, &[&tables]).await?.iter().map(column_default).collect())
}

fn column_default(row: &tokio_postgres::Row) -> ColumnDefault {
    let name = Option::zip(row.get("nspname"), row.get("relname"));
    let sequence = name.map(|(schema, name)| sequence(Name { schema, name }, row));
    let method = if row.get("is_plain") {
        Method::NextValue
    } else {
        // A partition's identity column has neither an expression nor a sequence of its own.
        let expression: Option<String> = row.get("expression");
        Method::Expression(expression.unwrap_or("of its parent's identity".into()))
    };
    ColumnDefault {
        table: row.get("attrelid"),
        column: row.get("attname"),
        method,
        sequence,
        calls: row.get("calls"),
    }
}

fn sequence(name: Name, row: &tokio_postgres::Row) -> Sequence {
    let number = |name| i128::from(row.get::<_, i64>(name));
    let data_type: &str = row.get("seqtype");
    Sequence {
        name,
        is_shared: row.get("is_shared"),
        increment: number("seqincrement"),
        min: number("seqmin"),
        max: number("seqmax"),
        cycles: row.get("seqcycle"),
        options: format!(
            "START {} CACHE {} AS {data_type}",
            number("seqstart"),
            number("seqcache")
        ),
    }
}

/// Returns the sequence of this name, if there is one.
pub async fn find(session: &Session, name: &Name) -> Result<Option<Sequence>> {
    let sql = "SELECT s.*, format_type(seqtypid, NULL) AS seqtype, true AS is_shared FROM pg_sequence s
               JOIN pg_class c ON c.oid = seqrelid JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $1 AND relname = $2";
    let row = session.rows(sql, &[&name.schema, &name.name]).await?.pop();
    Ok(row.map(|row| sequence(name.clone(), &row)))
}

/// The clauses of CREATE SEQUENCE that make a sequence like this one of any database.
pub fn clauses(sequence: &Sequence) -> String {
    let [min, max] =
        [sequence.min, sequence.max].map(|end| end.clamp(i64::MIN.into(), i64::MAX.into()));
    let cycle = if sequence.cycles { "CYCLE" } else { "NO CYCLE" };
    let clauses = format!(
        "INCREMENT {} MINVALUE {min} MAXVALUE {max} {cycle} {}",
        sequence.increment, sequence.options
    );
    clauses.trim_end().into()
}

/// Fails unless the user may do what a cutover does: read a source sequence, or set a target sequence.
pub async fn check_privileges(
    session: &Session,
    side: Side,
    user: &str,
    sequence: &Name,
) -> Result<()> {
    let sql = "SELECT has_schema_privilege(n.oid, 'USAGE'), has_sequence_privilege(c.oid, 'SELECT') AND has_sequence_privilege(c.oid, $3)
               FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $1 AND relname = $2";
    let (extra, needed) = match side {
        Side::Source => ("SELECT", "SELECT"),
        Side::Target => ("UPDATE", "SELECT, UPDATE"),
    };
    let row = session.rows(sql, &[&sequence.schema, &sequence.name, &extra]).await?.pop();
    let privileges = row.and_then(|row| Option::<bool>::zip::<bool>(row.get(0), row.get(1)));
    let Some((may_use_schema, may_use_sequence)) = privileges else {
        return Err(Reason::CatalogChanged.at(
            format!("sequence {sequence}"),
            format!("the sequence was dropped on the {side}"),
        ));
    };
    let user = identifier(user);
    let mut grants = Vec::new();
    if !may_use_schema {
        grants.push(format!("GRANT USAGE ON SCHEMA {} TO {user};", identifier(&sequence.schema)));
    }
    if !may_use_sequence {
        grants.push(format!("GRANT {needed} ON SEQUENCE {} TO {user};", qualified(sequence)));
    }
    if grants.is_empty() {
        return Ok(());
    }
    let detail = format!("a cutover needs user {user} to have {needed} on the sequence");
    Err(Reason::MissingPrivilege
        .at(format!("{side} sequence {sequence}"), detail)
        .fix_sql(side, grants.join(" ")))
}

/// Returns the first value that the sequence has not handed out. Values cached by sessions count as used.
pub async fn next_value(
    session: &Session,
    side: Side,
    user: &str,
    sequence: &Sequence,
) -> Result<i128> {
    check_privileges(session, side, user, &sequence.name).await?;
    let sql = format!("SELECT last_value, is_called FROM {}", qualified(&sequence.name));
    let row = session.once(&sql).await?;
    let last = row.get::<_, i64>("last_value").into();
    Ok(if row.get("is_called") { sequence.after(last) } else { last })
}
