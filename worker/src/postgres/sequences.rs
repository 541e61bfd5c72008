//! The identities, sequences and other defaults that give a table's rows their ids, for either side.

use penstock_crds::Reason;

use super::connect::Session;
use super::sql::{identifier, qualified};
use crate::model::{Method, Name, Result, Sequence, Side};

// A column without a default of its own has its domain's. Partitions inherit their table's defaults,
// and so do not count as further users of a sequence.
const DEFAULTS: &str = r"
    SELECT attrelid, attname, expression, nspname, s.relname, seqincrement, seqmin, seqmax, seqcycle,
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

/// A column's default or identity. One that draws on several sequences is listed for each.
pub struct ColumnDefault {
    pub table: u32,
    pub column: String,
    pub method: Method,
    pub sequence: Option<Sequence>,
    /// Whether it calls a function, and so is no constant.
    pub calls: bool,
}

pub async fn defaults(session: &Session, tables: &[u32]) -> Result<Vec<ColumnDefault>> {
    let default = |row: &tokio_postgres::Row| {
        let number = |name| i128::from(row.get::<_, i64>(name));
        let sequence = row.get::<_, Option<String>>("relname").map(|name| Sequence {
            name: Name { schema: row.get("nspname"), name },
            is_shared: row.get("is_shared"),
            increment: number("seqincrement"),
            min: number("seqmin"),
            max: number("seqmax"),
            cycles: row.get("seqcycle"),
        });
        let expression = row.get::<_, Option<String>>("expression");
        ColumnDefault {
            table: row.get("attrelid"),
            column: row.get("attname"),
            method: match row.get("is_plain") {
                true => Method::NextValue,
                false => {
                    Method::Expression(expression.unwrap_or("of its parent's identity".into()))
                }
            },
            sequence,
            calls: row.get("calls"),
        }
    };
    Ok(session.rows(DEFAULTS, &[&tables]).await?.iter().map(default).collect())
}

/// Fails unless the user may do what a cutover does with the sequence on that side.
pub async fn check_privileges(
    session: &Session,
    (side, user): (Side, &str),
    sequence: &Name,
) -> Result<()> {
    let sql = "SELECT has_schema_privilege(n.oid, 'USAGE'), has_sequence_privilege(c.oid, 'SELECT') AND has_sequence_privilege(c.oid, $3)
               FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $1 AND relname = $2";
    let (extra, needed) =
        if side == Side::Source { ("SELECT", "SELECT") } else { ("UPDATE", "SELECT, UPDATE") };
    let Some(row) = session.rows(sql, &[&sequence.schema, &sequence.name, &extra]).await?.pop()
    else {
        return Err(Reason::CatalogChanged.at(format!("sequence {sequence}"), "it was dropped"));
    };
    let (user, mut grants) = (identifier(user), Vec::new());
    if !row.get::<_, bool>(0) {
        grants.push(format!("GRANT USAGE ON SCHEMA {} TO {user};", identifier(&sequence.schema)));
    }
    if !row.get::<_, bool>(1) {
        grants.push(format!("GRANT {needed} ON SEQUENCE {} TO {user};", qualified(sequence)));
    }
    if grants.is_empty() {
        return Ok(());
    }
    let detail = format!("a cutover needs user {user} to have {needed} on it");
    Err(Reason::MissingPrivilege
        .at(format!("{side} sequence {sequence}"), detail)
        .fix_sql(side, grants.join(" ")))
}

/// The first value that it has not given out. Values that sessions have cached count as given.
pub async fn next_value(
    session: &Session,
    user: (Side, &str),
    sequence: &Sequence,
) -> Result<i128> {
    check_privileges(session, user, &sequence.name).await?;
    let row = session
        .once(&format!("SELECT last_value, is_called FROM {}", qualified(&sequence.name)))
        .await?;
    let last = row.get::<_, i64>(0).into();
    Ok(if row.get(1) { sequence.after(last) } else { last })
}
