//! Describes one source column, and says why it cannot be replicated if it cannot.

use penstock_crds::{Problem, Reason};

use crate::model::{Column, Name, Side};
use crate::mysql::catalog::Attribute;
use crate::mysql::grants::Grants;
use crate::mysql::sql::qualified;
use crate::mysql::types::Type;

pub fn describe(table: &Name, found: &Attribute, grants: &Grants) -> Column {
    Column { obstacle: obstacle(table, found, grants).map(Box::new), ..found.to_column() }
}

fn obstacle(table: &Name, found: &Attribute, grants: &Grants) -> Option<Problem> {
    if !found.readable {
        return Some(unreadable(table, grants));
    }
    let Attribute { name, declaration, .. } = found;
    Type::parse(declaration).is_none().then(|| {
        let detail = format!("Penstock cannot read the source type {declaration} from the binlog");
        Reason::Unsupported
            .at(format!("column {name} of {table}"), detail)
            .fix("Leave the column out with excludeColumns, or change its type.")
    })
}

/// The user may not read the table, or one of its columns.
pub fn unreadable(table: &Name, Grants { account, .. }: &Grants) -> Problem {
    let mut detail = format!(
        "user {account} may not read the table, or database {} has no such table",
        table.schema
    );
    if table.schema == "public" {
        // This is PostgreSQL's default schema, so the name was probably copied from an example.
        detail += ". On MySQL, the part of a name before the dot is a database: leave it out to use the URL's database";
    }
    Reason::MissingPrivilege
        .at(format!("source table {table}"), detail)
        .fix_sql(Side::Source, format!("GRANT SELECT ON {} TO {account};", qualified(table)))
}
