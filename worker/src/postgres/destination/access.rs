//! What keeps the target's user from writing a table, whatever the table's columns are.

use penstock_crds::{Problem, Reason};

use super::connection::Target;
use crate::model::{Plan, Problems, Side};
use crate::postgres::catalog::{Relation, Table};
use crate::postgres::sql::{identifier, qualified};

/// The first version that has `GRANT SET ON PARAMETER`.
const PARAMETER_GRANTS: i32 = 15_00_00;

pub fn obstacles(target: &Target, plan: &Plan, table: &Table) -> Problems {
    let mut problems = missing_privileges(target, &table.relation);
    // Every view has a rule, and a view is refused for another reason.
    let is_view = table.relation.kind == b'v';
    if !is_view && let Some(rule) = &table.relation.rule {
        problems.push(rule_problem(plan, rule));
    }
    if !target.writes_as_replica && table.leaves().iter().any(|leaf| leaf.triggers) {
        problems.push(trigger_problem(target, plan));
    }
    problems
}

fn rule_problem(plan: &Plan, rule: &str) -> Problem {
    let rule = identifier(rule);
    let detail = format!("the target table's rule {rule} could redirect or drop writes");
    let sql = format!("DROP RULE {rule} ON {};", qualified(&plan.target));
    Reason::TargetIncompatible
        .at(&plan.target, detail)
        .fix("Choose another target table with tables[].target.")
        .or_risky_sql(Side::Target, "the rule is then gone", sql)
}

fn trigger_problem(target: &Target, plan: &Plan) -> Problem {
    let user = identifier(target.server.user());
    let detail = format!(
        "the table has foreign keys or triggers, which the worker has to skip in its own sessions, and user {user} lacks the privilege for that"
    );
    let problem = Reason::MissingPrivilege
        .at(plan.target_table(), detail)
        .fix("Add the foreign keys and triggers only after the cutover.");
    match target.server.service {
        Some(service) if service.is_amazon() => {
            let risk = "that makes the user an administrator";
            problem.or_risky_sql(Side::Target, risk, format!("GRANT rds_superuser TO {user};"))
        }
        // Only a superuser can run either of the statements below.
        Some(_) => problem,
        None if target.server.version >= PARAMETER_GRANTS => {
            let sql = format!("GRANT SET ON PARAMETER session_replication_role TO {user};");
            problem.or_sql(Side::Target, sql)
        }
        None => problem.or_risky_sql(
            Side::Target,
            "they are then off in all of this user's sessions",
            format!("ALTER ROLE {user} SET session_replication_role = replica;"),
        ),
    }
}

pub fn missing_privileges(target: &Target, table: &Relation) -> Problems {
    let user = identifier(target.server.user());
    let refuse = |detail: &str| {
        Reason::MissingPrivilege
            .at(format!("target table {}", table.name), format!("user {user} {detail}"))
    };
    let mut problems = Problems::default();
    if !table.reachable {
        let sql = format!("GRANT USAGE ON SCHEMA {} TO {user};", identifier(&table.name.schema));
        problems.push(refuse("may not use the table's schema").fix_sql(Side::Target, sql));
    }
    if !(table.readable && table.writable) {
        let name = qualified(&table.name);
        let sql = format!("GRANT SELECT, INSERT, UPDATE, DELETE ON {name} TO {user};");
        problems.push(refuse("may not read and write the table").fix_sql(Side::Target, sql));
    }
    if table.row_security {
        let risk = "this lifts every policy for the user";
        let problem = refuse("is subject to the table's row-level security")
            .fix("Choose another target table with tables[].target.")
            .or_risky_sql(Side::Target, risk, format!("ALTER ROLE {user} BYPASSRLS;"));
        problems.push(problem);
    }
    problems
}
