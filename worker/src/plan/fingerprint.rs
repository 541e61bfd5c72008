//! Fingerprints of the definition that a table's rows were copied under, and what a difference means.
//!
//! The cursor stores the fingerprints. Each is a digest of JSON, so it depends on the names and the
//! order of whatever goes into it. If one changed between releases, an upgrade would resync every table.

use std::collections::BTreeSet;
use std::fmt;

use penstock_crds::state::{
    ColumnDefinition, ColumnFingerprint, Definition, Fingerprints, PartDefinition, Sweep,
    TableCursor,
};
use penstock_crds::{OnInvalid, Reason};

use crate::model::{Column, Entry, MaskKey, Part, Plan, TargetTable, digest, is_subsequence};

pub fn take(plan: &Plan, entry: &Entry, target: Option<&TargetTable>) -> Fingerprints {
    let source = &plan.source;
    let parts = Vec::from_iter(source.parts.iter().map(|part| (part.id, &part.link)));
    let revisions = Vec::from_iter(plan.carried.iter().map(|column| &column.revision));
    // Only a history has to know whether one of its partitions or cascades has gone.
    let mut each_part = Vec::new();
    if plan.is_history() {
        each_part.extend(parts.iter().map(digest));
        each_part.extend(source.cascades.iter().map(digest));
    }
    let foreign_keys = plan.references.iter().filter(|reference| reference.foreign_key.is_some());
    let mut fingerprints = Fingerprints {
        source: source.name.to_string(),
        entry: of_settings(plan),
        lists: of_column_lists(entry),
        source_table: digest(&source.id),
        structure: digest(&(&parts, &source.cascades)),
        parts: each_part,
        schema: of_schema(plan),
        columns: of_columns(plan),
        capture: digest(&source.capture),
        storage: digest(&source.storage),
        catalog: digest(&revisions),
        labels: plan.carried.iter().flat_map(|column| column.value_type.labels()).collect(),
        money: of_money_format(plan),
        masks: of_masks(plan),
        definition: (!plan.is_history()).then(|| definition(plan)),
        resync: entry.spec.resync.clone(),
        lineage: plan.lineage.clone(),
        selection: entry.selection.to_string(),
        followed_keys: foreign_keys
            .map(|reference| reference.parent.source.name.to_string())
            .collect(),
        ..Fingerprints::default()
    };
    set_target(&mut fingerprints, target);
    fingerprints
}

pub fn set_target(fingerprints: &mut Fingerprints, target: Option<&TargetTable>) {
    fingerprints.target_table = target.map(|target| digest(&target.id)).unwrap_or_default();
    fingerprints.target_storage = digest(&target.map(|target| &target.storage));
    fingerprints.target_record = digest(&target.map(|target| target.control_table_id));
    fingerprints.target_parts = target.map(|target| target.partitions.clone()).unwrap_or_default();
}

pub fn definition(plan: &Plan) -> Definition {
    let column = |column: &Column| ColumnDefinition {
        name: column.name.clone(),
        declaration: column.value_type.declaration.clone(),
        traits: digest(&(&column.collation, column.value_type.fields(), column.generated)),
        labels: column.value_type.labels(),
        nullable: column.nullable,
        revision: column.revision.clone(),
    };
    let part = |part: &Part| PartDefinition {
        id: part.id,
        link: part.link.clone(),
        file: part.file,
        bounds: part.bounds.clone(),
    };
    Definition {
        columns: plan.carried.iter().map(column).collect(),
        key_width: plan.key_width,
        parts: plan.source.parts.iter().map(part).collect(),
        cascades: digest(&plan.source.cascades),
    }
}

/// Every column of the source table or of an expression, and whether the target gets it.
fn of_columns(plan: &Plan) -> Vec<ColumnFingerprint> {
    let mut columns = Vec::new();
    for column in
        plan.source.columns.iter().chain(plan.added_columns().map(|added| &plan.carried[added]))
    {
        let position = plan.source_position(&column.name);
        columns.push(ColumnFingerprint {
            id: column.id,
            name: column.name.clone(),
            replicated: position.is_some(),
            masked: position.is_some_and(|position| plan.replaces_values(position)),
            target: position.and_then(|position| plan.settings[position].target.clone()),
        });
    }
    columns
}

