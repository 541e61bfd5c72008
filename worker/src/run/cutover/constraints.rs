//! Adds the foreign keys and triggers that had to wait for the cutover.
//!
//! They are added without a look at any row, so that takes no longer for a large table. The existing rows
//! are checked afterwards, while the application is already using the target.

use std::collections::BTreeMap;

use penstock_crds::state::{Cursors, CutoverStep, Sweep, TableCursor};
use penstock_crds::{Problem, Reason};

use crate::checkpoint::amend;
use crate::config::PipelineConfig;
use crate::connector::{Claim, DdlSession, Target};
use crate::model::{Name, Result};

/// Returns the tables' cursors without the statements that have run. A step that fails is left for
/// [`validate_constraints`] to try again and report, because the cutover can no longer be stopped.
pub async fn add<T: Target>(
    target: &T,
    fence: &T::Fence,
    cursors: &Cursors,
) -> Result<BTreeMap<String, TableCursor>> {
    let mut tables = cursors.tables.clone();
    for cursor in tables.values_mut().filter(|cursor| cursor.sweep == Sweep::Retired) {
        cursor.cutover_steps.clear();
    }
    if tables.values().all(|cursor| cursor.cutover_steps.is_empty()) {
        return Ok(tables);
    }
    let mut session = target.open_ddl_session(fence).await?;
    for (key, cursor) in &mut tables {
        for step in &mut cursor.cutover_steps {
            if lasting_failure(session.run(&Name::parse(key, "")?, &step.statements).await)?
                .is_none()
            {
                step.statements.clear();
            }
        }
        cursor
            .cutover_steps
            .retain(|step| !step.statements.is_empty() || !step.validation.is_empty());
    }
    Ok(tables)
}

/// Finishes the steps that a completed cutover has left, and returns a warning for each that fails.
pub async fn validate_constraints<T: Target>(
    config: PipelineConfig<'_>,
    claim: &Claim,
) -> Result<Vec<Problem>> {
    let target = T::connect(config).await?;
    let mut warnings = Vec::new();
    let has_steps =
        |cursors: &Cursors| cursors.tables.values().any(|cursor| !cursor.cutover_steps.is_empty());
    let Some(seen) = target.load_checkpoint().await?.filter(|seen| has_steps(&seen.cursors)) else {
        return Ok(warnings);
    };
    // The checkpoint exists, so no control schema has to be named.
    let fence = target.fence(claim, Some(&seen), &seen.cursors.slot, "").await?;
    let (mut session, mut writer) =
        tokio::try_join!(target.open_ddl_session(&fence), target.open_writer(Some(&fence)))?;
    let mut cursors = seen.cursors.clone();
    for (key, cursor) in &seen.cursors.tables {
        let mut failed = Vec::new();
        for step in &cursor.cutover_steps {
            if let Some(problem) =
                lasting_failure(finish_step(&mut session, &Name::parse(key, "")?, step).await)?
            {
                warnings.push(Reason::ConstraintNotValid.at(&step.object, problem.detail));
                failed.push(step.clone());
            }
        }
        let rest = TableCursor { cutover_steps: failed, ..cursor.clone() };
        amend(&mut writer, &mut cursors, |cursors| cursors.tables.extend([(key.clone(), rest)]))
            .await?;
    }
    Ok(warnings)
}

async fn finish_step(
    session: &mut impl DdlSession,
    table: &Name,
    step: &CutoverStep,
) -> Result<()> {
    tracing::info!("validating the {}", step.object);
    session.run(table, &step.statements).await?;
    session.validate(table, &step.validation).await
}

/// Passes on a failure that another attempt may get past. Nothing plans the tables again, so a catalog that
/// is not as expected stays so.
fn lasting_failure(outcome: Result<()>) -> Result<Option<Problem>> {
    match outcome {
        Err(problem)
            if problem.reason.is_transient() && problem.reason != Reason::CatalogChanged =>
        {
            Err(problem)
        }
        outcome => Ok(outcome.err()),
    }
}
