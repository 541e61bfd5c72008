//! Describes one source column, and says why it cannot be replicated if it cannot.

use penstock_crds::{Problem, Reason};

use crate::model::{Column, Kind, Name, Side};
use crate::mysql::catalog::Attribute;
use crate::mysql::grants::Grants;
use crate::mysql::sql::{identifier, qualified};
use crate::mysql::types::{Type, value_type};

/// The risk of a suggested ALTER TABLE.
pub const BLOCKS_WRITES: &str = "writes to the table wait while it is rebuilt";

/// `charsets` are the character sets that Penstock supports on this server.
pub fn describe(table: &Name, found: &Attribute, charsets: &[String], grants: &Grants) -> Column {
    Column {
        name: found.name.clone(),
        id: 0,
        revision: String::new(),
        value_type: value_type(&found.declaration),
        kind: Type::parse(&found.declaration)
            .map_or(Kind::Bytes { max: None }, |declared| declared.kind),
        collation: found.collation.clone(),
        nullable: found.nullable,
        // A minimal row image may leave out a virtual column even if its value changed.
        logged: !found.is_virtual,
        generated: found.generated,
        obstacle: obstacle(table, found, charsets, grants),
    }
}

fn obstacle(
    table: &Name,
    found: &Attribute,
    charsets: &[String],
    grants: &Grants,
) -> Option<Problem> {
    if !found.readable {
        return Some(unreadable(table, grants));
    }
    let Attribute { name, declaration, .. } = found;
    let unsupported = |detail| Reason::Unsupported.at(format!("column {name} of {table}"), detail);
    let Some(declared) = Type::parse(declaration) else {
        let problem = unsupported(format!(
            "Penstock cannot read the source type {declaration} from the binlog"
        ));
        return Some(problem.fix("Leave the column out with excludeColumns, or change its type."));
    };
    let charset = unsupported_charset(found, charsets)?;
    let problem =
        unsupported(format!("the source column's character set, {charset}, is not supported"))
            .fix("Leave the column out with excludeColumns.");
    let Some(definition) = &found.definition else { return Some(problem) };
    let converted = format!("{declaration} CHARACTER SET utf8mb4");
    let definition = definition.changed(Some((&declared, &converted)), found.nullable);
    let sql = format!("ALTER TABLE {} MODIFY {} {definition};", qualified(table), identifier(name));
    Some(problem.or_risky_sql(Side::Source, BLOCKS_WRITES, sql))
}

/// Returns the column's character set, if it has one that is not among `supported`.
pub fn unsupported_charset<'a>(found: &'a Attribute, supported: &[String]) -> Option<&'a str> {
    let charset = &found.collation.as_ref()?.schema;
    (!supported.contains(charset)).then_some(charset)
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
