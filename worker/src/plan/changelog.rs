//! Checks `spec.changelog` against the tables and views that the pipeline writes.

use penstock_crds::{PipelineSpec, Problem, Reason};

use super::pipeline_plan::PipelinePlan;
use super::views::{default_schema, view_names};
use crate::connector::{ChangeLogStore, LogRequest};
use crate::model::{Name, Pattern, Result};

pub struct PlannedLog {
    pub request: LogRequest,
    exists: bool,
}

impl PlannedLog {
    /// Completes "a run would".
    pub fn describe(&self) -> String {
        let log = &self.request.table;
        if self.exists {
            format!("append every change to the change log {log}")
        } else {
            format!("create the change log {log}, and append every change to it")
        }
    }
}

/// Whether a table is that of the spec's change log.
pub fn is_log(spec: &PipelineSpec, table: &Name) -> bool {
    spec.changelog
        .as_ref()
        .is_some_and(|log| Name::parse(&log.table, default_schema(spec)).as_ref() == Ok(table))
}

/// Returns `None` if the spec has no change log.
pub async fn plan_log(
    spec: &PipelineSpec,
    target: &impl ChangeLogStore,
    plan: &PipelinePlan,
) -> Result<Option<PlannedLog>> {
    let Some(request) = request(spec)? else { return Ok(None) };
    let exists = target.check_log(&request).await?;
    let failing = plan.failing.iter().map(|table| table.id.target().clone());
    let mut written = plan
        .tables
        .iter()
        .map(|table| table.plan.target.clone())
        .chain(failing)
        .chain(view_names(spec));
    if request.table.is_reserved() || written.any(|table| table == request.table) {
        return Err(Reason::TargetConflict
            .at(
                format!("change log {}", request.table),
                "the name is reserved, or the pipeline writes another table of this name",
            )
            .fix("Give changelog.table another name."));
    }
    Ok(Some(PlannedLog { request, exists }))
}

/// Warns of the tables that a user may expect in the log, and that will not be there.
pub fn left_out_of_log(spec: &PipelineSpec, plan: &PipelinePlan) -> Vec<Problem> {
    let (Some(log), Ok(Some(request))) = (&spec.changelog, request(spec)) else {
        return Vec::new();
    };
    let mut warnings = Vec::new();
    let mut loggable = Vec::from_iter(view_names(spec));
    loggable.extend(plan.failing.iter().map(|table| table.id.target().clone()));
    for table in plan.tables.iter().map(|table| &table.plan).filter(|plan| !plan.is_history()) {
        loggable.push(table.target.clone());
        if table.scope().is_some() && request.lists(&table.target) {
            warnings.push(
                Reason::NotLogged
                    .at(table.target_table(), "the pipeline owns only a scope of the table, so the change log leaves it out")
                    .fix("List only other tables in changelog.tables. To log the whole table, replicate it onwards with another pipeline."),
            );
        } else if table.is_keyless() && request.lists(&table.target) {
            warnings.push(
                Reason::NotLogged
                    .at(table.target_table(), "the table has no key, so the change log leaves it out")
                    .fix("Give the source table a primary key, or list only other tables in changelog.tables. A view of this table can be logged."),
            );
        }
    }
    for (text, pattern) in log.tables.iter().flatten().zip(request.tables.iter().flatten()) {
        if !loggable.iter().any(|table| pattern.matches(table)) {
            warnings.push(Reason::NotLogged.at(
                format!("entry {text} of changelog.tables"),
                "it matches none of the pipeline's target tables or views",
            ));
        }
    }
    warnings
}

fn request(spec: &PipelineSpec) -> Result<Option<LogRequest>> {
    let Some(log) = &spec.changelog else { return Ok(None) };
    let schema = default_schema(spec);
    Ok(Some(LogRequest {
        table: Name::parse(&log.table, schema)?,
        tables: log
            .tables
            .as_ref()
            .map(|tables| tables.iter().map(|text| Pattern::in_any_schema(text)).collect())
            .transpose()?,
        retention: log.keeps_for(),
    }))
}
