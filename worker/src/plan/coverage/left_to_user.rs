//! The parts of the source's schema that the target will not get from the pipeline.

use std::collections::BTreeMap;

use penstock_crds::{Problem, Reason};

use super::audit::{Audit, Outcome};
use crate::connector::{ObjectBuilder, SourceCatalog};
use crate::model::objects::{Ddl, LeftOut};
use crate::model::{Name, Plan, Result};
use crate::plan::pipeline_plan::{PipelinePlan, PlannedTable};

/// A message names this many objects of one kind.
const NAMES_SHOWN: usize = 5;

pub fn objects(plan: &PipelinePlan) -> Vec<Problem> {
    let mut notes = Vec::new();
    for table in &plan.tables {
        for LeftOut { object, cause } in &table.objects.left_out {
            notes.push(
                Reason::LeftToUser
                    .at(format!("{} of {}", object.label(), table.plan.source.name), cause),
            );
        }
        notes.extend(lacking(table));
    }
    notes
}

fn lacking(table: &PlannedTable) -> Option<Problem> {
    let mut names_by_kind = BTreeMap::<_, Vec<&str>>::new();
    for Ddl { object, .. } in &table.objects.lacking {
        names_by_kind.entry(object.kind()).or_default().push(&object.name);
    }
    let kinds = names_by_kind.into_iter().map(|(kind, names)| match names.len() {
        _ if names == [""] => kind.to_string(),
        ..=NAMES_SHOWN => format!("{kind} ({})", names.join(", ")),
        count => {
            format!("{kind} ({} and {} more)", names[..NAMES_SHOWN].join(", "), count - NAMES_SHOWN)
        }
    });
    let list = Vec::from_iter(kinds).join("; ");
    let note = Reason::TargetLacks
        .at(table.plan.target_table(), format!("it lacks what the source table has: {list}"));
    let is_minimal = !table.plan.is_complete && table.is_own();
    let fix = format!("{} Or set createTables: Complete.", note.fix);
    (!list.is_empty()).then(|| if is_minimal { note.fix(fix) } else { note })
}

/// Views, routines, triggers and grants.
pub async fn code(source: &impl SourceCatalog, audit: &Audit<'_>) -> Result<Vec<Problem>> {
    let mut notes = Vec::new();
    for object in source.list_code(&audit.schemas()).await? {
        if object.table.as_ref().is_none_or(|table| audit.outcome(table) == Outcome::Mirrored) {
            notes.push(
                Reason::LeftToUser
                    .at(object.label, format!("{} are not carried to the target", object.kinds)),
            );
        }
    }
    Ok(notes)
}

/// The pipeline writes with foreign key checks off, so nothing else would tell of the orphans.
pub async fn orphans(target: &impl ObjectBuilder, plan: &PipelinePlan) -> Result<Vec<Problem>> {
    let is_filtered = |table: &&PlannedTable| {
        table.plan.is_restricted() && table.target.is_some() && !table.plan.is_history()
    };
    let parents = Vec::from_iter(plan.tables.iter().filter(is_filtered).map(|table| &table.plan));
    if parents.is_empty() {
        return Ok(Vec::new());
    }
    let names: Vec<&Name> = parents.iter().map(|parent| &parent.target).collect();
    let mut warnings = Vec::new();
    for (parent, keys) in parents.iter().zip(target.referring_keys(&names).await?) {
        // The rows of one tenant refer to each other.
        let stays_with_parent = |child: &Plan| {
            child.references_to(&parent.id).next().is_some()
                || (child.scope().is_some() && child.scope() == parent.scope())
        };
        for (key, child) in keys {
            if plan
                .tables
                .iter()
                .any(|table| table.plan.target == child && stays_with_parent(&table.plan))
            {
                continue;
            }
            let parent = &parent.target;
            let detail =
                format!("the filter of {parent} may leave out rows that the key refers to");
            warnings.push(
                Reason::OrphansPossible
                    .at(format!("foreign key {key} of target table {child}"), detail),
            );
        }
    }
    Ok(warnings)
}
