//! Collects the DDL that a pipeline would run on its target, and what it leaves to the user.

use penstock_crds::{PipelineSpec, Problem};

use crate::config::PipelineConfig;
use crate::connector::{Source, Target};
use crate::model::Result;
use crate::plan::{
    ObjectPlan, PipelinePlan, PlanInputs, PlannedTable, Purpose, audit_coverage, plan_pipeline,
};

/// Each list is in the order in which its statements would run.
pub struct Script {
    pub before_copy: Vec<String>,
    pub after_copy: Vec<String>,
    pub at_cutover: Vec<String>,
    pub after_cutover: Vec<String>,
    /// These add what the target's tables lack. The pipeline does not run them.
    pub lacking: Vec<String>,
    pub warnings: Vec<Problem>,
}

pub async fn schema<S: Source, T: Target>(config: PipelineConfig<'_>) -> Result<Script> {
    // Whoever asks for the schema wants to know all that a migration would leave out.
    let spec = PipelineSpec { cutover: config.spec.cutover.or(Some(false)), ..config.spec.clone() };
    let config = PipelineConfig { spec: &spec, ..config };
    let (source, target) = tokio::try_join!(S::connect(config), T::connect(config))?;
    let checkpoint = target.load_checkpoint().await?;
    // A cutover has ended the capture, which is no longer a problem.
    let mut stored = checkpoint.map(|checkpoint| checkpoint.cursors);
    if let Some(cursors) = stored.as_mut().filter(|cursors| cursors.cutover.is_some()) {
        cursors.position = None;
    }
    let purpose = Purpose::Script;
    let inputs = PlanInputs {
        config,
        source: &source,
        target: &target,
        stored: stored.as_ref(),
        remembered: None,
        purpose,
        only: None,
    };
    let plan = plan_pipeline(inputs).await?.require_no_problems()?;
    let coverage = audit_coverage(config, &source, &target, &plan).await?;
    let skipped = coverage.skipped.iter().map(|skipped| skipped.problems.first());

    let of_objects = |pick: fn(&ObjectPlan) -> Vec<&Vec<String>>| {
        statements(&plan, |table| pick(&table.objects).into_iter().flatten().cloned().collect())
    };
    Ok(Script {
        before_copy: statements(&plan, |table| {
            let alterations = table.alterations().iter().map(|step| step.statement().to_owned());
            table.objects.create.iter().cloned().chain(alterations).collect()
        }),
        after_copy: of_objects(|objects| {
            objects.pending.iter().map(|ddl| &ddl.statements).collect()
        }),
        at_cutover: of_objects(|objects| {
            objects.at_cutover.iter().map(|step| &step.statements).collect()
        }),
        after_cutover: of_objects(|objects| {
            objects.at_cutover.iter().map(|step| &step.validation).collect()
        }),
        lacking: of_objects(|objects| objects.lacking.iter().map(|ddl| &ddl.statements).collect()),
        warnings: skipped.chain(coverage.warnings).collect(),
    })
}

/// Tables share types and schemas, and a column's attributes may share a statement. Each is listed once.
fn statements(plan: &PipelinePlan, of_table: impl Fn(&PlannedTable) -> Vec<String>) -> Vec<String> {
    let mut script: Vec<String> = Vec::new();
    let mut prelude = &None;
    for table in &plan.tables {
        for statement in of_table(table) {
            if script.contains(&statement) {
                continue;
            }
            if table.objects.prelude != *prelude {
                prelude = &table.objects.prelude;
                script.extend(prelude.clone());
            }
            script.push(statement);
        }
    }
    script
}