/// The filter, the column settings and the mask key.
fn of_settings(plan: &Plan) -> String {
    let filter = plan.filter.as_ref().map(|filter| &filter.text);
    let mut settings = BTreeSet::new();
    for (column, setting) in plan.settings.iter().enumerate() {
        if plan.has_settings(column) {
            let chosen_type = plan.chosen_type(column);
            settings.insert((&setting.name, chosen_type, plan.sets_null(column), setting.mask));
        }
    }
    let mut own = digest(&(filter, settings, plan.mask_key.as_ref().map(MaskKey::fingerprint)));
    // A cursor from before a setting existed must keep its fingerprint.
    if plan.on_invalid == Some(OnInvalid::SetNull) {
        own = digest(&(own, plan.on_invalid));
    }
    let time_limit = plan.filter.as_ref().and_then(|filter| filter.time_limit.as_ref());
    let derived = plan
        .settings
        .iter()
        .filter(|setting| setting.target.is_some() || setting.expression.is_some());
    let derived = BTreeSet::from_iter(
        derived.map(|setting| (&setting.name, &setting.target, &setting.expression)),
    );
    if time_limit.is_some() || !derived.is_empty() {
        own = digest(&(own, time_limit, derived));
    }
    own
}

fn of_masks(plan: &Plan) -> String {
    let masks = plan.settings.iter().filter_map(|setting| Some((&setting.name, setting.mask?)));
    let masks = BTreeSet::from_iter(masks);
    // An expression may hide values as a mask does.
    let expressions = plan
        .settings
        .iter()
        .filter_map(|setting| Some((&setting.name, setting.expression.as_ref()?)));
    let expressions = BTreeSet::from_iter(expressions);
    if masks.is_empty() && expressions.is_empty() {
        return String::new();
    }
    digest(&(masks, expressions, plan.mask_key.as_ref().map(MaskKey::fingerprint)))
}

fn of_column_lists(entry: &Entry) -> String {
    let sorted = |names: &Option<Vec<String>>| names.clone().map(BTreeSet::from_iter);
    digest(&(sorted(&entry.spec.include_columns), sorted(&entry.spec.exclude_columns)))
}

/// The key, and the names and types of the columns in use.
fn of_schema(plan: &Plan) -> String {
    let definitions = Vec::from_iter(plan.carried.iter().map(|column| {
        let value_type = &column.value_type;
        (column.id, &column.name, value_type.id, value_type.modifier, &column.collation)
    }));
    // A new enum label in a key counts too. Without it in the plan, a target row with that label would look
    // like one that the source cannot have, and would be deleted.
    let key_labels = plan.key().iter().flat_map(|column| column.value_type.labels());
    let fields = plan.carried.iter().flat_map(|column| column.value_type.fields());
    digest(&(plan.key_width, plan.width, definitions, Vec::from_iter(key_labels.chain(fields))))
}

fn of_money_format(plan: &Plan) -> String {
    let has_money = plan.carried.iter().any(|column| column.value_type.contains("money"));
    match &plan.source.money_locale {
        Some(locale) if has_money => locale.sample.clone(),
        _ => String::new(),
    }
}

/// Why the rows that the target has may no longer be right.
#[derive(Clone, Debug, PartialEq)]
pub enum DefinitionChange {
    /// The target table used to be replicated from the source table with this name.
    OtherSource(String),
    /// The filter, a column's settings or the mask key.
    SettingsEdited,
    /// An edit has changed the table's references, or what restricts the tables that they lead to.
    LineageEdited,
    /// The source's own DDL has changed those references, or the keys that they lead to.
    LineageAltered,
    /// The entry's `resync` has a new value.
    ResyncRequested,
    /// `includeColumns` or `excludeColumns`. The text says what became of the columns.
    ColumnListEdited(String),
    ColumnsAltered(String),
    SourceReplaced,
    StructureAltered,
    Rewritten,
    EnumLabelRenamed,
    MoneyFormat,
    /// The worker stopped capturing the table for a while, to protect the application.
    Withdrawn,
    CaptureAltered,
}

