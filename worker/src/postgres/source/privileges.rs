//! Checks that the source's user may publish and read a table.

use penstock_crds::Reason;

use super::external_publication::ExternalPublication;
use crate::model::{Problems, Side};
use crate::postgres::catalog::Relation;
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
    } else if !table.readable {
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
