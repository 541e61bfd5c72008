//! Creates the missing tables, each in one transaction with the schemas and types that it needs.

use penstock_crds::{Problem, Reason};

use super::Target;
use super::control::Fence;
use super::inventory::Inventory;
use crate::model::{Plan, Result, Side};
use crate::postgres::connect::Session;
use crate::postgres::error::{Failure, explain};
use crate::postgres::sql::join;

/// Two pipelines that need the same schema or control table take turns.
fn in_turn(statements: Vec<String>) -> String {
    format!("SELECT pg_advisory_xact_lock(hashtext('penstock')); {}", join(statements, "; "))
}

/// Runs DDL in one transaction.
pub async fn run(session: &Session, statements: Vec<String>) -> Result<()> {
    session.batch(&in_turn(statements)).await
}

pub async fn tables(
    target: &Target,
    fence: &Fence,
    plans: &[&Plan],
    missing: &[&Plan],
) -> Result<()> {
    let mut known = None;
    for plan in missing {
        tracing::info!(table = %plan.target, "creating the target table");
        fence.check(&target.session).await?;
        let inventory = match known.take() {
            Some(inventory) => inventory,
            None => Inventory::load_with_tables(target, plans).await?,
        };
        let statements = inventory.statements(plan).map_err(|problems| problems.first())?;
        // A later table has to find the schemas and types that this one makes.
        known = (statements.len() == 1).then_some(inventory);
        let created = target.session.execute(&in_turn(statements)).await;
        created.map_err(|error| refusal(plan, &error))?;
    }
    Ok(())
}

/// Creates each table and rolls back, since limits and event triggers show in no catalog.
pub async fn rehearse(target: &Target, plans: &[&Plan], missing: &[&Plan]) -> Result<Vec<Problem>> {
    if missing.is_empty() {
        return Ok(Vec::new());
    }
    let (inventory, mut problems) = (Inventory::load_with_tables(target, plans).await?, Vec::new());
    for plan in missing {
        let Ok(statements) = inventory.statements(plan) else { continue };
        // That would lock a type which the application uses.
        if statements.iter().any(|statement| statement.starts_with("ALTER")) {
            continue;
        }
        let created = target.session.execute(&format!("BEGIN; {}", join(statements, "; "))).await;
        target.session.batch("ROLLBACK").await?;
        let problem = created.err().map(|error| refusal(plan, &error));
        problems.extend(problem.filter(|problem| !problem.reason.is_transient()));
    }
    Ok(problems)
}

fn refusal(plan: &Plan, error: &Failure) -> Problem {
    let problem = explain(Side::Target, plan.target_table(), error);
    match problem.reason {
        Reason::TargetRejectedRow | Reason::UnexpectedError => Reason::TargetIncompatible
            .at(problem.object, format!("it could not be created: {}", problem.detail))
            .fix("Leave out the columns at fault, look at the target's event triggers, or create the table yourself."),
        _ => problem,
    }
}
