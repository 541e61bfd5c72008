//! Compares the indexes, constraints and other objects that a target table should have with those that it has.
//!
//! An object that the source no longer has could reject the next row. So it is dropped by one of the table's
//! alterations, before that row is written. An object that is missing can wait: it is built once the table is
//! synced (`run/reconcile/build.rs`), or at the cutover. Only a complete table that the pipeline created is
//! changed at all, and only objects that its cursor has on record are dropped.

use penstock_crds::state::{BuiltObject, CutoverStep, TableCursor};

use super::pipeline_plan::{ObjectPlan, PlannedSweep, PlannedTable};
use super::sweep_cause::SweepCause;
use crate::model::objects::{Ddl, Detail, Existing, LeftOut, ObjectKind, Timing, Translation};
use crate::model::schema::SchemaChange;
use crate::model::{Alteration, Plan};

/// Fills in the table's `objects`, and adds the alterations that they need.
pub fn compare(
    table: &mut PlannedTable,
    cursor: Option<&TableCursor>,
    mut translation: Translation,
) {
    let existing = &translation.existing;
    translation.left_out.retain(|left_out| {
        !existing.iter().any(|found| left_out.object.is_served_by(&found.object))
    });
    let is_own = table.is_own();
    let objects = if table.plan.is_complete && is_own && table.plan.schema.is_some() {
        let cursor = cursor.filter(|_| table.target.is_some());
        let comparison = Comparison {
            table,
            translation: &translation,
            built: cursor.map_or(&[], |cursor| &cursor.built),
            objects: ObjectPlan {
                needs_analysis: !cursor.is_some_and(|cursor| cursor.is_analyzed),
                ..ObjectPlan::default()
            },
        };
        comparison.run()
    } else {
        ObjectPlan { lacking: find_lacking(&translation), ..ObjectPlan::default() }
    };
    let Translation { prelude, create, mut left_out, .. } = translation;
    left_out.extend(objects.left_out.iter().cloned());
    table.objects = ObjectPlan { prelude, create, left_out, ..objects };
}

/// A user's own index or constraint counts under any name. The cutover sees to the id generators.
fn find_lacking(translation: &Translation) -> Vec<Ddl> {
    let matters = |ddl: &&Ddl| match &ddl.object.detail {
        Detail::Comment | Detail::Partition(_) => false,
        Detail::Default(default) => !default.is_next_value,
        _ => true,
    };
    let is_served = |ddl: &&Ddl| {
        translation.existing.iter().any(|found| ddl.object.is_served_by(&found.object))
    };
    translation.wanted.iter().filter(|ddl| matters(ddl) && !is_served(ddl)).cloned().collect()
}

struct Comparison<'a> {
    table: &'a mut PlannedTable,
    translation: &'a Translation,
    built: &'a [BuiltObject],
    objects: ObjectPlan,
}

impl<'a> Comparison<'a> {
    fn run(mut self) -> ObjectPlan {
        let removals = self.remove_outdated();
        let mut additions = Vec::new();
        if !self.translation.drop_lookup_indexes.is_empty() {
            self.objects.at_cutover.push(CutoverStep {
                object: format!("the pipeline's own indexes on {}", self.table.plan.target),
                statements: self.translation.drop_lookup_indexes.clone(),
                validation: Vec::new(),
            });
        }
        for ddl in &self.translation.wanted {
            if !self.is_present(ddl) {
                additions.extend(self.add(ddl));
            }
        }
        self.alter(removals, additions);
        self.objects
    }

    fn remove_outdated(&mut self) -> Vec<Alteration> {
        let mut outdated =
            Vec::from_iter(self.built.iter().filter(|record| !self.is_current(record)));
        outdated.sort_by_key(|record| record.kind);
        let mut removals = Vec::new();
        for record in outdated.into_iter().rev() {
            match self.existing(record) {
                Some(Existing { removal, .. }) if removal.is_empty() => {}
                Some(Existing { removal, .. }) => {
                    removals.push(Alteration {
                        change: SchemaChange::Object,
                        attempts: removal.clone(),
                    });
                    self.objects.removed.push(record.clone());
                }
                None => self.objects.forgotten.push(record.clone()),
            }
        }
        removals.dedup();
        removals
    }

