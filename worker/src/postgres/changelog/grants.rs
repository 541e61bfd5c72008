//! Checks that a reader may read a table, and says how to allow it.

use penstock_crds::Reason;

use crate::model::{Name, Result, Side};
use crate::postgres::connect::Session;
use crate::postgres::sql::{identifier, join, qualified};

pub async fn check_grant(session: &Session, user: &str, table: &Name) -> Result<()> {
    let sql = "SELECT has_schema_privilege(n.oid, 'USAGE'), has_table_privilege(c.oid, 'SELECT')
                   FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $1 AND relname = $2";
    let object = format!("target table {table}");
    let Some(row) = session.rows(sql, &[&table.schema, &table.name]).await?.pop() else {
        return Err(Reason::TableNotReady
            .at(object, "the table has been dropped, and its pipeline has not made it again"));
    };
    let user = identifier(user);
    let needed = [
        (row.get(0), format!("USAGE ON SCHEMA {}", identifier(&table.schema))),
        (row.get(1), format!("SELECT ON {}", qualified(table))),
    ];
    let grants = join(
        needed
            .into_iter()
            .filter(|(is_held, _): &(bool, _)| !is_held)
            .map(|(_, grant)| format!("GRANT {grant} TO {user};")),
        " ",
    );
    if grants.is_empty() {
        return Ok(());
    }
    Err(Reason::MissingPrivilege
        .at(object, format!("user {user} may not read it"))
        .fix_sql(Side::Target, grants))
}