/// Returns the first difference that matters between the `stored` fingerprints and the `current` ones.
/// Edits of the spec come first, because an edit explains any difference in the columns.
pub fn compare(
    plan: &Plan,
    stored: &Fingerprints,
    current: &Fingerprints,
) -> Option<DefinitionChange> {
    use DefinitionChange::*;
    let change = if stored.source != current.source {
        OtherSource(stored.source.clone())
    } else if stored.entry != current.entry {
        SettingsEdited
    } else if stored.lineage != current.lineage && stored.selection != current.selection {
        LineageEdited
    } else if current.resync.is_some() && stored.resync != current.resync {
        ResyncRequested
    } else if stored.source_table != current.source_table {
        SourceReplaced
    } else if stored.lineage != current.lineage {
        LineageAltered
    } else if stored.structure != current.structure {
        StructureAltered
    } else if stored.schema != current.schema {
        let columns = plan.column_changes();
        let columns = columns.unwrap_or("the table's key or the columns in use changed".into());
        if stored.lists == current.lists {
            ColumnsAltered(columns)
        } else {
            ColumnListEdited(columns)
        }
    } else if stored.storage != current.storage && stored.catalog != current.catalog {
        // New files alone, as after VACUUM FULL, change no value.
        Rewritten
    } else if !is_subsequence(&stored.labels, &current.labels) {
        EnumLabelRenamed
    } else if stored.money != current.money {
        MoneyFormat
    } else if stored.capture != current.capture {
        if plan.source.withdrawn { Withdrawn } else { CaptureAltered }
    } else {
        return None;
    };
    Some(change)
}

impl DefinitionChange {
    /// The reason to stall with, if the spec does not allow a resync. An edit of the spec has none, and
    /// always leads to a resync. So does a change of the format of `money`.
    pub fn stall_reason(&self) -> Option<Reason> {
        use DefinitionChange::*;
        match self {
            OtherSource(_) | SettingsEdited | LineageEdited | ResyncRequested
            | ColumnListEdited(_) | MoneyFormat => None,
            ColumnsAltered(_) | SourceReplaced | LineageAltered | StructureAltered | Rewritten
            | EnumLabelRenamed | Withdrawn => Some(Reason::SchemaChanged),
            CaptureAltered => Some(Reason::PublicationChanged),
        }
    }
}

/// Completes "because".
impl fmt::Display for DefinitionChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OtherSource(name) => {
                return write!(f, "the target table used to be replicated from {name}");
            }
            Self::SettingsEdited => "the filter, the column settings or the mask key were edited",
            Self::LineageEdited => "its references changed, or the filter of a table that they lead to",
            Self::LineageAltered => "the foreign keys that it follows to a filtered table, or the keys that they refer to, were altered on the source",
            Self::ResyncRequested => "its resync field has a new value",
            Self::ColumnListEdited(columns) | Self::ColumnsAltered(columns) => columns,
            Self::SourceReplaced => {
                "the source table was created again, or another table took its name"
            }
            Self::StructureAltered => {
                "the source table's partitions or cascading foreign keys changed"
            }
            Self::Rewritten => {
                "the source table was rewritten and a column in use was altered, so values may have changed"
            }
            Self::EnumLabelRenamed => "a label of an enum was renamed on the source",
            Self::MoneyFormat => "the table's money values were read under another lc_monetary",
            Self::Withdrawn => {
                "the source table was not published while it lacked a usable replica identity"
            }
            Self::CaptureAltered => {
                "the source table left the publication, or the publication was altered"
            }
        })
    }
}

/// Whether `target` is the table that the cursor was kept for, and not another of the same name.
pub fn is_same_target(cursor: &TableCursor, target: &TargetTable) -> bool {
    let stored = &cursor.stamps;
    // A table without an id can only be recognised by its files, once no worker is watching it.
    if !target.has_id()
        && cursor.sweep == Sweep::Retired
        && stored.target_storage != digest(&Some(&target.storage))
    {
        return false;
    }
    // A restore from a dump gives every table a new id, the control table included.
    let was_restored = !stored.target_table.is_empty()
        && stored.target_record != digest(&Some(target.control_table_id));
    stored.target_table == digest(&target.id) || was_restored
}

/// Whether a worker was stopped between creating `target` and storing its id, and the plan has changed since. The
/// table then has to be altered like any of the pipeline's own. One that fits as it is may be the user's instead.
pub fn is_unfinished_target(cursor: &TableCursor, target: &TargetTable) -> bool {
    cursor.created
        && cursor.stamps.target_table.is_empty()
        && target.alterations.iter().any(|alteration| !alteration.is_optional())
}

#[cfg(test)]
mod tests;