    fn existing(&self, record: &BuiltObject) -> Option<&'a Existing> {
        let mut existing = self.translation.existing.iter();
        existing
            .find(|found| found.object.kind() == record.kind && found.object.name == record.name)
    }

    fn is_current(&self, record: &BuiltObject) -> bool {
        let mut wanted =
            self.translation.wanted.iter().filter(|ddl| ddl.timing != Timing::AtCutover);
        let is_wanted = wanted.any(|ddl| {
            ddl.is(record.kind, &record.name) && ddl.record().fingerprint == record.fingerprint
        });
        is_wanted && !self.blocks_new_type(record)
    }

    /// A default may not suit a column's new type, and a resync may have to empty the column.
    fn blocks_new_type(&self, record: &BuiltObject) -> bool {
        let is_in_the_way = match record.kind {
            ObjectKind::Default => true,
            ObjectKind::NotNull => self.table.sweep.is_some(),
            _ => false,
        };
        let is_retyped =
            |column| self.table.alterations().iter().any(|step| step.changes_type_of(column));
        is_in_the_way && self.table.plan.position(&record.name).is_some_and(is_retyped)
    }

    fn is_removed(&self, ddl: &Ddl) -> bool {
        self.objects.removed.iter().any(|record| ddl.is(record.kind, &record.name))
    }

    fn is_present(&self, ddl: &Ddl) -> bool {
        !self.is_removed(ddl) && self.translation.existing.iter().any(|found| found.fulfils(ddl))
    }

    /// Returns an alteration if the object cannot wait.
    fn add(&mut self, ddl: &Ddl) -> Option<Alteration> {
        let record = ddl.record();
        let has_same_definition = |own: &&BuiltObject| {
            ddl.is(own.kind, &own.name) && own.fingerprint == record.fingerprint
        };
        let failure =
            self.built.iter().find(has_same_definition).and_then(|own| own.failure.as_ref());
        if let Some(failure) = failure {
            let cause = format!("the target refused it: {failure}");
            self.objects.left_out.push(LeftOut { object: ddl.object.clone(), cause });
            self.objects.lacking.push(ddl.clone());
            return None;
        }
        let is_made_anyway = match ddl.timing {
            _ if self.table.target.is_none() => ddl.is_inline,
            Timing::WithColumn => self.gains_column(ddl),
            // Its removal puts the new partitioning in the place of the old.
            _ => ddl.kind() == ObjectKind::Partitioning && self.is_removed(ddl),
        };
        if is_made_anyway {
            self.objects.added.push(record);
            return None;
        }
        match ddl.timing {
            Timing::WithColumn if self.is_removed(ddl) => {}
            Timing::WithColumn => self.objects.lacking.push(ddl.clone()),
            Timing::Online | Timing::Exclusive => self.objects.pending.push(ddl.clone()),
            Timing::AtCutover => self.objects.at_cutover.push(cutover_step(&self.table.plan, ddl)),
            Timing::BeforeRows => {
                self.objects.added.push(record);
                let attempts = ddl.statements.iter().chain(&ddl.last_resort).cloned().collect();
                return Some(Alteration { change: SchemaChange::Object, attempts });
            }
        }
        None
    }

    fn gains_column(&self, ddl: &Ddl) -> bool {
        let Some(column) = self.table.plan.position(&ddl.name) else { return false };
        self.table.alterations().iter().any(|step| {
            step.change == SchemaChange::AddColumn { column }
                || (ddl.kind() == ObjectKind::Collation && step.changes_type_of(column))
        })
    }

    fn alter(&mut self, removals: Vec<Alteration>, additions: Vec<Alteration>) {
        let PlannedTable { plan, target: Some(target), sweep, reshape, .. } = self.table else {
            return;
        };
        if removals.is_empty() && additions.is_empty() {
            return;
        }
        let mut of_columns = std::mem::take(&mut target.alterations);
        // A generation expression goes together with its column, which the next plan adds again.
        for record in
            self.objects.removed.iter().filter(|record| record.kind == ObjectKind::Generated)
        {
            of_columns.retain(|step| !is_about_column(step, plan, &record.name));
        }
        target.alterations = [removals, of_columns, additions].concat();

        // A partition that was only renamed or moved takes rows with it that the source still has.
        let is_wanted =
            |origin| self.translation.wanted.iter().any(|ddl| ddl.record().origin == Some(origin));
        let loses_rows =
            self.objects.removed.iter().filter_map(|record| record.origin).any(is_wanted);
        if loses_rows {
            *reshape = None;
            sweep.get_or_insert(PlannedSweep::new(SweepCause::PartitionMoved, true));
        } else if sweep.is_none() {
            reshape.get_or_insert_default();
        }
    }
}

fn is_about_column(step: &Alteration, plan: &Plan, column: &str) -> bool {
    match &step.change {
        SchemaChange::DropColumn { name } | SchemaChange::RenameColumn { from: name, .. } => {
            name == column
        }
        _ => plan.position(column).is_some_and(|position| step.changes_type_of(position)),
    }
}

fn cutover_step(plan: &Plan, ddl: &Ddl) -> CutoverStep {
    CutoverStep {
        object: format!("{} of target table {}", ddl.object.label(), plan.target),
        statements: ddl.statements.clone(),
        validation: ddl.validation.clone(),
    }
}
