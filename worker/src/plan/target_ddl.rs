//! Runs the DDL that a planned table needs on the target.

use penstock_crds::Reason;

use super::fingerprint;
use super::pipeline_plan::PlannedTable;
use crate::connector::{SchemaWriter, TargetCatalog};
use crate::model::schema::SchemaChange;
use crate::model::{Alteration, Plan, Result};

/// Runs one of the table's alterations. It fails with `Blocked` if the table is locked, and may then be
/// called again.
pub async fn alter<T: SchemaWriter>(
    target: &T,
    fence: &T::Fence,
    table: &PlannedTable,
    alteration: &Alteration,
) -> Result<()> {
    let name = &table.plan.target;
    let mut alteration = alteration.clone();
    if table.sweep.is_none() && alteration.change != SchemaChange::AddPendingKey {
        // The other attempts leave values that only a sweep corrects.
        alteration.attempts.truncate(1);
    }
    match target.alter_table(fence, name, &alteration).await {
        Ok(()) => tracing::info!("{}", alteration.statement()),
        Err(problem) if alteration.is_optional() && !problem.reason.is_transient() => {
            tracing::warn!(
                "{} failed, and the column keeps a type that can store every value: {}",
                alteration.statement(),
                problem.detail
            )
        }
        Err(problem) => return Err(problem),
    }
    Ok(())
}

/// Adds the indexes that keep the stream from scanning the tables which the pipeline has created. Without
/// one it is only slower, so a failure stops nothing. Returns whether any table has such indexes.
pub async fn add_indexes<'t, T: SchemaWriter>(
    target: &T,
    fence: &T::Fence,
    tables: impl IntoIterator<Item = &'t PlannedTable>,
) -> Result<bool> {
    let is_own = |table: &&PlannedTable| table.is_own();
    let plans = tables.into_iter().filter(is_own).map(|table| &table.plan);
    let plans = Vec::from_iter(plans.filter(|plan| !plan.lookup_indexes().is_empty()));
    if plans.is_empty() {
        return Ok(false);
    }
    for problem in target.create_indexes(fence, &plans).await? {
        tracing::warn!(
            "{} could not get an index, so the worker may have to scan it: {}",
            problem.object,
            problem.detail
        );
    }
    Ok(true)
}

/// Describes the target tables again after they were created or altered, for the plans that they were
/// made for. The source may have moved on since. `peers` share user-defined types with the tables.
pub async fn settle(
    target: &impl TargetCatalog,
    tables: &mut [&mut PlannedTable],
    peers: &[&Plan],
    control_schema: &str,
) -> Result<()> {
    if tables.is_empty() {
        return Ok(());
    }
    for table in tables.iter_mut() {
        let created = table.is_own();
        table.plan.settle_columns(created);
    }
    let plans = Vec::from_iter(tables.iter().map(|table| &table.plan).chain(peers.iter().copied()));
    let described = target.describe_tables(&plans, control_schema).await?;
    for (table, described) in tables.iter_mut().zip(described) {
        let described = described.map_err(|problems| problems.first())?;
        let Some(described) = described.filter(|described| described.alterations.is_empty()) else {
            let detail = "the table changed while it was being prepared";
            return Err(Reason::CatalogChanged.at(table.plan.target_table(), detail));
        };
        fingerprint::set_target(&mut table.fingerprints, Some(&described));
        table.target = Some(described);
    }
    Ok(())
}
