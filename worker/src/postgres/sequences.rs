//! The ascending sequences that fill a table's columns, as identities or through defaults.

use penstock_crds::Reason;

use super::connect::Session;
use super::sql::{identifier, qualified};
use crate::model::{Name, Result};

const SEQUENCES: &str = "
    SELECT attname, nspname, relname, has_sequence_privilege(seqrelid, 'SELECT') AND has_sequence_privilege(seqrelid, $2)
    FROM pg_attribute, LATERAL (
        SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND refobjid = attrelid AND refobjsubid = attnum AND deptype = 'i'
        UNION SELECT refobjid FROM pg_attrdef d JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = d.oid
              WHERE adrelid = attrelid AND adnum = attnum
    ) AS used JOIN pg_sequence ON seqrelid = objid JOIN pg_class c ON c.oid = objid JOIN pg_namespace n ON n.oid = relnamespace
    WHERE attrelid = $1 AND seqincrement > 0";

pub struct Sequence {
    pub column: String,
    /// Quoted.
    pub name: String,
    pub last: i64,
}

/// Fails unless the user may read each, and has `privilege` on it.
pub async fn of(
    session: &Session,
    user: &str,
    table: u32,
    privilege: &str,
) -> Result<Vec<Sequence>> {
    let mut sequences = Vec::new();
    for row in session.rows(SEQUENCES, &[&table, &privilege]).await? {
        let sequence = Name { schema: row.get(1), name: row.get(2) };
        let (name, user) = (qualified(&sequence), identifier(user));
        if !row.get::<_, bool>(3) {
            let needed = if privilege == "SELECT" {
                privilege.into()
            } else {
                format!("SELECT, {privilege}")
            };
            let problem = Reason::MissingPrivilege.at(
                format!("sequence {sequence}"),
                format!("a cutover needs user {user} to have {needed} on it"),
            );
            return Err(problem.fix(format!("GRANT {needed} ON SEQUENCE {name} TO {user};")));
        }
        let last = session.row(&format!("SELECT last_value FROM {name}"), &[]).await?.get(0);
        sequences.push(Sequence { column: row.get(0), name, last });
    }
    Ok(sequences)
}
