//! Warnings about a spec that is valid, but probably does not do what its author expects.

use std::collections::BTreeSet;

use penstock_crds::{Problem, Reason, TypeRule};

use super::audit::{Audit, Outcome};
use crate::model::{Cascade, Name, Pattern, RelationKind, TargetTable};
use crate::plan::PlannedTable;

/// InnoDB refuses a longer cascade.
const MAX_CASCADE_STEPS: usize = 15;

/// A named entry overrides a wildcard, also when one is a history and the other a mirror.
pub fn overridden_wildcards(audit: &Audit) -> Vec<Problem> {
    let selector = audit.selector;
    let named = selector.named.iter();
    let named: BTreeSet<(Name, bool)> =
        named.map(|(name, spec)| (selector.stored(name), spec.history.is_some())).collect();

    let mut warnings = Vec::new();
    for (table, is_history) in &named {
        let Some(wildcard) = selector.wildcard_for(table) else { continue };
        let has_entry_like_wildcard = named.contains(&(table.clone(), wildcard.history.is_some()));
        if has_entry_like_wildcard || selector.excludes(table) {
            continue;
        }
        let (reason, loss) = if *is_history {
            (Reason::MirrorOverridden, "its current rows are not replicated")
        } else {
            (Reason::HistoryOverridden, "its changes are not recorded in a history")
        };
        let detail =
            format!("the table's own entry overrides the wildcard {}, so {loss}", wildcard.name);
        warnings.push(reason.at(table, detail));
    }
    warnings
}

pub fn ineffective_exclusions(audit: &Audit) -> Vec<Problem> {
    let mut warnings = Vec::new();
    for (pattern, text) in &audit.selector.exclusions {
        let object = format!("{text} in excludeTables");
        if let Some(root) = replicated_root(audit, pattern) {
            let detail = format!("the name is a partition of {root}, which is replicated whole");
            let fix = "Give the partitioned table an entry with a where filter.";
            warnings.push(Reason::ExclusionIneffective.at(object, detail).fix(fix));
        } else if let Some(table) = probably_meant(audit, pattern) {
            let detail = format!("the name matches no table, and {table} is replicated");
            warnings.push(Reason::ExclusionIneffective.at(object, detail));
        }
    }
    warnings
}

/// The replicated table of which the exclusion matches a partition.
fn replicated_root<'a>(audit: &Audit<'a>, exclusion: &Pattern) -> Option<&'a Name> {
    let root = audit
        .all(RelationKind::Partition)
        .filter(|partition| exclusion.matches(&audit.selector.stored(partition)))
        .find_map(|partition| audit.selected_ancestor(partition))?;
    if audit.selector.excludes(root) { None } else { Some(root) }
}

/// A replicated table whose name differs only in schema or case from an exclusion that matches nothing.
fn probably_meant<'a>(audit: &Audit<'a>, exclusion: &Pattern) -> Option<&'a Name> {
    let is_wildcard = exclusion.name().is_none();
    if is_wildcard
        || audit
            .all(RelationKind::Table)
            .any(|table| exclusion.matches(&audit.selector.stored(table)))
    {
        return None;
    }
    audit
        .all(RelationKind::Table)
        .find(|table| audit.outcome(table) == Outcome::Mirrored && exclusion.resembles(table))
}

pub fn unmatched_type_rules(audit: &Audit, rules: &[TypeRule]) -> Vec<Problem> {
    let matches_a_column = |rule: &&TypeRule| {
        let mut columns = audit.plan.tables.iter().flat_map(|table| table.plan.replicated());
        columns.any(|column| column.value_type.is_named(&rule.source))
    };
    let warning = |rule: &TypeRule| {
        Reason::TypeRuleUnmatched
            .at(format!("{} in typeRules", rule.source), "no replicated column has this type")
    };
    rules.iter().filter(|rule| !matches_a_column(rule)).map(warning).collect()
}

pub fn short_mask_key(audit: &Audit) -> Option<Problem> {
    let key = audit.plan.tables.iter().find_map(|table| table.plan.mask_key.as_ref())?;
    key.is_short.then(|| Reason::ShortMaskKey.at("the mask key", "it has fewer than 16 bytes"))
}

/// Filters that the source cannot evaluate for a logged row.
pub fn costly_filters(audit: &Audit) -> Vec<Problem> {
    let filters = audit.plan.tables.iter().filter_map(|table| table.plan.filter.as_ref());
    let warning = |obstacle: Problem| Problem {
        reason: Reason::RiskySetting,
        detail: format!("{}, so each changed row is read from the source again", obstacle.detail),
        ..obstacle
    };
    filters.filter_map(|filter| filter.obstacle.clone()).map(warning).collect()
}

/// Foreign keys whose cascading deletes the pipeline cannot follow row by row.
pub fn costly_cascades(audit: &Audit) -> Vec<Problem> {
    let tables = &audit.plan.tables;
    tables.iter().filter_map(|table| costly_cascade(table, tables)).collect()
}

/// `steps` bounds the length of the way, which may be a cycle.
fn is_traceable(
    table: &PlannedTable,
    cascade: &Cascade,
    tables: &[PlannedTable],
    steps: usize,
) -> bool {
    if !cascade.is_indirect {
        let Some(columns) = table.plan.referring_columns(cascade) else { return false };
        let collation = &table.plan.carried[columns[0]].collation;
        let finds_text = |target: &TargetTable| {
            target.folds_text || target.columns[columns[0]].collation == *collation
        };
        return cascade.referring_text.is_none() || table.target.as_ref().is_none_or(finds_text);
    }
    if table.plan.followed_step(cascade).is_some() {
        return true;
    }
    let mut parents =
        tables.iter().filter(|parent| table.plan.last_step_from(cascade, &parent.plan).is_some());
    steps > 0
        && parents.any(|parent| {
            let cascades = parent.plan.source.cascades.iter();
            let mut ways = cascades.filter(|way| way.on_delete && way.parent == cascade.parent);
            ways.all(|way| is_traceable(parent, way, tables, steps - 1))
        })
}

fn costly_cascade(table: &PlannedTable, tables: &[PlannedTable]) -> Option<Problem> {
    let plan = &table.plan;
    let mut cascades = plan.source.cascades.iter();
    let cascade = cascades.find(|cascade| {
        cascade.on_delete && !is_traceable(table, cascade, tables, MAX_CASCADE_STEPS)
    })?;
    let parent = &cascade.parent;
    let table = &plan.source.name;
    let detail = if plan.is_history() {
        format!(
            "a delete from {parent} stalls the pipeline, because the history of {table} cannot record the rows that the foreign key changes"
        )
    } else {
        format!(
            "a delete from {parent} resyncs all of {table}, because the target's rows do not show which of them the foreign key changes"
        )
    };
    Some(Reason::CostlyCascade.at(format!("foreign key {}", cascade.name), detail))
}
