//! Finds the id generators of source tables, which a cutover continues on the target.

use penstock_crds::Reason;

use crate::model::{Generator, Method, Plan, Result, Sequence};
use crate::mysql::catalog::{self, Attribute};
use crate::mysql::sequences::{self, ComputedDefault};
use crate::mysql::session::Session;

/// Returns the id generators of each plan's replicated columns.
pub async fn list(session: &mut Session, plans: &[&Plan]) -> Result<Vec<Vec<Generator>>> {
    let names = Vec::from_iter(plans.iter().map(|plan| &plan.source.name));
    let columns = catalog::columns(session, &names).await?;
    let defaults = sequences::computed_defaults(session, &names).await?;
    let mut all = Vec::new();
    for ((plan, columns), defaults) in plans.iter().zip(columns).zip(defaults) {
        let mut generators = Vec::from_iter(from_auto_increment(plan, &columns));
        for default in defaults {
            if let Some(column) = plan.source_position(&default.column)
                && plan.may_generate_ids(column, &default.expression)
            {
                generators.push(from_default(session, column, &default).await?);
            }
        }
        all.push(generators);
    }
    Ok(all)
}

fn from_auto_increment(plan: &Plan, columns: &[Attribute]) -> Option<Generator> {
    let column = columns.iter().find(|column| column.is_auto_increment)?;
    let sequence = sequences::of_auto_increment(&plan.source.name);
    Some(Generator {
        column: plan.source_position(&column.name)?,
        method: Method::NextValue,
        sequence: Some(sequence),
    })
}

async fn from_default(
    session: &mut Session,
    column: usize,
    default: &ComputedDefault,
) -> Result<Generator> {
    let method = Method::Expression(default.expression.clone());
    let mut generator = Generator { column, method, sequence: None };
    let Some(call) = default.nextval_call() else { return Ok(generator) };
    match sequences::read(session, &call.sequence).await {
        Ok((sequence, _)) => {
            generator.sequence = Some(sequence);
            if call.is_whole_default {
                generator.method = Method::NextValue;
            }
        }
        // Without its sequence, the default is reported as one that a cutover leaves out.
        Err(problem) if problem.reason == Reason::MissingPrivilege => {}
        Err(problem) => return Err(problem),
    }
    Ok(generator)
}

pub async fn next_value(session: &mut Session, sequence: &Sequence) -> Result<i128> {
    if !sequence.is_shared {
        return sequences::auto_increment(session, &sequence.name).await;
    }
    let (_, next) = sequences::read(session, &sequence.name).await?;
    Ok(next)
}
