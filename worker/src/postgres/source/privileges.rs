//! Checks that the source's user may publish and read a table.

use penstock_crds::{Problem, Reason};

use super::external_publication::ExternalPublication;
use crate::model::{Problems, Side};
use crate::postgres::catalog::{Attribute, Relation};
use crate::postgres::sql::{identifier, qualified};

/// Returns a problem, with the SQL that fixes it, for each privilege that `user` lacks on the table.
pub fn missing(table: &Relation, user: &str, is_published: bool) -> Problems {
    let user = identifier(user);
    let lacks = |detail: &str| {
        Reason::MissingPrivilege
            .at(format!("source table {}", table.name), format!("user {user} {detail}"))
    };
    let mut problems = Problems::default();
    if !table.reachable {
        let sql = format!("GRANT USAGE ON SCHEMA {} TO {user};", identifier(&table.name.schema));
        problems.push(lacks("lacks USAGE on the table's schema").fix_sql(Side::Source, sql));
    }
    if !table.owned && !is_published {
        let mut problem =
            lacks("must own the table to publish it").fix(ExternalPublication::ADVICE);
        if !table.owner_is_privileged {
            let sql = format!("GRANT {} TO {user};", identifier(&table.owner));
            problem = problem.or_sql(Side::Source, sql);
        }
        problems.push(problem);
    } else if !table.readable && !table.attributes.iter().any(|column| column.readable) {
        let sql = format!("GRANT SELECT ON {} TO {user};", qualified(&table.name));
        problems.push(lacks("lacks SELECT on the table").fix_sql(Side::Source, sql));
    }
    if table.row_security {
        let problem = lacks("is subject to the table's row-level security, which the WAL ignores");
        let risk = "that lifts every policy for this user";
        let sql = format!("ALTER ROLE {user} BYPASSRLS;");
        problems.push(problem.fix("Leave the table out.").or_risky_sql(Side::Source, risk, sql));
    }
    problems
}

/// Returns a problem if the user may read some columns of the table, but not this one.
pub fn missing_on_column(table: &Relation, column: &Attribute, user: &str) -> Option<Problem> {
    if column.readable || !table.attributes.iter().any(|other| other.readable) {
        return None;
    }
    let user = identifier(user);
    let sql = format!(
        "GRANT SELECT ({}) ON {} TO {user};",
        identifier(&column.name),
        qualified(&table.name)
    );
    let object = format!("column {} of {}", column.name, table.name);
    let problem =
        Reason::MissingPrivilege.at(object, format!("user {user} lacks SELECT on the column"));
    Some(problem.fix("Leave the column out with excludeColumns.").or_sql(Side::Source, sql))
}
