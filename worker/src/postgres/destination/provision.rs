//! Creates the missing tables, each in one transaction with the schemas and types that it needs.

use penstock_crds::{Problem, Reason};

use super::connection::Target;
use super::control::Fence;
use super::create::KeyTiming;
use super::inventory::Inventory;
use super::{create, ddl, objects};
use crate::model::{Plan, Result, Side};
use crate::postgres::connect::Session;
use crate::postgres::error::{Failure, explain};
use crate::postgres::sql::join;

pub async fn create_tables(
    target: &Target,
    fence: &Fence,
    plans: &[&Plan],
    missing: &[&Plan],
) -> Result<()> {
    let mut cached_inventory = None;
    for plan in missing {
        tracing::info!(table = %plan.target, "creating the target table");
        fence.check(&target.session).await?;
        let inventory = match cached_inventory.take() {
            Some(inventory) => inventory,
            None => Inventory::load_with_tables(target, plans).await?,
        };
        let statements = create::table_statements(plan, &inventory, KeyTiming::Quickest)
            .map_err(|problems| problems.first())?;
        // If this table also creates a schema or a type, the next table needs a fresh inventory.
        if statements.len() == 1 {
            cached_inventory = Some(inventory);
        }
        let created =
            target.session.execute(&ddl::under_lock(in_own_schema(plan, statements))).await;
        created.map_err(|error| refusal(plan, &error))?;
    }
    Ok(())
}

/// Creates each table and rolls back, because no catalog shows what a limit of the server or an
/// event trigger would refuse.
pub async fn dry_run(target: &Target, plans: &[&Plan], missing: &[&Plan]) -> Result<Vec<Problem>> {
    if missing.is_empty() {
        return Ok(Vec::new());
    }
    let inventory = Inventory::load_with_tables(target, plans).await?;
    let mut problems = Vec::new();
    for plan in missing {
        let Ok(statements) = create::table_statements(plan, &inventory, KeyTiming::AtOnce) else {
            continue;
        };
        // An ALTER would lock a type that the application uses.
        if statements.iter().any(|statement| statement.starts_with("ALTER TYPE")) {
            continue;
        }
        let statements = in_own_schema(plan, statements);
        let created = target.session.execute(&format!("BEGIN; {}", join(statements, "; "))).await;
        target.session.batch("ROLLBACK").await?;
        let Err(error) = created else { continue };
        let problem = refusal(plan, &error);
        if !problem.reason.is_transient() {
            problems.push(problem);
        }
    }
    Ok(problems)
}

/// Creates what it can of the tables, in the session's transaction, which has to be rolled back.
/// [`dry_run`] reports what fails.
pub async fn create_for_dry_run(
    target: &Target,
    session: &Session,
    plans: &[&Plan],
    missing: &[&Plan],
) -> Result<()> {
    if missing.is_empty() {
        return Ok(());
    }
    let inventory = Inventory::load_with_tables(target, plans).await?;
    for plan in missing {
        let statements =
            create::table_statements(plan, &inventory, KeyTiming::AtOnce).unwrap_or_default();
        // An earlier table may have created the same type.
        for statement in in_own_schema(plan, statements)
            .iter()
            .filter(|statement| !statement.starts_with("ALTER TYPE"))
        {
            if session.execute(&format!("SAVEPOINT step; {statement}; RELEASE step")).await.is_err()
            {
                session.batch("ROLLBACK TO step").await?;
            }
        }
    }
    Ok(())
}

/// A complete table's statements have expressions in them.
fn in_own_schema(plan: &Plan, mut statements: Vec<String>) -> Vec<String> {
    if plan.is_complete {
        statements.insert(0, format!("SET LOCAL {}", objects::search_path(&plan.target)));
    }
    statements
}

fn refusal(plan: &Plan, error: &Failure) -> Problem {
    let problem = explain(Side::Target, plan.target_table(), error);
    match problem.reason {
        Reason::TargetRejectedRow | Reason::UnexpectedError => Reason::TargetIncompatible
            .at(problem.object, format!("the table could not be created: {}", problem.detail))
            .fix("Leave out the columns at fault with excludeColumns, look at the target's event triggers, or create the table yourself."),
        _ => problem,
    }
}
