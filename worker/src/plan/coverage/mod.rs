//! Works out what a pipeline leaves out, so that no success hides missing data.
//!
//! Nothing here changes what is selected, or stops a pipeline. It counts and warns, and some warnings hold a cutover.

mod audit;
mod left_to_user;
mod missing_data;
mod spec_mistakes;

use std::collections::{BTreeSet, HashSet};

use audit::Audit;

use super::changelog::left_out_of_log;
use super::pipeline_plan::PipelinePlan;
use super::selection::Selector;
use super::sequences;
use crate::config::PipelineConfig;
use crate::connector::{Database, Source, SourceCatalog, Target};
use crate::model::{Inventory, Name, Result};
use crate::status::Coverage;

pub async fn audit_coverage<S: Source, T: Target>(
    config: PipelineConfig<'_>,
    source: &S,
    target: &T,
    plan: &PipelinePlan,
) -> Result<Coverage> {
    // The planner has already reported the names that do not parse.
    let selector = Selector::parse(config.spec, source, &mut Vec::new());
    let inventory = application_inventory(source, target, &selector, plan).await?;
    let audit = Audit::new(&selector, plan, &inventory);
    let is_migration = config.is_migration();

    let mut warnings = plan.findings.warnings.clone();
    warnings.extend(missing_data::child_tables(&audit));
    warnings.extend(missing_data::large_objects(&audit, is_migration));
    warnings.extend(missing_data::other_schemas(&audit, source.default_schema()));
    warnings.extend(spec_mistakes::overridden_wildcards(&audit));
    warnings.extend(missing_data::hidden_tables(&audit));
    warnings.extend(spec_mistakes::ineffective_exclusions(&audit));
    warnings.extend(spec_mistakes::costly_cascades(&audit));
    warnings.extend(spec_mistakes::costly_filters(&audit));
    warnings.extend(spec_mistakes::unmatched_type_rules(
        &audit,
        config.spec.type_rules.as_deref().unwrap_or_default(),
    ));
    warnings.extend(spec_mistakes::short_mask_key(&audit));
    warnings.extend(left_out_of_log(config.spec, plan));
    warnings.extend(left_to_user::orphans(target, plan).await?);
    let moves_free_sequences =
        target.has_free_sequences() && (config.creates_complete_tables() || config.is_reverse);
    let free_sequences =
        if moves_free_sequences { missing_data::free_sequence_names(&audit) } else { Vec::new() };
    if is_migration {
        if !moves_free_sequences {
            warnings.extend(missing_data::free_sequences(&audit));
        }
        warnings.extend(missing_data::derived_tables(&audit));
        warnings.extend(missing_data::lost_inheritance(&audit));
        warnings.extend(sequences::left_out::<T>(source, plan).await?);
        warnings.extend(inventory.migration_warnings.iter().cloned());
    }
    if config.is_reverse {
        warnings.extend(missing_data::new_tables(&audit));
    }
    warnings.extend(left_to_user::objects(plan));
    if is_migration {
        warnings.extend(left_to_user::code(source, &audit).await?);
    }
    warnings.sort_by_key(|warning| !warning.reason.holds_cutover());
    Ok(Coverage { counts: audit.counts(), skipped: plan.skipped.clone(), warnings, free_sequences })
}

/// Lists what the source contains, apart from Penstock's own tables and this pipeline's target tables.
async fn application_inventory(
    source: &impl SourceCatalog,
    target: &impl Database,
    selector: &Selector<'_>,
    plan: &PipelinePlan,
) -> Result<Inventory> {
    let mut schemas = BTreeSet::from([source.default_schema()]);
    schemas.extend(plan.tables.iter().map(|table| table.plan.source.name.schema.as_str()));
    schemas.extend(plan.skipped.iter().map(|skipped| skipped.table.schema.as_str()));
    schemas.extend(selector.wildcards.iter().filter_map(|(pattern, _)| pattern.schema()));

    let mut inventory = source.inventory(&Vec::from_iter(schemas)).await?;
    inventory.relations.retain(|relation| !relation.name.is_reserved());
    if source.instance_id() == target.instance_id() {
        let copies: HashSet<Name> =
            plan.tables.iter().map(|table| selector.stored(&table.plan.target)).collect();
        inventory.relations.retain(|relation| !copies.contains(&selector.stored(&relation.name)));
    }
    Ok(inventory)
}
